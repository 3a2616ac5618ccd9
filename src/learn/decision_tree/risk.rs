//! The training error that pruning counts, and the loss of a held-out row.

use crate::data::Targets;
use crate::kernels::math::ln;
use crate::tree::Tree;
use crate::tree::exact::{Facts, Impurity, Outcomes};

#[derive(Clone, Copy)]
pub enum Risk<'a> {
    /// The sum of squares or the deviance.
    Impurity,
    /// The weight of the misclassified rows.
    Mistakes,
    /// Their loss, from a matrix of shape (true classes, predicted classes).
    Costs(&'a [f64]),
}

impl<'a> Risk<'a> {
    pub fn new(classifies: bool, costs: Option<&'a [f64]>) -> Self {
        costs.map_or(if classifies { Self::Mistakes } else { Self::Impurity }, Self::Costs)
    }

    pub fn of(self, facts: Facts<'_>) -> f64 {
        match self {
            Self::Impurity => facts.cover * facts.impurity,
            _ => facts.cover * self.decide(facts.values).1,
        }
    }

    pub fn by_node(self, tree: &Tree) -> Vec<f64> {
        let nodes = tree.nodes.iter().zip(tree.values.chunks(tree.width()));
        nodes
            .map(|(node, values)| {
                self.of(Facts { cover: node.cover, impurity: node.impurity, values })
            })
            .collect()
    }

    fn cost(self, truth: usize, decision: usize, n_classes: usize) -> f64 {
        match self {
            Self::Costs(costs) => costs[truth * n_classes + decision],
            _ => f64::from(truth != decision),
        }
    }

    /// The first class of least expected loss, and that loss.
    fn decide(self, shares: &[f64]) -> (usize, f64) {
        let classes = 0..shares.len();
        let expected = |decision: usize| -> f64 {
            let loss = |truth| shares[truth] * self.cost(truth, decision, shares.len());
            classes.clone().map(loss).sum()
        };
        let rank = |class| match self {
            Self::Costs(_) => expected(class),
            _ => -shares[class],
        };
        let ranked = classes.clone().map(|class| (class, rank(class)));
        let decision = ranked.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |best| best.0);
        (decision, expected(decision))
    }

    /// A function from a node and a row to the row's unweighted loss, were that node a leaf.
    pub fn loss(self, tree: &'a Tree, outcomes: Outcomes<'a>) -> impl Fn(usize, usize) -> f64 {
        let decisions: Vec<usize> =
            tree.values.chunks(tree.width()).map(|shares| self.decide(shares).0).collect();
        move |node, row| match outcomes.targets {
            Targets::Classes(classes) => {
                self.cost(classes[row].into(), decisions[node], outcomes.n_classes)
            }
            Targets::Values(counts) if outcomes.impurity == Impurity::Poisson => {
                let exposure = outcomes.exposure.map_or(1.0, |exposure| exposure[row]);
                deviance(counts.column(0)[row], tree.values[node] * exposure)
            }
            Targets::Values(values) => {
                let residual = values.column(0)[row] - tree.values[node];
                residual * residual
            }
        }
    }
}

fn deviance(count: f64, mean: f64) -> f64 {
    // A fold without events predicts none. Its loss stays finite, and is the same at every cp.
    let surprise = if count > 0.0 { ln(count / mean.max(count * f64::EPSILON)) } else { 0.0 };
    2.0 * (count * surprise - count + mean)
}
