//! Training AdaBoost from Python.

use pyo3::prelude::*;

use super::examples::PyExamples;
use super::job;
use super::model::PyModel;
use super::settings::parse;
use crate::learn::adaboost::{self, History, Settings};

/// Returns the model, and each tree's amount of say and weighted error.
#[pyfunction]
pub fn fit_adaboost(
    py: Python<'_>,
    settings: &str,
    training: PyExamples<'_>,
    threads: usize,
    report: Option<Py<PyAny>>,
) -> PyResult<(PyModel, Vec<f64>, Vec<f64>)> {
    let settings: Settings = parse(settings)?;
    let training = training.borrow()?;
    let (model, History { says, errors }) = job::run(py, threads, report.as_ref(), |monitor| {
        adaboost::fit(&settings, training, monitor)
    })?;
    Ok((PyModel(model), says, errors))
}
