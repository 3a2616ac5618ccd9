//! The best threshold among rows in order of a numeric feature.

use super::cut::{Cut, NO_GAIN, Scope};
use crate::data::{Entry, MISSING};
use crate::kernels::cell::Pair;
use crate::kernels::vectorised;

/// Rows scored at a time: their cells and gains stay in the first-level cache.
const CHUNK_ROWS: usize = 512;

pub struct Sweeper {
    cells: Vec<Pair>,
    gains: Vec<f64>,
    /// The sums of the rows that are on the left before the sweep starts.
    pub left: Vec<i64>,
}

impl Sweeper {
    pub fn new(width: usize) -> Self {
        Self {
            cells: vec![Pair::default(); CHUNK_ROWS],
            gains: vec![0.0; CHUNK_ROWS],
            left: vec![0; width],
        }
    }

    /// Tries every threshold of a node's sorted entries, with missing values on the right and then
    /// on the left. An entry's row is its place in `cells`.
    pub fn best(
        &mut self,
        scope: Scope<'_>,
        feature: usize,
        entries: &[Entry],
        cells: &[Pair],
    ) -> Option<Cut> {
        let has_missing = entries.last()?.rank() == MISSING;
        self.left.fill(0);
        let mut best = self
            .best_after(scope, 0, entries, cells)
            .map(|(gain, ranks)| Cut::between(gain, feature, ranks, has_missing.then_some(false)));
        if has_missing {
            let (present, missing) =
                entries.split_at(entries.partition_point(|entry| entry.rank() != MISSING));
            self.left.fill(0);
            scope.criterion.add(missing.iter().map(|entry| cells[entry.row()]), &mut self.left);
            let found = self.best_after(scope, missing.len(), present, cells);
            scope.keep_better(
                &mut best,
                found.map(|(gain, ranks)| Cut::between(gain, feature, ranks, Some(true))),
            );
        }
        best
    }

    /// The best gain between two of `entries`, and their ranks, when `rows_before` rows whose sums
    /// are `self.left` are on the left already.
    pub fn best_after(
        &mut self,
        scope: Scope<'_>,
        rows_before: usize,
        entries: &[Entry],
        cells: &[Pair],
    ) -> Option<(f64, [u32; 2])> {
        // Cutting after entry i leaves rows_before + i + 1 rows on the left.
        let start = scope.min_leaf_rows.saturating_sub(rows_before + 1);
        let end = scope
            .n_rows
            .checked_sub(scope.min_leaf_rows + rows_before)?
            .min(entries.len().checked_sub(1)?);
        if start >= end || entries[start].rank() == entries[end].rank() {
            return None;
        }
        scope
            .criterion
            .add(entries[..start].iter().map(|entry| cells[entry.row()]), &mut self.left);
        let (mut top, mut found) = (NO_GAIN, None);
        for first in (start..end).step_by(CHUNK_ROWS) {
            let len = CHUNK_ROWS.min(end - first);
            let (these, next) = (&entries[first..][..len], &entries[first + 1..][..len]);
            if these[0].rank() == next[len - 1].rank() {
                scope.criterion.add(these.iter().map(|entry| cells[entry.row()]), &mut self.left);
                continue;
            }
            let (gathered, gains) = (&mut self.cells[..len], &mut self.gains[..len]);
            for (cell, entry) in gathered.iter_mut().zip(these) {
                *cell = cells[entry.row()];
            }
            scope.criterion.sweep(gathered, &mut self.left, scope.total, gains);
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
