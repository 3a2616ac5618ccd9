//! A loss, with the line search that suits it.

use std::ops::Add;

use super::scored_rows::ScoredRows;
use crate::kernels::ExactSum;
use crate::loss::{
    Link, Logistic, Loss, Metric, RobustLoss, Scored, Softmax, SquaredError, TargetTotals,
    interpolated_quantile,
};
use crate::store::Examples;
use crate::tree::exact::Grown;

pub trait Objective {
    fn link(&self) -> Link;

    fn best_constant(&self, rows: Examples<'_>) -> Vec<f64>;

    fn begin_round(&mut self, rows: &ScoredRows<'_>);

    /// Writes the negative gradients.
    fn pseudo_residuals(&mut self, rows: &ScoredRows<'_>, output: usize, out: &mut [f64]);

    /// Sets the leaves of a tree that was grown on the last pseudo-residuals, with these weights.
    fn line_search(
        &self,
        grown: &mut Grown,
        rows: &ScoredRows<'_>,
        pseudo_residuals: &[f64],
        weights: Option<&[f64]>,
    );

    fn mean_loss(&self, rows: &ScoredRows<'_>, weights: Option<&[f64]>) -> f64;
}

/// Pairs each item with its row's weight, and drops those of weight 0.
fn weighted<T>(
    items: impl Iterator<Item = T>,
    weights: Option<&[f64]>,
) -> impl Iterator<Item = (T, f64)> {
    let pair = move |(row, item)| (item, weights.map_or(1.0, |weights: &[f64]| weights[row]));
    items.enumerate().map(pair).filter(|&(_, weight)| weight > 0.0)
}

fn total_weight(rows: &ScoredRows<'_>, weights: Option<&[f64]>) -> f64 {
    weights.map_or(rows.examples.table.n_rows() as f64, |weights| weights.iter().sum())
}

/// The limit on a leaf's step in log odds. A Newton step toward a class of probability p is about
/// 1/p, which for a rare class is far past any sound estimate.
const MAX_LOG_ODDS_STEP: f64 = 10.0;

/// A smooth loss. Each leaf takes one Newton step.
pub struct ByNewtonStep {
    loss: Box<dyn Loss>,
    step_factor: f64,
    max_step: f64,
    coupling: Vec<f64>,
    /// By span of rows.
    hessians: Vec<Vec<f64>>,
}

impl ByNewtonStep {
    pub fn squared_error() -> Self {
        Self::new(Box::new(SquaredError), 1.0, f64::INFINITY)
    }

    pub fn log_loss(n_classes: usize) -> Self {
        if n_classes == 2 {
            return Self::new(Box::new(Logistic), 1.0, MAX_LOG_ODDS_STEP);
        }
        // Friedman's (K − 1)/K, and 2 because the softmax's Hessian is doubled.
        let step_factor = 2.0 * (n_classes - 1) as f64 / n_classes as f64;
        // Among K equal classes, the first steps are up to K − 1.
        let max_step = MAX_LOG_ODDS_STEP.max(n_classes as f64);
        Self::new(Box::new(Softmax { n_classes }), step_factor, max_step)
    }

    fn new(loss: Box<dyn Loss>, step_factor: f64, max_step: f64) -> Self {
        Self { loss, step_factor, max_step, coupling: Vec::new(), hessians: Vec::new() }
    }
}

impl Objective for ByNewtonStep {
    fn link(&self) -> Link {
        self.loss.link()
    }

    fn best_constant(&self, rows: Examples<'_>) -> Vec<f64> {
        self.loss.best_constant(&TargetTotals::of(rows.targets, rows.weights))
    }

    fn begin_round(&mut self, rows: &ScoredRows<'_>) {
        if self.loss.n_outputs() > 1 {
            self.coupling.resize(rows.examples.table.n_rows(), 0.0);
            rows.workers.change_spans(&mut self.coupling, |span, coupling| {
                self.loss.couple(&rows.scores(span), coupling);
            });
        }
    }

    fn pseudo_residuals(&mut self, rows: &ScoredRows<'_>, output: usize, out: &mut [f64]) {
        self.hessians = rows.workers.change_spans(out, |span, out| {
            let targets = rows.examples.targets.slice(span.clone());
            let coupling = self.coupling.get(span.clone()).unwrap_or_default();
            let scored =
                Scored { output, targets, scores: &rows.scores_of(output)[span], coupling };
            let mut hessians = vec![0.0; out.len()];
            self.loss.derivatives(scored, out, &mut hessians);
            out.iter_mut().for_each(|gradient| *gradient = -*gradient);
            hessians
        });
    }

    fn line_search(
        &self,
        Grown { tree, leaves }: &mut Grown,
        _: &ScoredRows<'_>,
        pseudo_residuals: &[f64],
        weights: Option<&[f64]>,
    ) {
        let mut sums = vec![(0.0, 0.0); tree.nodes.len()];
        let rows = leaves.iter().zip(pseudo_residuals).zip(self.hessians.iter().flatten());
        for (((&leaf, residual), hessian), weight) in weighted(rows, weights) {
            let (pull, curvature) = &mut sums[leaf as usize];
            *pull += weight * residual;
            *curvature += weight * hessian;
        }
        for (value, (pull, curvature)) in tree.values.iter_mut().zip(sums) {
            let step = if curvature > 0.0 { self.step_factor * (pull / curvature) } else { 0.0 };
            *value = step.clamp(-self.max_step, self.max_step);
        }
    }

    /// On scikit-learn's scales: the squared error, the deviance of two classes, or the log loss.
    fn mean_loss(&self, rows: &ScoredRows<'_>, weights: Option<&[f64]>) -> f64 {
        let (metric, factor) = match self.link() {
            Link::Identity | Link::Log | Link::Sorted | Link::Logit => (Metric::Rmse, 1.0),
            Link::Logistic | Link::Hinge => (Metric::LogLoss, 2.0),
            Link::Softmax | Link::Shares | Link::OneAgainstRest => (Metric::LogLoss, 1.0),
        };
        let (link, targets) = (self.link(), rows.examples.targets);
        let sums = rows.workers.map_spans(targets.n_rows(), |span| {
            let weights = weights.map(|weights| &weights[span.clone()]);
            metric.sum(link, &rows.scores(span.clone()), targets.slice(span), weights)
        });
        let sum = sums.into_iter().fold(ExactSum::default(), Add::add);
        factor * sum.value() / total_weight(rows, weights)
    }
}

/// A robust loss. Each leaf comes from a quantile of its residuals.
pub struct ByQuantile<L>(pub L);

impl<L: RobustLoss> Objective for ByQuantile<L> {
    fn link(&self) -> Link {
        Link::Identity
    }

    fn best_constant(&self, rows: Examples<'_>) -> Vec<f64> {
        let targets = weighted(rows.targets.values().iter().copied(), rows.weights);
        vec![interpolated_quantile(&mut targets.collect::<Vec<_>>(), self.0.level())]
    }

    fn begin_round(&mut self, rows: &ScoredRows<'_>) {
        self.0.rescale(weighted(rows.residuals(), rows.examples.weights));
    }

    fn pseudo_residuals(&mut self, rows: &ScoredRows<'_>, _: usize, out: &mut [f64]) {
        for (slope, residual) in out.iter_mut().zip(rows.residuals()) {
            *slope = self.0.slope(residual);
        }
    }

    fn line_search(
        &self,
        Grown { tree, leaves }: &mut Grown,
        rows: &ScoredRows<'_>,
        _: &[f64],
        weights: Option<&[f64]>,
    ) {
        let mut by_leaf = vec![Vec::new(); tree.nodes.len()];
        for ((&leaf, residual), weight) in weighted(leaves.iter().zip(rows.residuals()), weights) {
            by_leaf[leaf as usize].push((residual, weight));
        }
        for (value, residuals) in tree.values.iter_mut().zip(&mut by_leaf) {
            if !residuals.is_empty() {
                *value = self.0.best_shift(residuals);
            }
        }
    }

    fn mean_loss(&self, rows: &ScoredRows<'_>, weights: Option<&[f64]>) -> f64 {
        let term = |(residual, weight)| weight * self.0.value(residual);
        let sum: ExactSum = weighted(rows.residuals(), weights).map(term).collect();
        sum.value() / total_weight(rows, weights)
    }
}
