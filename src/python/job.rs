//! Runs core work on a pool, while the calling thread watches for Ctrl-C and reports progress.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use pyo3::prelude::*;

use crate::error::Result;
use crate::runtime::{self, Monitor};

const POLL: Duration = Duration::from_millis(50);

/// Runs `job` without the GIL. `report(done, total)` is called while it runs and when it ends.
pub fn run<T: Send>(
    py: Python<'_>,
    threads: usize,
    report: Option<&Py<PyAny>>,
    job: impl FnOnce(&Monitor) -> Result<T> + Send,
) -> PyResult<T> {
    let pool = runtime::pool(threads)?;
    let monitor = &Monitor::default();
    let poll = |py: Python<'_>| -> PyResult<()> {
        py.check_signals()?;
        if let Some(report) = report {
            let progress = monitor.progress();
            report.call1(py, (progress.done, progress.total))?;
        }
        Ok(())
    };
    let outcome = py.detach(|| {
        let (sender, receiver) = mpsc::channel();
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(job(monitor))));
            loop {
                match receiver.recv_timeout(POLL) {
                    Ok(outcome) => return outcome.map_err(PyErr::from),
                    Err(RecvTimeoutError::Timeout) => {
                        Python::attach(poll).inspect_err(|_| monitor.cancel())?;
                    }
                    // The job panicked. The scope raises that panic as it closes.
                    Err(RecvTimeoutError::Disconnected) => {
                        return Err(crate::error::Error::Interrupted.into());
                    }
                }
            }
        })
    })?;
    poll(py)?;
    Ok(outcome)
}
