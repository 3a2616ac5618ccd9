//! The passes over rows that one tree makes, each parallel over blocks.

use std::ops::{Add, Range};

use rayon::prelude::*;

use super::blocks::Members;
use super::{BinnedSet, Shared, histograms, sampling};
use crate::error::Result;
use crate::kernels::cell::{Cell, Packed, Pair, RowCells};
use crate::kernels::{Buffer, prefetch_all, vectorised};
use crate::runtime::random::Key;
use crate::store::{Importances, NodeSums, RowSample, TreeRows};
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
    /// The real value of a rounded Hessian's unit.
    hessian_unit: f64,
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
            hessian_unit: 0.0,
        }
    }

    /// Some rows' gradients and Hessians, before they are rounded.
    pub(super) fn unrounded(&self, rows: Range<usize>) -> [&[f64]; 2] {
        [&self.gradients, &self.hessians].map(|part| bytemuck::cast_slice(&part[rows.clone()]))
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

impl Workspace {
    /// Lets `write` set each block's gradients and Hessians. If it `may_drop` rows, those that it
    /// gives no Hessian leave the sample. Returns the peaks.
    fn fill(
        &mut self,
        set: &BinnedSet<'_>,
        may_drop: bool,
        write: impl Fn(Range<usize>, &mut [f64], &mut [f64]) + Sync,
    ) -> [f64; 2] {
        let Self { gradients, hessians, sample, rest, .. } = self;
        let derivatives =
            (gradients.par_chunks_mut(set.block_rows), hessians.par_chunks_mut(set.block_rows));
        let blocks = (set.blocks(), derivatives.0, derivatives.1, sample, rest).into_par_iter();
        let peaks = blocks.map(|(rows, gradients, hessians, sample, rest)| {
            let [gradients, hessians]: [&mut [f64]; 2] =
                [gradients, hessians].map(bytemuck::cast_slice_mut);
            write(rows.clone(), gradients, hessians);
            let weights = set.weights_of(rows.clone());
            if weights.is_some() || may_drop {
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
        peaks.reduce(
            || [0.0; 2],
            |a, b| [0, 1].map(|part| std::cmp::max_by(a[part], b[part], f64::total_cmp)),
        )
    }
}

impl TreeRows for MemoryRows<'_> {
    fn differentiate(&mut self, RowSample { share, key }: RowSample) -> Result<[f64; 2]> {
        let (shared, output, scores) = (self.shared, self.output, &self.scores[0]);
        Ok(self.workspace.fill(shared.training(), share < 1.0, |rows, gradients, hessians| {
            shared.differentiate(output, scores, rows.clone(), gradients, hessians);
            if share < 1.0 {
                let drawn = |row: usize| f64::from(key.uniform(row as u64) < share);
                scale_rows(gradients, hessians, rows.map(drawn));
            }
        }))
    }

    fn importances(outputs: &[Self], totals: &[[f64; 2]]) -> Result<Importances> {
        Ok(sampling::importances(outputs, totals))
    }

    fn thin(
        outputs: &mut [Self],
        totals: &[[f64; 2]],
        threshold: f64,
        key: Key,
    ) -> Result<Vec<[f64; 2]>> {
        let factors = sampling::draw(outputs, totals, threshold, key);
        let thin = |output: &mut Self| {
            output.workspace.fill(output.shared.training(), true, |rows, gradients, hessians| {
                scale_rows(gradients, hessians, factors[rows].iter().copied());
            })
        };
        Ok(outputs.iter_mut().map(thin).collect())
    }

    fn measure(&self, peaks: [f64; 2]) -> Result<[Sizes; 2]> {
        let sizes = self.shared.training().blocks().map(|rows| {
            let parts = self.workspace.unrounded(rows);
            [0, 1].map(|part| Sizes::of(parts[part], peaks[part], self.shared.negligible))
        });
        Ok(sizes.reduce(Default::default, |a, b| [a[0] + b[0], a[1] + b[1]]))
    }

    fn round(&mut self, scale: Scale) -> Result<Totals> {
        let (set, repeats) = (self.shared.training(), self.shared.repeats);
        self.workspace.hessian_unit = scale.units::<Pair>().hessian;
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

    fn line_search(&self, leaves: &[NodeId]) -> Result<Option<Vec<f64>>> {
        let (loss, set) = (self.shared.loss, self.shared.training());
        let Workspace { hessians, sample, hessian_unit, .. } = &self.workspace;
        let typical = self.shared.typical_residuals.get(self.output).copied().unwrap_or(0.0);
        let of_leaf = |residuals: &mut Vec<_>, &leaf: &NodeId| {
            residuals.clear();
            for members in sample {
                residuals.extend(members.of(leaf).iter().map(|&offset| {
                    let row = members.first_row() + usize::from(offset);
                    // The Hessian is the row's weight in this tree, with any that sampling gave it.
                    let weight = hessians[row] as f64 * hessian_unit;
                    (set.residual(self.output, row, self.scores[0][row]), weight)
                }));
            }
            if residuals.is_empty() {
                0.0
            } else {
                loss.best_shift(self.output, typical, residuals)
            }
        };
        Ok(loss
            .needs_line_search()
            .then(|| leaves.par_iter().map_init(Vec::new, of_leaf).collect()))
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

pub(super) fn scale_rows(
    gradients: &mut [f64],
    hessians: &mut [f64],
    factors: impl Iterator<Item = f64>,
) {
    vectorised!(
        for ((gradient, hessian), factor) in gradients.iter_mut().zip(hessians).zip(factors) {
            *gradient *= factor;
            *hessian *= factor;
        }
    );
}
