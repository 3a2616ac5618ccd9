//! Quantile regression forests (Meinshausen, 2006).
//!
//! A forest's prediction is a weighted mean of the training targets: each tree shares its weight
//! among the rows that it drew into the leaf. The same weights give a whole distribution.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::record::{Record, damaged};
use crate::data::Table;
use crate::error::{Error, Result};
use crate::kernels::prefetch;
use crate::model::Model;
use crate::runtime::{Monitor, Workers};
use crate::tree::Tree;
use crate::tree::exact::NO_LEAF;

/// Rows whose leaves are fetched together, so that their cache misses overlap.
const BLOCK_ROWS: usize = 8;
/// A running sum of weights that is short of a level by this share has reached it, but for rounding.
const ROUNDING: f64 = 1e-12;

/// The training targets, and the rows in each leaf.
#[derive(Serialize, Deserialize)]
pub struct LeafRows {
    targets: Vec<f64>,
    /// For each tree, as [`gaps`] gives them.
    gaps: Vec<Vec<u32>>,
    /// Built by the first prediction.
    #[serde(skip)]
    index: OnceLock<Index>,
}

struct Index {
    /// In increasing order.
    targets: Vec<f64>,
    trees: Vec<TreeLeaves>,
}

/// One tree's rows, leaf by leaf.
struct TreeLeaves {
    starts: Vec<usize>,
    /// Each row's place among the sorted targets, and its share of its leaf.
    entries: Vec<(u32, f64)>,
}

pub fn rows_by_target(targets: &[f64]) -> Vec<u32> {
    let mut rows: Vec<u32> = (0..targets.len() as u32).collect();
    rows.sort_by(|&a, &b| targets[a as usize].total_cmp(&targets[b as usize]));
    rows
}

