//! Tables and schemas as Python objects.

use pyo3::prelude::*;

use crate::data::Table;

#[pyclass(frozen, name = "Table", module = "hornbeam._core")]
pub struct PyTable(pub Table);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyTable>()
}
