//! The forest's search of a small node, which compares every rank with every other, in vectors.
//!
//! Most nodes of a whole tree have a handful of rows. Sorting so few does fewer comparisons, but
//! mispredicts a branch for almost every row.

use fearless_simd::{Select, SimdBase, f64x8, i64x8, u32x8};

use super::criterion::Scoring;
use super::cut::{Cut, NO_GAIN, NodeSearch};
use crate::data::Entry;
use crate::kernels::cell::Pair;
use crate::kernels::vectorised;

pub const LANES: usize = 8;
/// Beyond this many rows, sorting is quicker.
const MAX_ROWS: usize = 128;
const MAX_BLOCKS: usize = MAX_ROWS / LANES;

/// A node's ranks in one feature. The last block is filled up with copies of the first rank.
pub type Blocks = [[u32; LANES]];

/// For each row, the cut just above its rank. Ranks and counts are floats, because every
/// instruction set can compare those in 64-bit lanes.
#[derive(Default)]
pub struct Thresholds {
    ranks: [[f64; LANES]; MAX_BLOCKS],
    left_rows: [[f64; LANES]; MAX_BLOCKS],
    lefts: [[[i64; LANES]; 2]; MAX_BLOCKS],
    gains: [[f64; LANES]; MAX_BLOCKS],
}

impl Thresholds {
    /// The cut that sweeping the sorted rows would find, if it beats `earlier`. The sums must be
    /// pairs, with no rank missing and at most [`MAX_ROWS`] rows.
    pub fn best(
        &mut self,
        scope: NodeSearch<'_>,
        feature: usize,
        blocks: &Blocks,
        cells: &[Pair],
        earlier: f64,
    ) -> Option<Cut> {
        let n_blocks = blocks.len();
        let (ranks, left_rows) = (&mut self.ranks[..n_blocks], &mut self.left_rows[..n_blocks]);
        let (lefts, gains) = (&mut self.lefts[..n_blocks], &mut self.gains[..n_blocks]);
        vectorised!(simd => {
            let (float, zero) = (|value| f64x8::splat(simd, value), i64x8::splat(simd, 0));
            for (floats, block) in ranks.iter_mut().zip(blocks) {
                f64x8::from_fn(simd, |lane| block[lane].into()).store_array(floats);
            }
            for block in 0..n_blocks {
                let own = f64x8::load_array(simd, ranks[block]);
                let (mut weights, mut amounts, mut rows) = (zero, zero, float(0.0));
                for (&rank, cell) in ranks.as_flattened().iter().zip(cells) {
                    let is_left = own.simd_ge(rank);
                    weights += is_left.select(i64x8::splat(simd, cell.hessian), zero);
                    amounts += is_left.select(i64x8::splat(simd, cell.gradient), zero);
                    rows += is_left.select(float(1.0), float(0.0));
                }
                let (first, second) = weights.interleave(amounts);
                (lefts[block], left_rows[block]) = ([*first, *second], *rows);
            }
            scope.scoring.gains(lefts.as_flattened().as_flattened(), scope.total, gains.as_flattened_mut());

            let (fewest, most) = (scope.min_leaf_rows, scope.n_rows - scope.min_leaf_rows);
            let mut tops = float(NO_GAIN);
            for (gains, &rows) in gains.iter_mut().zip(&*left_rows) {
                let rows = f64x8::load_array(simd, rows);
                let is_allowed = rows.simd_ge(fewest as f64) & rows.simd_le(most as f64);
                *gains = *is_allowed.select(f64x8::load_array(simd, *gains), float(NO_GAIN));
                tops = tops.max(f64x8::load_array(simd, *gains));
            }
            let top = tops.reduce_max();
            if !scope.beats(top, earlier) {
                return None;
            }
            let (tied, beyond) = (scope.lowest_tied(top), float(f64::INFINITY));
            let (mut lows, mut highs) = (beyond, beyond);
            for (&ranks, &gains) in ranks.iter().zip(&*gains) {
                let is_best = f64x8::load_array(simd, gains).simd_ge(tied);
                lows = lows.min(is_best.select(f64x8::load_array(simd, ranks), beyond));
            }
            let low = lows.reduce_min();
            for &ranks in &*ranks {
                let ranks = f64x8::load_array(simd, ranks);
                highs = highs.min(ranks.simd_gt(low).select(ranks, beyond));
            }
            Some(Cut::between(top, feature, [low as u32, highs.reduce_min() as u32], None))
        })
    }
}

/// Fills `entries` with the ranks and their `rows`, which increase, in order.
#[inline(always)]
pub fn sort(blocks: &Blocks, rows: impl ExactSizeIterator<Item = usize>, entries: &mut Vec<Entry>) {
    let ranks = &blocks.as_flattened()[..rows.len()];
    entries.clear();
    if ranks.len() > MAX_ROWS {
        entries.extend(ranks.iter().zip(rows).map(|(&rank, row)| Entry::new(rank, row)));
        return entries.sort_unstable();
    }
    let (mut n_lower, mut n_tied) = ([[0; LANES]; MAX_BLOCKS], [0u8; MAX_ROWS]);
    vectorised!(simd => for (n_lower, &block) in n_lower.iter_mut().zip(blocks) {
        let (own, mut counts) = (u32x8::load_array(simd, block), u32x8::splat(simd, 0));
        for &rank in ranks {
            counts += own.simd_gt(rank).select(u32x8::splat(simd, 1), u32x8::splat(simd, 0));
        }
        *n_lower = *counts;
    });
    entries.resize(ranks.len(), Entry::default());
    for ((&rank, row), &first) in ranks.iter().zip(rows).zip(n_lower.as_flattened()) {
        let n_tied = &mut n_tied[first as usize];
        entries[first as usize + usize::from(*n_tied)] = Entry::new(rank, row);
        *n_tied += 1;
    }
}
