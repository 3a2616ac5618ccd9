//! Where a model's work runs. The result is the same either way.

use rayon::prelude::*;

use crate::error::Result;
use crate::runtime::Monitor;

#[derive(Clone, Copy)]
pub enum Workers<'a> {
    /// The calling thread alone, for jobs too short to be worth a hand-over.
    Inline,
    /// The pool that the calling thread belongs to.
    Pool(&'a Monitor),
}

impl Workers<'_> {
    /// Maps `items` in order. Of several errors it returns the first.
    pub(super) fn map<T: Send, U: Send>(
        self,
        items: Vec<T>,
        task: impl Fn(T) -> Result<U> + Sync,
    ) -> Result<Vec<U>> {
        match self {
            Self::Inline => items.into_iter().map(task).collect(),
            Self::Pool(monitor) => {
                let watched = |item| monitor.check().and_then(|()| task(item));
                items.into_par_iter().map(watched).collect::<Vec<_>>().into_iter().collect()
            }
        }
    }

    /// Calls `task(scratch, index, chunk)` on each chunk of `out`.
    pub(super) fn fill<T: Send, S>(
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
