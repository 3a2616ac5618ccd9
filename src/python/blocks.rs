//! Training rows a block at a time: a sample of them, and their derived columns.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::examples::PyExamples;
use super::job;
use super::model::PyModel;
use super::peers::{PyPeers, run_among};
use super::settings::parse;
use super::table::{PySchema, PyTable};
use crate::data::Subset;
use crate::learn::booster::{self, Settings, Start};
use crate::learn::derivation::{BlockDerivation, Cache, Slots};
use crate::learn::repeats::hash_rows;
use crate::runtime::Workers;

#[derive(Default)]
#[pyclass(name = "Subset", module = "hornbeam._core")]
pub struct PySubset(Subset);

#[pymethods]
impl PySubset {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn add(
        &mut self,
        table: &PyTable,
        rows: PyReadonlyArray1<'_, u32>,
        threads: usize,
    ) -> PyResult<()> {
        let (py, rows) = (rows.py(), rows.as_slice()?);
        job::run(py, threads, None, |monitor| self.0.add(&table.0, rows, Workers::Pool(monitor)))
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &postcard::to_stdvec(&self.0).expect("a subset is plain data"))
    }

    fn append_bytes(&mut self, bytes: &[u8]) -> PyResult<()> {
        let later =
            postcard::from_bytes(bytes).map_err(|e| PyValueError::new_err(e.to_string()))?;
        self.0.append(later);
        Ok(())
    }

    /// Leaves it empty.
    fn take_table(&mut self, schema: &PySchema) -> PyTable {
        PyTable(std::mem::take(&mut self.0).into_table(Arc::clone(schema.reader.schema())))
    }
}

/// A hash of each row's values in some features.
#[pyfunction]
pub fn row_hashes<'py>(
    py: Python<'py>,
    table: &PyTable,
    features: Vec<usize>,
    threads: usize,
) -> PyResult<Bound<'py, PyArray1<u64>>> {
    let hash = |monitor: &_| hash_rows(&table.0, &features, Workers::Pool(monitor));
    Ok(job::run(py, threads, None, hash)?.into_pyarray(py))
}

#[pyclass(name = "Derivation", module = "hornbeam._core")]
pub struct PyDerivation {
    pub fitted: BlockDerivation,
    threads: usize,
}

#[pymethods]
impl PyDerivation {
    /// `slots` holds the periods and the folds, unless the sample is all the training rows.
    #[new]
    fn new(
        settings: &str,
        sample: PyExamples<'_>,
        sample_rows: PyReadonlyArray1<'_, u64>,
        slots: Option<(usize, usize)>,
        counts_rows: bool,
        threads: usize,
    ) -> PyResult<Self> {
        let (py, settings): (_, Settings) = (sample_rows.py(), parse(settings)?);
        let (sample, sample_rows) = (sample.borrow()?, sample_rows.as_slice()?.into());
        let slots = slots.map(|(n_periods, n_folds)| Slots { n_periods, n_folds });
        let fitted = job::run(py, threads, None, |monitor| {
            booster::derive_on_sample(&settings, (sample, sample_rows), slots, counts_rows, monitor)
        })?;
        Ok(Self { fitted, threads })
    }

    #[getter]
    fn is_tallying(&self) -> bool {
        self.fitted.is_tallying()
    }

    fn add(&mut self, block: PyExamples<'_>, slots: PyReadonlyArray1<'_, u8>) -> PyResult<()> {
        let (py, block, slots) = (slots.py(), block.borrow()?, slots.as_slice()?);
        job::run(py, self.threads, None, |monitor| {
            self.fitted.add(block, slots, Workers::Pool(monitor))
        })
    }

    fn finish(&mut self, py: Python<'_>, peers: Option<&PyPeers>) -> PyResult<()> {
        run_among(py, self.threads, peers, |peers, _| self.fitted.finish(peers))
    }

    fn training_table(
        &self,
        block: &PyTable,
        first_row: u64,
        slots: PyReadonlyArray1<'_, u8>,
    ) -> PyResult<PyTable> {
        let (py, slots) = (slots.py(), slots.as_slice()?);
        job::run(py, self.threads, None, |monitor| {
            self.fitted
                .training_table(&block.0, first_row, slots, Workers::Pool(monitor))
                .map(PyTable)
        })
    }

    /// A model to continue, for the tables that this extends.
    fn adapt(&self, model: &PyModel) -> PyResult<PyModel> {
        Ok(PyModel(Start::on_extended(&model.0, &self.fitted.derivation.items)?))
    }

    /// New rows with their derived columns.
    fn extend(&self, py: Python<'_>, table: &PyTable) -> PyResult<PyTable> {
        job::run(py, self.threads, None, |monitor| {
            self.fitted.derivation.extend(&table.0, &Cache::default(), Workers::Pool(monitor))
        })
        .map(PyTable)
    }
}
