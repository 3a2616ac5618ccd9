//! Training gradient boosting from Python.

use pyo3::prelude::*;

use super::examples::PyExamples;
use super::job;
use super::model::PyModel;
use super::settings::parse;
use crate::learn::gradient_boosting::{self, Settings};

/// Returns the model, and its loss by round on the training rows and on each evaluation set.
#[pyfunction]
pub fn fit_gradient_boosting(
    py: Python<'_>,
    settings: &str,
    training: PyExamples<'_>,
    evaluation: Vec<PyExamples<'_>>,
    threads: usize,
    report: Option<Py<PyAny>>,
) -> PyResult<(PyModel, Vec<f64>, Vec<Vec<f64>>)> {
    let settings: Settings = parse(settings)?;
    let training = training.borrow()?;
    let evaluation = evaluation.iter().map(PyExamples::borrow).collect::<PyResult<Vec<_>>>()?;
    let (model, curves) = job::run(py, threads, report.as_ref(), |monitor| {
        gradient_boosting::fit(&settings, training, &evaluation, monitor)
    })?;
    Ok((PyModel(model), curves.training, curves.evaluation))
}
