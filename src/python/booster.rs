//! Training the booster from Python.

use pyo3::prelude::*;

use super::ensemble::parse;
use super::examples::PyExamples;
use super::job;
use super::losses::loss_function;
use super::metrics::metric_function;
use super::model::PyModel;
use super::watcher::{PyProgress, progress_to_python, watch};
use crate::learn::booster::{self, Progress, Settings, Start, Watch};

/// `progress` says how far a fit had come that was saved as `start`.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
#[pyo3(signature = (
    settings, training, evaluation, threads, report, objective=None, metrics=None,
    start=None, progress=None, watcher=None
))]
fn fit_booster(
    py: Python<'_>,
    settings: &str,
    training: PyExamples<'_>,
    evaluation: Vec<PyExamples<'_>>,
    threads: usize,
    report: Option<Py<PyAny>>,
    objective: Option<Py<PyAny>>,
    metrics: Option<Py<PyAny>>,
    start: Option<Py<PyModel>>,
    progress: Option<PyProgress>,
    watcher: Option<Py<PyAny>>,
) -> PyResult<(PyModel, PyProgress)> {
    let mut settings: Settings = parse(settings)?;
    let training = training.borrow()?;
    let evaluation = evaluation.iter().map(PyExamples::borrow).collect::<PyResult<Vec<_>>>()?;
    let progress =
        progress.map(|(rounds, metrics, best_round)| Progress { rounds, metrics, best_round });
    let start = start.as_ref().map(|model| Start { model: &model.get().0, progress });
    let (model, progress) =
        job::run_with_caller(py, threads, report.as_ref(), |monitor, caller| {
            settings.function = objective.map(|function| loss_function(function, caller));
            settings.metric_function = metrics.map(|function| metric_function(function, caller));
            let watch = watcher.map(|watcher| watch(watcher, caller));
            let watch = watch.as_ref().map(|watch| watch as Watch<'_>);
            booster::fit_from(start, &settings, training, &evaluation, watch, monitor)
        })?;
    Ok((PyModel(model), progress_to_python(progress)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_booster, module)?)
}
