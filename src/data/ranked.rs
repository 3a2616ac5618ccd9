//! Columns sorted once, with each value replaced by its rank, for the searches that use no bins.

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use super::Table;
use super::sketch::edge_between;
use crate::error::{Error, Result};
use crate::kernels::Buffer;
use crate::runtime::Monitor;

/// The rank of a missing value. It sorts last.
pub const MISSING: u32 = u32::MAX;

/// A row and its rank in one column. Entries order by rank, then row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Entry(pub u64);

impl Entry {
    #[inline(always)]
    pub fn new(rank: u32, row: usize) -> Self {
        Self(u64::from(rank) << 32 | row as u64)
    }

    #[inline(always)]
    pub fn rank(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub fn row(self) -> usize {
        self.0 as u32 as usize
    }
}

/// What a column's ranks stand for.
pub enum Ranking {
    /// The distinct values, in increasing order.
    Values(Vec<f64>),
    /// A category with this many levels, whose codes are its ranks.
    Levels(usize),
}

impl Ranking {
    /// The threshold midway between the values of two ranks.
    pub fn threshold(&self, low: u32, high: u32) -> f64 {
        let Self::Values(values) = self else { unreachable!("a category has no thresholds") };
        edge_between(values[low as usize], values[high as usize])
    }
}

/// Each feature's ranking, and its rows in some form.
pub struct Ranked<T> {
    pub rankings: Vec<Ranking>,
    pub columns: Vec<Vec<T>>,
}

impl<T: Send> Ranked<T> {
    fn build(
        table: &Table,
        monitor: &Monitor,
        form: impl Fn(Vec<Entry>) -> Vec<T> + Sync,
    ) -> Result<Self> {
        if u32::try_from(table.n_rows()).is_err() {
            return Err(Error::Value(format!("this learner takes at most {} rows", u32::MAX)));
        }
        let columns = (0..table.n_features()).into_par_iter().map(|feature| {
            monitor.check()?;
            let (ranking, entries) = sort(table, feature);
            Ok((ranking, form(entries)))
        });
        let (rankings, columns) = columns.collect::<Result<_>>()?;
        Ok(Self { rankings, columns })
    }
}

impl Ranked<Entry> {
    /// Each column's entries, in order.
    pub fn sorted(table: &Table, monitor: &Monitor) -> Result<Self> {
        Self::build(table, monitor, |entries| entries)
    }
}

/// Every value's rank, stored both ways: many rows are read best from a column, and a few rows,
/// whose other features will be wanted next, from the rows.
pub struct RankTable {
    pub by_column: Ranked<u32>,
    by_row: Buffer<u32>,
}

impl RankTable {
    pub fn new(table: &Table, monitor: &Monitor) -> Result<Self> {
        const TILE_ROWS: usize = 256;
        let by_column = Ranked::build(table, monitor, |entries| {
            let mut ranks = vec![0; entries.len()];
            entries.iter().for_each(|entry| ranks[entry.row()] = entry.rank());
            ranks
        })?;
        let n_features = table.n_features();
        let mut by_row = Buffer::zeroed(table.n_rows() * n_features);
        by_row.par_chunks_mut(TILE_ROWS * n_features).enumerate().try_for_each(|(tile, out)| {
            for (feature, ranks) in by_column.columns.iter().enumerate() {
                let rows = out.chunks_exact_mut(n_features).zip(&ranks[tile * TILE_ROWS..]);
                rows.for_each(|(row, &rank)| row[feature] = rank);
            }
            monitor.check()
        })?;
        Ok(Self { by_column, by_row })
    }

    /// One feature's ranks and the step from a row's to the next, in the better form for `n_rows`.
    #[inline]
    pub fn feature(&self, feature: usize, n_rows: usize) -> (&[u32], usize) {
        let columns = &self.by_column.columns;
        // Below this share of the rows, each would be alone on its cache line of the column.
        if 16 * n_rows < columns[feature].len() {
            (&self.by_row[feature..], columns.len())
        } else {
            (&columns[feature], 1)
        }
    }
}

fn sort(table: &Table, feature: usize) -> (Ranking, Vec<Entry>) {
    let mut values = vec![0.0; table.n_rows()];
    table.read(feature, 0, &mut values);
    let n_levels = table.schema().features[feature].n_levels();
    // Sorting on 32 bits of each value is quicker, and leaves few ties to settle.
    let key = |value: f64| match n_levels {
        _ if value.is_nan() => MISSING,
        Some(_) => value as u32,
        None => {
            let bits = (value as f32 + 0.0).to_bits();
            bits ^ ((bits as i32 >> 31) as u32 | 1 << 31)
        }
    };
    let mut entries: Vec<Entry> =
        values.iter().enumerate().map(|(row, &value)| Entry::new(key(value), row)).collect();
    sort_by_rank(&mut entries);
    if let Some(n_levels) = n_levels {
        return (Ranking::Levels(n_levels), entries);
    }
    let mut distinct: Vec<f64> = Vec::new();
    let n_present = entries.partition_point(|entry| entry.rank() != MISSING);
    for run in entries[..n_present].chunk_by_mut(|a, b| a.rank() == b.rank()) {
        let value = |entry: &Entry| values[entry.row()] + 0.0;
        if !run.is_sorted_by_key(value) {
            run.sort_by(|a, b| value(a).total_cmp(&value(b)));
        }
        for entry in run {
            if distinct.last() != Some(&value(entry)) {
                distinct.push(value(entry));
            }
            *entry = Entry::new(distinct.len() as u32 - 1, entry.row());
        }
    }
    distinct.shrink_to_fit();
    (Ranking::Values(distinct), entries)
}

/// Sorts entries whose rows increase: a radix sort, which passes over digits that do not vary.
fn sort_by_rank(entries: &mut Vec<Entry>) {
    const BITS: u32 = 11;
    if entries.len() < 1 << BITS {
        return entries.sort_unstable();
    }
    let digit =
        |entry: Entry, place: usize| (entry.rank() >> (BITS * place as u32)) as usize % (1 << BITS);
    let mut counts = [[0u32; 1 << BITS]; 3];
    for &entry in &*entries {
        (0..3).for_each(|place| counts[place][digit(entry, place)] += 1);
    }
    let mut spare = vec![Entry::default(); entries.len()];
    for (place, starts) in counts.iter_mut().enumerate() {
        if starts.contains(&(entries.len() as u32)) {
            continue;
        }
        let mut start = 0;
        for count in starts.iter_mut() {
            start += std::mem::replace(count, start);
        }
        for &entry in &*entries {
            let start = &mut starts[digit(entry, place)];
            spare[*start as usize] = entry;
            *start += 1;
        }
        std::mem::swap(entries, &mut spare);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{awkward_float, seeded};

    proptest! {
        #![proptest_config(seeded(24))]

        #[test]
        fn ranks_follow_values(values in proptest::collection::vec(awkward_float(), 1..5000)) {
            let (ranking, entries) = sort(&Table::from_numbers(vec![values.clone()]), 0);
            let Ranking::Values(distinct) = ranking else { unreachable!() };
            prop_assert!(distinct.is_sorted_by(|a, b| a < b) && entries.is_sorted_by(|a, b| a < b));
            prop_assert_eq!(entries.len(), values.len());
            for entry in entries {
                let value = values[entry.row()];
                prop_assert_eq!(distinct.get(entry.rank() as usize), Some(&value).filter(|value| !value.is_nan()));
            }
        }
    }
}
