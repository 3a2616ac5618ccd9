//! The other processes that take part in a fit. Each runs the same steps on its own rows, and they
//! meet wherever a step needs a total over all rows.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// Carries messages between the processes of one fit. Those between two arrive in order.
pub trait Channel: Sync {
    /// This process's number, below `size`.
    fn rank(&self) -> usize;

    fn size(&self) -> usize;

    /// Returns without waiting for the other process to receive.
    fn send(&self, to: usize, message: Vec<u8>) -> Result<()>;

    fn receive(&self, from: usize) -> Result<Vec<u8>>;
}

#[derive(Clone, Copy, Default)]
pub struct Peers<'a>(pub Option<&'a dyn Channel>);

impl Peers<'_> {
    pub const NONE: Self = Self(None);

    pub fn is_alone(self) -> bool {
        self.0.is_none_or(|channel| channel.size() == 1)
    }

    /// Gives every process the merger of all their values. Its result must not depend on the
    /// order or the grouping of the merges.
    pub fn merge<T: Serialize + DeserializeOwned>(
        self,
        own: T,
        merge: impl Fn(T, T) -> T,
    ) -> Result<T> {
        let write = |value: &T| postcard::to_stdvec(value).map_err(|_| out_of_step());
        let read = |bytes: &[u8]| postcard::from_bytes(bytes).map_err(|_| out_of_step());
        self.merge_as(own, write, read, |a, b| Ok(merge(a, b)))
    }

    /// The same for integers that are added one by one, with wrapping.
    pub fn sum_words(self, own: Vec<i64>) -> Result<Vec<i64>> {
        let write = |words: &Vec<i64>| Ok(bytemuck::cast_slice(words).to_vec());
        let read = |bytes: &[u8]| {
            Ok(bytes.as_chunks().0.iter().map(|&word| i64::from_ne_bytes(word)).collect())
        };
        self.merge_as(own, write, read, |mut sums, more| {
            sums.iter_mut().zip(&more).for_each(|(sum, more)| *sum = sum.wrapping_add(*more));
            if sums.len() == more.len() { Ok(sums) } else { Err(out_of_step()) }
        })
    }

    /// Recursive doubling: each process sends about log₂(size) messages. Those beyond a power of
    /// two hand their value to a partner, and wait for the result.
    fn merge_as<T>(
        self,
        mut value: T,
        write: impl Fn(&T) -> Result<Vec<u8>>,
        read: impl Fn(&[u8]) -> Result<T>,
        merge: impl Fn(T, T) -> Result<T>,
    ) -> Result<T> {
        let Some(channel) = self.0 else { return Ok(value) };
        let (rank, n_paired) = (channel.rank(), 1 << channel.size().ilog2());
        if rank >= n_paired {
            channel.send(rank - n_paired, write(&value)?)?;
            return read(&channel.receive(rank - n_paired)?);
        }
        let extra = Some(rank + n_paired).filter(|&extra| extra < channel.size());
        if let Some(extra) = extra {
            value = merge(value, read(&channel.receive(extra)?)?)?;
        }
        for partner in (0..n_paired.ilog2()).map(|bit| rank ^ (1 << bit)) {
            channel.send(partner, write(&value)?)?;
            value = merge(value, read(&channel.receive(partner)?)?)?;
        }
        if let Some(extra) = extra {
            channel.send(extra, write(&value)?)?;
        }
        Ok(value)
    }
}

fn out_of_step() -> Error {
    Error::Value("the workers are out of step. Give them all the same version of hornbeam.".into())
}

/// Runs `task` once for each of `size` ranks, on threads that are each other's peers.
#[cfg(test)]
pub fn among_peers<T: Send>(size: usize, task: impl Fn(usize, Peers<'_>) -> T + Sync) -> Vec<T> {
    use std::sync::Mutex;
    use std::sync::mpsc::{Receiver, Sender, channel};

    struct Local(usize, Vec<Sender<Vec<u8>>>, Vec<Mutex<Receiver<Vec<u8>>>>);
    impl Channel for Local {
        fn rank(&self) -> usize {
            self.0
        }

        fn size(&self) -> usize {
            self.1.len()
        }

        fn send(&self, to: usize, message: Vec<u8>) -> Result<()> {
            self.1[to].send(message).map_err(|_| Error::Interrupted)
        }

        fn receive(&self, from: usize) -> Result<Vec<u8>> {
            self.2[from].lock().unwrap().recv().map_err(|_| Error::Interrupted)
        }
    }

    let mut ends: Vec<_> = (0..size).map(|rank| Local(rank, vec![], vec![])).collect();
    for (from, to) in (0..size * size).map(|pair| (pair / size, pair % size)) {
        let (sender, receiver) = channel();
        ends[from].1.push(sender);
        ends[to].2.push(Mutex::new(receiver));
    }
    std::thread::scope(|scope| {
        let task = &task;
        let start = |end: Local| scope.spawn(move || task(end.0, Peers(Some(&end))));
        let running: Vec<_> = ends.into_iter().map(start).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rank_gets_each_value_once() {
        for size in 1..=9 {
            let merged = among_peers(size, |rank, peers| {
                let bits = peers.merge(1u64 << rank, |a, b| a + b).unwrap();
                (bits, peers.sum_words(vec![1, -(rank as i64)]).unwrap())
            });
            let n = size as i64;
            assert_eq!(merged, vec![((1 << size) - 1, vec![n, -n * (n - 1) / 2]); size]);
        }
    }
}
