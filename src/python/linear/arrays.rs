//! Borrows the linear models' arrays.

use numpy::ndarray::Dimension;
use numpy::{Element, PyReadonlyArray, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::linear::{Dense, Lines, Sparse};

pub type Vector<'py> = PyReadonlyArray1<'py, f64>;
pub type Matrix<'py> = PyReadonlyArray2<'py, f64>;
pub type Positions<'py> = PyReadonlyArray1<'py, usize>;
/// Where each line starts, and its entries' positions and values.
pub type PySparse<'py, V> = (Positions<'py>, PyReadonlyArray1<'py, u32>, V);

pub enum PyLines<'py> {
    Dense(Matrix<'py>),
    Sparse(PySparse<'py, Vector<'py>>),
}

// A derived conversion would describe each variant's failure, which is slow.
impl<'py> FromPyObject<'_, 'py> for PyLines<'py> {
    type Error = PyErr;

    fn extract(lines: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        lines.extract().map(Self::Dense).or_else(|_| lines.extract().map(Self::Sparse))
    }
}

impl PyLines<'_> {
    /// The lines, and how many there are.
    pub fn borrow(&self) -> PyResult<(Lines<'_>, usize)> {
        Ok(match self {
            Self::Dense(matrix) => (Lines::Dense(dense(matrix)?), matrix.shape()[0]),
            Self::Sparse((starts, positions, values)) => {
                (Lines::Sparse(sparse(starts, positions, values)?), starts.len() - 1)
            }
        })
    }

    pub fn n_values(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.len(),
            Self::Sparse((.., values)) => values.len(),
        }
    }
}

/// An array of 32-bit or 64-bit floats.
pub enum Floats<'py, D: Dimension> {
    Narrow(PyReadonlyArray<'py, f32, D>),
    Wide(PyReadonlyArray<'py, f64, D>),
}

impl<'py, D: Dimension> FromPyObject<'_, 'py> for Floats<'py, D> {
    type Error = PyErr;

    fn extract(array: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        array.extract().map(Self::Wide).or_else(|_| array.extract().map(Self::Narrow))
    }
}

/// Evaluates an expression on a [`Floats`] of either width.
macro_rules! either_width {
    ($floats:expr, $array:ident => $body:expr) => {
        match $floats {
            Floats::Narrow($array) => $body,
            Floats::Wide($array) => $body,
        }
    };
}
pub(super) use either_width;

/// The rows of a matrix in C order, or else the columns.
pub fn dense<'a, T: Element>(matrix: &'a PyReadonlyArray2<'_, T>) -> PyResult<Dense<'a, T>> {
    let len = matrix.shape()[usize::from(matrix.is_c_contiguous())];
    Ok(Dense { values: matrix.as_slice()?, len })
}

pub fn sparse<'a, T: Element>(
    starts: &'a Positions<'_>,
    positions: &'a PyReadonlyArray1<'_, u32>,
    values: &'a PyReadonlyArray1<'_, T>,
) -> PyResult<Sparse<'a, T>> {
    let (starts, positions) = (starts.as_slice()?, positions.as_slice()?);
    Ok(Sparse { starts, positions, values: values.as_slice()? })
}
