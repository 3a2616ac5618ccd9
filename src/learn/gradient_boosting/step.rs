//! One round's loss: its pseudo-residuals, the line search in each leaf, and its mean.

use std::ops::Add;

use super::scored_rows::ScoredRows;
use super::settings::{LossName, Settings};
use crate::data::{Examples, TargetTotals};
use crate::error::Result;
use crate::kernels::ExactSum;
use crate::loss::{
    AbsoluteError, Gathered, Huber, LeafRule, Loss, Metric, Quantiles, Scored, ScoredSet,
    SquaredError, interpolated_quantile, log_loss, weighted_quantile,
};
use crate::runtime::Monitor;
use crate::tree::exact::Grown;

/// The limit on a leaf's step in log odds. A Newton step toward a class of probability p is about
/// 1/p, which for a rare class is far past any sound estimate.
const MAX_LOG_ODDS_STEP: f64 = 10.0;

pub struct Step {
    pub loss: Box<dyn Loss>,
    /// The loss as scikit-learn reports it: the mean of this metric's terms, times a factor.
    reported: (Metric, f64),
    /// The pseudo-residual of a row that is fitted exactly. Under a kink, scikit-learn counts such
    /// a row with those above it.
    at_kink: f64,
    /// What a Newton step is multiplied by, and its limit.
    newton: (f64, f64),
    /// What the loss prepared for this round. None of these losses has more than one column.
    prepared: Vec<f64>,
    /// Those of the last pseudo-residuals, by span of rows.
    hessians: Vec<Vec<f64>>,
}

/// Pairs each item with its row's weight, and drops those of weight 0.
fn weighted<T>(
    items: impl Iterator<Item = T>,
    weights: Option<&[f64]>,
) -> impl Iterator<Item = (T, f64)> {
    let pair = move |(row, item)| (item, weights.map_or(1.0, |weights: &[f64]| weights[row]));
    items.enumerate().map(pair).filter(|&(_, weight)| weight > 0.0)
}

/// The raw scores before the first round.
pub fn initial_scores(settings: &Settings, rows: Examples<'_>) -> Vec<f64> {
    let totals = || TargetTotals::of(rows.targets, rows.weights);
    let level = match settings.loss {
        LossName::SquaredError => return SquaredError.initial_scores(&totals()),
        LossName::LogLoss => return log_loss(settings.n_classes).initial_scores(&totals()),
        LossName::AbsoluteError | LossName::Huber => 0.5,
        LossName::Quantile => settings.alpha,
    };
    let targets = weighted(rows.targets.values().iter().copied(), rows.weights);
    vec![interpolated_quantile(&mut Vec::from_iter(targets), level)]
}

/// The size of residual that a share of the weight lies within.
fn huber_threshold(rows: &ScoredRows<'_>, share: f64) -> f64 {
    let mut sizes = Vec::from_iter(weighted(rows.residuals().map(f64::abs), rows.examples.weights));
    // A threshold of zero would flatten the loss, and a mostly constant target would never be
    // learned. The least error then sets it.
    let errors = sizes.iter().map(|&(size, _)| size).filter(|&size| size > 0.0);
    let least_error = errors.reduce(f64::min).unwrap_or(0.0);
    weighted_quantile(&mut sizes, share).max(least_error)
}

