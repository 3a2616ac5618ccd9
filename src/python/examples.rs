//! A table with its targets, weights and exposure, as a learner receives them from Python.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::table::PyTable;
use crate::loss::Targets;
use crate::store::Examples;

#[derive(FromPyObject)]
enum PyTargets<'py> {
    Values(PyReadonlyArray1<'py, f64>),
    Classes(PyReadonlyArray1<'py, u16>),
}

type PyOptional<'py> = Option<PyReadonlyArray1<'py, f64>>;

#[derive(FromPyObject)]
pub struct PyExamples<'py>(Bound<'py, PyTable>, PyTargets<'py>, PyOptional<'py>, PyOptional<'py>);

impl PyExamples<'_> {
    pub fn borrow(&self) -> PyResult<Examples<'_>> {
        let targets = match &self.1 {
            PyTargets::Values(values) => Targets::Values(values.as_slice()?),
            PyTargets::Classes(classes) => Targets::Classes(classes.as_slice()?),
        };
        let weights = self.2.as_ref().map(|weights| weights.as_slice()).transpose()?;
        Ok(Examples { table: &self.0.get().0, targets, weights })
    }

    pub fn exposure(&self) -> PyResult<Option<&[f64]>> {
        Ok(self.3.as_ref().map(|exposure| exposure.as_slice()).transpose()?)
    }
}
