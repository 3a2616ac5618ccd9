//! What one output of one tree holds for each row of a segment. Its passes are parallel over blocks.

use std::ops::{Add, Range};

use rayon::prelude::*;

use super::NodeSums;
use super::partition::RowPartition;
use super::segment_rows::Rows;
use crate::kernels::cell::{Packed, Pair, RowCells};
use crate::kernels::{Buffer, prefetch_all, vectorised};
use crate::tree::fixed_point::{Scale, Sizes, Totals, peak};
use crate::tree::histogram::Route;
use crate::tree::{NodeId, ROOT};

#[derive(Default)]
pub struct Workspace {
    pub derivatives: Derivatives,
    pub groups: Groups,
}

/// Weighted gradients and Hessians: the bits of floats until they are rounded, and 51-bit integers
/// after. Zero for a row outside the sample.
#[derive(Default)]
pub struct Derivatives {
    n_rows: usize,
    /// The gradients, the Hessians and the packed cells, one after another.
    words: Option<Buffer<i64>>,
}

/// Each block's rows, by node.
#[derive(Clone, Default, PartialEq)]
pub struct Groups {
    pub sample: Vec<RowPartition>,
    /// The rows outside the sample, which stay in the root until the tree is added.
    rest: Vec<RowPartition>,
    /// How many of the tree's splits have been applied to the sample.
    n_routed: usize,
    /// By node: its rows in all blocks.
    pub sizes: Vec<usize>,
}

/// Keeps a NaN, which `max` would hide.
pub fn higher_peaks(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
    [0, 1].map(|part| std::cmp::max_by(a[part], b[part], f64::total_cmp))
}

pub fn scale_rows(gradients: &mut [f64], hessians: &mut [f64], factors: impl Iterator<Item = f64>) {
    vectorised!(
        for ((gradient, hessian), factor) in gradients.iter_mut().zip(hessians).zip(factors) {
            *gradient *= factor;
            *hessian *= factor;
        }
    );
}

impl Derivatives {
    /// The distance between the parts. Each starts on a cache line, in another cache set.
    fn stride(&self) -> usize {
        self.n_rows.next_multiple_of(8) + 8 * 17
    }

    fn parts(&self) -> [&[i64]; 3] {
        let words = self.words.as_deref().expect("derivatives are filled before they are read");
        [0, 1, 2].map(|part| &words[part * self.stride()..][..self.n_rows])
    }

    fn parts_mut(&mut self, n_rows: usize) -> [&mut [i64]; 3] {
        self.n_rows = n_rows;
        let stride = self.stride();
        self.words.take_if(|words| words.len() < 3 * stride);
        let mut parts =
            self.words.get_or_insert_with(|| Buffer::zeroed(3 * stride)).chunks_mut(stride);
        [(); 3].map(|()| &mut parts.next().expect("there are three parts")[..n_rows])
    }

    /// Some rows' gradients and Hessians, before they are rounded.
    pub fn unrounded(&self, rows: Range<usize>) -> [&[f64]; 2] {
        let [gradients, hessians, _] = self.parts();
        [gradients, hessians].map(|part| bytemuck::cast_slice(&part[rows.clone()]))
    }

