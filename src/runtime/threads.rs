//! Thread pools that survive `fork`. Rayon's global pool does not, so it is never used.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::sync::Arc;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};

/// The threads this process may use, under its affinity, CPU quota and `OMP_NUM_THREADS`.
pub fn available_threads() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let limit = std::env::var("OMP_NUM_THREADS")
        .ok()
        .and_then(|levels| levels.split(',').next()?.trim().parse::<NonZeroUsize>().ok());
    limit.map_or(cores, |limit| cores.min(limit.get()))
}

thread_local! {
    /// The caller's last pool and the process that built it. One for each calling thread, so that
    /// callers never queue behind each other and no lock can be inherited through `fork`.
    static LAST_POOL: RefCell<Option<(u32, Arc<ThreadPool>)>> = const { RefCell::new(None) };
}

pub fn pool(threads: usize) -> Result<Arc<ThreadPool>> {
    LAST_POOL.with_borrow_mut(|last| {
        let process = std::process::id();
        let pool = match last.take() {
            // A pool that is still held runs a job which waits for this caller, as in a callback.
            Some((owner, pool))
                if owner == process
                    && pool.current_num_threads() == threads
                    && Arc::strong_count(&pool) == 1 =>
            {
                pool
            }
            Some((owner, inherited)) if owner != process => {
                // Its threads did not cross the fork, and dropping it would wait on their locks.
                std::mem::forget(inherited);
                build(threads)?
            }
            _ => build(threads)?,
        };
        *last = Some((process, Arc::clone(&pool)));
        Ok(pool)
    })
}

pub(super) fn build(threads: usize) -> Result<Arc<ThreadPool>> {
    ThreadPoolBuilder::new()
        .num_threads(threads)
        .thread_name(|index| format!("hornbeam-{index}"))
        .build()
        .map(Arc::new)
        .map_err(|cause| {
            Error::Memory(format!(
                "{threads} threads of 2 MB each, or this process may start no more ({cause}). \
                 Lower n_jobs, or raise the process's limits."
            ))
        })
}