impl Step {
    /// For a round that starts from the scores of `rows`.
    pub fn new(settings: &Settings, rows: &ScoredRows<'_>, monitor: &Monitor) -> Result<Self> {
        let Settings { alpha, n_classes, .. } = *settings;
        let of = |loss: Box<dyn Loss>, metric| Self {
            loss,
            reported: (metric, 1.0),
            at_kink: 0.0,
            newton: (1.0, f64::INFINITY),
            prepared: Vec::new(),
            hessians: Vec::new(),
        };
        let mut step = match settings.loss {
            LossName::SquaredError => of(Box::new(SquaredError), Metric::Rmse),
            LossName::AbsoluteError => {
                Self { at_kink: 1.0, ..of(Box::new(AbsoluteError { lambda: 0.0 }), Metric::Mae) }
            }
            LossName::Quantile => Self {
                at_kink: alpha,
                ..of(Box::new(Quantiles(vec![alpha])), Metric::Pinball(vec![alpha]))
            },
            LossName::Huber => {
                let threshold = huber_threshold(rows, alpha);
                of(Box::new(Huber { threshold }), Metric::Huber(threshold))
            }
            LossName::LogLoss if n_classes == 2 => Self {
                reported: (Metric::LogLoss, 2.0),
                newton: (1.0, MAX_LOG_ODDS_STEP),
                ..of(log_loss(2), Metric::LogLoss)
            },
            LossName::LogLoss => {
                // Friedman's (K − 1)/K, and 2 because the softmax's Hessian is doubled.
                let factor = 2.0 * (n_classes - 1) as f64 / n_classes as f64;
                // Among K equal classes, the first steps are up to K − 1.
                let newton = (factor, MAX_LOG_ODDS_STEP.max(n_classes as f64));
                Self { newton, ..of(log_loss(n_classes), Metric::LogLoss) }
            }
        };
        let (loss, properties) = (&step.loss, step.loss.properties());
        if properties.n_prepared > 0 {
            step.prepared.resize(rows.examples.table.n_rows(), 0.0);
            let spans = rows.workers.change_spans(&mut step.prepared, |span, prepared| {
                let (link, targets) = (properties.link, rows.examples.targets.slice(span.clone()));
                let scores = &rows.scores(span);
                let set = ScoredSet { link, targets, scores, weights: None, groups: None };
                loss.prepare(set, &mut [prepared], monitor)
            });
            spans.into_iter().collect::<Result<()>>()?;
        }
        Ok(step)
    }

    /// Writes the negative gradients.
    pub fn pseudo_residuals(&mut self, rows: &ScoredRows<'_>, output: usize, out: &mut [f64]) {
        self.hessians = rows.workers.change_spans(out, |span, out| {
            let scored = Scored {
                output,
                targets: rows.examples.targets.slice(span.clone()),
                prepared: self.prepared.get(span.clone()).map(Into::into),
                scores: &rows.scores_of(output)[span],
                typical_residual: 0.0,
            };
            let mut hessians = vec![0.0; out.len()];
            self.loss.differentiate(scored, out, &mut hessians);
            out.iter_mut().for_each(|it| *it = if *it == 0.0 { self.at_kink } else { -*it });
            hessians
        });
    }

    /// Sets the leaves of a tree that was grown on the last pseudo-residuals, with these weights.
    pub fn line_search(
        &self,
        Grown { tree, leaves }: &mut Grown,
        rows: &ScoredRows<'_>,
        pseudo_residuals: &[f64],
        weights: Option<&[f64]>,
    ) -> Result<()> {
        if self.loss.properties().leaf_rule != LeafRule::Newton {
            let mut by_leaf = vec![Vec::new(); tree.nodes.len()];
            for ((&leaf, residual), weight) in
                weighted(leaves.iter().zip(rows.residuals()), weights)
            {
                by_leaf[leaf as usize].push((residual, weight));
            }
            tree.values = self.loss.best_shifts(0, 0.0, &mut Gathered(&mut by_leaf))?;
            return Ok(());
        }
        let mut sums = vec![(0.0, 0.0); tree.nodes.len()];
        let rows = leaves.iter().zip(pseudo_residuals).zip(self.hessians.iter().flatten());
        for (((&leaf, residual), hessian), weight) in weighted(rows, weights) {
            let (pull, curvature) = &mut sums[leaf as usize];
            *pull += weight * residual;
            *curvature += weight * hessian;
        }
        let (factor, limit) = self.newton;
        for (value, (pull, curvature)) in tree.values.iter_mut().zip(sums) {
            let step = if curvature > 0.0 { factor * (pull / curvature) } else { 0.0 };
            *value = step.clamp(-limit, limit);
        }
        Ok(())
    }

    pub fn mean_loss(&self, rows: &ScoredRows<'_>, weights: Option<&[f64]>) -> f64 {
        let ((metric, factor), targets) = (&self.reported, rows.examples.targets);
        let link = self.loss.properties().link;
        let sums = rows.workers.map_spans(targets.n_rows(), |span| {
            let weights = weights.map(|weights| &weights[span.clone()]);
            metric.sum(link, &rows.scores(span.clone()), targets.slice(span), weights)
        });
        let sum = sums.into_iter().fold(ExactSum::default(), Add::add);
        let weight = weights.map_or(targets.n_rows() as f64, |weights| weights.iter().sum());
        factor * sum.value() / weight
    }
}
