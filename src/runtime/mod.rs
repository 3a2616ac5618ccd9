//! How work runs: threads, cancellation, progress and random draws. None of it shapes a model
//! except through the seed.

pub mod disk;
mod monitor;
mod peers;
pub mod random;
mod shared_pools;
mod threads;
mod workers;

pub use monitor::Monitor;
#[cfg(test)]
pub use peers::among_peers;
pub use peers::{Channel, Peers};
pub use shared_pools::SharedPools;
pub use threads::{available_threads, pool};
pub use workers::Workers;
