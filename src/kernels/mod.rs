//! Vector code and its run-time dispatch. Every kernel gives the same bits at every level.

pub mod bitvector;
pub mod cell;
mod dispatch;
mod exact_sum;
pub mod grid;
pub mod histogram;
pub mod interleave;
pub mod math;
mod memory;
pub mod partition;
pub mod root_histogram;
pub mod routing;
pub mod search;
pub mod sparse_histogram;
pub mod traversal;
pub mod walk;

pub(crate) use dispatch::vectorised;
pub use dispatch::{level, level_name};
pub use exact_sum::ExactSum;
pub use memory::{Buffer, prefetch, prefetch_all, stream};
