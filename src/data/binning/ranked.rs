//! Columns sorted once, with each value replaced by its rank, for the searches that use no bins.
//!
//! Whether a column is held as sparse follows from its values, never from the form they came in,
//! so dense and sparse input give the same trees.

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use crate::data::Table;
use crate::data::binning::sketch::edge_between;
use crate::data::binning::sparse::ranks::{SlotRows, SparseRanks};
use crate::error::{Error, Result};
use crate::kernels::math::short_sort_key;
use crate::kernels::{Buffer, prefetch};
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

    /// Asks for a rank's value ahead of [`Self::threshold`].
    #[inline]
    pub fn prefetch(&self, rank: u32) {
        if let Self::Values(values) = self {
            prefetch(values, rank as usize);
        }
    }
}

/// A feature's place among the dense columns, or among the sparse ones.
#[derive(Clone, Copy)]
pub enum Home {
    Dense(usize),
    Sparse(usize),
}

pub struct DenseColumn<T> {
    pub feature: usize,
    pub ranks: Vec<T>,
}

/// Each feature's ranking, and its rows in some form.
pub struct Ranked<T> {
    pub rankings: Vec<Ranking>,
    pub homes: Vec<Home>,
    pub dense: Vec<DenseColumn<T>>,
    pub sparse: SparseRanks,
}

enum Sorted<T> {
    Dense(Vec<T>),
    /// The default rank, the number of ranks, and the entries of the other rows.
    Sparse(u32, usize, Vec<Entry>),
}

impl<T: Send> Ranked<T> {
    /// A numeric column is sparse if at most one row in `sparsity` needs an entry.
    fn build(
        table: &Table,
        sparsity: usize,
        monitor: &Monitor,
        form: impl Fn(Vec<Entry>) -> Vec<T> + Sync,
    ) -> Result<Self> {
        if u32::try_from(table.n_rows()).is_err() {
            return Err(Error::Value(format!("this learner takes at most {} rows", u32::MAX)));
        }
        let columns = (0..table.n_features()).into_par_iter().map(|feature| {
            monitor.check()?;
            Ok(sort_column(table, feature, table.n_rows() / sparsity, &form))
        });
        let (rankings, columns): (_, Vec<_>) = columns.collect::<Result<_>>()?;
        let (mut homes, mut dense, mut sparse) = (Vec::new(), Vec::new(), SparseRanks::default());
        for (feature, column) in columns.into_iter().enumerate() {
            match column {
                Sorted::Dense(ranks) => {
                    homes.push(Home::Dense(dense.len()));
                    dense.push(DenseColumn { feature, ranks });
                }
                Sorted::Sparse(default, n_ranks, entries) => {
                    homes.push(Home::Sparse(sparse.columns.len()));
                    sparse.push(feature, default, n_ranks, &entries)?;
                }
            }
        }
        Ok(Self { rankings, homes, dense, sparse })
    }
}

impl Ranked<Entry> {
    /// Each column's entries, in order.
    pub fn sorted(table: &Table, sparsity: usize, monitor: &Monitor) -> Result<Self> {
        Self::build(table, sparsity, monitor, |entries| entries)
    }
}

/// Every value's rank, stored both ways: many rows are read best from a column, and a few rows,
/// whose other features will be wanted next, from the rows.
pub struct RankTable {
    pub by_column: Ranked<u32>,
    /// The dense columns.
    by_row: Buffer<u32>,
    /// The sparse columns.
    pub slots: SlotRows,
}

impl RankTable {
    pub fn new(table: &Table, monitor: &Monitor) -> Result<Self> {
        const TILE_ROWS: usize = 256;
        // Stricter than the sorted finder's limit, as a node may read all sparse columns to search
        // a few.
        const SPARSITY: usize = 16;
        let by_column = Ranked::build(table, SPARSITY, monitor, |entries| {
            let mut ranks = vec![0; entries.len()];
            entries.iter().for_each(|entry| ranks[entry.row()] = entry.rank());
            ranks
        })?;
        let width = by_column.dense.len();
        let mut by_row = Buffer::zeroed(table.n_rows() * width);
        by_row.par_chunks_mut(TILE_ROWS * width.max(1)).enumerate().try_for_each(
            |(tile, out)| {
                for (index, column) in by_column.dense.iter().enumerate() {
                    let rows = out.chunks_exact_mut(width).zip(&column.ranks[tile * TILE_ROWS..]);
                    rows.for_each(|(row, &rank)| row[index] = rank);
                }
                monitor.check()
            },
        )?;
        let slots = SlotRows::new(&by_column.sparse, table.n_rows());
        Ok(Self { by_column, by_row, slots })
    }

