//! The passes over rows that one tree makes, each parallel over blocks.

use std::ops::Add;

use rayon::prelude::*;

use super::blocks::Members;
use super::{BinnedSet, Shared, histograms};
use crate::error::Result;
use crate::kernels::cell::{Cell, Packed, Pair, RowCells};
use crate::kernels::{Buffer, prefetch_all, vectorised};
use crate::loss::Scored;
use crate::store::{NodeSums, RowSample, TreeRows};
use crate::tree::NodeId;
use crate::tree::fixed_point::{Scale, Sizes, Totals, peak};
use crate::tree::histogram::{BinnedRows, Histogram, Layout, Request, Route};

/// The per-row memory of one tree, reused by the next.
pub struct Workspace {
    /// The bits of weighted floats until they are rounded, and fine integers after. Zero for a row
    /// outside the sample.
    gradients: Buffer<i64>,
    hessians: Buffer<i64>,
    packed: Buffer<Packed>,
    /// For each block, its rows in the sample.
    sample: Vec<Members>,
    /// For each block, its rows outside the sample.
    rest: Vec<Members>,
}

impl Workspace {
    pub(super) fn new(training: &BinnedSet<'_>) -> Self {
        let n_rows = training.n_rows();
        let members =
            || (0..n_rows.div_ceil(training.block_rows)).map(|_| Members::default()).collect();
        Self {
            gradients: Buffer::zeroed(n_rows),
            hessians: Buffer::zeroed(n_rows),
            packed: Buffer::zeroed(n_rows),
            sample: members(),
            rest: members(),
        }
    }

    fn cells(&self) -> RowCells<'_> {
        RowCells { gradients: &self.gradients, hessians: &self.hessians, packed: &self.packed }
    }
}

pub struct MemoryRows<'a> {
    pub(super) shared: &'a Shared<'a>,
    pub(super) output: usize,
    /// This output's scores, for each set.
    pub(super) scores: &'a mut [Vec<f64>],
    pub(super) workspace: Workspace,
}

impl BinnedRows for MemoryRows<'_> {
    fn split(&mut self, routes: &[Route]) -> Result<()> {
        let set = self.shared.training();
        self.workspace.sample.par_iter_mut().for_each(|members| members.split(routes, set));
        Ok(())
    }

    fn n_rows(&self, node: NodeId) -> u64 {
        self.workspace.sample.iter().map(|members| members.of(node).len() as u64).sum()
    }

    fn histograms<'a, C: Cell, T: Send, U: Send>(
        &self,
        layout: &'a Layout<'_>,
        requests: Vec<Request<T>>,
        finish: impl Fn(T, Histogram<'a, C>) -> U + Sync,
    ) -> Result<Vec<U>> {
        let source = histograms::Source {
            codes: &self.shared.panel_codes,
            cells: self.workspace.cells(),
            blocks: &self.workspace.sample,
            monitor: self.shared.monitor,
        };
        source.build_all(layout, requests, finish)
    }
}

