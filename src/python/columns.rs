//! The user's columns and sparse matrices as Python objects.

use std::sync::Arc;

use ::numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::{arrow, numpy};
use crate::data::{Axis, Chunk, RawColumn, SparseMatrix, TextChunk, Validity};

#[pyclass(frozen, name = "Column", module = "hornbeam._core")]
pub struct PyColumn(RawColumn);

#[pymethods]
impl PyColumn {
    /// `present` has a bit for each row, least significant first.
    #[staticmethod]
    #[pyo3(signature = (values, present=None))]
    fn from_numpy(values: &Bound<'_, PyUntypedArray>, present: Option<&[u8]>) -> PyResult<Self> {
        let mut chunk = only_chunk(values)?;
        if present.is_some_and(|bits| bits.len() * 8 < chunk.n_rows) {
            return Err(PyValueError::new_err("the mask is shorter than the column"));
        }
        chunk.validity =
            present.map(|bits| Validity { bits: Arc::new(bits.to_vec()), first_bit: 0 });
        numpy::source(&values.dtype(), chunk).map(Self)
    }

    #[staticmethod]
    fn from_arrow(values: &Bound<'_, PyAny>) -> PyResult<Self> {
        arrow::source(values).map(Self)
    }

    /// Text, given as positions in one chunk of strings. A negative position is missing.
    #[staticmethod]
    fn from_dictionary(
        keys: &Bound<'_, PyUntypedArray>,
        strings: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        if let RawColumn::Text(chunks) = arrow::source(strings)?
            && let Ok([TextChunk { strings, keys: None }]) = <[_; 1]>::try_from(chunks)
        {
            let keys = Some(only_chunk(keys)?);
            return Ok(Self(RawColumn::Text(vec![TextChunk { strings, keys }])));
        }
        Err(PyValueError::new_err("a dictionary must be one chunk of strings"))
    }
}

#[pyclass(frozen, name = "SparseMatrix", module = "hornbeam._core")]
pub struct PySparseMatrix(pub Arc<SparseMatrix>);

#[pymethods]
impl PySparseMatrix {
    #[new]
    fn new(
        shape: [usize; 2],
        by_row: bool,
        starts: &Bound<'_, PyUntypedArray>,
        indices: &Bound<'_, PyUntypedArray>,
        values: &Bound<'_, PyUntypedArray>,
    ) -> PyResult<Self> {
        let (py, axis) = (values.py(), if by_row { Axis::Rows } else { Axis::Columns });
        let (starts, indices, values) =
            (only_chunk(starts)?, only_chunk(indices)?, only_chunk(values)?);
        let matrix = py.detach(|| SparseMatrix::new(shape, axis, &starts, indices, values))?;
        Ok(Self(Arc::new(matrix)))
    }

    #[getter]
    fn has_duplicates(&self) -> bool {
        self.0.has_duplicates()
    }
}

fn only_chunk(values: &Bound<'_, PyUntypedArray>) -> PyResult<Chunk> {
    if values.ndim() != 1 {
        return Err(PyValueError::new_err("a column must have one dimension"));
    }
    Ok(numpy::matrix(values)?.first_column)
}

/// The columns of a matrix, or of a list of `Column`s.
pub fn sources(columns: &Bound<'_, PyAny>) -> PyResult<Vec<RawColumn>> {
    if let Ok(matrix) = columns.cast::<PyUntypedArray>() {
        let dtype = matrix.dtype();
        return numpy::matrix(matrix)?
            .columns()
            .map(|chunk| numpy::source(&dtype, chunk))
            .collect();
    }
    columns.try_iter()?.map(|column| Ok(column?.cast::<PyColumn>()?.get().0.clone())).collect()
}
