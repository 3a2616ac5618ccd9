//! The other workers of a fit, reached through Python functions.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::job::{self, Caller};
use crate::error::Result;
use crate::runtime::{Channel, Monitor, Peers};

#[pyclass(frozen, name = "Peers", module = "hornbeam._core")]
pub struct PyPeers(Arc<Ends>);

struct Ends {
    rank: usize,
    size: usize,
    send: Py<PyAny>,
    receive: Py<PyAny>,
}

struct PyChannel(Arc<Ends>, Caller);

/// Runs `task` with the peers that Python gave, if any.
pub fn with_peers<T>(
    peers: Option<&PyPeers>,
    caller: &Caller,
    task: impl FnOnce(Peers<'_>) -> T,
) -> T {
    let channel = peers.map(|peers| PyChannel(Arc::clone(&peers.0), caller.clone()));
    task(Peers(channel.as_ref().map(|channel| channel as &dyn Channel)))
}

/// As [`job::run`], for a job that every peer runs.
pub fn run_among<T: Send>(
    py: Python<'_>,
    threads: usize,
    peers: Option<&PyPeers>,
    job: impl FnOnce(Peers<'_>, &Monitor) -> Result<T> + Send,
) -> PyResult<T> {
    job::run_with_caller(py, threads, None, |monitor, caller| {
        with_peers(peers, caller, |peers| job(peers, monitor))
    })
}

#[pymethods]
impl PyPeers {
    #[new]
    fn new(rank: usize, size: usize, send: Py<PyAny>, receive: Py<PyAny>) -> Self {
        assert!(rank < size);
        Self(Arc::new(Ends { rank, size, send, receive }))
    }

    /// Every worker's message, in order of rank.
    fn gather(&self, py: Python<'_>, message: &[u8]) -> PyResult<Vec<Vec<u8>>> {
        let own = vec![(self.0.rank, message.to_vec())];
        let mut all =
            run_among(py, 1, Some(self), |peers, _| peers.merge(own, |a, b| [a, b].concat()))?;
        all.sort_unstable();
        Ok(all.into_iter().map(|(_, message)| message).collect())
    }
}

impl Channel for PyChannel {
    fn rank(&self) -> usize {
        self.0.rank
    }

    fn size(&self) -> usize {
        self.0.size
    }

    fn send(&self, to: usize, message: Vec<u8>) -> Result<()> {
        let ends = Arc::clone(&self.0);
        self.1.call(move |py| ends.send.call1(py, (to, PyBytes::new(py, &message))).map(drop))
    }

    fn receive(&self, from: usize) -> Result<Vec<u8>> {
        let ends = Arc::clone(&self.0);
        self.1.call(move |py| {
            let message = ends.receive.bind(py).call1((from,))?;
            Ok(message.cast::<PyBytes>()?.as_bytes().to_vec())
        })
    }
}