    /// A dense column's ranks and the step from a row's to the next, in the better form for `n_rows`.
    #[inline]
    pub fn dense(&self, index: usize, n_rows: usize) -> (&[u32], usize) {
        let columns = &self.by_column.dense;
        // Below this share of the rows, each would be alone on its cache line of the column.
        if 16 * n_rows < columns[index].ranks.len() {
            (&self.by_row[index..], columns.len())
        } else {
            (&columns[index].ranks, 1)
        }
    }
}

/// The column is sparse if it then needs no more than `most` entries.
fn sort_column<T>(
    table: &Table,
    feature: usize,
    most: usize,
    form: impl Fn(Vec<Entry>) -> Vec<T>,
) -> (Ranking, Sorted<T>) {
    if let Some(stored) = table.stored(feature).filter(|stored| stored.rows.len() <= most) {
        return sort_sparse(stored.iter(), stored.absent);
    }
    let n_levels = table.schema().features[feature].n_levels();
    let mut values = vec![0.0; table.n_rows()];
    table.read(feature, 0, &mut values);
    let rows = || values.iter().copied().enumerate();
    let defaults: &[f64] = if n_levels.is_none() { &[0.0, f64::NAN] } else { &[] };
    for &default in defaults {
        if rows().filter(|&(_, value)| differs(value, default)).nth(most).is_none() {
            return sort_sparse(rows(), default);
        }
    }
    let (ranking, entries) = sort(&values, n_levels);
    (ranking, Sorted::Dense(form(entries)))
}

fn differs(value: f64, default: f64) -> bool {
    value != default && !(value.is_nan() && default.is_nan())
}

fn sort_sparse<T>(rows: impl Iterator<Item = (usize, f64)>, default: f64) -> (Ranking, Sorted<T>) {
    let (rows, mut values): (Vec<usize>, Vec<f64>) =
        rows.filter(|&(_, value)| differs(value, default)).unzip();
    // The default is sorted with the others, to find its rank.
    values.push(default);
    let (ranking, mut entries) = sort(&values, None);
    let mut default = MISSING;
    entries.retain_mut(|entry| {
        let row = rows.get(entry.row());
        match row {
            Some(&row) => *entry = Entry::new(entry.rank(), row),
            None => default = entry.rank(),
        }
        row.is_some()
    });
    let Ranking::Values(distinct) = &ranking else { unreachable!("numbers have values") };
    let sorted = Sorted::Sparse(default, distinct.len(), entries);
    (ranking, sorted)
}

fn sort(values: &[f64], n_levels: Option<usize>) -> (Ranking, Vec<Entry>) {
    // Sorting on 32 bits of each value is quicker, and leaves few ties to settle.
    let key = |value: f64| match n_levels {
        _ if value.is_nan() => MISSING,
        Some(_) => value as u32,
        None => short_sort_key(value as f32).abs_diff(i32::MIN),
    };
    let mut entries: Vec<Entry> =
        values.iter().enumerate().map(|(row, &value)| Entry::new(key(value), row)).collect();
    sort_by_rank(&mut entries);
    if let Some(n_levels) = n_levels {
        return (Ranking::Levels(n_levels), entries);
    }
    let n_present = entries.partition_point(|entry| entry.rank() != MISSING);
    let present = &mut entries[..n_present];
    let value = |entry: &Entry| values[entry.row()] + 0.0;
    // With no branch in this loop, its cache misses overlap.
    let mut distinct: Vec<f64> = present.iter().map(value).collect();
    if !distinct.is_sorted() {
        let mut rest = distinct.as_mut_slice();
        for run in present.chunk_by_mut(|a, b| a.rank() == b.rank()) {
            let tied = rest.split_off_mut(..run.len()).expect("each entry has a value");
            if !tied.is_sorted() {
                run.sort_by(|a, b| value(a).total_cmp(&value(b)));
                tied.sort_unstable_by(f64::total_cmp);
            }
        }
    }
    let (mut rank, mut last) = (0, distinct.first().copied().unwrap_or_default());
    for (at, entry) in present.iter_mut().enumerate() {
        rank += usize::from(distinct[at] != last);
        last = distinct[at];
        distinct[rank] = last;
        *entry = Entry::new(rank as u32, entry.row());
    }
    distinct.truncate(rank + 1);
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
            let (ranking, entries) = sort(&values, None);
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
