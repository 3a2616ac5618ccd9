//! Where a job runs. The result is the same either way.

use rayon::prelude::*;

use super::Monitor;
use crate::error::Result;

#[derive(Clone, Copy)]
pub enum Workers<'a> {
    /// The calling thread alone, for jobs too short to be worth a hand-over.
    Inline,
    /// The pool that the calling thread belongs to.
    Pool(&'a Monitor),
}

impl Workers<'_> {
    pub fn count(self) -> usize {
        match self {
            Self::Inline => 1,
            Self::Pool(_) => rayon::current_num_threads(),
        }
    }

    /// Fails once the job is cancelled.
    pub fn check(self) -> Result<()> {
        match self {
            Self::Inline => Ok(()),
            Self::Pool(monitor) => monitor.check(),
        }
    }

    pub fn sort<T: Ord + Send>(self, items: &mut [T]) {
        match self {
            Self::Inline => items.sort_unstable(),
            Self::Pool(_) => items.par_sort_unstable(),
        }
    }

    /// Maps `items` in order. Of several errors it returns the first.
    pub fn map<T: Send, U: Send>(
        self,
        items: impl IntoIterator<Item = T>,
        task: impl Fn(T) -> Result<U> + Sync,
    ) -> Result<Vec<U>> {
        match self {
            Self::Inline => items.into_iter().map(task).collect(),
            Self::Pool(monitor) => {
                let watched = |item| monitor.check().and_then(|()| task(item));
                Vec::from_iter(items)
                    .into_par_iter()
                    .map(watched)
                    .collect::<Vec<_>>()
                    .into_iter()
                    .collect()
            }
        }
    }

    /// Calls `task(scratch, index, chunk)` on each chunk of `out`.
    pub fn fill<T: Send, S>(
        self,
        out: &mut [T],
        chunk_len: usize,
        new_scratch: impl Fn() -> S + Sync + Send,
        task: impl Fn(&mut S, usize, &mut [T]) + Sync,
    ) -> Result<()> {
        match self {
            Self::Inline => {
                let mut scratch = new_scratch();
                for (index, chunk) in out.chunks_mut(chunk_len).enumerate() {
                    task(&mut scratch, index, chunk);
                }
                Ok(())
            }
            Self::Pool(monitor) => out.par_chunks_mut(chunk_len).enumerate().try_for_each_init(
                new_scratch,
                |scratch, (index, chunk)| {
                    task(scratch, index, chunk);
                    monitor.check()
                },
            ),
        }
    }
}