impl TreeRows for MemoryRows<'_> {
    fn differentiate(&mut self, row_sample: RowSample) -> Result<[f64; 2]> {
        let (shared, output, scores) = (self.shared, self.output, &self.scores[0]);
        let set = shared.training();
        let Workspace { gradients, hessians, sample, rest, .. } = &mut self.workspace;
        let derivatives =
            (gradients.par_chunks_mut(set.block_rows), hessians.par_chunks_mut(set.block_rows));
        let blocks = (set.blocks(), derivatives.0, derivatives.1, sample, rest).into_par_iter();
        let peaks = blocks.map(|(rows, gradients, hessians, sample, rest)| {
            let [gradients, hessians]: [&mut [f64]; 2] =
                [gradients, hessians].map(bytemuck::cast_slice_mut);
            let scored = Scored {
                output,
                targets: set.targets.slice(rows.clone()),
                scores: &scores[rows.clone()],
                coupling: shared.coupling.get(rows.clone()).unwrap_or_default(),
            };
            shared.loss.derivatives(scored, gradients, hessians);
            let weights = set.weights_of(rows.clone());
            if let Some(weights) = weights {
                scale_rows(gradients, hessians, weights.iter().copied());
            }
            if row_sample.share < 1.0 {
                let drawn =
                    |row: usize| f64::from(row_sample.key.uniform(row as u64) < row_sample.share);
                scale_rows(gradients, hessians, rows.clone().map(drawn));
            }
            if weights.is_some() || row_sample.share < 1.0 {
                sample.restart(rows.clone(), |offset| hessians[offset] > 0.0);
                // A row of weight 0 never trains, so its score is never needed.
                let waits = |offset: usize| {
                    (hessians[offset] == 0.0) & weights.is_none_or(|weights| weights[offset] > 0.0)
                };
                rest.restart(rows, waits);
            } else {
                sample.restart_with_all(rows);
                rest.restart_with_all(0..0);
            }
            [peak(gradients), peak(hessians)]
        });
        // `total_cmp` keeps a NaN, which `max` would hide.
        Ok(peaks.reduce(
            || [0.0; 2],
            |a, b| [0, 1].map(|part| std::cmp::max_by(a[part], b[part], f64::total_cmp)),
        ))
    }

    fn measure(&self, peaks: [f64; 2]) -> Result<[Sizes; 2]> {
        let (parts, shared) = ([&self.workspace.gradients, &self.workspace.hessians], self.shared);
        let sizes = shared.training().blocks().map(|rows| {
            [0, 1].map(|part| {
                Sizes::of(
                    bytemuck::cast_slice(&parts[part][rows.clone()]),
                    peaks[part],
                    shared.negligible,
                )
            })
        });
        Ok(sizes.reduce(Default::default, |a, b| [a[0] + b[0], a[1] + b[1]]))
    }

    fn round(&mut self, scale: Scale) -> Result<Totals> {
        let (set, repeats) = (self.shared.training(), self.shared.repeats);
        let Workspace { gradients, hessians, packed, .. } = &mut self.workspace;
        let size = set.block_rows;
        let blocks = (
            set.blocks(),
            gradients.par_chunks_mut(size),
            hessians.par_chunks_mut(size),
            packed.par_chunks_mut(size),
        );
        let totals = blocks.into_par_iter().map(|(rows, gradients, hessians, packed)| {
            scale.round(gradients, hessians, repeats.map(|repeats| &repeats[rows]), packed)
        });
        Ok(totals.reduce(Totals::default, Add::add))
    }

    fn cells(&self) -> Vec<Pair> {
        let rows = (self.workspace.gradients.par_iter(), self.workspace.hessians.par_iter());
        let rows = rows.into_par_iter().with_min_len(self.shared.training().block_rows);
        rows.map(|(&gradient, &hessian)| Pair { gradient, hessian }).collect()
    }

    fn leaf_sums(&self, leaves: &[NodeId]) -> Result<Vec<NodeSums>> {
        let Workspace { gradients, hessians, sample, .. } = &self.workspace;
        let empty = || vec![Pair::default(); leaves.len()];
        let blocks = self.shared.training().blocks().zip(sample);
        let sums = blocks.fold(empty, |mut sums, (rows, members)| {
            let (gradients, hessians) = (&gradients[rows.clone()], &hessians[rows]);
            prefetch_all(gradients);
            prefetch_all(hessians);
            for (sum, &leaf) in sums.iter_mut().zip(leaves) {
                let offsets = members.of(leaf).iter().map(|&offset| usize::from(offset));
                *sum +=
                    offsets.map(|at| Pair { gradient: gradients[at], hessian: hessians[at] }).sum();
            }
            sums
        });
        let sums = sums.reduce(empty, |a, b| a.into_iter().zip(b).map(|(a, b)| a + b).collect());
        Ok(sums
            .into_iter()
            .zip(leaves)
            .map(|(sums, &leaf)| NodeSums { sums, rows: self.n_rows(leaf) })
            .collect())
    }

    fn add_tree(&mut self, routes: &[Route], leaves: &[(NodeId, f64)]) -> Result<()> {
        let (training, evaluation) =
            self.scores.split_first_mut().expect("the training set is first");
        let set = self.shared.training();
        let blocks = (
            training.par_chunks_mut(set.block_rows),
            &self.workspace.sample,
            &mut self.workspace.rest,
        );
        blocks.into_par_iter().for_each(|(scores, sample, rest)| {
            sample.add_leaves(leaves, scores);
            rest.split(routes, set);
            rest.add_leaves(leaves, scores);
        });
        for (set, scores) in self.shared.sets[1..].iter().zip(evaluation) {
            let blocks = set.blocks().zip(scores.par_chunks_mut(set.block_rows));
            blocks.for_each_init(Members::default, |members, (rows, scores)| {
                match set.weights_of(rows.clone()) {
                    Some(weights) => members.restart(rows, |offset| weights[offset] > 0.0),
                    None => members.restart_with_all(rows),
                }
                members.split(routes, set);
                members.add_leaves(leaves, scores);
            });
        }
        Ok(())
    }
}

fn scale_rows(gradients: &mut [f64], hessians: &mut [f64], factors: impl Iterator<Item = f64>) {
    vectorised!(
        for ((gradient, hessian), factor) in gradients.iter_mut().zip(hessians).zip(factors) {
            *gradient *= factor;
            *hessian *= factor;
        }
    );
}
