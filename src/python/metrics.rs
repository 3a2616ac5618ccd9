//! Metrics that are Python functions, and the ranking metrics on their own.

use std::sync::Arc;

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use super::ensemble::parse;
use super::job::{self, Caller};
use crate::loss::{ListMetric, MetricFunction, Queries};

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

/// The arrays are of one length.
#[pyfunction]
fn score_lists(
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
    let weights = weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
    job::run(py, threads, None, |_| {
        Ok(metric.mean(&Queries::new(groups, weights), scores, labels, weights))
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(score_lists, module)?)
}
