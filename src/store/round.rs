//! The rows' scores: how they start, and how a round begins from them.

use std::ops::Range;

use rayon::prelude::*;

use super::segment_rows::Rows;
use super::set::{Segment, Visit};
use super::workspace::{add_tree, scale_rows};
use super::{Store, TRAINING, TreeRows, add_each, is_coupled, lock};
use crate::error::Result;
use crate::loss::{GeometricMean, Scored};
use crate::tree::histogram::Route;
use crate::tree::{NodeId, Tree};

/// Up to this many rows in memory, a round's trees grow side by side. Beyond it one tree keeps
/// every thread busy, and a second would only add its own gradients to memory.
const SIDE_BY_SIDE_ROWS: usize = 1 << 19;

/// A finished tree, with its splits in terms of bins. Parents come before their children.
pub struct RoutedTree<'a> {
    pub tree: &'a Tree,
    pub routes: Vec<Route>,
}

impl Store<'_> {
    /// Gives every row these raw scores.
    pub fn start(&mut self, scores: &[f64]) -> Result<()> {
        let segments = self.sets.par_iter().flat_map(|set| &set.segments);
        let floats = segments.flat_map(|segment| segment.floats.par_iter().zip(scores));
        floats.try_for_each(|(floats, &score)| floats.change(|scores| scores.fill(score)))
    }

    /// Gives the rows of a set in memory raw scores of their own, as a model predicts them:
    /// (rows, outputs), without offsets.
    pub fn set_scores(&mut self, set: usize, raw: &[f64]) -> Result<()> {
        let n_outputs = self.loss.n_outputs();
        let Some((segment, _)) = self.sets[set].at_hand() else { return Ok(()) };
        segment.floats[..n_outputs].par_iter().enumerate().try_for_each(|(output, floats)| {
            floats.change(|scores| {
                scores
                    .iter_mut()
                    .zip(raw.chunks_exact(n_outputs))
                    .for_each(|(score, row)| *score = row[output]);
            })
        })
    }

    /// Adds finished trees to one set's scores, in one pass.
    pub fn replay(&mut self, set: usize, trees: &[RoutedTree<'_>]) -> Result<()> {
        let of_segment = |(): &mut (), Visit { segment, rows, .. }: Visit<'_>| {
            (0..self.loss.n_outputs()).try_for_each(|output| {
                segment.floats[output].change(|scores| {
                    for RoutedTree { tree, routes } in trees {
                        let own = output.checked_sub(tree.first_output);
                        let Some(own) = own.filter(|&own| own < tree.width()) else { continue };
                        let leaves =
                            (0..tree.nodes.len()).filter(|&at| tree.nodes[at].split.is_none());
                        let leaves: Vec<(NodeId, f64)> =
                            leaves.map(|at| (at, tree.value(at)[own])).collect();
                        add_tree(&rows, routes, &leaves, scores);
                    }
                })
            })
        };
        self.pass(set, &|_| self.sets[set].all_features.clone(), &|| (), &of_segment).map(drop)
    }

    /// Calls `grow` once for each run of `width` outputs, with the first of them, perhaps for
    /// several runs at the same time.
    pub fn boost<T: Send>(
        &mut self,
        width: usize,
        grow: impl Fn(usize, &mut [TreeRows<'_>]) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.begin_round()?;
        let store = &*self;
        let grow = |index: usize| {
            let rows = |output| {
                TreeRows::new(store, output, lock(&store.workspaces).pop().unwrap_or_default())
            };
            let mut rows: Vec<_> = (index * width..).take(width).map(rows).collect();
            let grown = grow(index * width, &mut rows);
            lock(&store.workspaces).extend(rows.into_iter().map(|rows| rows.kept));
            grown
        };
        let trees = 0..self.loss.n_outputs() / width;
        match self.training().at_hand() {
            Some((_, rows)) if rows.n_rows <= SIDE_BY_SIDE_ROWS => {
                trees.into_par_iter().with_max_len(1).map(grow).collect()
            }
            _ => trees.map(grow).collect(),
        }
    }

    /// Among a training segment's floats, where [`Loss::couple`](crate::loss::Loss::couple) writes.
    fn coupling_slot(&self) -> usize {
        self.loss.n_outputs()
    }

    /// Where a row's factor from sampling by gradient is.
    pub(super) fn factor_slot(&self) -> usize {
        self.coupling_slot() + usize::from(is_coupled(self.loss))
    }

    /// The rows' weights, if they are counts of repeated rows.
    pub(super) fn repeats<'r>(&self, rows: &Rows<'r>) -> Option<&'r [f64]> {
        rows.weights.filter(|_| self.summaries[TRAINING].are_repeats())
    }

    /// Computes what one output's gradients need from other outputs or other rows.
    pub(super) fn begin_round(&mut self) -> Result<()> {
        let (loss, outputs) = (self.loss, 0..self.loss.n_outputs());
        if is_coupled(loss) {
            let couple = |(): &mut (), Visit { segment, rows, .. }: Visit<'_>| {
                segment.with_floats(outputs.clone(), |scores| {
                    segment.floats[self.coupling_slot()].change(|coupling| {
                        let blocks = rows.blocks().zip(coupling.par_chunks_mut(rows.block_rows));
                        blocks.for_each(|(block, coupling)| {
                            rows.with_shifted(scores, block, |scores| {
                                loss.couple(scores, coupling)
                            });
                        });
                    })
                })?
            };
            self.pass(TRAINING, &|_| self.training().no_features.clone(), &|| (), &couple)?;
        }
        if loss.is_smoothed() {
            let of_segment = |Visit { segment, rows, .. }: Visit<'_>| {
                let of_output =
                    |at: usize| Ok(rows.typical_residual(at, &segment.floats[at].read()?));
                outputs.clone().map(of_output).collect()
            };
            let means: Vec<GeometricMean> = self.reduce(TRAINING, &of_segment, &add_each)?;
            self.typical_residuals = means.iter().map(GeometricMean::value).collect();
        }
        if !loss.is_row_wise() {
            let [mut gradients, mut hessians] = std::mem::take(&mut self.derivatives);
            self.read_set(TRAINING, |rows| {
                let len = outputs.len() * rows.scores[0].len();
                gradients.resize(len, 0.0);
                hessians.resize(len, 0.0);
                loss.all_derivatives(rows, &mut gradients, &mut hessians, self.monitor)
            })?;
            self.derivatives = [gradients, hessians];
        }
        Ok(())
    }

    /// Gives `task` the function that writes the weighted gradients and Hessians of some of a
    /// training segment's rows.
    pub(super) fn with_differentiator<T>(
        &self,
        output: usize,
        segment: &Segment,
        rows: &Rows<'_>,
        task: impl FnOnce(&(dyn Fn(Range<usize>, &mut [f64], &mut [f64]) + Sync)) -> T,
    ) -> Result<T> {
        let scores = segment.floats[output].read()?;
        let coupling = is_coupled(self.loss).then(|| segment.floats[self.coupling_slot()].read());
        let coupling = coupling.transpose()?;
        let (scores, coupling) = (&*scores, coupling.as_deref());
        Ok(task(&|block, gradients, hessians| {
            if self.loss.is_row_wise() {
                let scored = Scored {
                    output,
                    targets: rows.targets_of(output, block.clone()),
                    scores: &rows.shifted(output, scores, block.clone()),
                    coupling: coupling.map_or(&[], |coupling| &coupling[block.clone()]),
                };
                if let Some(&typical) = self.typical_residuals.get(output) {
                    self.loss.smoothed_gradients(scored, typical, gradients);
                    hessians.fill(1.0);
                } else {
                    self.loss.derivatives(scored, gradients, hessians);
                }
            } else {
                let at = rows.in_column(self.derivatives[0].len(), output, block.clone());
                gradients.copy_from_slice(&self.derivatives[0][at.clone()]);
                hessians.copy_from_slice(&self.derivatives[1][at]);
            }
            if let Some(weights) = rows.weights_of(block) {
                scale_rows(gradients, hessians, weights.iter().copied());
            }
        }))
    }
}
