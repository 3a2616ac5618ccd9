//! The forest's search of a large node, which sums its rows into buckets of neighbouring ranks.
//!
//! The buckets divide the node's own range of ranks, so resolution follows the node and not the
//! column. The winning feature's rows next to the winning boundary are then sorted, so the
//! threshold falls between the very rows where it should.

use std::hint::select_unpredictable;

use super::criterion::Scoring;
use super::cut::{Cut, NO_GAIN, NodeSearch, RankRule};
use super::few_rows::LANES;
use super::sweep::Sweeper;
use crate::data::{Entry, MISSING};
use crate::kernels::cell::Pair;
use crate::kernels::vectorised;

/// A node is large if it has the rows for more buckets than this.
const FEWEST_BUCKETS: usize = 16;
const MAX_BUCKETS: usize = 256;

/// A bucket has a sum for each class, and so with many it takes more rows to repay it.
#[inline]
fn rows_per_bucket(scope: NodeSearch<'_>) -> usize {
    3 + scope.scoring.width / 12
}

#[inline]
pub fn is_large(scope: NodeSearch<'_>) -> bool {
    scope.n_rows > FEWEST_BUCKETS * rows_per_bucket(scope)
}

/// The ranks that a node has in one feature.
#[derive(Clone, Copy)]
pub struct Extent {
    pub lowest: u32,
    /// The highest that is not missing.
    pub highest: u32,
    pub has_missing: bool,
}

#[derive(Default)]
pub struct Ranges {
    /// Shape (buckets + 2, width): the sums on the left of each bucket and of the last one's end,
    /// and then those of the missing values.
    lefts: Vec<i64>,
    /// The rows behind each of those sums. They stay zero if a leaf may have a single row, since
    /// every boundary then leaves enough on both sides.
    left_rows: Vec<u32>,
    gains: Vec<f64>,
    window: Window,
}

/// The two buckets on either side of the best boundary so far.
#[derive(Default)]
struct Window {
    lowest: u32,
    span: u32,
    /// What is on the left before the window.
    sums: Vec<i64>,
    rows: usize,
    /// The node's ranks in that feature.
    ranks: Vec<[u32; LANES]>,
    entries: Vec<Entry>,
}

impl Ranges {
    /// The best boundary between buckets, if it beats `earlier`. It then keeps `ranks` for
    /// [`Self::refine`], and leaves others in their place.
    pub fn best(
        &mut self,
        scope: NodeSearch<'_>,
        feature: usize,
        (ranks, extent): (&mut Vec<[u32; LANES]>, Extent),
        cells: &[Pair],
        earlier: f64,
    ) -> Option<Cut> {
        let (Extent { lowest, highest, has_missing }, scoring) = (extent, scope.scoring);
        let most = (scope.n_rows / rows_per_bucket(scope)).min(MAX_BUCKETS) as u32;
        // With few ranks, each gets a bucket of its own.
        let shift = ((highest - lowest) / most).checked_ilog2().map_or(0, |bits| bits + 1);
        let (n_buckets, width) = (((highest - lowest) >> shift) as usize + 1, scoring.width);
        self.fill(scope, ranks.as_flattened(), cells, n_buckets, move |rank| {
            select_unpredictable(rank == MISSING, n_buckets, ((rank - lowest) >> shift) as usize)
        });

        let mut best = None::<Cut>;
        for missing_left in [false, true].into_iter().take(1 + usize::from(has_missing)) {
            let boundaries = match missing_left {
                false => 1..n_buckets + usize::from(has_missing),
                true => 0..n_buckets,
            };
            if missing_left {
                self.move_missing_left(width);
            }
            self.gains.resize(boundaries.len(), 0.0);
            scoring.gains(&self.lefts[boundaries.start * width..], scope.total, &mut self.gains);
            if scope.min_leaf_rows > 1 {
                for (gain, &rows) in self.gains.iter_mut().zip(&self.left_rows[boundaries.start..])
                {
                    *gain = if scope.allows(rows as usize) { *gain } else { NO_GAIN };
                }
            }
            let earlier = best.as_ref().map_or(earlier, |best| best.gain);
            let Some((index, gain)) = vectorised!(scope.first_best(&self.gains, earlier)) else {
                continue;
            };
            // An empty bucket repeats the gain before it, so the first best follows one with rows.
            let Some(below) = (boundaries.start + index).checked_sub(1) else { continue };
            let left_of = |bucket: usize| &self.lefts[bucket * width..][..width];
            let weight = scoring.weight(left_of(below + 1));
            let above = (below + 1..n_buckets).find(|at| scoring.weight(left_of(at + 1)) > weight);
            let rank_of = |bucket: usize| lowest + ((bucket as u32) << shift);
            let (low, high) = (rank_of(below), above.map_or(MISSING, rank_of));

            let window = &mut self.window;
            left_of(below).clone_into(&mut window.sums);
            (window.rows, window.lowest) = (self.left_rows[below] as usize, low);
            window.span = (high - low).saturating_add((1 << shift) - 1).min(MISSING - 1 - low);
            best =
                Some(Cut::between(gain, feature, [low, high], has_missing.then_some(missing_left)));
        }
        if best.is_some() {
            std::mem::swap(ranks, &mut self.window.ranks);
        }
        best
    }

