//! Tables and schemas as Python objects.

use std::sync::Arc;

use pyo3::prelude::*;

use crate::data::{Schema, Table};

#[pyclass(frozen, name = "Schema", module = "hornbeam._core")]
pub struct PySchema(pub Arc<Schema>);

#[pyclass(frozen, name = "Table", module = "hornbeam._core")]
pub struct PyTable(pub Table);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PySchema>()?;
    module.add_class::<PyTable>()
}
