//! The pools that all of a process's predictions share.
//!
//! A server predicts from many threads, often short-lived. A pool for each would be slow to build,
//! and together they would swamp the cores. So a caller borrows a pool while there are cores to
//! spare, and otherwise works alone: it never waits for another caller.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use super::threads::{available_threads, build};
use crate::error::Result;

/// Counting the cores reads several files, which takes as long as predicting hundreds of rows.
const COUNT_LASTS: Duration = Duration::from_secs(1);
/// Idle pools of other sizes are dropped once there are this many pools.
const MOST_POOLS: usize = 8;

#[derive(Default)]
pub struct SharedPools {
    process: u32,
    /// A pool is lent for as long as a clone of it lives.
    pools: Vec<Arc<ThreadPool>>,
    cores: Option<(Instant, usize)>,
}

impl SharedPools {
    /// A pool of `threads`, by default one for each core, unless other callers leave no room.
    pub fn lend(&mut self, threads: Option<usize>) -> Result<Option<Arc<ThreadPool>>> {
        let process = std::process::id();
        if self.process != process {
            // Their threads did not cross the fork, and dropping them would wait on their locks.
            std::mem::forget(std::mem::replace(self, Self { process, ..Self::default() }));
        }
        let cores = self.cores();
        let threads = threads.unwrap_or(cores);
        let is_lent = |pool: &Arc<ThreadPool>| Arc::strong_count(pool) > 1;
        let lent = self.pools.iter().filter(|pool| is_lent(pool));
        let busy: usize = lent.map(|pool| pool.current_num_threads()).sum();
        if busy > 0 && busy + threads > cores {
            return Ok(None);
        }
        let fits =
            |pool: &&Arc<ThreadPool>| !is_lent(pool) && pool.current_num_threads() == threads;
        if let Some(pool) = self.pools.iter().find(fits) {
            return Ok(Some(Arc::clone(pool)));
        }
        if self.pools.len() >= MOST_POOLS {
            self.pools.retain(is_lent);
        }
        self.pools.push(build(threads)?);
        Ok(self.pools.last().cloned())
    }

    fn cores(&mut self) -> usize {
        match self.cores {
            Some((counted, cores)) if counted.elapsed() < COUNT_LASTS => cores,
            _ => self.cores.insert((Instant::now(), available_threads())).1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_is_lent_to_one_caller_at_a_time_and_then_reused() {
        let mut shared = SharedPools::default();
        let first = shared.lend(None).unwrap().unwrap();
        assert!(shared.lend(None).unwrap().is_none());
        assert!(shared.lend(Some(1)).unwrap().is_none());
        let address = Arc::as_ptr(&first);
        drop(first);
        assert_eq!(Arc::as_ptr(&shared.lend(None).unwrap().unwrap()), address);
    }

    #[test]
    fn a_lone_caller_gets_the_threads_it_asks_for() {
        let mut shared = SharedPools::default();
        for threads in 1..2 * MOST_POOLS {
            assert_eq!(shared.lend(Some(threads)).unwrap().unwrap().current_num_threads(), threads);
            assert!(shared.pools.len() <= MOST_POOLS);
        }
    }
}