    /// `bucket_of` gives `n_buckets` for a missing value.
    #[inline(always)]
    fn fill(
        &mut self,
        scope: NodeSearch<'_>,
        ranks: &[u32],
        cells: &[Pair],
        n_buckets: usize,
        bucket_of: impl Fn(u32) -> usize + Copy,
    ) {
        let (scoring, width) = (scope.scoring, scope.scoring.width);
        self.lefts.clear();
        self.lefts.resize((n_buckets + 2) * width, 0);
        self.left_rows.clear();
        self.left_rows.resize(n_buckets + 2, 0);
        let (sums, counts) = (&mut self.lefts[width..], &mut self.left_rows[1..]);
        vectorised!({
            let rows = ranks.iter().zip(cells).map(move |(&rank, &cell)| (bucket_of(rank), cell));
            if scope.min_leaf_rows > 1 {
                scoring.scatter(rows.inspect(|&(bucket, _)| counts[bucket] += 1), sums);
                for bucket in 1..n_buckets {
                    counts[bucket] += counts[bucket - 1];
                }
            } else {
                scoring.scatter(rows, sums);
            }
            scoring.accumulate(&mut sums[..n_buckets * width]);
        });
    }

    fn move_missing_left(&mut self, width: usize) {
        let n_lefts = self.left_rows.len() - 1;
        let (lefts, missing) = self.lefts.split_at_mut(n_lefts * width);
        for left in lefts.chunks_exact_mut(width) {
            left.iter_mut().zip(&*missing).for_each(|(sum, more)| *sum += more);
        }
        let n_missing = self.left_rows[n_lefts];
        self.left_rows[..n_lefts].iter_mut().for_each(|rows| *rows += n_missing);
    }

    /// The best threshold in the two buckets around the last cut that [`Self::best`] returned.
    pub fn refine(
        &mut self,
        scope: NodeSearch<'_>,
        coarse: Cut,
        cells: &[Pair],
        sweeper: &mut Sweeper,
    ) -> Option<Cut> {
        if coarse.rule == RankRule::Nothing {
            return Some(coarse);
        }
        let Window { lowest, span, rows, ref sums, ref ranks, ref mut entries } = self.window;
        entries.resize(entries.len().max(cells.len()), Entry::default());
        let (entries, mut count) = (&mut entries[..], 0);
        for (place, &rank) in ranks.as_flattened()[..cells.len()].iter().enumerate() {
            entries[count] = Entry::new(rank, place);
            count += usize::from(rank.wrapping_sub(lowest) <= span);
        }
        // Two buckets of one rank each hold most of a node when the feature has few values.
        entries[..count].sort_unstable_by_key(|entry| entry.rank());
        sweeper.left.copy_from_slice(sums);
        let (gain, ranks) = sweeper.best_after(scope, rows, &entries[..count], cells)?;
        Some(Cut::between(gain, coarse.feature, ranks, coarse.missing_left))
    }
}
