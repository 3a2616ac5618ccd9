//! A spool as a Python object.

use std::path::PathBuf;

use numpy::{PyReadonlyArray1, PyReadonlyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::examples::{PyTargets, columns, optional};
use super::peers::{PyPeers, run_among};
use super::revision::{self, PyProfile, PyRevisions};
use super::shards::PyShards;
use super::table::PyTable;
use crate::data::{Batch, Destination, Finishing, Spool};
use crate::error::Result;
use crate::runtime::{Peers, Workers};

/// Fewer values than this are copied sooner than a pool starts.
const VALUES_WORTH_A_POOL: usize = 1 << 18;

/// `None` once it has finished or failed, either of which frees its files.
#[pyclass(name = "Spool", module = "hornbeam._core")]
pub struct PySpool(Option<Spool>);

fn used_up() -> PyErr {
    PyValueError::new_err("this spool has already finished or failed")
}

impl PySpool {
    /// The spool is lost if `change` fails.
    fn change<T>(&mut self, change: impl FnOnce(&mut Spool) -> PyResult<T>) -> PyResult<T> {
        let mut spool = self.0.take().ok_or_else(used_up)?;
        let outcome = change(&mut spool)?;
        self.0 = Some(spool);
        Ok(outcome)
    }

    /// As [`Self::change`], on a pool.
    fn step<T: Send>(
        &mut self,
        py: Python<'_>,
        threads: usize,
        peers: Option<&PyPeers>,
        step: impl FnOnce(&mut Spool, Peers<'_>, Workers<'_>) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.change(|spool| {
            run_among(py, threads, peers, |peers, monitor| {
                step(spool, peers, Workers::Pool(monitor))
            })
        })
    }
}

#[pymethods]
impl PySpool {
    #[new]
    fn new(directories: Option<Vec<PathBuf>>, memory_bytes: usize) -> Self {
        Self(Some(Spool::new(directories.unwrap_or_default(), memory_bytes)))
    }

    fn start_run(&mut self, py: Python<'_>, key: u64) -> PyResult<()> {
        self.change(|spool| Ok(py.detach(|| spool.start_run(key))?))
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
        let targets = targets.borrow()?;
        let offsets = offsets.as_ref().map(columns).transpose()?;
        let batch = Batch { table, targets, weights: optional(&weights)?, offsets };
        if table.n_rows().saturating_mul(table.n_features()) < VALUES_WORTH_A_POOL {
            return self.change(|spool| Ok(py.detach(|| spool.push(batch, Workers::Inline))?));
        }
        self.step(py, threads, None, |spool, _, workers| spool.push(batch, workers))
    }

    fn profile(
        &mut self,
        py: Python<'_>,
        threads: usize,
        peers: Option<&PyPeers>,
    ) -> PyResult<PyProfile> {
        self.step(py, threads, peers, Spool::profile).map(PyProfile)
    }

    fn count_pages(
        &mut self,
        py: Python<'_>,
        threads: usize,
        peers: Option<&PyPeers>,
    ) -> PyResult<Vec<usize>> {
        self.step(py, threads, peers, Spool::count_pages)
    }

    fn page(
        &mut self,
        py: Python<'_>,
        feature: usize,
        page: (usize, usize),
        threads: usize,
        peers: Option<&PyPeers>,
    ) -> PyResult<PyProfile> {
        self.step(py, threads, peers, |spool, peers, _| spool.page(feature, page, peers))
            .map(PyProfile)
    }

    fn keep_labels(
        &mut self,
        feature: usize,
        kept: &Bound<'_, PyAny>,
        threads: usize,
    ) -> PyResult<()> {
        let (py, kept) = (kept.py(), revision::labels(kept)?);
        self.step(py, threads, None, |spool, _, workers| spool.keep_labels(feature, &kept, workers))
    }

    fn keep_known(
        &mut self,
        py: Python<'_>,
        feature: usize,
        reference: &PyShards,
        threads: usize,
    ) -> PyResult<()> {
        let schema = reference.0.schema();
        self.step(py, threads, None, |spool, _, workers| spool.keep_known(feature, schema, workers))
    }

    #[allow(clippy::too_many_arguments)]
    #[pyo3(signature = (
        *, max_bin, threads, class_codes, class_factors, reference, base, revisions, directories, temporary,
        overwrite, metadata, peers
    ))]
    fn finish(
        &mut self,
        py: Python<'_>,
        max_bin: usize,
        threads: usize,
        class_codes: Option<Vec<u16>>,
        class_factors: Option<Vec<f64>>,
        reference: Option<&PyShards>,
        base: Option<&PyShards>,
        revisions: PyRevisions,
        directories: Option<Vec<PathBuf>>,
        temporary: bool,
        overwrite: bool,
        metadata: &str,
        peers: Option<&PyPeers>,
    ) -> PyResult<PyShards> {
        let spool = self.0.take().ok_or_else(used_up)?;
        let finishing = Finishing {
            max_bin,
            class_codes: class_codes.as_deref(),
            class_factors: class_factors.as_deref(),
            reference: reference.map(|shards| &shards.0),
            base: base.map(|shards| &shards.0),
            revisions: &revision::cloned(&revisions),
            destination: match directories {
                _ if temporary => Destination::Temporary(directories.unwrap_or_default()),
                Some(directories) => Destination::Directories { directories, overwrite },
                None => Destination::Memory,
            },
            metadata: metadata.into(),
        };
        run_among(py, threads, peers, |peers, monitor| spool.finish(finishing, peers, monitor))
            .map(PyShards)
    }
}
