//! The rows' scores: how they start, and how a round begins from them.

use rayon::prelude::*;

use super::floats::Floats;
use super::groups::Groups;
use super::segment_rows::Rows;
use super::set::Visit;
use super::workspace::{Writer, scale_rows};
use super::{RowSource, Store, TRAINING, TreeRows, add_each};
use crate::data::FloatColumns;
use crate::error::Result;
use crate::kernels::root_histogram::TREES;
use crate::loss::{GeometricMean, LeafRule, Properties, Scope, Scored, ScoredSet};
use crate::tree::histogram::Route;
use crate::tree::{NodeId, Tree};

/// With fewer rows, sharing the root's histograms among trees saves less than dividing them costs.
const FEWEST_SHARING_ROWS: usize = 1 << 12;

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

    /// Sets the raw scores of this worker's rows of a set: (rows, outputs), without offsets.
    pub fn set_scores(&mut self, set: usize, mut raw: &[f64]) -> Result<()> {
        let n_outputs = self.properties.n_outputs;
        for segment in &self.sets[set].segments {
            let own = raw.split_off(..segment.n_rows() * n_outputs).expect("each row has scores");
            segment.floats[..n_outputs].par_iter().enumerate().try_for_each(
                |(output, floats)| {
                    let rows = own.chunks_exact(n_outputs);
                    floats.change(|scores| {
                        scores.iter_mut().zip(rows).for_each(|(s, row)| *s = row[output])
                    })
                },
            )?;
        }
        Ok(())
    }

    /// Adds finished trees to one set's scores, in one pass.
    pub fn replay(&mut self, set: usize, trees: &[RoutedTree<'_>]) -> Result<()> {
        let of_segment = |(): &mut (), Visit { segment, rows, .. }: Visit<'_>| {
            (0..self.properties.n_outputs).try_for_each(|output| {
                segment.floats[output].change(|scores| {
                    for RoutedTree { tree, routes } in trees {
                        let own = output.checked_sub(tree.first_output);
                        let Some(own) = own.filter(|&own| own < tree.width()) else { continue };
                        let leaves =
                            (0..tree.nodes.len()).filter(|&at| tree.nodes[at].split.is_none());
                        let leaves: Vec<(NodeId, f64)> =
                            leaves.map(|at| (at, tree.value(at)[own])).collect();
                        Groups::of_all(&rows).add_tree(routes, &rows, &leaves, scores);
                    }
                })
            })
        };
        self.pass(set, &|_| self.sets[set].all_features.clone(), &|| (), &of_segment).map(drop)
    }

    /// Begins a round, and calls `differentiate` and then `grow` for each of its trees, perhaps for
    /// several at a time. Each is given the tree's first output, and the rows of its outputs.
    pub fn for_each_tree<G: Send, T: Send>(
        &mut self,
        differentiate: impl Fn(usize, &mut [TreeRows<'_>]) -> Result<G> + Sync,
        grow: impl Fn(usize, &mut [TreeRows<'_>], G) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.begin_round()?;
        let (store, width) = (&*self, self.tree_width);
        let begin = |&first: &usize| {
            let rows = |output| TreeRows::new(store, output, store.workspaces.take());
            let mut rows: Vec<_> = (first..first + width).map(rows).collect();
            Ok((first, differentiate(first, &mut rows)?, rows))
        };
        let finish = |(first, gradients, mut rows): (usize, G, Vec<TreeRows<'_>>)| {
            let grown = grow(first, &mut rows, gradients);
            rows.into_iter().for_each(|rows| store.workspaces.give(rows.kept));
            grown
        };
        let firsts = Vec::from_iter((0..self.properties.n_outputs).step_by(width));
        let Some((_, rows)) = self.training().whole_table().filter(|_| self.is_side_by_side) else {
            return firsts.iter().map(|first| finish(begin(first)?)).collect();
        };
        let of_group = |firsts: &[usize]| {
            let mut trees: Vec<_> =
                firsts.par_iter().with_max_len(1).map(begin).collect::<Result<_>>()?;
            TreeRows::share_roots(trees.iter_mut().map(|(_, _, rows)| &mut rows[0]))?;
            trees.into_par_iter().with_max_len(1).map(finish).collect()
        };
        let shares_roots = self.uses_every_panel && rows.n_rows >= FEWEST_SHARING_ROWS;
        let groups =
            firsts.par_chunks(if shares_roots { TREES } else { 1 }).with_max_len(1).map(of_group);
        Ok(groups.collect::<Result<Vec<Vec<T>>>>()?.into_iter().flatten().collect())
    }

    /// The position of the loss's prepared columns among a training segment's floats.
    pub(super) fn prepared_slot(&self) -> usize {
        self.properties.n_outputs
    }

    /// The position of the rows' importances to an output's tree, after the prepared columns. Trees
    /// that take turns share one column.
    pub(super) fn importance_slot(&self, output: usize) -> usize {
        self.prepared_slot() + 1 + if self.is_side_by_side { output / self.tree_width } else { 0 }
    }

    /// The rows' weights, if they are counts of repeated rows.
    pub(super) fn repeats<'r>(&self, rows: &Rows<'r>) -> Option<&'r [f64]> {
        rows.weights.filter(|_| self.summaries[TRAINING].are_repeats())
    }

    /// Computes what one output's gradients need from other outputs or other rows.
    pub(super) fn begin_round(&mut self) -> Result<()> {
        let Properties { n_outputs, n_prepared, leaf_rule, .. } = self.properties;
        if n_prepared > 0 {
            let prepare = |(): &mut (), Visit { segment, rows, .. }: Visit<'_>| {
                let prepared = &segment.floats[self.prepared_slot()];
                segment.with_floats(0..n_outputs, |scores| {
                    prepared.change(|prepared| self.prepare(&rows, scores, prepared))
                })??
            };
            self.pass(TRAINING, &|_| self.training().no_features.clone(), &|| (), &prepare)?;
        }
        if leaf_rule == LeafRule::SmoothedLineSearch {
            let of_segment = |Visit { segment, rows, .. }: Visit<'_>| {
                let of_output =
                    |at: usize| Ok(rows.typical_residual(at, &segment.floats[at].read()?));
                (0..n_outputs).map(of_output).collect()
            };
            let means: Vec<GeometricMean> = self.reduce(TRAINING, &of_segment, &add_each)?;
            self.typical_residuals = means.iter().map(GeometricMean::value).collect();
        }
        Ok(())
    }

    /// A row-wise loss prepares each block on a thread. Any other takes the segment, which is then
    /// the whole set.
    fn prepare(&self, rows: &Rows<'_>, scores: &[&[f64]], prepared: &mut [f64]) -> Result<()> {
        let (run_rows, groups) = match (self.properties.scope, self.training().source) {
            (Scope::WholeSet, RowSource::Memory(examples)) => (rows.n_rows, examples.groups),
            _ => (rows.block_rows, None),
        };
        let mut runs = Vec::from_iter((0..rows.n_rows.div_ceil(run_rows)).map(|_| Vec::new()));
        for column in prepared.chunks_mut(rows.n_rows) {
            runs.iter_mut().zip(column.chunks_mut(run_rows)).for_each(|(run, part)| run.push(part));
        }
        runs.par_iter_mut().enumerate().try_for_each(|(index, columns)| {
            let run = index * run_rows..index * run_rows + columns[0].len();
            let (targets, weights) =
                (rows.targets.slice(run.clone()), rows.weights_of(run.clone()));
            rows.with_shifted(scores, run, |scores| {
                let set =
                    ScoredSet { link: self.properties.link, targets, scores, weights, groups };
                self.loss.prepare(set, columns, self.monitor)
            })
        })
    }

    pub(super) fn typical_residual(&self, output: usize) -> f64 {
        self.typical_residuals.get(output).copied().unwrap_or(0.0)
    }

    /// Gives `task` the function that writes the weighted gradients and Hessians of some of a
    /// training segment's rows.
    pub(super) fn with_differentiator<T>(
        &self,
        output: usize,
        floats: &[Floats],
        rows: &Rows<'_>,
        task: impl FnOnce(&Writer<'_>) -> T,
    ) -> Result<T> {
        let (scores, n_prepared) = (floats[output].read()?, self.properties.n_prepared);
        let prepared = (n_prepared > 0).then(|| floats[self.prepared_slot()].read());
        let prepared = prepared.transpose()?;
        let prepared = prepared.as_deref().map(|values| FloatColumns::new(values, n_prepared));
        let scores = &*scores;
        Ok(task(&|block, gradients, hessians| {
            let scored = Scored {
                output,
                targets: rows.targets.slice(block.clone()),
                scores: &rows.shifted(output, scores, block.clone()),
                prepared: prepared.map(|columns| columns.slice(block.clone())),
                typical_residual: self.typical_residual(output),
            };
            self.loss.differentiate(scored, gradients, hessians);
            if let Some(weights) = rows.weights_of(block) {
                scale_rows(gradients, hessians, weights.iter().copied());
            }
        }))
    }
}
