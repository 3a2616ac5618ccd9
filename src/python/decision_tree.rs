//! Fitting and pruning one tree from Python.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::examples::{PyExamples, optional};
use super::job;
use super::model::PyModel;
use super::settings::parse;
use crate::learn::decision_tree::{self, CpTable, Fitted, Fold, Settings};

type PyRows<'py> = PyReadonlyArray1<'py, u32>;
type PyFold<'py> = (Option<PyRows<'py>>, PyRows<'py>, Option<PyReadonlyArray1<'py, f64>>);

/// Returns the chosen subtree, the largest if it is another, the chosen cp and the cp table.
#[pyfunction]
pub fn fit_decision_tree<'py>(
    py: Python<'py>,
    settings: &str,
    training: PyExamples<'py>,
    folds: Vec<PyFold<'py>>,
    threads: usize,
    report: Option<Py<PyAny>>,
) -> PyResult<(PyModel, Option<PyModel>, f64, Bound<'py, PyDict>)> {
    let settings: Settings = parse(settings)?;
    let examples = training.borrow()?;
    let folds = folds.iter().map(|(training, held, shares)| {
        Ok(Fold {
            training: optional(training)?,
            held: held.as_slice()?,
            shares: optional(shares)?,
        })
    });
    let folds = folds.collect::<PyResult<Vec<_>>>()?;
    let Fitted { model, grown, cp, table } = job::run(py, threads, report.as_ref(), |monitor| {
        decision_tree::fit(&settings, examples, &folds, monitor)
    })?;
    Ok((PyModel(model), grown.map(PyModel), cp, columns(py, table)?))
}

fn columns(py: Python<'_>, table: CpTable) -> PyResult<Bound<'_, PyDict>> {
    let columns = PyDict::new(py);
    let n_splits = table.n_splits.iter().map(|&count| count as i64);
    columns.set_item("cp", PyArray1::from_vec(py, table.cps))?;
    columns.set_item("n_splits", PyArray1::from_iter(py, n_splits))?;
    columns.set_item("relative_error", PyArray1::from_vec(py, table.relative_errors))?;
    if let Some(validation) = table.validation {
        columns.set_item("cv_error", PyArray1::from_vec(py, validation.errors))?;
        columns.set_item("cv_std", PyArray1::from_vec(py, validation.standard_errors))?;
    }
    Ok(columns)
}

#[pyfunction]
pub fn prune_decision_tree(py: Python<'_>, model: &PyModel, cp: f64) -> PyResult<PyModel> {
    Ok(PyModel(py.detach(|| decision_tree::prune(&model.0, cp))?))
}
