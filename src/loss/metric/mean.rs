//! Metrics that are a weighted mean over rows, so that parts of the data can be scored apart.

use std::borrow::Cow;
use std::f64::consts::TAU;
use std::ops::Add;

use serde::Deserialize;

use super::predictions;
use crate::data::Targets;
use crate::kernels::cell::Real;
use crate::kernels::math::{exp, ln};
use crate::kernels::{ExactSum, vectorised};
use crate::loss::log_loss::log_sum_exp;
use crate::loss::{Aft, Link, Logistic, quantile};

/// Stands in for a mean that is not positive, which a model without a log link can predict.
const LEAST_MEAN: f64 = 1e-16;
/// The same floor for 1 + prediction, under a logarithm.
const LEAST_SUCCESSOR: f64 = 1e-6;

/// With several outputs, a row's term is the mean over them.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    Rmse,
    Mae,
    Rmsle,
    Mape,
    /// With the residual at which the loss turns straight.
    Huber(f64),
    PseudoHuber(f64),
    /// With one level for all outputs, or one for each.
    Pinball(Vec<f64>),
    /// With the Tweedie power, from 1 (Poisson) to 2 (gamma).
    Deviance(f64),
    /// The negative log-likelihood at that power, with the constant terms that XGBoost keeps.
    Likelihood(f64),
    LogLoss,
    /// The share of rows whose most likely class is wrong.
    Error,
    /// The same, when the second of two classes needs more than this probability.
    ErrorAt(f64),
    /// The negative log-likelihood of times to an event.
    Aft(Aft),
    /// The share of rows whose predicted time is in their range. Here alone, greater is better.
    InRange,
}

impl Metric {
    /// The weighted sum of the rows' terms, over all target columns. `scores` is (outputs, rows).
    pub fn sum(
        &self,
        link: Link,
        scores: &[&[f64]],
        targets: Targets<'_>,
        weights: Option<&[f64]>,
    ) -> ExactSum {
        let of_durations = match self {
            Self::Aft(aft) => Some(aft.terms(scores[0], targets, weights)),
            Self::InRange => Some(Aft::hits(scores[0], targets)),
            _ => None,
        };
        if let Some(terms) = of_durations {
            let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
            return terms.iter().zip(0..).map(|(term, row)| term * weight(row)).collect();
        }
        if targets.n_columns() > 1 {
            let link = if link == Link::Labels { Link::Logistic } else { link };
            let of_target = |(scores, y)| self.sum(link, scores, Targets::numbers(y), weights);
            let targets = scores.chunks(1).zip(targets.columns().iter());
            return targets.map(of_target).fold(ExactSum::default(), Add::add);
        }
        let Some(weights) = weights else {
            return self.terms(link, scores, targets).into_iter().collect();
        };
        // A holdout is marked by its weights, so most rows may have none.
        let (mut rows, mut count) = (vec![0; weights.len()], 0);
        for (row, &weight) in weights.iter().enumerate() {
            rows[count] = row;
            count += usize::from(weight > 0.0);
        }
        let rows = &rows[..count];
        let taken = |all: &[f64]| Vec::from_iter(rows.iter().map(|&row| all[row]));
        let scores: Vec<_> = scores.iter().map(|scores| taken(scores)).collect();
        let scores: Vec<_> = scores.iter().map(Vec::as_slice).collect();
        let terms = match targets {
            Targets::Values(_) => {
                self.terms(link, &scores, Targets::numbers(&taken(targets.values())))
            }
            Targets::Classes(classes) => {
                let classes = Vec::from_iter(rows.iter().map(|&row| classes[row]));
                self.terms(link, &scores, Targets::Classes(&classes))
            }
        };
        terms.iter().zip(rows).map(|(term, &row)| term * weights[row]).collect()
    }

    /// The metric, from [`Self::sum`] over rows of this total weight.
    pub fn finish(&self, sum: &ExactSum, weight: f64, n_targets: usize) -> f64 {
        let n_terms = if matches!(self, Self::Aft(_) | Self::InRange) { 1 } else { n_targets };
        let mean = sum.value() / (weight * n_terms as f64);
        if matches!(self, Self::Rmse | Self::Rmsle) { mean.sqrt() } else { mean }
    }

    fn terms(&self, link: Link, scores: &[&[f64]], targets: Targets<'_>) -> Vec<f64> {
        let cells = || Compared::new(link, scores, targets);
        match *self {
            Self::Rmse => cells().by_row(|y, mean| (y - mean) * (y - mean)),
            Self::Mae => cells().by_row(|y, mean| (y - mean).abs()),
            Self::Rmsle => cells().by_row(squared_log_error),
            Self::Mape => cells().by_row(|y, mean| ((y - mean) / y).abs()),
            Self::Huber(slope) => cells().by_row(|y, mean| {
                let (size, near) = ((y - mean).abs(), (y - mean).abs().min(slope));
                near * (size - near / 2.0)
            }),
            Self::PseudoHuber(slope) => cells().by_row(|y, mean| {
                let square = (y - mean) * (y - mean);
                square / ((1.0 + square / (slope * slope)).sqrt() + 1.0)
            }),
            Self::Pinball(ref levels) => cells().pinball(levels),
            Self::Deviance(1.0) => cells().by_row(poisson_deviance),
            Self::Deviance(2.0) => cells().by_row(gamma_deviance),
            Self::Deviance(power) => cells().by_row(
                #[inline(always)]
                |y, mean| 2.0 * (tweedie(y, mean.greater(LEAST_MEAN), power) - saturated(y, power)),
            ),
            Self::Likelihood(1.0) => cells().by_row(poisson_likelihood),
            Self::Likelihood(2.0) => cells().by_row(gamma_likelihood),
            Self::Likelihood(power) => cells().by_row(
                #[inline(always)]
                |y, mean| tweedie(y, mean.greater(LEAST_MEAN), power),
            ),
            Self::Aft(_) | Self::InRange => unreachable!("these read all the target columns"),
            Self::LogLoss => log_losses(link, scores, &targets.as_classes()),
            Self::Error => misses(link, scores, &targets.as_classes(), 0.0),
            Self::ErrorAt(probability) => {
                misses(link, scores, &targets.as_classes(), Logistic::log_odds(probability))
            }
        }
    }
}

