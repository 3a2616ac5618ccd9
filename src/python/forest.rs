//! Training a forest from Python, and what it keeps of its training rows.

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::ensemble::{PyScores, scores_to_python};
use super::examples::{PyExamples, optional};
use super::job;
use super::model::PyModel;
use super::settings::parse;
use super::table::PyTable;
use crate::data::Examples;
use crate::learn::forest::{self, Forest, Record};

#[pyclass(frozen, name = "ForestRecord", module = "hornbeam._core")]
pub struct PyRecord(Record);

#[pymethods]
impl PyRecord {
    #[new]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        Ok(Self(py.detach(|| Record::from_bytes(bytes))?))
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &py.detach(|| self.0.to_bytes())?))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        Ok((self.to_bytes(py)?,))
    }

    fn predict_quantiles<'py>(
        &self,
        model: &PyModel,
        tree_weights: Vec<f64>,
        table: &Bound<'py, PyTable>,
        levels: Vec<f64>,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (py, table) = (table.py(), &table.get().0);
        let array = PyArray2::zeros(py, [table.n_rows(), levels.len()], false);
        let mut borrowed = array.readwrite();
        let out = borrowed.as_slice_mut()?;
        job::run(py, threads, None, |monitor| {
            self.0.predict_quantiles(&model.0, &tree_weights, table, &levels, out, monitor)
        })?;
        Ok(array)
    }

    fn permutation_rises<'py>(
        &self,
        py: Python<'py>,
        model: &PyModel,
        scales: Vec<f64>,
        rows: PyExamples<'py>,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let Examples { table, targets, .. } = rows.borrow()?;
        let rises = job::run(py, threads, None, |monitor| {
            self.0.permutation_rises(&model.0, &scales, table, targets, monitor)
        })?;
        Ok(PyArray2::from_vec2(py, &rises)?)
    }
}

type Fitted<'py> = (PyModel, PyRecord, Bound<'py, PyArray1<f64>>, Option<PyScores<'py>>);

/// `units` are each row's group and observations.
/// Returns the model, its record, the trees' weights and the out-of-bag scores.
#[pyfunction]
pub fn fit_forest<'py>(
    py: Python<'py>,
    settings: &str,
    training: PyExamples<'py>,
    units: (Option<PyReadonlyArray1<'py, u32>>, Option<PyReadonlyArray1<'py, f64>>),
    evaluation: Option<PyExamples<'py>>,
    threads: usize,
    report: Option<Py<PyAny>>,
) -> PyResult<Fitted<'py>> {
    let (settings, training) = (parse(settings)?, training.borrow()?);
    let (groups, observations) = (optional(&units.0)?, optional(&units.1)?);
    let evaluation = evaluation.as_ref().map(PyExamples::borrow).transpose()?;
    let Forest { model, record, tree_weights, out_of_bag } =
        job::run(py, threads, report.as_ref(), |monitor| {
            forest::fit(&settings, training, groups, observations, evaluation, monitor)
        })?;
    let scores = out_of_bag.map(|scores| scores_to_python(py, scores));
    Ok((PyModel(model), PyRecord(record), PyArray1::from_vec(py, tree_weights), scores))
}