    pub fn cells(&self) -> RowCells<'_> {
        let [gradients, hessians, packed] = self.parts();
        RowCells { gradients, hessians, packed: bytemuck::cast_slice(packed) }
    }

    /// Lets `write` set each block's gradients and Hessians, and returns their peaks. `groups`
    /// starts again from them. If the tree `may_drop` rows, those with no Hessian leave its sample.
    pub fn fill(
        &mut self,
        rows: &Rows<'_>,
        groups: &mut Groups,
        may_drop: bool,
        write: impl Fn(Range<usize>, &mut [f64], &mut [f64]) + Sync,
    ) -> [f64; 2] {
        groups.n_routed = 0;
        let Groups { sample, rest, sizes, .. } = groups;
        sample.resize_with(rows.n_blocks(), RowPartition::default);
        rest.resize_with(rows.n_blocks(), RowPartition::default);
        let [gradients, hessians, _] =
            self.parts_mut(rows.n_rows).map(|part| part.par_chunks_mut(rows.block_rows));
        let blocks = (rows.blocks(), gradients, hessians, &mut *sample, rest).into_par_iter();
        let peaks = blocks.map(|(block, gradients, hessians, sample, rest)| {
            let [gradients, hessians]: [&mut [f64]; 2] =
                [gradients, hessians].map(bytemuck::cast_slice_mut);
            write(block.clone(), gradients, hessians);
            let weights = rows.weights_of(block.clone());
            if weights.is_some() || may_drop {
                sample.restart(block.clone(), |offset| hessians[offset] > 0.0);
                // A row of weight 0 never trains, so its score is never needed.
                let waits = |offset: usize| {
                    (hessians[offset] == 0.0) & weights.is_none_or(|weights| weights[offset] > 0.0)
                };
                rest.restart(block, waits);
            } else {
                sample.restart_with_all(block);
                rest.restart_with_all(0..0);
            }
            [peak(gradients), peak(hessians)]
        });
        let peaks = peaks.reduce(|| [0.0; 2], higher_peaks);
        *sizes = vec![sample.iter().map(|members| members.of(ROOT).len()).sum()];
        peaks
    }

    pub fn measure(&self, rows: &Rows<'_>, peaks: [f64; 2], negligible: f64) -> [Sizes; 2] {
        let sizes = rows.blocks().map(|block| {
            let parts = self.unrounded(block);
            [0, 1].map(|part| Sizes::of(parts[part], peaks[part], negligible))
        });
        sizes.reduce(Default::default, |a, b| [a[0] + b[0], a[1] + b[1]])
    }

    /// Rounds each block, after `write` has had it. `repeats` holds the weights, if they are counts.
    pub fn round(
        &mut self,
        rows: &Rows<'_>,
        scale: Option<Scale>,
        repeats: Option<&[f64]>,
        write: impl Fn(Range<usize>, &mut [f64], &mut [f64]) + Sync,
    ) -> Totals {
        let [gradients, hessians, packed] =
            self.parts_mut(rows.n_rows).map(|part| part.par_chunks_mut(rows.block_rows));
        let blocks = (rows.blocks(), gradients, hessians, packed).into_par_iter();
        let totals = blocks.map(|(block, gradients, hessians, packed)| {
            let floats = bytemuck::cast_slice_mut::<i64, f64>;
            write(block.clone(), floats(gradients), floats(hessians));
            let (packed, repeats) =
                (bytemuck::cast_slice_mut::<_, Packed>(packed), repeats.map(|r| &r[block]));
            scale.map_or_else(Totals::default, |scale| {
                scale.round(gradients, hessians, repeats, packed)
            })
        });
        totals.reduce(Totals::default, Add::add)
    }

    pub fn leaf_sums(&self, rows: &Rows<'_>, groups: &Groups, leaves: &[NodeId]) -> Vec<NodeSums> {
        let RowCells { gradients, hessians, .. } = self.cells();
        let empty = || vec![NodeSums::default(); leaves.len()];
        let sums = rows.blocks().zip(&groups.sample).fold(empty, |mut sums, (block, members)| {
            let (gradients, hessians) = (&gradients[block.clone()], &hessians[block]);
            prefetch_all(gradients);
            prefetch_all(hessians);
            for (sum, &leaf) in sums.iter_mut().zip(leaves) {
                let offsets = members.of(leaf).iter().map(|&offset| usize::from(offset));
                sum.rows += offsets.len() as u64;
                sum.sums +=
                    offsets.map(|at| Pair { gradient: gradients[at], hessian: hessians[at] }).sum();
            }
            sums
        });
        sums.reduce(empty, super::add_each)
    }
}

impl Groups {
    /// The tree's splits that have yet to be applied to the sample.
    pub fn pending<'r>(&self, routes: &'r [Route]) -> &'r [Route] {
        &routes[self.n_routed..]
    }

    pub fn follow(&mut self, routes: &[Route], rows: &Rows<'_>) {
        let pending = self.pending(routes);
        self.n_routed = routes.len();
        if pending.is_empty() {
            return;
        }
        let none = || vec![0; pending.len()];
        let n_left = self.sample.par_iter_mut().fold(none, |mut n_left, members| {
            members.split(pending, rows);
            for (count, route) in n_left.iter_mut().zip(pending) {
                *count += members.of(route.left).len();
            }
            n_left
        });
        for (route, n_left) in pending.iter().zip(n_left.reduce(Vec::new, super::add_each)) {
            self.sizes.resize(self.sizes.len().max(route.left + 2), 0);
            self.sizes[route.left] = n_left;
            self.sizes[route.left + 1] = self.sizes[route.node] - n_left;
        }
    }

    /// Whether any row's score needs the tree although the row is not in its sample.
    pub fn has_rest(&self) -> bool {
        self.rest.iter().any(|members| !members.is_empty())
    }

    /// Adds a tree whose leaves the sample has reached.
    pub fn add_tree(
        &mut self,
        rows: &Rows<'_>,
        routes: &[Route],
        leaves: &[(NodeId, f64)],
        scores: &mut [f64],
    ) {
        let blocks = (scores.par_chunks_mut(rows.block_rows), &self.sample, &mut self.rest);
        blocks.into_par_iter().for_each(|(scores, sample, rest)| {
            sample.add_leaves(leaves, scores);
            rest.split(routes, rows);
            rest.add_leaves(leaves, scores);
        });
    }
}

/// Adds a tree to the scores of all rows that have any weight, from the root.
pub fn add_tree(rows: &Rows<'_>, routes: &[Route], leaves: &[(NodeId, f64)], scores: &mut [f64]) {
    let blocks = rows.blocks().zip(scores.par_chunks_mut(rows.block_rows));
    blocks.for_each_init(RowPartition::default, |members, (block, scores)| {
        match rows.weights_of(block.clone()) {
            Some(weights) => members.restart(block, |offset| weights[offset] > 0.0),
            None => members.restart_with_all(block),
        }
        members.split(routes, rows);
        members.add_leaves(leaves, scores);
    });
}
