//! The held-out error of every subtree.

use rayon::prelude::*;

use super::Grower;
use crate::data::Table;
use crate::error::Result;
use crate::tree::Tree;
use crate::tree::exact::Outcomes;

/// Folds whose results are in memory at once. There may be as many folds as rows.
const FOLDS_AT_ONCE: usize = 64;
const BLOCK_ROWS: usize = 512;

pub struct Fold<'a> {
    /// `None` is every row that is not held out. A row listed twice weighs twice as much.
    pub training: Option<&'a [u32]>,
    /// In increasing order.
    pub held: &'a [u32],
    /// The share of each held row's weight that is held, if the rest is trained on.
    pub shares: Option<&'a [f64]>,
}

impl Fold<'_> {
    /// Each held row, with the share of its weight that is held.
    fn held_shares(&self) -> impl Iterator<Item = (usize, f64)> {
        let share = |at: usize| self.shares.map_or(1.0, |shares| shares[at]);
        self.held.iter().enumerate().map(move |(at, &row)| (row as usize, share(at)))
    }
}

/// For each cp, as shares of the root's training error.
pub struct Validation {
    pub errors: Vec<f64>,
    pub standard_errors: Vec<f64>,
}

/// Over held-out rows of weight w and loss l: Σwl, Σw²l and Σw²l².
type Moments = [f64; 3];

pub fn validate(
    grower: &Grower<'_>,
    folds: &[Fold<'_>],
    cps: &[f64],
    root_risk: f64,
) -> Result<Validation> {
    // As in rpart, each subtree is tried at the geometric middle of its range of cp.
    let middles = cps.windows(2).map(|pair| pair[0].sqrt() * pair[1].sqrt());
    let trials: Vec<f64> = std::iter::once(1.0).chain(middles).collect();
    let total: f64 = (0..grower.table.n_rows()).map(|row| grower.weight(row)).sum();
    // Losses and weights in these units can be squared at any scale.
    let loss_unit = if root_risk > 0.0 { root_risk / total } else { 1.0 };

    let mut sums = [(); 3].map(|()| vec![0.0; cps.len()]);
    for folds in folds.chunks(FOLDS_AT_ONCE) {
        let score = |fold| score(grower, fold, &trials, total, loss_unit);
        for scored in folds.par_iter().map(score).collect::<Result<Vec<_>>>()? {
            sums.iter_mut().flatten().zip(scored.iter().flatten()).for_each(|(sum, x)| *sum += x);
        }
    }

    let held = folds.iter().flat_map(Fold::held_shares);
    let shares = held.map(|(row, share)| share * grower.weight(row) / total);
    let (share, squares) = shares.fold((0.0, 0.0), |sums, w| (sums.0 + w, sums.1 + w * w));
    let [losses, crossed, squared] = sums;
    let errors: Vec<f64> = losses.iter().map(|loss| (loss / share).max(0.0)).collect();
    let standard_error = |(at, mean): (usize, &f64)| {
        let spread = squared[at] - 2.0 * mean * crossed[at] + mean * mean * squares;
        // Holding the same rows out again adds no evidence.
        (spread.max(0.0) * share.max(1.0)).sqrt() / share
    };
    Ok(Validation {
        standard_errors: errors.iter().enumerate().map(standard_error).collect(),
        errors,
    })
}

/// Grows one fold's tree, and returns each of the [`Moments`] at each cp.
fn score(
    grower: &Grower<'_>,
    fold: &Fold<'_>,
    cps: &[f64],
    weight_unit: f64,
    loss_unit: f64,
) -> Result<[Vec<f64>; 3]> {
    let weights = training_weights(grower, fold);
    let subtrees = grower.grow(Outcomes { weights: Some(&weights), ..grower.outcomes })?;
    let loss = grower.risk.loss(&subtrees.tree, grower.outcomes);
    let mut by_node = vec![Moments::default(); subtrees.risks.len()];
    let mut block = Block::new(grower.table, &subtrees.tree);
    let held = Vec::from_iter(fold.held_shares());
    for rows in held.chunk_by(|a, b| a.0 / BLOCK_ROWS == b.0 / BLOCK_ROWS) {
        grower.monitor.check()?;
        block.read(rows[0].0);
        for &(row, share) in rows.iter().filter(|&&(row, _)| grower.weight(row) > 0.0) {
            let weight = share * grower.weight(row) / weight_unit;
            for node in block.path(row) {
                let (weighted, sums) = (weight * (loss(node, row) / loss_unit), by_node[node]);
                by_node[node] = [
                    sums[0] + weighted,
                    sums[1] + weighted * weight,
                    sums[2] + weighted * weighted,
                ];
            }
        }
    }
    Ok([0, 1, 2].map(|moment| subtrees.sum_leaves(cps, |node| by_node[node][moment])))
}

fn training_weights(grower: &Grower<'_>, fold: &Fold<'_>) -> Vec<f64> {
    let mut weights = vec![0.0; grower.table.n_rows()];
    if let Some(rows) = fold.training {
        rows.iter().for_each(|&row| weights[row as usize] += grower.weight(row as usize));
    } else {
        weights.iter_mut().enumerate().for_each(|(row, weight)| *weight = grower.weight(row));
        fold.held_shares().for_each(|(row, share)| weights[row] *= 1.0 - share);
    }
    weights
}

/// A block of rows, in the features that a tree splits on.
struct Block<'a> {
    table: &'a Table,
    tree: &'a Tree,
    /// Empty for the other features, and for sparse ones, whose values are looked up.
    columns: Vec<Vec<f64>>,
    copied: Vec<usize>,
}

impl<'a> Block<'a> {
    fn new(table: &'a Table, tree: &'a Tree) -> Self {
        let (mut columns, mut copied) = (vec![Vec::new(); table.n_features()], Vec::new());
        for split in tree.splits() {
            let feature = split.feature as usize;
            if columns[feature].is_empty() && table.stored(feature).is_none() {
                columns[feature].resize(BLOCK_ROWS, 0.0);
                copied.push(feature);
            }
        }
        Self { table, tree, columns, copied }
    }

    fn read(&mut self, row: usize) {
        let first = row - row % BLOCK_ROWS;
        let n_rows = BLOCK_ROWS.min(self.table.n_rows() - first);
        for &feature in &self.copied {
            self.table.read(feature, first, &mut self.columns[feature][..n_rows]);
        }
    }

    /// The nodes that a row of the block passes, from the root to its leaf.
    fn path(&self, row: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(0), move |&node| {
            let split = self.tree.nodes[node].split.as_ref()?;
            let feature = split.feature as usize;
            let value = self.columns[feature].get(row % BLOCK_ROWS).copied();
            let value = value.unwrap_or_else(|| self.table.value(feature, row));
            Some(split.child(split.goes_left(value)) as usize)
        })
    }
}
