//! The private extension module `hornbeam._core`. No Python type appears outside this folder.

mod adaboost;
mod arrow;
mod booster;
mod columns;
mod convert;
mod decision_tree;
mod ensemble;
mod errors;
mod examples;
mod file;
mod forest;
mod gradient_boosting;
mod job;
mod linear;
mod losses;
mod metrics;
mod model;
mod nodes;
mod numpy;
mod peers;
mod reader;
mod revision;
mod settings;
mod shap;
mod shards;
mod spool;
mod stages;
mod table;
mod training_rows;
mod watcher;

use pyo3::prelude::*;

/// The instruction set in use: "avx512", "avx2" or "portable".
#[pyfunction]
fn simd_level() -> PyResult<&'static str> {
    Ok(crate::kernels::level_name()?)
}

#[pyfunction]
fn available_threads() -> usize {
    crate::runtime::available_threads()
}

// The shared pools are locked only under the GIL, which is what makes a fork safe.
#[pymodule(gil_used = true)]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // A misspelt level fails the import rather than passing unnoticed.
    simd_level()?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(simd_level, module)?)?;
    module.add_function(wrap_pyfunction!(available_threads, module)?)?;
    errors::register(module)?;
    columns::register(module)?;
    table::register(module)?;
    revision::register(module)?;
    metrics::register(module)?;
    model::register(module)?;
    nodes::register(module)?;
    peers::register(module)?;
    convert::register(module)?;
    linear::register(module)?;
    losses::register(module)?;
    decision_tree::register(module)?;
    ensemble::register(module)?;
    file::register(module)?;
    forest::register(module)?;
    shap::register(module)?;
    shards::register(module)?;
    spool::register(module)?;
    stages::register(module)?;
    training_rows::register(module)?;
    adaboost::register(module)?;
    gradient_boosting::register(module)?;
    booster::register(module)
}
