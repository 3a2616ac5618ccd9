//! How binning walks a table: in tiles of a few rows by a few neighbouring features, so that a
//! row-major matrix is fetched from memory once.

use std::ops::Range;

use rayon::prelude::*;

use super::Table;

pub const TILE_ROWS: usize = 512;
/// A cache line of 32-bit floats.
pub const TILE_FEATURES: usize = 16;
/// Fewer values than this are done sooner than threads wake.
const PARALLEL_VALUES: usize = 1 << 15;

/// Cuts a range into spans of `length`, and a shorter last one.
pub fn spans(whole: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    whole.clone().step_by(length).map(move |start| start..whole.end.min(start + length))
}

/// The threads worth using on a table.
#[derive(Clone, Copy)]
pub struct Workers {
    pub count: usize,
}

impl Workers {
    pub fn for_table(table: &Table) -> Self {
        let small = table.n_rows() * table.n_features() < PARALLEL_VALUES;
        Self { count: if small { 1 } else { rayon::current_num_threads() } }
    }

    pub fn map<T: Send, U: Send, C: FromIterator<U> + FromParallelIterator<U>>(
        self,
        tasks: impl IntoIterator<Item = T>,
        work: impl Fn(T) -> U + Send + Sync,
    ) -> C {
        if self.count == 1 {
            tasks.into_iter().map(work).collect()
        } else {
            Vec::from_iter(tasks).into_par_iter().map(work).collect()
        }
    }
}
