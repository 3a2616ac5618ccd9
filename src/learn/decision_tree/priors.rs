//! Altered priors (Breiman and others, 1984), by which a loss matrix shapes the splits as it does
//! in rpart: each class is weighted by the sum of its row of losses.

use crate::tree::Tree;
use crate::tree::exact::Outcomes;

pub struct AlteredPriors(Vec<f64>);

impl AlteredPriors {
    pub fn new(costs: &[f64], n_classes: usize) -> Self {
        Self(costs.chunks(n_classes).map(|row| row.iter().sum()).collect())
    }

    /// The row weights to grow with.
    pub fn weights(&self, outcomes: Outcomes<'_>) -> Vec<f64> {
        let weight = |row: usize| outcomes.weights.map_or(1.0, |weights| weights[row]);
        let classes = outcomes.targets.classes().iter().enumerate();
        classes.map(|(row, &class)| weight(row) * self.0[usize::from(class)]).collect()
    }

    /// Turns a node's altered shares and cover back into those of the rows' own weights.
    pub fn undo(&self, shares: &mut [f64], cover: &mut f64) {
        shares.iter_mut().zip(&self.0).for_each(|(share, factor)| *share /= factor);
        let total: f64 = shares.iter().sum();
        shares.iter_mut().for_each(|share| *share /= total);
        *cover *= total;
    }

    pub fn undo_in(&self, tree: &mut Tree) {
        for (node, shares) in tree.nodes.iter_mut().zip(tree.values.chunks_mut(self.0.len())) {
            self.undo(shares, &mut node.cover);
        }
    }
}