/// Where each node's rows start when the leaves' are laid end to end, and then their number.
fn starts(tree: &Tree) -> Vec<usize> {
    let sizes = tree.nodes.iter().map(|node| if node.split.is_none() { node.rows } else { 0 });
    let ends = sizes.scan(0usize, |end, size| {
        *end = end.saturating_add(size as usize);
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}

/// Numbers the drawn rows in order of target, and lists each leaf's by the gaps between them.
/// Targets in a leaf are close, so the gaps are small and take about a byte each in a file.
pub fn gaps(tree: &Tree, leaves: &[u32], order: &[u32]) -> Vec<u32> {
    let mut next = starts(tree);
    let mut gaps = vec![0; next[tree.nodes.len()]];
    let mut last = vec![0; tree.nodes.len()];
    let drawn = order.iter().map(|&row| leaves[row as usize]).filter(|&leaf| leaf != NO_LEAF);
    for (place, leaf) in (0..).zip(drawn.map(|leaf| leaf as usize)) {
        gaps[next[leaf]] = place - std::mem::replace(&mut last[leaf], place);
        next[leaf] += 1;
    }
    gaps
}

impl LeafRows {
    pub fn new(targets: &[f64], gaps: Vec<Vec<u32>>) -> Self {
        Self { targets: targets.to_vec(), gaps, index: OnceLock::new() }
    }

    pub fn n_rows(&self) -> usize {
        self.targets.len()
    }
}

impl TreeLeaves {
    /// `drawn` has the place and the weight of each drawn row, in order of target.
    fn new(tree: &Tree, gaps: &[u32], drawn: &[(u32, f64)]) -> Option<Self> {
        let starts = starts(tree);
        let mut entries = Vec::with_capacity(gaps.len());
        for bounds in starts.windows(2) {
            let mut place = 0;
            for &gap in gaps.get(bounds[0]..bounds[1])? {
                place += gap as usize;
                entries.push(*drawn.get(place)?);
            }
            let leaf = &mut entries[bounds[0]..];
            let total: f64 = leaf.iter().map(|(_, weight)| weight).sum();
            leaf.iter_mut().for_each(|(_, weight)| *weight /= total);
        }
        Some(Self { starts, entries })
    }

    fn of(&self, leaf: u32) -> &[(u32, f64)] {
        let entries = &self.entries[self.starts[leaf as usize]..self.starts[leaf as usize + 1]];
        prefetch(entries, 0);
        entries
    }
}

impl Index {
    /// `entries` has the place and the weight of each row that shares a leaf with a new one.
    fn find_quantiles(&self, entries: &mut [(u32, f64)], levels: &[f64], out: &mut [f64]) {
        entries.sort_by_key(|&(place, _)| place);
        let mut total = 0.0;
        for (_, weight) in entries.iter_mut() {
            total += *weight;
            *weight = total;
        }
        for (quantile, level) in out.iter_mut().zip(levels) {
            let wanted = level * total * (1.0 - ROUNDING);
            let found = entries.get(entries.partition_point(|&(_, so_far)| so_far < wanted));
            *quantile = found.map_or(f64::NAN, |&(place, _)| self.targets[place as usize]);
        }
    }
}

impl Record {
    /// Fills `out`, of shape (rows, levels), with the least training target at which the weight so
    /// far reaches each level.
    pub fn predict_quantiles(
        &self,
        model: &Model,
        tree_weights: &[f64],
        table: &Table,
        levels: &[f64],
        out: &mut [f64],
        monitor: &Monitor,
    ) -> Result<()> {
        let index = self.index(model, monitor)?;
        let workers = Workers::Pool(monitor);
        model.fill_from_leaves(table, out, levels.len(), workers, |leaves, out| {
            let n_rows = out.len() / levels.len();
            let new_scratch = || (Vec::new(), Vec::new());
            let fill_block = |(reached, entries): &mut (Vec<_>, Vec<_>), block, out: &mut [f64]| {
                let (first, len): (usize, _) = (block * BLOCK_ROWS, out.len() / levels.len());
                reached.clear();
                let trees = index.trees.iter().zip(leaves.chunks_exact(n_rows)).zip(tree_weights);
                for ((members, leaves), &weight) in trees.filter(|&(_, &weight)| weight > 0.0) {
                    reached
                        .extend(leaves[first..][..len].iter().map(|&at| (members.of(at), weight)));
                }
                for (row, out) in out.chunks_exact_mut(levels.len()).enumerate() {
                    entries.clear();
                    for &(rows, weight) in reached.iter().skip(row).step_by(len) {
                        entries.extend(rows.iter().map(|&(place, share)| (place, share * weight)));
                    }
                    index.find_quantiles(entries, levels, out);
                }
            };
            // Its only error is cancellation, which the caller finds too.
            drop(workers.fill(out, BLOCK_ROWS * levels.len(), new_scratch, fill_block));
        })
    }

    fn index(&self, model: &Model, monitor: &Monitor) -> Result<&Index> {
        let LeafRows { targets, gaps, index } = self.leaf_rows.as_ref().ok_or_else(|| {
            Error::Value(
                "this forest was fitted with exposure, and counts over different exposures have no \
                 common quantiles. Fit a forest to the rates instead."
                    .into(),
            )
        })?;
        if let Some(index) = index.get() {
            return Ok(index);
        }
        let (order, bootstrap) = (rows_by_target(targets), self.bootstrap()?);
        let trees =
            Workers::Pool(monitor).map(model.trees().iter().enumerate(), |(at, tree)| {
                let weights = bootstrap.weights(at);
                let weight = |&row: &u32| weights[row as usize];
                let drawn: Vec<_> =
                    (0..).zip(order.iter().map(weight)).filter(|x| x.1 > 0.0).collect();
                gaps.get(at)
                    .and_then(|gaps| TreeLeaves::new(tree, gaps, &drawn))
                    .ok_or_else(damaged)
            })?;
        let targets = order.iter().map(|&row| targets[row as usize]).collect();
        Ok(index.get_or_init(|| Index { targets, trees }))
    }
}
