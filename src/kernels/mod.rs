//! Vector code and its run-time dispatch. Every kernel gives the same bits at every level.

mod dispatch;
pub mod grid;
pub mod math;
pub mod search;
pub mod walk;

pub(crate) use dispatch::vectorised;
pub use dispatch::{level, level_name};
