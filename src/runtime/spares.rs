//! Buffers that are kept for reuse.

use std::sync::Mutex;

use super::lock;

/// A thread gets back the buffer that it returned last, which is likely to be in its own cache.
/// Where cores share no cache, writing to another's buffer costs more than the work itself.
#[derive(Default)]
pub struct Spares<T> {
    by_thread: Mutex<Vec<Vec<T>>>,
}

fn this_thread() -> usize {
    rayon::current_thread_index().unwrap_or(0)
}

impl<T: Default> Spares<T> {
    /// Takes another thread's before making a new one, so that no more are held than were needed.
    pub fn take(&self) -> T {
        let mut by_thread = lock(&self.by_thread);
        let own = by_thread.get_mut(this_thread()).and_then(Vec::pop);
        own.or_else(|| by_thread.iter_mut().find_map(Vec::pop)).unwrap_or_default()
    }

    pub fn give(&self, spare: T) {
        let (mut by_thread, thread) = (lock(&self.by_thread), this_thread());
        if by_thread.len() <= thread {
            by_thread.resize_with(thread + 1, Vec::new);
        }
        by_thread[thread].push(spare);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_takes_its_own_then_any_other_then_a_new_one() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
        let spares = Spares::default();
        pool.broadcast(|thread| spares.give(thread.index() + 1));
        assert_eq!(pool.broadcast(|_| spares.take()), [1, 2, 3]);
        pool.broadcast(|_| spares.give(7));
        assert_eq!([(); 4].map(|()| spares.take()), [7, 7, 7, 0]);
    }
}
