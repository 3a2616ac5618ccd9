//! The model as a Python object.

use numpy::{Element, PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::job;
use super::table::{PySchema, PyTable};
use crate::data::Table;
use crate::error::Result;
use crate::model::{Model, file};
use crate::runtime::Workers;

/// A job below this size ends in about the time that a pool takes to start and hand it back.
pub const INLINE_STEPS: usize = 500_000;
/// A job of a few microseconds keeps the GIL: in a busy process, getting it back takes far longer.
const STEPS_WITH_GIL: usize = 30_000;

#[pyclass(frozen, name = "Model", module = "hornbeam._core")]
pub struct PyModel(pub Model);

/// Runs `task` without the GIL. Only a large job gets more threads.
pub fn run<T: Send>(
    py: Python<'_>,
    is_small: bool,
    threads: Option<usize>,
    task: impl FnOnce(Workers) -> Result<T> + Send,
) -> PyResult<T> {
    if is_small {
        return Ok(py.detach(|| task(Workers::Inline))?);
    }
    job::share(py, threads, task)
}

pub type Matrix<'py, T> = PyResult<Bound<'py, PyArray2<T>>>;

impl PyModel {
    /// A new array of `width` values for each row, filled in place by `method`.
    fn fill<'py, T: Element>(
        &self,
        table: &Bound<'py, PyTable>,
        width: usize,
        threads: Option<usize>,
        method: fn(&Model, &Table, &mut [T], Workers) -> Result<()>,
    ) -> Matrix<'py, T> {
        let (py, table) = (table.py(), &table.get().0);
        let array = PyArray2::zeros(py, [table.n_rows(), width], false);
        // SAFETY: the array is new, so nothing else refers to it.
        let out = unsafe { array.as_slice_mut() }?;
        match self.0.prediction_cost(table) {
            ..STEPS_WITH_GIL => method(&self.0, table, out, Workers::Inline)?,
            cost => {
                run(py, cost < INLINE_STEPS, threads, |workers| {
                    method(&self.0, table, out, workers)
                })?;
            }
        }
        Ok(array)
    }
}

#[pymethods]
impl PyModel {
    #[getter]
    fn schema(&self) -> PySchema {
        PySchema::new(self.0.schema())
    }

    #[getter]
    fn n_classes(&self) -> Option<usize> {
        self.0.n_classes()
    }

    #[getter]
    fn n_outputs(&self) -> usize {
        self.0.n_outputs()
    }

    #[getter]
    fn n_trees(&self) -> usize {
        self.0.trees().len()
    }

    #[getter]
    fn trees_in_round(&self) -> usize {
        self.0.trees_in_round()
    }

    #[getter]
    fn n_nodes(&self) -> usize {
        self.0.n_nodes()
    }

    #[getter]
    fn depth(&self) -> usize {
        self.0.depth()
    }

    /// The predictions for raw scores of shape (rows, outputs), in C order.
    fn respond<'py>(&self, raw: numpy::PyReadonlyArray2<'py, f64>) -> Matrix<'py, f64> {
        let array = PyArray2::zeros(raw.py(), [raw.dims()[0], self.0.n_responses()], false);
        let (link, n_outputs) = (self.0.link(), self.0.n_outputs());
        link.respond(raw.as_slice()?, n_outputs, array.readwrite().as_slice_mut()?);
        Ok(array)
    }

    fn widened(&self, py: Python<'_>, schema: &PySchema) -> PyResult<Self> {
        Ok(Self(py.detach(|| self.0.widened(schema.reader.schema()))?))
    }

    fn with_trees(&self, start: usize, stop: usize) -> PyResult<Self> {
        let stop = stop.min(self.0.trees().len());
        Ok(Self(self.0.with_trees(start.min(stop)..stop)?))
    }

    #[getter]
    fn base_scores(&self) -> Vec<f64> {
        self.0.base_scores().to_vec()
    }

    fn with_levels_for_ranks(&self, py: Python<'_>) -> PyResult<Option<Self>> {
        Ok(py.detach(|| self.0.with_levels_for_ranks())?.map(Self))
    }

    fn with_thresholds_from(&self, py: Python<'_>, table: &PyTable) -> PyResult<Self> {
        Ok(Self(py.detach(|| self.0.with_thresholds_from(&table.0))?))
    }

    fn trimmed(&self, py: Python<'_>) -> PyResult<Option<Self>> {
        Ok(py.detach(|| self.0.trimmed())?.map(Self))
    }

    fn without_unused_categories(&self, py: Python<'_>) -> PyResult<Option<Self>> {
        Ok(py.detach(|| self.0.without_unused_categories())?.map(Self))
    }

    fn class_of(&self, raw: Vec<f64>) -> u32 {
        self.0.class_of(&raw)
    }

    fn predict_raw<'py>(
        &self,
        table: &Bound<'py, PyTable>,
        threads: Option<usize>,
    ) -> Matrix<'py, f64> {
        self.fill(table, self.0.n_outputs(), threads, Model::predict_raw)
    }

    fn predict<'py>(
        &self,
        table: &Bound<'py, PyTable>,
        threads: Option<usize>,
    ) -> Matrix<'py, f64> {
        self.fill(table, self.0.n_responses(), threads, Model::predict)
    }

    fn predict_class<'py>(
        &self,
        table: &Bound<'py, PyTable>,
        threads: Option<usize>,
    ) -> Matrix<'py, u32> {
        self.fill(table, 1, threads, Model::predict_class)
    }

    fn apply<'py>(&self, table: &Bound<'py, PyTable>, threads: Option<usize>) -> Matrix<'py, i64> {
        self.fill(table, self.n_trees(), threads, Model::apply)
    }

    fn feature_importances<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_vec(py, self.0.feature_importances())
    }

    fn to_bytes<'py>(&self, py: Python<'py>, metadata: &str) -> PyResult<Bound<'py, PyBytes>> {
        let is_small = file::is_quick_to_pack(&[file::Attachment::Model(&self.0)]);
        let encode = |workers: Workers| file::encode(&self.0, metadata, workers);
        Ok(PyBytes::new(py, &run(py, is_small, None, encode)?))
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<(Self, String)> {
        let is_small = py.detach(|| file::Opened::new(bytes))?.is_quick();
        let (model, metadata) = run(py, is_small, None, |workers| file::decode(bytes, workers))?;
        Ok((Self(model), metadata))
    }
}
