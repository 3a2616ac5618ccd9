//! Runs core work on a pool, while the calling thread watches for Ctrl-C, reports progress and
//! runs the user's Python functions.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use rayon::ThreadPool;

use crate::error::{Error, Result};
use crate::runtime::{self, Monitor, SharedPools, Workers, lock};

const POLL: Duration = Duration::from_millis(50);

type Call = Box<dyn FnOnce(Python<'_>) -> PyResult<()> + Send>;

enum Message {
    Call(Call),
    Ended,
}

/// A channel from a job back to the thread that started it.
#[derive(Clone)]
pub struct Caller(Sender<Message>);

impl Caller {
    /// Runs `function` on that thread, where the user's context and signals are, and waits for it.
    /// If it raises, the job is interrupted and ends with that very exception.
    pub fn call<T: Send + 'static>(
        &self,
        function: impl FnOnce(Python<'_>) -> PyResult<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, answer) = mpsc::channel();
        let call: Call = Box::new(move |py| function(py).map(|value| drop(sender.send(value))));
        self.0.send(Message::Call(call)).map_err(|_| Error::Interrupted)?;
        answer.recv().map_err(|_| Error::Interrupted)
    }
}

/// Announces the end of a job, even of one that panics.
struct Running(Caller);

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.0.0.send(Message::Ended));
    }
}

/// Runs `job` without the GIL. `report(done, total)` is called while it runs and when it ends.
pub fn run<T: Send>(
    py: Python<'_>,
    threads: usize,
    report: Option<&Py<PyAny>>,
    job: impl FnOnce(&Monitor) -> Result<T> + Send,
) -> PyResult<T> {
    run_with_caller(py, threads, report, |monitor, _| job(monitor))
}

/// As [`run`], for a job that calls Python.
pub fn run_with_caller<T: Send>(
    py: Python<'_>,
    threads: usize,
    report: Option<&Py<PyAny>>,
    job: impl FnOnce(&Monitor, &Caller) -> Result<T> + Send,
) -> PyResult<T> {
    run_on(py, &*runtime::pool(threads)?, report, job)
}

/// Runs a prediction or the like without the GIL: on a shared pool, or on this thread if other
/// callers have the cores. By default it asks for them all.
pub fn share<T: Send>(
    py: Python<'_>,
    threads: Option<usize>,
    job: impl FnOnce(Workers) -> Result<T> + Send,
) -> PyResult<T> {
    // Locked only under the GIL, which a fork needs too, so no child inherits it locked.
    static POOLS: LazyLock<Mutex<SharedPools>> = LazyLock::new(Mutex::default);
    let pool = lock(&POOLS).lend(threads)?;
    match pool {
        Some(pool) => run_on(py, &pool, None, |monitor, _| job(Workers::Pool(monitor))),
        None => Ok(py.detach(|| caught(|| job(Workers::Inline)))?),
    }
}

/// A job that unwinds with an error ends with it. Any other panic goes on.
fn caught<T>(job: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|cause| match cause.downcast::<Error>() {
        Ok(error) => Err(*error),
        Err(other) => resume_unwind(other),
    })
}

fn run_on<T: Send>(
    py: Python<'_>,
    pool: &ThreadPool,
    report: Option<&Py<PyAny>>,
    job: impl FnOnce(&Monitor, &Caller) -> Result<T> + Send,
) -> PyResult<T> {
    let monitor = &Monitor::default();
    let poll = |py: Python<'_>| -> PyResult<()> {
        py.check_signals()?;
        if let Some(report) = report {
            let progress = monitor.progress();
            report.call1(py, (progress.done, progress.total))?;
        }
        Ok(())
    };
    let mut outcome = Err(Error::Interrupted);
    py.detach(|| {
        pool.in_place_scope(|scope| {
            // The receiver goes before the scope waits for the job, which frees a waiting call.
            let (sender, receiver) = mpsc::channel();
            let (running, outcome) = (Running(Caller(sender)), &mut outcome);
            scope.spawn(move |_| {
                let running = running;
                *outcome = caught(|| job(monitor, &running.0));
            });
            let mut polled = Instant::now();
            loop {
                let served = match receiver.recv_timeout(POLL.saturating_sub(polled.elapsed())) {
                    Ok(Message::Call(call)) => Python::attach(call),
                    Err(RecvTimeoutError::Timeout) => Ok(()),
                    Ok(Message::Ended) | Err(RecvTimeoutError::Disconnected) => {
                        return PyResult::Ok(());
                    }
                };
                served.inspect_err(|_| monitor.cancel())?;
                if polled.elapsed() >= POLL {
                    Python::attach(poll).inspect_err(|_| monitor.cancel())?;
                    polled = Instant::now();
                }
            }
        })
    })?;
    let outcome = outcome?;
    poll(py)?;
    Ok(outcome)
}
