//! From raw scores to predictions.

use serde::{Deserialize, Serialize};

use crate::kernels::{math, vectorised};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Link {
    /// The raw score is the prediction.
    Identity,
    /// One raw score: the log odds of the second of two classes.
    Logistic,
    /// One raw score for each class.
    Softmax,
    /// One raw score for each class, which is its probability.
    Shares,
    /// The raw score is the logarithm of the prediction.
    Log,
    /// One raw score for each of several quantiles. They are sorted, so that they never cross.
    Sorted,
    /// The raw score is the log odds of the prediction, which is a share and not a class.
    Logit,
    /// One raw score for each class: its log odds against the rest. They need not add up to 1.
    OneAgainstRest,
    /// One raw score, which is positive for the second of two classes. Probabilities are 0 or 1.
    Hinge,
    /// One raw score for each label: the log odds that it is on. A row may have any number on.
    Labels,
}

impl Link {
    /// The classes or labels that `n_outputs` raw scores tell apart, or `None` in regression.
    pub fn n_classes(self, n_outputs: usize) -> Option<usize> {
        match self {
            Self::Identity | Self::Log | Self::Sorted | Self::Logit => None,
            Self::Logistic | Self::Hinge => Some(2),
            Self::Softmax | Self::Shares | Self::OneAgainstRest | Self::Labels => Some(n_outputs),
        }
    }

    /// The raw score of a mean, or of the second class's probability.
    pub fn score_of(self, prediction: f64) -> f64 {
        match self {
            Self::Identity | Self::Shares | Self::Sorted | Self::Hinge => prediction,
            Self::Log | Self::Softmax => math::ln(prediction),
            Self::Logistic | Self::Logit | Self::OneAgainstRest | Self::Labels => {
                super::Logistic::log_odds(prediction)
            }
        }
    }

    /// Turns `raw`, of shape (rows, outputs), into means of that shape or into probabilities of
    /// shape (rows, classes).
    pub fn respond(self, raw: &[f64], n_outputs: usize, out: &mut [f64]) {
        match self {
            Self::Identity | Self::Shares => out.copy_from_slice(raw),
            Self::Log => vectorised!(for (mean, &score) in out.iter_mut().zip(raw) {
                *mean = math::exp(score);
            }),
            Self::Sorted => {
                out.copy_from_slice(raw);
                out.chunks_exact_mut(n_outputs).for_each(|row| row.sort_by(f64::total_cmp));
            }
            Self::Logit | Self::OneAgainstRest | Self::Labels => {
                vectorised!(for (share, &score) in out.iter_mut().zip(raw) {
                    *share = math::sigmoid(score);
                })
            }
            Self::Hinge => {
                for (pair, &score) in out.as_chunks_mut().0.iter_mut().zip(raw) {
                    *pair = if score > 0.0 { [0.0, 1.0] } else { [1.0, 0.0] };
                }
            }
            Self::Logistic => vectorised!(logistic(raw, out)),
            Self::Softmax => vectorised!(softmax(raw, n_outputs, out)),
        }
    }
}

#[inline(always)]
fn logistic(raw: &[f64], out: &mut [f64]) {
    // Not 1 − p, which would round a small probability to zero.
    for (pair, &score) in out.as_chunks_mut().0.iter_mut().zip(raw) {
        *pair = [math::sigmoid(-score), math::sigmoid(score)];
    }
}

#[inline(always)]
fn softmax(raw: &[f64], n_classes: usize, out: &mut [f64]) {
    for (row, scores) in out.chunks_exact_mut(n_classes).zip(raw.chunks_exact(n_classes)) {
        let highest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        for (cell, score) in row.iter_mut().zip(scores) {
            *cell = score - highest;
        }
    }
    // One loop over all the rows fills the vectors, however few the classes.
    for cell in out.iter_mut() {
        *cell = math::exp(*cell);
    }
    for row in out.chunks_exact_mut(n_classes) {
        let total: f64 = row.iter().sum();
        for cell in row {
            *cell /= total;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_responds(link: Link, raw: &[f64], n_outputs: usize, expected: &[f64]) {
        let mut out = vec![0.0; expected.len()];
        link.respond(raw, n_outputs, &mut out);
        for (actual, expected) in out.iter().zip(expected) {
            assert!((actual / expected - 1.0).abs() < 1e-12, "{actual} is not {expected}");
        }
    }

    #[test]
    fn logistic_keeps_both_tails() {
        let expected = [0.25, 0.75, (-50f64).exp(), 1.0];
        assert_responds(Link::Logistic, &[3f64.ln(), 50.0], 1, &expected);
    }

    #[test]
    fn softmax_survives_large_scores_and_a_single_class() {
        assert_responds(Link::Softmax, &[0.0, 3f64.ln(), 900.0, 900.0], 2, &[0.25, 0.75, 0.5, 0.5]);
        assert_responds(Link::Softmax, &[-4.0, 7.0], 1, &[1.0, 1.0]);
    }
}
