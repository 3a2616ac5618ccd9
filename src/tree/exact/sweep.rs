//! The best threshold among rows in order of a numeric feature.

use std::ops::Range;

use super::criterion::{Scoring, complement};
use super::cut::{Cut, NO_GAIN, NodeSearch};
use crate::data::{Entry, MISSING, SparseColumn};
use crate::kernels::cell::Pair;
use crate::kernels::{prefetch, vectorised};

/// Rows scored at a time: their cells and gains stay in the first-level cache.
const CHUNK_ROWS: usize = 512;
/// Cells are met in scattered order, so each is asked for this many rows before it is needed.
const PREFETCH_ROWS: usize = 128;

pub struct Sweeper {
    cells: Vec<Pair>,
    gains: Vec<f64>,
    /// The sums of the rows that are on the left before the sweep starts.
    pub left: Vec<i64>,
    /// The sums of the missing values, and of the rows with no entry in a sparse column.
    missing: Vec<i64>,
    absent: Vec<i64>,
}

impl Sweeper {
    pub fn new(width: usize) -> Self {
        Self {
            cells: vec![Pair::default(); CHUNK_ROWS],
            gains: vec![0.0; CHUNK_ROWS],
            left: vec![0; width],
            missing: vec![0; width],
            absent: vec![0; width],
        }
    }

    /// Tries every threshold of a node's sorted entries, with missing values on the right and then
    /// on the left. An entry's row is its place in `cells`.
    pub fn best<S: Scoring>(
        &mut self,
        scope: NodeSearch<'_, S>,
        feature: usize,
        entries: &[Entry],
        cells: &[Pair],
    ) -> Option<Cut> {
        if entries.last()?.rank() == MISSING {
            let n_present = entries.partition_point(|entry| entry.rank() != MISSING);
            return self.best_with_missing(scope, feature, &entries[..n_present], cells);
        }
        self.left.fill(0);
        let (gain, ranks) = self.best_after(scope, 0, entries, cells)?;
        Some(Cut::between(gain, feature, ranks, None))
    }

    /// The same, from the entries of present values alone. Some of the node's are missing.
    fn best_with_missing<S: Scoring>(
        &mut self,
        scope: NodeSearch<'_, S>,
        feature: usize,
        present: &[Entry],
        cells: &[Pair],
    ) -> Option<Cut> {
        let highest = present.last()?.rank();
        let mut best_cut = BestCut { scope, feature, missing_left: Some(false), best: None };
        self.left.fill(0);
        best_cut.enter(self.best_through(scope, 0, present, cells));
        best_cut.enter(self.here(scope, present.len(), [highest, MISSING]));
        complement(&mut self.left, scope.total);
        best_cut.missing_left = Some(true);
        best_cut.enter(self.best_after(scope, scope.n_rows - present.len(), present, cells));
        best_cut.best
    }

    /// As [`Self::best`], when the rows that have no entry are one run of the column's default.
    pub fn best_sparse<S: Scoring>(
        &mut self,
        scope: NodeSearch<'_, S>,
        column: &SparseColumn,
        entries: &[Entry],
        cells: &[Pair],
    ) -> Option<Cut> {
        let (feature, zero, n_absent) =
            (column.feature, column.default, scope.n_rows - entries.len());
        if n_absent == 0 {
            return self.best(scope, feature, entries, cells);
        }
        // One child of any split holds nothing but entries.
        if entries.len() < scope.min_leaf_rows {
            return None;
        }
        if zero == MISSING {
            return self.best_with_missing(scope, feature, entries, cells);
        }
        let position = |rank: u32| entries.partition_point(|entry| entry.rank() < rank);
        let (present, missing) = entries.split_at(position(MISSING));
        let (below, above) = present.split_at(position(zero));
        self.missing.fill(0);
        scope.scoring.add(missing.iter().map(|entry| cells[entry.row()]), &mut self.missing);
        self.absent.copy_from_slice(&self.missing);
        scope.scoring.add(present.iter().map(|entry| cells[entry.row()]), &mut self.absent);
        complement(&mut self.absent, scope.total);

        let mut best_cut = BestCut { scope, feature, missing_left: None, best: None };
        let sides: &[_] = if missing.is_empty() { &[None] } else { &[Some(false), Some(true)] };
        for &missing_left in sides {
            best_cut.missing_left = missing_left;
            let mut rows = 0;
            self.left.fill(0);
            if missing_left == Some(true) {
                rows = missing.len();
                self.left.copy_from_slice(&self.missing);
            }
            if let Some(last) = below.last() {
                best_cut.enter(self.best_through(scope, rows, below, cells));
                rows += below.len();
                best_cut.enter(self.here(scope, rows, [last.rank(), zero]));
            }
            self.left.iter_mut().zip(&self.absent).for_each(|(left, absent)| *left += absent);
            rows += n_absent;
            let next = above.first().map_or(MISSING, |entry| entry.rank());
            best_cut.enter(self.here(scope, rows, [zero, next]));
            // The first missing entry, if on the right, gives the cut that sets them all apart.
            let n_more = above.len() + usize::from(missing_left == Some(false));
            best_cut.enter(self.best_after(scope, rows, &entries[below.len()..][..n_more], cells));
        }
        best_cut.best
    }

