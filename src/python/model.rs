//! The model as a Python object.

use pyo3::prelude::*;

use crate::model::Model;

#[pyclass(frozen, name = "Model", module = "hornbeam._core")]
pub struct PyModel(pub Model);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyModel>()
}