/// Predictions and their targets, both of shape (rows, outputs).
struct Compared<'a> {
    predicted: Vec<f64>,
    targets: Cow<'a, [f64]>,
    n_outputs: usize,
}

impl<'a> Compared<'a> {
    fn new(link: Link, scores: &[&[f64]], targets: Targets<'a>) -> Self {
        let n_outputs = scores.len();
        let targets = if n_outputs == 1 {
            Cow::Borrowed(targets.values())
        } else {
            let of_row = |row| (0..n_outputs).map(move |_| targets.values()[row]);
            (0..targets.n_rows()).flat_map(of_row).collect()
        };
        Self { predicted: predictions(link, scores), targets, n_outputs }
    }

    fn by_row(mut self, term: impl Fn(f64, f64) -> f64) -> Vec<f64> {
        vectorised!(for (cell, &target) in self.predicted.iter_mut().zip(&*self.targets) {
            *cell = term(target, *cell);
        });
        self.row_means()
    }

    fn pinball(mut self, levels: &[f64]) -> Vec<f64> {
        let cells = self.predicted.iter_mut().zip(&*self.targets);
        for ((cell, target), &level) in cells.zip(levels.iter().cycle()) {
            *cell = (target - *cell) * quantile::slope(level, target - *cell);
        }
        self.row_means()
    }

    fn row_means(self) -> Vec<f64> {
        if self.n_outputs == 1 {
            return self.predicted;
        }
        let rows = self.predicted.chunks_exact(self.n_outputs);
        rows.map(|row| row.iter().sum::<f64>() / self.n_outputs as f64).collect()
    }
}

#[inline(always)]
fn squared_log_error(y: f64, mean: f64) -> f64 {
    let error = ln((1.0 + y) / (1.0 + mean).greater(LEAST_SUCCESSOR));
    error * error
}

#[inline(always)]
fn poisson_deviance(y: f64, mean: f64) -> f64 {
    let mean = mean.greater(LEAST_MEAN);
    2.0 * (y * ln((y / mean).greater(f64::MIN_POSITIVE)) - y + mean)
}

#[inline(always)]
fn gamma_deviance(y: f64, mean: f64) -> f64 {
    let ratio = (y / mean.greater(LEAST_MEAN)).greater(f64::MIN_POSITIVE);
    2.0 * (ratio - 1.0 - ln(ratio))
}

#[inline(always)]
fn poisson_likelihood(y: f64, mean: f64) -> f64 {
    let mean = mean.greater(LEAST_MEAN);
    ln_factorial(y) + mean - y * ln(mean)
}

#[inline(always)]
fn gamma_likelihood(y: f64, mean: f64) -> f64 {
    let mean = mean.greater(LEAST_MEAN);
    y / mean + ln(mean)
}

/// The part of Tweedie's negative log-likelihood that depends on the mean.
#[inline(always)]
fn tweedie(y: f64, mean: f64, power: f64) -> f64 {
    exp((1.0 - power) * ln(mean)) * (mean / (2.0 - power) - y / (1.0 - power))
}

/// [`tweedie`] at a mean of `y`.
#[inline(always)]
fn saturated(y: f64, power: f64) -> f64 {
    if y >= f64::MIN_POSITIVE { tweedie(y, y, power) } else { 0.0 }
}

/// ln Γ(y + 1), by Stirling's series eight places up, where four terms give twelve digits.
#[inline(always)]
fn ln_factorial(y: f64) -> f64 {
    let x = y + 9.0;
    let z = 1.0 / (x * x);
    let series = (1.0 / 12.0 - z * (1.0 / 360.0 - z * (1.0 / 1260.0 - z / 1680.0))) / x;
    // (y + 1)…(y + 8) over x⁸, which cannot overflow.
    let mut skipped = 1.0;
    for step in 1..9 {
        skipped *= (y + f64::from(step)) / x;
    }
    (y + 0.5) * ln(x) - x + 0.5 * ln(TAU) + series - ln(skipped)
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

fn misses(link: Link, scores: &[&[f64]], classes: &[u16], log_odds: f64) -> Vec<f64> {
    let predicted = |row: usize| match link {
        Link::Logistic => usize::from(scores[0][row] > log_odds),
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
        metric.finish(&metric.sum(link, scores, targets, Some(&[1.0, 3.0])), 4.0, 1)
    }

    #[test]
    fn each_metric_by_hand() {
        let (values, classes) = (Targets::numbers(&[1.0, 1.0]), Targets::Classes(&[0, 1]));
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
