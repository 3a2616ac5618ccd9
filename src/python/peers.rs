//! The other workers of a fit, reached through Python functions.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::job::{self, Caller};
use crate::error::Result;
use crate::runtime::{Channel, Peers};

#[pyclass(frozen, name = "Peers", module = "hornbeam._core")]
pub struct PyPeers(Arc<Ends>);

struct Ends {
    rank: usize,
    size: usize,
    send: Py<PyAny>,
    receive: Py<PyAny>,
}

pub struct PyChannel(Arc<Ends>, Caller);

impl PyPeers {
    pub fn channel(&self, caller: &Caller) -> PyChannel {
        PyChannel(Arc::clone(&self.0), caller.clone())
    }
}

/// Runs `task` with the peers that Python gave, if any.
pub fn with_peers<T>(
    peers: Option<&PyPeers>,
    caller: &Caller,
    task: impl FnOnce(Peers<'_>) -> T,
) -> T {
    let channel = peers.map(|peers| peers.channel(caller));
    task(Peers(channel.as_ref().map(|channel| channel as &dyn Channel)))
}

#[pymethods]
impl PyPeers {
    #[new]
    fn new(rank: usize, size: usize, send: Py<PyAny>, receive: Py<PyAny>) -> Self {
        assert!(rank < size);
        Self(Arc::new(Ends { rank, size, send, receive }))
    }

    #[getter]
    fn rank(&self) -> usize {
        self.0.rank
    }

    /// Every worker's text, in order of rank.
    fn gather(&self, py: Python<'_>, text: String) -> PyResult<Vec<String>> {
        let mut texts = job::run_with_caller(py, 1, None, |_, caller| {
            let own = vec![(self.0.rank, text)];
            with_peers(Some(self), caller, |peers| peers.merge(own, |a, b| [a, b].concat()))
        })?;
        texts.sort_unstable();
        Ok(texts.into_iter().map(|(_, text)| text).collect())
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

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyPeers>()
}
