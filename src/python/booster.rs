//! Training the booster from Python.

use pyo3::prelude::*;

use super::ensemble::parse;
use super::examples::PyExamples;
use super::job;
use super::losses::loss_function;
use super::metrics::metric_function;
use super::model::PyModel;
use crate::learn::booster::{self, History, Settings};

type Fitted = (PyModel, Vec<Vec<Vec<f64>>>, Option<usize>);

/// Returns the model, its metrics by set, metric and round, and the best round.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
#[pyo3(signature = (settings, training, evaluation, threads, report, objective=None, metrics=None))]
fn fit_booster(
    py: Python<'_>,
    settings: &str,
    training: PyExamples<'_>,
    evaluation: Vec<PyExamples<'_>>,
    threads: usize,
    report: Option<Py<PyAny>>,
    objective: Option<Py<PyAny>>,
    metrics: Option<Py<PyAny>>,
) -> PyResult<Fitted> {
    let mut settings: Settings = parse(settings)?;
    let training = training.borrow()?;
    let evaluation = evaluation.iter().map(PyExamples::borrow).collect::<PyResult<Vec<_>>>()?;
    let (model, History { metrics, best_round, .. }) =
        job::run_with_caller(py, threads, report.as_ref(), |monitor, caller| {
            settings.function = objective.map(|function| loss_function(function, caller));
            settings.metric_function = metrics.map(|function| metric_function(function, caller));
            booster::fit(&settings, training, &evaluation, monitor)
        })?;
    Ok((PyModel(model), metrics, best_round))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_booster, module)?)
}
