//! The ranks of columns in which nearly every row is zero, or nearly every row is missing.
//!
//! Only the other rows have entries. Each pair of a column and a rank is numbered as a slot, so the
//! entries of all columns make one sorted list, in which a column with no entry takes no room.

use std::ops::Range;

use crate::data::{Entry, MISSING};
use crate::error::{Error, Result};

pub struct SparseColumn {
    pub feature: usize,
    /// The rank of the rows that have no entry.
    pub default: u32,
    /// The last is that of a missing value.
    pub slots: Range<u32>,
    /// Its part of [`SparseRanks::entries`].
    pub entries: Range<usize>,
}

impl SparseColumn {
    #[inline(always)]
    pub fn rank(&self, slot: u32) -> u32 {
        if slot + 1 == self.slots.end { MISSING } else { slot - self.slots.start }
    }

    /// This column's run in a sorted list of entries.
    pub fn among<'a>(&self, entries: &'a [Entry]) -> &'a [Entry] {
        let position = |slot: u32| entries.partition_point(|entry| entry.rank() < slot);
        &entries[position(self.slots.start)..position(self.slots.end)]
    }
}

#[derive(Default)]
pub struct SparseRanks {
    /// In order of feature.
    pub columns: Vec<SparseColumn>,
    /// In order, with slots for ranks.
    pub entries: Vec<Entry>,
    column_of_slot: Vec<u32>,
}

impl SparseRanks {
    pub(in crate::data) fn push(
        &mut self,
        feature: usize,
        default: u32,
        n_ranks: usize,
        entries: &[Entry],
    ) -> Result<()> {
        let (first_slot, first_entry) = (self.column_of_slot.len() as u32, self.entries.len());
        let end = u32::try_from(self.column_of_slot.len() + n_ranks + 1).map_err(|_| {
            Error::Value(format!("this learner takes at most {} distinct values", u32::MAX))
        })?;
        let in_slot =
            |entry: &Entry| Entry::new(first_slot + entry.rank().min(n_ranks as u32), entry.row());
        self.entries.extend(entries.iter().map(in_slot));
        self.column_of_slot.resize(end as usize, self.columns.len() as u32);
        self.columns.push(SparseColumn {
            feature,
            default,
            slots: first_slot..end,
            entries: first_entry..self.entries.len(),
        });
        Ok(())
    }

    #[inline(always)]
    pub fn column_of(&self, slot: u32) -> &SparseColumn {
        &self.columns[self.column_of_slot[slot as usize] as usize]
    }
}

/// The same entries, by row.
pub struct SlotRows {
    starts: Vec<usize>,
    slots: Vec<u32>,
}

impl SlotRows {
    pub(in crate::data) fn new(sparse: &SparseRanks, n_rows: usize) -> Self {
        // Shifted by one while it is filled, so that each row's cursor ends as the next row's start.
        let mut starts = vec![0; n_rows + 2];
        sparse.entries.iter().for_each(|entry| starts[entry.row() + 2] += 1);
        (1..starts.len()).for_each(|row| starts[row] += starts[row - 1]);
        let mut slots = vec![0; sparse.entries.len()];
        for entry in &sparse.entries {
            let next = &mut starts[entry.row() + 1];
            slots[*next] = entry.rank();
            *next += 1;
        }
        Self { starts, slots }
    }

    /// In increasing order.
    #[inline(always)]
    pub fn of(&self, row: usize) -> &[u32] {
        &self.slots[self.starts[row]..self.starts[row + 1]]
    }
}
