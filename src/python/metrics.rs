//! Metrics that are Python functions, and the built-in ones on their own.

use std::sync::Arc;

use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::examples::{PyTargets, columns, optional};
use super::job::{self, Caller};
use super::settings::parse;
use crate::loss::{ListMetric, Measure, MetricFunction, Queries};

/// Calls `function(metric, set, predictions)` on the thread that started the job.
pub fn metric_function(function: Py<PyAny>, caller: &Caller) -> MetricFunction {
    let (function, caller) = (Arc::new(function), caller.clone());
    MetricFunction(Arc::new(move |metric, set, predictions| {
        let function = Arc::clone(&function);
        caller.call(move |py| {
            function.call1(py, (metric, set, predictions.into_pyarray(py)))?.extract(py)
        })
    }))
}

#[pyfunction]
pub fn greater_is_better(metric: &str) -> PyResult<bool> {
    Ok(parse::<Measure>(metric)?.greater_is_better())
}

/// The arrays are of one length.
#[pyfunction]
pub fn score_lists(
    py: Python<'_>,
    metric: &str,
    scores: PyReadonlyArray1<'_, f64>,
    labels: PyReadonlyArray1<'_, f64>,
    weights: Option<PyReadonlyArray1<'_, f64>>,
    groups: PyReadonlyArray1<'_, u32>,
    threads: usize,
) -> PyResult<f64> {
    let metric: ListMetric = parse(metric)?;
    let (scores, labels, groups) = (scores.as_slice()?, labels.as_slice()?, groups.as_slice()?);
    let weights = optional(&weights)?;
    job::run(py, threads, None, |_| {
        Ok(metric.mean(&Queries::new(groups, labels, weights), scores, labels, weights))
    })
}

/// The arrays have the same rows, at least one, and `metric` suits the kind of `targets`.
#[pyfunction]
pub fn score_predictions(
    py: Python<'_>,
    metric: &str,
    predicted: PyReadonlyArrayDyn<'_, f64>,
    targets: PyTargets<'_>,
    weights: Option<PyReadonlyArray1<'_, f64>>,
) -> PyResult<f64> {
    let metric: Measure = parse(metric)?;
    let (targets, weights) = (targets.borrow()?, optional(&weights)?);
    let predicted: Vec<_> = columns(&predicted)?.iter().collect();
    job::run(py, 1, None, |_| Ok(metric.of_predictions(&predicted, targets, weights)))?
        .ok_or_else(|| PyValueError::new_err("this metric needs more than predictions"))
}
