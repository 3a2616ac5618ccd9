//! Rows with the raw scores that the trees so far give them.

use std::ops::Range;

use crate::data::{Examples, workers_for};
use crate::error::Result;
use crate::model::find_leaves;
use crate::runtime::{Monitor, Workers};
use crate::tree::Tree;

pub struct ScoredRows<'a> {
    pub examples: Examples<'a>,
    pub workers: Workers<'a>,
    /// Shape (outputs, rows). Those of a row of weight 0 mean nothing.
    scores: Vec<Vec<f64>>,
}

impl<'a> ScoredRows<'a> {
    pub fn new(examples: Examples<'a>, base_scores: &[f64], monitor: &'a Monitor) -> Self {
        let scores = base_scores.iter().map(|&score| vec![score; examples.table.n_rows()]);
        Self { examples, workers: workers_for(examples.table, monitor), scores: scores.collect() }
    }

    pub fn scores(&self, rows: Range<usize>) -> Vec<&[f64]> {
        self.scores.iter().map(|scores| &scores[rows.clone()]).collect()
    }

    pub fn scores_of(&self, output: usize) -> &[f64] {
        &self.scores[output]
    }

    /// Each numeric target less its score.
    pub fn residuals(&self) -> impl Iterator<Item = f64> {
        let targets = self.examples.targets.values();
        targets.iter().zip(&self.scores[0]).map(|(target, score)| target - score)
    }

    pub fn add(&mut self, tree: &Tree) -> Result<()> {
        self.add_at(tree, &find_leaves(tree, self.examples.table, self.workers)?);
        Ok(())
    }

    /// Adds a tree whose leaves are known, for all rows of positive weight.
    pub fn add_at(&mut self, tree: &Tree, leaves: &[u32]) {
        self.workers.change_spans(&mut self.scores[tree.first_output], |rows, scores| {
            for (score, &leaf) in scores.iter_mut().zip(&leaves[rows]) {
                *score += tree.values.get(leaf as usize).unwrap_or(&0.0);
            }
        });
    }
}
