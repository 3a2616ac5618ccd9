//! Metrics that are a weighted mean over rows, so that parts of the data can be scored apart.

use serde::Deserialize;

use super::Link;
use super::Targets;
use super::log_loss::log_sum_exp;
use crate::kernels::cell::Real;
use crate::kernels::math::{exp, ln};
use crate::kernels::{ExactSum, vectorised};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    Rmse,
    Mae,
    LogLoss,
    /// The share of rows whose most likely class is wrong.
    Error,
}

impl Metric {
    /// The weighted sum of the rows' terms. `scores` is (outputs, rows).
    pub fn sum(
        self,
        link: Link,
        scores: &[&[f64]],
        targets: Targets<'_>,
        weights: Option<&[f64]>,
    ) -> ExactSum {
        let terms = match self {
            Self::Rmse => {
                residuals(scores[0], targets).map(|residual| residual * residual).collect()
            }
            Self::Mae => residuals(scores[0], targets).map(f64::abs).collect(),
            Self::LogLoss => log_losses(link, scores, targets.classes()),
            Self::Error => misses(link, scores, targets.classes()),
        };
        match weights {
            Some(weights) => {
                let counted = terms.iter().zip(weights).filter(|&(_, &weight)| weight > 0.0);
                counted.map(|(term, weight)| term * weight).collect()
            }
            None => terms.into_iter().collect(),
        }
    }

    /// The metric, from the weighted mean of its terms.
    pub fn from_mean(self, mean: f64) -> f64 {
        if self == Self::Rmse { mean.sqrt() } else { mean }
    }
}

fn residuals(scores: &[f64], targets: Targets<'_>) -> impl Iterator<Item = f64> {
    scores.iter().zip(targets.values()).map(|(score, target)| score - target)
}

fn log_losses(link: Link, scores: &[&[f64]], classes: &[u16]) -> Vec<f64> {
    let mut losses = vec![0.0; classes.len()];
    if link == Link::Logistic {
        vectorised!(
            for ((loss, &score), &class) in losses.iter_mut().zip(scores[0]).zip(classes) {
                let against = if class == 1 { -score } else { score };
                *loss = against.greater(0.0) + ln(1.0 + exp(-score.abs()));
            }
        );
    } else {
        log_sum_exp(scores, &mut losses);
        for (row, (loss, &class)) in losses.iter_mut().zip(classes).enumerate() {
            *loss -= scores[usize::from(class)][row];
        }
    }
    losses
}

fn misses(link: Link, scores: &[&[f64]], classes: &[u16]) -> Vec<f64> {
    let predicted = |row: usize| match link {
        Link::Logistic => usize::from(scores[0][row] > 0.0),
        _ => (1..scores.len()).fold(0, |best, class| {
            if scores[class][row] > scores[best][row] { class } else { best }
        }),
    };
    classes
        .iter()
        .enumerate()
        .map(|(row, &class)| f64::from(predicted(row) != usize::from(class)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn score(metric: Metric, link: Link, scores: &[&[f64]], targets: Targets<'_>) -> f64 {
        metric.from_mean(metric.sum(link, scores, targets, Some(&[1.0, 3.0])).value() / 4.0)
    }

    #[test]
    fn each_metric_by_hand() {
        let (values, classes) = (Targets::Values(&[1.0, 1.0]), Targets::Classes(&[0, 1]));
        assert_eq!(score(Metric::Rmse, Link::Identity, &[&[2.0, -4.0]], values), 19f64.sqrt());
        assert_eq!(score(Metric::Mae, Link::Identity, &[&[2.0, -4.0]], values), 4.0);

        let odds = [3f64.ln(); 2];
        let expected = -(0.25f64.ln() + 3.0 * 0.75f64.ln()) / 4.0;
        for (link, scores) in
            [(Link::Logistic, &[&odds[..]][..]), (Link::Softmax, &[&[0.0; 2], &odds])]
        {
            assert!((score(Metric::LogLoss, link, scores, classes) - expected).abs() < 1e-15);
            assert_eq!(score(Metric::Error, link, scores, classes), 0.25);
        }
    }
}
