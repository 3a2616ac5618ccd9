//! Where a job runs. The result is the same either way.

use std::ops::Range;

use rayon::prelude::*;

use super::Monitor;
use crate::error::Result;

/// The rows of one task, in a loop that does little for each. It is fixed, as floats are summed
/// span by span.
const SPAN_ROWS: usize = 1 << 12;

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

    /// Maps each span of `n_rows` rows, in order.
    pub fn map_spans<T: Send>(
        self,
        n_rows: usize,
        task: impl Fn(Range<usize>) -> T + Sync,
    ) -> Vec<T> {
        let indices = 0..n_rows.div_ceil(SPAN_ROWS);
        let task = |index| task(index * SPAN_ROWS..n_rows.min((index + 1) * SPAN_ROWS));
        match self {
            Self::Inline => indices.map(task).collect(),
            Self::Pool(_) => indices.into_par_iter().map(task).collect(),
        }
    }

    pub fn sum_spans(self, n_rows: usize, task: impl Fn(Range<usize>) -> f64 + Sync) -> f64 {
        self.map_spans(n_rows, task).into_iter().sum()
    }

    /// As [`Self::map_spans`], and each task has its span of `out` to change.
    pub fn change_spans<T: Send, U: Send>(
        self,
        out: &mut [T],
        task: impl Fn(Range<usize>, &mut [T]) -> U + Sync,
    ) -> Vec<U> {
        let task = |(index, span): (usize, &mut [T])| {
            task(index * SPAN_ROWS..index * SPAN_ROWS + span.len(), span)
        };
        match self {
            Self::Inline => out.chunks_mut(SPAN_ROWS).enumerate().map(task).collect(),
            Self::Pool(_) => out.par_chunks_mut(SPAN_ROWS).enumerate().map(task).collect(),
        }
    }

    pub fn collect<T: Send>(
        self,
        n_rows: usize,
        value: impl Fn(usize) -> T + Send + Sync,
    ) -> Vec<T> {
        match self {
            Self::Inline => (0..n_rows).map(value).collect(),
            Self::Pool(_) => {
                (0..n_rows).into_par_iter().with_min_len(SPAN_ROWS).map(value).collect()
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
