//! Losses, their links and the metrics that judge them.

mod link;

pub use link::Link;
