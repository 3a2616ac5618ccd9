//! Import from other libraries, and export to them.

use pyo3::prelude::*;

use super::model::PyModel;
use crate::model::import;

#[pyfunction]
fn from_xgboost(py: Python<'_>, bytes: &[u8], all_rounds: bool) -> PyResult<PyModel> {
    Ok(PyModel(py.detach(|| import::from_xgboost(bytes, all_rounds))?))
}

#[pyfunction]
fn from_lightgbm(py: Python<'_>, bytes: &[u8], columns: Option<Vec<String>>) -> PyResult<PyModel> {
    Ok(PyModel(py.detach(|| import::from_lightgbm(bytes, columns.as_deref()))?))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(from_xgboost, module)?)?;
    module.add_function(wrap_pyfunction!(from_lightgbm, module)?)
}
