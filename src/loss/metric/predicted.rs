//! Scores finished predictions, for models that give no raw scores.

use std::sync::OnceLock;

use super::{Measure, Metric};
use crate::data::Targets;
use crate::kernels::ExactSum;
use crate::kernels::math::ln;
use crate::loss::{Link, Logistic, ScoredSet};

/// Keeps the log loss finite where a model rules out the true class. scikit-learn's is the same.
const LEAST_PROBABILITY: f64 = f64::EPSILON;

impl Measure {
    /// `predicted` holds one column of means, or a column of probabilities for each class or
    /// label. Metrics of lists, and the caller's own, give `None`.
    pub fn of_predictions(
        &self,
        predicted: &[&[f64]],
        targets: Targets<'_>,
        weights: Option<&[f64]>,
    ) -> Option<f64> {
        let has_labels = targets.n_columns() > 1;
        match self {
            Self::Mean(metric) => {
                let (link, scores) = scores_for(metric, predicted, has_labels);
                let scores: Vec<_> = scores.iter().map(Vec::as_slice).collect();
                let weight = weights.map_or(targets.n_rows() as f64, |weights| {
                    weights.iter().copied().collect::<ExactSum>().value()
                });
                let sum = metric.sum(link, &scores, targets, weights);
                Some(metric.finish(&sum, weight, targets.n_columns()))
            }
            Self::Curve(curve) => {
                let is_binary = predicted.len() == 2 && !has_labels;
                let scores = if is_binary { &predicted[1..] } else { predicted };
                Some(curve.score(Link::Shares, scores, targets, weights))
            }
            Self::Survival(metric) => {
                let (link, scores) = (Link::Identity, predicted);
                let rows = ScoredSet { link, targets, scores, weights, groups: None };
                Some(metric.score(rows, &OnceLock::new()))
            }
            Self::List(_) | Self::Custom { .. } => None,
        }
    }
}

/// The predictions on the scale that `metric` reads.
fn scores_for(metric: &Metric, predicted: &[&[f64]], has_labels: bool) -> (Link, Vec<Vec<f64>>) {
    let each = |columns: &[&[f64]], score: fn(f64) -> f64| {
        columns.iter().map(|column| column.iter().copied().map(score).collect()).collect()
    };
    match metric {
        Metric::LogLoss | Metric::Error | Metric::ErrorAt(_) if has_labels => {
            (Link::Labels, each(predicted, Logistic::log_odds))
        }
        Metric::LogLoss => (Link::Softmax, each(predicted, |p| ln(p.max(LEAST_PROBABILITY)))),
        Metric::ErrorAt(_) => (Link::Logistic, each(&predicted[1..], Logistic::log_odds)),
        _ => (Link::Identity, each(predicted, |value| value)),
    }
}
