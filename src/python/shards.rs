//! Spools and shards as Python objects.

use std::collections::BTreeMap;
use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::examples::{PyTargets, columns, optional};
use super::job;
use super::peers::{PyPeers, with_peers};
use super::table::{PySchema, PyTable};
use crate::data::{
    Answers, Batch, BatchTargets, Destination, Finishing, Shards, Spool, TargetColumns, Wanted,
};
use crate::error::Result;
use crate::runtime::{Monitor, Workers};

/// Fewer values than this are copied sooner than a pool starts.
const VALUES_WORTH_A_POOL: usize = 1 << 18;

/// `None` once it has finished or failed, either of which frees its files.
#[pyclass(name = "Spool", module = "hornbeam._core")]
struct PySpool(Option<Spool>);

fn used_up() -> PyErr {
    PyValueError::new_err("this spool has already finished or failed")
}

#[pymethods]
impl PySpool {
    #[new]
    fn new(directories: Option<Vec<PathBuf>>, memory_bytes: usize) -> Self {
        Self(Some(Spool::new(directories.unwrap_or_default(), memory_bytes)))
    }

    fn start_run(&mut self, py: Python<'_>, key: u64) -> PyResult<()> {
        let mut spool = self.0.take().ok_or_else(used_up)?;
        py.detach(|| spool.start_run(key))?;
        self.0 = Some(spool);
        Ok(())
    }

    fn push(
        &mut self,
        table: &Bound<'_, PyTable>,
        targets: PyTargets<'_>,
        weights: Option<PyReadonlyArray1<'_, f64>>,
        offsets: Option<PyReadonlyArrayDyn<'_, f64>>,
        threads: usize,
    ) -> PyResult<()> {
        let (py, table) = (table.py(), &table.get().0);
        let targets = match &targets {
            PyTargets::Values(values) => BatchTargets::Values(columns(values)?),
            PyTargets::Classes(classes) => BatchTargets::Classes(classes.as_slice()?),
        };
        let offsets = offsets.as_ref().map(columns).transpose()?;
        let batch = Batch { table, targets, weights: optional(&weights)?, offsets };
        let mut spool = self.0.take().ok_or_else(used_up)?;
        if table.n_rows().saturating_mul(table.n_features()) < VALUES_WORTH_A_POOL {
            py.detach(|| spool.push(batch, Workers::Inline))?;
        } else {
            job::run(py, threads, None, |monitor| spool.push(batch, Workers::Pool(monitor)))?;
        }
        self.0 = Some(spool);
        Ok(())
    }

    #[getter]
    fn n_rows(&self) -> PyResult<usize> {
        self.0.as_ref().map(Spool::n_rows).ok_or_else(used_up)
    }

    #[allow(clippy::too_many_arguments)]
    #[pyo3(signature = (
        *, max_bin, threads, first_rows=None, class_codes=None, class_factors=None, reference=None,
        directories=None, temporary=false, overwrite=false, metadata="{}", peers=None
    ))]
    fn finish(
        &mut self,
        py: Python<'_>,
        max_bin: usize,
        threads: usize,
        first_rows: Option<BTreeMap<u64, u64>>,
        class_codes: Option<Vec<u16>>,
        class_factors: Option<Vec<f64>>,
        reference: Option<&PyShards>,
        directories: Option<Vec<PathBuf>>,
        temporary: bool,
        overwrite: bool,
        metadata: &str,
        peers: Option<&PyPeers>,
    ) -> PyResult<PyShards> {
        let spool = self.0.take().ok_or_else(used_up)?;
        let finishing = Finishing {
            max_bin,
            first_rows,
            class_codes: class_codes.as_deref(),
            class_factors: class_factors.as_deref(),
            reference: reference.map(|shards| &shards.0),
            destination: match directories {
                _ if temporary => Destination::Temporary(directories.unwrap_or_default()),
                Some(directories) => Destination::Directories { directories, overwrite },
                None => Destination::Memory,
            },
            metadata: metadata.into(),
        };
        let shards = job::run_with_caller(py, threads, None, |monitor, caller| {
            with_peers(peers, caller, |peers| spool.finish(finishing, peers, monitor))
        });
        shards.map(PyShards)
    }
}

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

    fn answers<'py>(&self, py: Python<'py>) -> PyResult<(Floats<'py>, Option<Floats<'py>>)> {
        let (targets, weights) = job::run(py, 1, None, |monitor| all_answers(&self.0, monitor))?;
        let weights = self.0.layout().has_weights.then(|| weights.into_pyarray(py));
        Ok((targets.into_pyarray(py), weights))
    }
}

type Floats<'py> = Bound<'py, PyArray1<f64>>;

/// The targets, one column after another, and the weights.
fn all_answers(shards: &Shards, monitor: &Monitor) -> Result<(Vec<f64>, Vec<f64>)> {
    let (mut targets, mut weights) = (vec![Vec::new(); shards.layout().n_targets], Vec::new());
    let wanted = |block| Wanted { block, features: [].into(), answers: true };
    let mut answers = Answers::default();
    for fetched in shards.scan((0..shards.spans().len()).map(wanted).collect()) {
        monitor.check()?;
        fetched?.decode(&mut [], &mut answers)?;
        match &answers.targets {
            TargetColumns::Classes(codes) => targets[0].extend(codes.iter().map(|&c| f64::from(c))),
            TargetColumns::Values(values) => {
                let own = values.chunks(values.len() / targets.len());
                targets.iter_mut().zip(own).for_each(|(column, own)| column.extend(own));
            }
        }
        weights.extend(answers.weights.iter().flatten());
    }
    Ok((targets.concat(), weights))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PySpool>()?;
    module.add_class::<PyShards>()
}
