//! Reads blocks ahead of their use, with a thread for each directory.

use std::ops::Range;
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use super::part::{Part, room};
use super::{Shards, Storage, Stripes};
use crate::error::{Result, at};
use crate::runtime::lock;

/// The blocks that wait for each directory, beside the one that its reader holds.
const BLOCKS_AHEAD: usize = 2;
/// The buffers kept for reuse, beyond those that the readers need.
const SPARE_BUFFERS: usize = 8;

#[derive(Clone, Debug)]
pub struct Wanted {
    pub block: usize,
    /// In increasing order.
    pub features: Arc<[usize]>,
    pub outcomes: bool,
}

/// The stored bytes of what was wanted of a block.
pub struct Fetched {
    pub(super) shards: Shards,
    pub(super) wanted: Wanted,
    /// The wanted parts one after another, unless the shards are in memory.
    buffer: Vec<u8>,
}

/// The blocks, in the order in which they were asked for.
pub struct Scan {
    shards: Shards,
    wanted: std::vec::IntoIter<Wanted>,
    /// One for each directory, once the first block is asked for.
    queues: Vec<Receiver<Result<Fetched>>>,
    readers: Vec<JoinHandle<()>>,
}

#[derive(Default)]
pub(super) struct Buffers(Mutex<Vec<Vec<u8>>>);

impl Buffers {
    fn take(&self) -> Vec<u8> {
        lock(&self.0).pop().unwrap_or_default()
    }

    fn give_back(&self, buffer: Vec<u8>, most: usize) {
        let mut buffers = lock(&self.0);
        if buffers.len() < most {
            buffers.push(buffer);
        }
    }
}

impl Shards {
    /// Reading begins with the first call of `next`, and ends when the scan is dropped.
    pub fn scan(&self, wanted: Vec<Wanted>) -> Scan {
        let (queues, readers) = Default::default();
        Scan { shards: self.clone(), wanted: wanted.into_iter(), queues, readers }
    }

    fn fetch(&self, wanted: Wanted) -> Result<Fetched> {
        let mut fetched = Fetched { shards: self.clone(), wanted, buffer: Vec::new() };
        if let Storage::Files(stripes) = &self.contents.storage {
            let mut stretches: Vec<Range<usize>> = Vec::new();
            for (_, bytes) in fetched.places() {
                match stretches.last_mut() {
                    Some(last) if last.end == bytes.start => last.end = bytes.end,
                    _ => stretches.push(bytes),
                }
            }
            let (file, start) = stripes.find(fetched.wanted.block);
            fetched.buffer = stripes.buffers.take();
            let mut rest = room(&mut fetched.buffer, stretches.iter().map(Range::len).sum());
            for stretch in stretches {
                let own;
                (own, rest) = rest.split_at_mut(stretch.len());
                file.read(start + stretch.start as u64, own)?;
            }
        }
        Ok(fetched)
    }
}

impl Fetched {
    /// The wanted parts, and where each lies in the block.
    fn places(&self) -> impl Iterator<Item = (Part, Range<usize>)> {
        let (manifest, wanted) = (&self.shards.contents.manifest, &self.wanted);
        let (mut features, mut end) = (wanted.features.iter().peekable(), 0);
        manifest.parts[wanted.block].iter().enumerate().filter_map(move |(column, &part)| {
            end += part.length as usize;
            let is_wanted = match column < manifest.n_codes.len() {
                true => features.next_if_eq(&&column).is_some(),
                false => wanted.outcomes,
            };
            is_wanted.then_some((part, end - part.length as usize..end))
        })
    }

    /// The wanted parts, with their bytes.
    pub(super) fn parts(&self) -> impl Iterator<Item = (Part, &[u8])> {
        let mut rest = &self.buffer[..];
        self.places().map(move |(part, place)| match &self.shards.contents.storage {
            Storage::Memory(blocks) => (part, &blocks[self.wanted.block][place]),
            Storage::Files(_) => (part, rest.split_off(..place.len()).expect("it was read")),
        })
    }
}

impl Drop for Fetched {
    fn drop(&mut self) {
        if let Storage::Files(Stripes { files, buffers, .. }) = &self.shards.contents.storage {
            let most = files.len() * (BLOCKS_AHEAD + 1) + SPARE_BUFFERS;
            buffers.give_back(std::mem::take(&mut self.buffer), most);
        }
    }
}

impl Scan {
    fn start_readers(&mut self, stripes: &Stripes) -> Result<()> {
        for (stripe, file) in stripes.files.iter().enumerate() {
            let is_own = |wanted: &&Wanted| stripes.stripe_of(wanted.block) == stripe;
            let own: Vec<_> = self.wanted.as_slice().iter().filter(is_own).cloned().collect();
            let (shards, (sender, queue)) = (self.shards.clone(), sync_channel(BLOCKS_AHEAD));
            let read = move || {
                for wanted in own {
                    if sender.send(shards.fetch(wanted)).is_err() {
                        break;
                    }
                }
            };
            let reader = thread::Builder::new().name("hornbeam-read".into()).spawn(read);
            self.readers.push(reader.map_err(at(&file.path))?);
            self.queues.push(queue);
        }
        Ok(())
    }
}

impl Iterator for Scan {
    type Item = Result<Fetched>;

    fn next(&mut self) -> Option<Self::Item> {
        let shards = self.shards.clone();
        let Storage::Files(stripes) = &shards.contents.storage else {
            return Some(shards.fetch(self.wanted.next()?));
        };
        let stripe = stripes.stripe_of(self.wanted.as_slice().first()?.block);
        if self.queues.is_empty()
            && let Err(error) = self.start_readers(stripes)
        {
            self.wanted = Default::default();
            return Some(Err(error));
        }
        self.wanted.next();
        Some(self.queues[stripe].recv().expect("a reader sends every block"))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.wanted.size_hint()
    }
}

impl Drop for Scan {
    fn drop(&mut self) {
        self.queues.clear();
        self.readers.drain(..).for_each(|reader| drop(reader.join()));
    }
}