    /// The cut between two ranks that leaves `rows` rows, whose sums are `self.left`, on the left.
    fn here<S: Scoring>(
        &self,
        scope: NodeSearch<'_, S>,
        rows: usize,
        ranks: [u32; 2],
    ) -> Option<(f64, [u32; 2])> {
        scope.allows(rows).then(|| {
            let mut gain = [0.0];
            scope.scoring.gains(&self.left, scope.total, &mut gain);
            (gain[0], ranks)
        })
    }

    /// As [`Self::best_after`], but it leaves all of `entries` on the left.
    fn best_through<S: Scoring>(
        &mut self,
        scope: NodeSearch<'_, S>,
        rows_before: usize,
        entries: &[Entry],
        cells: &[Pair],
    ) -> Option<(f64, [u32; 2])> {
        let found = self.best_after(scope, rows_before, entries, cells);
        let n_moved = places(scope, rows_before, entries).map_or(0, |places| places.end);
        let rest = entries[n_moved..].iter().map(|entry| cells[entry.row()]);
        scope.scoring.add(rest, &mut self.left);
        found
    }

    /// The best gain between two of `entries`, and their ranks, when `rows_before` rows whose sums
    /// are `self.left` are on the left already.
    pub fn best_after<S: Scoring>(
        &mut self,
        scope: NodeSearch<'_, S>,
        rows_before: usize,
        entries: &[Entry],
        cells: &[Pair],
    ) -> Option<(f64, [u32; 2])> {
        let Range { start, end } = places(scope, rows_before, entries)?;
        scope.scoring.add(entries[..start].iter().map(|entry| cells[entry.row()]), &mut self.left);
        let (mut top, mut found) = (NO_GAIN, None);
        for first in (start..end).step_by(CHUNK_ROWS) {
            let len = CHUNK_ROWS.min(end - first);
            let (these, next) = (&entries[first..][..len], &entries[first + 1..][..len]);
            let ahead = &entries[(first + PREFETCH_ROWS).min(entries.len() - len)..][..len];
            let gathered = these.iter().zip(ahead).map(|(entry, ahead)| {
                prefetch(cells, ahead.row());
                cells[entry.row()]
            });
            if these[0].rank() == next[len - 1].rank() {
                scope.scoring.add(gathered, &mut self.left);
                continue;
            }
            let (room, gains) = (&mut self.cells[..len], &mut self.gains[..len]);
            scope.scoring.sweep(gathered, room, &mut self.left, scope.total, gains);
            let better = vectorised!({
                for ((gain, this), next) in gains.iter_mut().zip(these).zip(next) {
                    *gain += if this.rank() == next.rank() { NO_GAIN } else { 0.0 };
                }
                scope.first_best(gains, top)
            });
            if let Some((index, gain)) = better {
                (top, found) = (gain, Some((gain, [these[index].rank(), next[index].rank()])));
            }
        }
        found
    }
}

/// The entries after which a cut leaves enough rows on both sides, if any is between two ranks.
#[inline(always)]
fn places<S>(
    scope: NodeSearch<'_, S>,
    rows_before: usize,
    entries: &[Entry],
) -> Option<Range<usize>> {
    // Cutting after entry i leaves rows_before + i + 1 rows on the left.
    let start = scope.min_leaf_rows.saturating_sub(rows_before + 1);
    let end = scope
        .n_rows
        .checked_sub(scope.min_leaf_rows + rows_before)?
        .min(entries.len().checked_sub(1)?);
    (start < end && entries[start].rank() != entries[end].rank()).then_some(start..end)
}

/// The best of one feature's cuts so far.
struct BestCut<'a, S> {
    scope: NodeSearch<'a, S>,
    feature: usize,
    /// For the cuts being entered.
    missing_left: Option<bool>,
    best: Option<Cut>,
}

impl<S: Scoring> BestCut<'_, S> {
    #[inline(always)]
    fn enter(&mut self, found: Option<(f64, [u32; 2])>) {
        let cut =
            found.map(|(gain, ranks)| Cut::between(gain, self.feature, ranks, self.missing_left));
        self.scope.keep_better(&mut self.best, cut);
    }
}
