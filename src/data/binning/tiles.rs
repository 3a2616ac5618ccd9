//! How binning walks a table: in tiles of a few rows by a few neighbouring features, so that a
//! row-major matrix is fetched from memory once.

use std::ops::Range;

use crate::data::Table;
use crate::runtime::{Monitor, Workers};

pub const TILE_ROWS: usize = 512;
/// A cache line of 32-bit floats.
pub const TILE_FEATURES: usize = 16;
/// Features handed out at one time, so that a very wide table's results are not held twice.
pub const BATCH_FEATURES: usize = 1 << 14;
/// Fewer values than this are done sooner than threads wake.
const PARALLEL_VALUES: usize = 1 << 15;

/// Cuts a range into spans of `length`, and a shorter last one.
pub fn spans(whole: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    whole.clone().step_by(length).map(move |start| start..whole.end.min(start + length))
}

pub fn workers_for<'a>(table: &Table, monitor: &'a Monitor) -> Workers<'a> {
    let is_small = table.n_values().max(table.n_rows()).max(table.n_features()) < PARALLEL_VALUES;
    if is_small { Workers::Inline } else { Workers::Pool(monitor) }
}
