//! A table with its per-row arguments, as a learner receives them from Python.

use numpy::ndarray::Dimension;
use numpy::{
    Element, PyReadonlyArray, PyReadonlyArray1, PyReadonlyArrayDyn, PyUntypedArrayMethods,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::table::PyTable;
use crate::data::{Examples, FloatColumns, Targets};

#[derive(FromPyObject)]
pub enum PyTargets<'py> {
    Values(PyReadonlyArrayDyn<'py, f64>),
    Classes(PyReadonlyArray1<'py, u16>),
}

#[derive(FromPyObject)]
pub struct PyExamples<'py> {
    table: Bound<'py, PyTable>,
    targets: PyTargets<'py>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    exposure: Option<PyReadonlyArray1<'py, f64>>,
    offsets: Option<PyReadonlyArrayDyn<'py, f64>>,
    groups: Option<PyReadonlyArray1<'py, u32>>,
    clusters: Option<PyReadonlyArray1<'py, u32>>,
    times: Option<PyReadonlyArray1<'py, u32>>,
    units: Option<PyReadonlyArray1<'py, u32>>,
    uncapped_weights: Option<PyReadonlyArray1<'py, f64>>,
}

pub fn optional<'a, T: Element, D: Dimension>(
    array: &'a Option<PyReadonlyArray<'_, T, D>>,
) -> PyResult<Option<&'a [T]>> {
    Ok(array.as_ref().map(|array| array.as_slice()).transpose()?)
}

/// An array of shape (rows,) or (rows, columns).
pub fn columns<'a>(array: &'a PyReadonlyArrayDyn<'_, f64>) -> PyResult<FloatColumns<'a>> {
    if !array.is_fortran_contiguous() {
        return Err(PyValueError::new_err("targets and offsets must be in Fortran order"));
    }
    Ok(FloatColumns::new(array.as_slice()?, array.shape().get(1).map_or(1, |&n| n.max(1))))
}

impl PyTargets<'_> {
    pub fn borrow(&self) -> PyResult<Targets<'_>> {
        Ok(match self {
            Self::Values(values) => Targets::Values(columns(values)?),
            Self::Classes(classes) => Targets::Classes(classes.as_slice()?),
        })
    }
}

impl PyExamples<'_> {
    pub fn borrow(&self) -> PyResult<Examples<'_>> {
        Ok(Examples {
            table: &self.table.get().0,
            targets: self.targets.borrow()?,
            weights: optional(&self.weights)?,
            exposure: optional(&self.exposure)?,
            offsets: self.offsets.as_ref().map(columns).transpose()?,
            groups: optional(&self.groups)?,
            clusters: optional(&self.clusters)?,
            times: optional(&self.times)?,
            units: optional(&self.units)?,
            uncapped_weights: optional(&self.uncapped_weights)?,
        })
    }
}
