//! Numbers a feature's labels as they are met, and keeps them on disk when they are too many.
//!
//! A label that is met again after it went to disk gets a second number. Before the rows are
//! binned, [`LabelNumbering::recall`] gives each label one number again.

use std::ops::Range;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::pieces::{Piece, Shelves};
use crate::data::{Labels, Scalar};
use crate::error::{Error, Result};
use crate::runtime::Workers;

/// Labels on disk are grouped by hash, so that all mentions of one can be read without the rest.
pub const N_BUCKETS: usize = 1 << 10;
/// What a label takes besides its text: its slot in the map, its count and its allocation.
const LABEL_BYTES: usize = 96;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Label {
    Text(String),
    Integer(i64),
}

impl Label {
    pub fn all_of(labels: &Labels) -> Vec<Self> {
        match labels {
            Labels::Text(texts) => texts.iter().cloned().map(Self::Text).collect(),
            Labels::Integers(integers) => integers.iter().copied().map(Self::Integer).collect(),
        }
    }

    pub fn scalar(&self) -> Scalar<'_> {
        match self {
            Self::Text(text) => Scalar::Text(text),
            Self::Integer(integer) => Scalar::Integer(*integer),
        }
    }

    fn n_bytes(&self) -> usize {
        LABEL_BYTES + if let Self::Text(text) = self { text.len() } else { 0 }
    }

    /// The same in every process.
    fn bucket(&self) -> usize {
        let hash = match self {
            Self::Text(text) => crc32fast::hash(text.as_bytes()),
            Self::Integer(integer) => crc32fast::hash(&integer.to_le_bytes()),
        };
        hash as usize % N_BUCKETS
    }
}

/// A label on disk, with its position in its spill and its rows.
type Entry = (Label, usize, u64);

/// The labels that went to disk at one time.
struct SpilledLabels {
    numbers: Range<usize>,
    /// The serial numbers of the pieces that may hold those numbers.
    pieces: Range<usize>,
    /// Where each bucket starts in the feature's file, and where the last ends.
    bounds: Vec<u64>,
}

impl SpilledLabels {
    fn read(&self, buckets: Range<usize>, column: usize, shelves: &Shelves) -> Result<Vec<Entry>> {
        let (start, end) = (self.bounds[buckets.start], self.bounds[buckets.end]);
        let mut bytes = vec![0; (end - start) as usize];
        shelves.read(column, start, &mut bytes)?;
        let (mut entries, mut rest) = (Vec::new(), &bytes[..]);
        while !rest.is_empty() {
            let entry;
            (entry, rest) = postcard::take_from_bytes(rest).map_err(unreadable)?;
            entries.push(entry);
        }
        Ok(entries)
    }
}

fn unreadable(cause: postcard::Error) -> Error {
    Error::Value(format!("the temporary file of labels is damaged: {cause}"))
}

#[derive(Default)]
pub struct LabelNumbering {
    /// The position of each label in memory. Their numbers follow those on disk.
    positions: HashMap<Label, usize>,
    /// The rows of each, by position.
    counts: Vec<u64>,
    bytes_held: usize,
    bytes_spilled: usize,
    spills: Vec<SpilledLabels>,
}

impl LabelNumbering {
    /// The label's number. `count` is added to its rows.
    pub fn number(&mut self, label: Label, count: u64) -> usize {
        let position = *self.positions.entry(label).or_insert_with_key(|label| {
            self.bytes_held += label.n_bytes();
            self.counts.push(0);
            self.counts.len() - 1
        });
        self.counts[position] += count;
        self.n_spilled() + position
    }

    /// Each label in memory, with its number and its rows.
    pub fn held(&self) -> impl ExactSizeIterator<Item = (&Label, usize, u64)> {
        self.positions.iter().map(|(label, &at)| (label, self.n_spilled() + at, self.counts[at]))
    }

    pub fn bytes_held(&self) -> usize {
        self.bytes_held
    }

    /// What all the labels would take in memory, if none was met twice.
    pub fn bytes_in_all(&self) -> usize {
        self.bytes_held + self.bytes_spilled
    }

    pub fn has_spilled(&self) -> bool {
        !self.spills.is_empty()
    }

    fn n_spilled(&self) -> usize {
        self.spills.last().map_or(0, |spill| spill.numbers.end)
    }

    /// Moves the labels in memory to disk. No number of theirs may be written after this.
    pub fn spill(&mut self, column: usize, shelves: &mut Shelves) -> Result<()> {
        if self.counts.is_empty() {
            return Ok(());
        }
        let counts = std::mem::take(&mut self.counts);
        let mut buckets = vec![Vec::new(); N_BUCKETS];
        for (label, at) in std::mem::take(&mut self.positions) {
            let bucket = &mut buckets[label.bucket()];
            postcard::to_io(&(label, at, counts[at]), bucket).map_err(unreadable)?;
        }
        let mut bounds = vec![shelves.append(column, &buckets.concat())?];
        for (at, bucket) in buckets.iter().enumerate() {
            bounds.push(bounds[at] + bucket.len() as u64);
        }
        // The rows that are not yet a piece will be the next one.
        let first_piece = self.spills.last().map_or(0, |spill| spill.pieces.end - 1);
        let pieces = first_piece..shelves.n_pieces() + 1;
        let numbers = self.n_spilled()..self.n_spilled() + counts.len();
        self.spills.push(SpilledLabels { numbers, pieces, bounds });
        self.bytes_spilled += std::mem::take(&mut self.bytes_held);
        Ok(())
    }

    /// The labels on disk in these buckets, each with its rows.
    pub fn tally(
        &self,
        buckets: Range<usize>,
        column: usize,
        shelves: &Shelves,
    ) -> Result<HashMap<Label, u64>> {
        let mut tally = HashMap::new();
        for spill in &self.spills {
            for (label, _, count) in spill.read(buckets.clone(), column, shelves)? {
                *tally.entry(label).or_default() += count;
            }
        }
        Ok(tally)
    }

    /// Brings the labels back from disk, and renumbers the column of `pieces`.
    /// The first label that is not `is_wanted` stands for all such.
    pub fn recall(
        &mut self,
        column: usize,
        is_wanted: &dyn Fn(&Label) -> bool,
        pieces: &mut [&mut Piece],
        shelves: &mut Shelves,
        workers: Workers,
    ) -> Result<()> {
        self.spill(column, shelves)?;
        let mut stand_in = None;
        for spill in std::mem::take(self).spills {
            workers.check()?;
            let mut new = vec![0.0; spill.numbers.len()];
            for (label, at, count) in spill.read(0..N_BUCKETS, column, shelves)? {
                new[at] = if is_wanted(&label) {
                    self.number(label, count)
                } else {
                    let number = *stand_in.get_or_insert_with(|| self.number(label, 0));
                    self.counts[number] += count;
                    number
                } as f64;
            }
            // A new number is below those of the later spills, so none is changed twice.
            let old = spill.numbers.start as f64..spill.numbers.end as f64;
            for piece in pieces.iter_mut().filter(|piece| spill.pieces.contains(&piece.serial)) {
                shelves.rewrite(piece, column, |value| match old.contains(&value) {
                    true => new[(value - old.start) as usize],
                    false => value,
                })?;
            }
        }
        Ok(())
    }
}
