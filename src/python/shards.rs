//! Shards as a Python object.

use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::job;
use super::revision::{self, PyRevisions};
use super::settings::parse;
use super::table::{PySchema, PyTable};
use crate::data::{BlockOutcomes, Destination, Shards, Wanted};
use crate::error::Result;
use crate::runtime::Monitor;
use crate::store::block_of;

#[pyclass(frozen, name = "Shards", module = "hornbeam._core")]
pub struct PyShards(pub Shards);

#[pymethods]
impl PyShards {
    #[staticmethod]
    fn open(py: Python<'_>, directories: Vec<PathBuf>) -> PyResult<Self> {
        Ok(Self(py.detach(|| Shards::open(&directories))?))
    }

    #[staticmethod]
    fn check_vacant(py: Python<'_>, directories: Vec<PathBuf>, overwrite: bool) -> PyResult<()> {
        Ok(py.detach(|| Destination::Directories { directories, overwrite }.check())?)
    }

    #[getter]
    fn schema(&self) -> PySchema {
        PySchema::new(self.0.schema())
    }

    #[getter]
    fn metadata(&self) -> &str {
        self.0.metadata()
    }

    #[getter]
    fn max_bin(&self) -> usize {
        self.0.max_bin()
    }

    #[getter]
    fn n_rows(&self) -> usize {
        self.0.n_rows()
    }

    #[getter]
    fn n_bytes(&self) -> u64 {
        self.0.n_bytes()
    }

    #[getter]
    fn digest(&self) -> u64 {
        self.0.digest()
    }

    fn has_bins_of(&self, other: &Self) -> bool {
        self.0.has_bins_of(&other.0)
    }

    fn with_classes(&self, stored: Vec<f64>, classes: Vec<u16>) -> PyResult<Self> {
        Ok(Self(self.0.with_classes(&stored, &classes)?))
    }

    fn with_ranks(&self, revisions: PyRevisions) -> PyResult<Self> {
        Ok(Self(self.0.with_ranks(&revision::cloned(&revisions))?))
    }

    fn capped(&self, caps: &str) -> PyResult<Self> {
        Ok(Self(self.0.capped(parse(caps)?)))
    }

    #[getter]
    fn n_blocks(&self) -> usize {
        self.0.spans().len()
    }

    /// Its first row, a table of values that stand for its bins, and its targets, weights and offsets.
    fn block<'py>(
        &self,
        py: Python<'py>,
        index: usize,
    ) -> PyResult<(u64, PyTable, [Option<Floats<'py>>; 3])> {
        let (table, BlockOutcomes { mut values, classes, weights, offsets }) =
            job::run(py, 1, None, |_| block_of(&self.0, index))?;
        values.extend(classes.into_iter().map(f64::from));
        let outcomes = [Some(values), weights, offsets].map(|own| Some(own?.into_pyarray(py)));
        Ok((self.0.spans()[index].first_row, PyTable(table), outcomes))
    }

    fn outcomes<'py>(&self, py: Python<'py>) -> PyResult<(Floats<'py>, Option<Floats<'py>>)> {
        let (targets, weights) = job::run(py, 1, None, |monitor| all_outcomes(&self.0, monitor))?;
        let weights = self.0.layout().has_weights.then(|| weights.into_pyarray(py));
        Ok((targets.into_pyarray(py), weights))
    }
}

type Floats<'py> = Bound<'py, PyArray1<f64>>;

/// The targets, one column after another, and the weights.
fn all_outcomes(shards: &Shards, monitor: &Monitor) -> Result<(Vec<f64>, Vec<f64>)> {
    let (mut targets, mut weights) = (vec![Vec::new(); shards.layout().n_targets], Vec::new());
    let wanted = |block| Wanted { block, features: [].into(), outcomes: true };
    let mut outcomes = BlockOutcomes::default();
    let blocks = shards.scan((0..shards.spans().len()).map(wanted).collect());
    for (fetched, span) in blocks.zip(shards.spans()) {
        monitor.check()?;
        fetched?.decode(&mut [], &mut outcomes)?;
        let own = outcomes.targets(span.n_rows);
        for (at, column) in targets.iter_mut().enumerate() {
            column.extend((0..span.n_rows).map(|row| own.get(at, row)));
        }
        weights.extend(outcomes.weights.iter().flatten());
    }
    Ok((targets.concat(), weights))
}
