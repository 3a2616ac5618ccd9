//! A node's rows summed into buckets, one for each level of a category.

use super::criterion::Scoring;
use super::cut::{NO_GAIN, NodeSearch};
use super::impurity::ImpurityScoring;
use crate::data::{Entry, MISSING};
use crate::kernels::cell::Pair;

/// The rank of the bucket that holds a category's rare levels.
pub const POOLED: u32 = MISSING - 1;

pub struct Buckets {
    scoring: ImpurityScoring,
    /// Each bucket's rank, in increasing order. No bucket is empty.
    pub ranks: Vec<u32>,
    pub rows: Vec<u32>,
    /// Shape (buckets, width).
    sums: Vec<i64>,
    /// The left sums and rows of the splits being compared.
    lefts: Vec<i64>,
    left_rows: Vec<usize>,
    gains: Vec<f64>,
}

impl Buckets {
    pub fn new(scoring: ImpurityScoring) -> Self {
        Self {
            scoring,
            ranks: Vec::new(),
            rows: Vec::new(),
            sums: Vec::new(),
            lefts: Vec::new(),
            left_rows: Vec::new(),
            gains: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.ranks.len()
    }

    #[inline]
    pub fn sums(&self, bucket: usize) -> &[i64] {
        &self.sums[bucket * self.scoring.width..][..self.scoring.width]
    }

    fn clear(&mut self) {
        self.ranks.clear();
        self.rows.clear();
        self.sums.clear();
    }

    /// One bucket for each rank among sorted entries, whose rows are places in `cells`.
    pub fn fill_from_runs(&mut self, entries: &[Entry], cells: &[Pair]) {
        self.clear();
        for run in entries.chunk_by(|a, b| a.rank() == b.rank()) {
            self.ranks.push(run[0].rank());
            self.rows.push(run.len() as u32);
            let first = self.sums.len();
            self.sums.resize(first + self.scoring.width, 0);
            self.scoring.add(run.iter().map(|entry| cells[entry.row()]), &mut self.sums[first..]);
        }
    }

    /// Puts each cell in the bucket of its level, or of missing values, then drops the empty ones.
    pub fn fill(&mut self, ranks: &[u32], cells: &[Pair], n_levels: usize) {
        let (width, n_buckets) = (self.scoring.width, n_levels + 1);
        self.clear();
        self.rows.resize(n_buckets, 0);
        self.sums.resize(n_buckets * width, 0);
        let counts = &mut self.rows[..];
        let counted = ranks.iter().zip(cells).map(|(&rank, &cell)| {
            let bucket = n_levels.min(rank as usize);
            counts[bucket] += 1;
            (bucket, cell)
        });
        self.scoring.scatter(counted, &mut self.sums);

        self.ranks.resize(n_buckets, 0);
        let mut kept = 0;
        for bucket in 0..n_buckets {
            let rank = if bucket == n_levels { MISSING } else { bucket as u32 };
            (self.ranks[kept], self.rows[kept]) = (rank, self.rows[bucket]);
            if self.scoring.sums_pairs() {
                let sums = self.sums.as_chunks_mut::<2>().0;
                sums[kept] = sums[bucket];
            } else if kept < bucket {
                self.sums.copy_within(bucket * width..(bucket + 1) * width, kept * width);
            }
            kept += usize::from(self.rows[kept] > 0);
        }
        self.ranks.truncate(kept);
        self.rows.truncate(kept);
    }

    /// Merges the rare buckets into one of rank [`POOLED`], which comes last.
    pub fn pool(&mut self, is_rare: impl Fn(usize) -> bool) {
        let width = self.scoring.width;
        let (mut kept, mut rows, mut sums) = (0, 0, vec![0; width]);
        for bucket in 0..self.len() {
            if is_rare(bucket) {
                rows += self.rows[bucket];
                sums.iter_mut().zip(self.sums(bucket)).for_each(|(sum, own)| *sum += own);
            } else {
                (self.ranks[kept], self.rows[kept]) = (self.ranks[bucket], self.rows[bucket]);
                self.sums.copy_within(bucket * width..(bucket + 1) * width, kept * width);
                kept += 1;
            }
        }
        self.ranks.truncate(kept);
        self.rows.truncate(kept);
        self.sums.truncate(kept * width);
        if rows > 0 {
            self.ranks.push(POOLED);
            self.rows.push(rows);
            self.sums.extend(sums);
        }
    }

    /// Moves buckets one by one, each to the left or, if its sign is −1, back again. Returns the
    /// first step after which the gain is highest, and that gain.
    #[inline(always)]
    pub fn best_step(
        &mut self,
        scope: NodeSearch<'_>,
        steps: impl ExactSizeIterator<Item = (usize, i64)>,
    ) -> Option<(usize, f64)> {
        let (width, n_steps) = (self.scoring.width, steps.len());
        self.lefts.resize((n_steps + 1) * width, 0);
        self.left_rows.resize(n_steps, 0);
        self.gains.resize(n_steps, 0.0);
        let (mut rows, mut pair) = (0, [0, 0]);
        for (step, (bucket, sign)) in steps.enumerate() {
            rows += sign * i64::from(self.rows[bucket]);
            self.left_rows[step] = rows as usize;
            if self.scoring.sums_pairs() {
                let [weight, amount] = self.sums.as_chunks().0[bucket];
                pair = [pair[0] + sign * weight, pair[1] + sign * amount];
                self.lefts.as_chunks_mut().0[step + 1] = pair;
            } else {
                let (before, after) = self.lefts[step * width..].split_at_mut(width);
                for ((after, before), sum) in
                    after.iter_mut().zip(&*before).zip(&self.sums[bucket * width..])
                {
                    *after = before + sign * sum;
                }
            }
        }
        self.scoring.gains(&self.lefts[width..], scope.total, &mut self.gains);
        for (gain, &rows) in self.gains.iter_mut().zip(&self.left_rows) {
            if !scope.allows(rows) {
                *gain = NO_GAIN;
            }
        }
        scope.first_best(&self.gains, NO_GAIN)
    }

    /// The sums on the left after `n_steps` of the last `best_step`.
    pub fn left_after(&self, n_steps: usize) -> &[i64] {
        &self.lefts[n_steps * self.scoring.width..][..self.scoring.width]
    }
}
