//! How work runs: threads, cancellation, progress and random draws. None of it shapes a model
//! except through the seed.

pub mod disk;
mod monitor;
mod peers;
pub mod random;
mod shared_pools;
mod spares;
mod threads;
mod workers;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use monitor::Monitor;
#[cfg(test)]
pub use peers::among_peers;
pub use peers::{Channel, Peers};
pub use shared_pools::SharedPools;
pub use spares::Spares;
pub use threads::{available_threads, pool};
pub use workers::Workers;

/// Ignores poisoning, since a panic ends its whole job and is reported from there.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
