//! Log loss, for two classes, for many, and for several labels.

use super::logistic::ShareLoss;
use super::{Link, Loss, LossSettings, Properties, Registration, Scored, ScoredSet, Task};
use crate::data::TargetTotals;
use crate::error::Result;
use crate::kernels::cell::Real;
use crate::kernels::math::{exp_of_differences, ln, sigmoid};
use crate::kernels::vectorised;
use crate::runtime::Monitor;

pub const LOG_LOSS: Registration = Registration {
    names: &["log_loss", "binary:logistic", "multi:softprob", "multi:softmax"],
    task: Task::Classification,
    settings: &[],
    build: |settings| Ok(settings.log_loss()),
};

impl LossSettings {
    /// Several target columns are labels, and one holds classes.
    pub(super) fn log_loss(&self) -> Box<dyn Loss> {
        if self.n_targets > 1 { self.for_each_target(Label) } else { log_loss(self.n_classes) }
    }
}

pub fn log_loss(n_classes: usize) -> Box<dyn Loss> {
    if n_classes == 2 { Box::new(Logistic) } else { Box::new(Softmax { n_classes }) }
}

/// Rows taken through every step at once, in the first-level cache.
const TILE: usize = 256;
/// Keeps Hessians positive, and the score of a class with no rows finite.
const TINY: f64 = 1e-16;
/// A row whose probability is within this of its label no longer steers a split.
pub(super) const FITTED: f64 = 1.0 / 64.0;

/// A label of probability p has variance p(1 − p), which is half its gradient's expected size.
fn label_dispersion(gradient: f64, hessian: f64) -> f64 {
    gradient / 2.0 / hessian
}

/// One raw score: the log odds of the second class.
pub struct Logistic;

impl Logistic {
    /// The gradient and the Hessian, for a target from 0 to 1.
    #[inline(always)]
    pub(super) fn derivatives(score: f64, target: f64) -> (f64, f64) {
        let p = sigmoid(score);
        (p - target, (p * (1.0 - p)).greater(TINY))
    }

    pub fn log_odds(probability: f64) -> f64 {
        ln(probability.max(TINY) / (1.0 - probability).max(TINY))
    }
}

impl Loss for Logistic {
    fn properties(&self) -> Properties {
        Properties { negligible: FITTED, ..Properties::new(Link::Logistic, "logloss") }
    }

    fn initial_scores(&self, totals: &TargetTotals) -> Vec<f64> {
        vec![Self::log_odds(totals.mean(1))]
    }

    fn differentiate(&self, rows: Scored<'_>, gradients: &mut [f64], hessians: &mut [f64]) {
        let inputs = rows.scores.iter().zip(rows.targets.classes());
        vectorised!(for ((gradient, hessian), (&score, &class)) in
            gradients.iter_mut().zip(hessians).zip(inputs)
        {
            (*gradient, *hessian) = Self::derivatives(score, class.into());
        });
    }

    fn dispersion(&self, gradient: f64, hessian: f64) -> f64 {
        label_dispersion(gradient, hessian)
    }
}

/// One of several labels, whose target is a number: 0 or 1.
struct Label;

/// Where a label starts if no training row has it on, as in XGBoost. New rows still may.
const RAREST_LABEL: f64 = 1e-6;

impl Loss for Label {
    fn properties(&self) -> Properties {
        Properties { link: Link::Labels, ..Logistic.properties() }
    }

    fn initial_scores(&self, totals: &TargetTotals) -> Vec<f64> {
        vec![Logistic::log_odds(totals.mean(0).clamp(RAREST_LABEL, 1.0 - RAREST_LABEL))]
    }

    fn differentiate(&self, rows: Scored<'_>, gradients: &mut [f64], hessians: &mut [f64]) {
        ShareLoss.differentiate(rows, gradients, hessians);
    }

    fn dispersion(&self, gradient: f64, hessian: f64) -> f64 {
        label_dispersion(gradient, hessian)
    }
}

/// One raw score for each class.
struct Softmax {
    n_classes: usize,
}

/// Writes ln Σ exp(score) for each row. `scores` is (classes, rows).
pub(super) fn log_sum_exp(scores: &[&[f64]], out: &mut [f64]) {
    vectorised!(for (tile, largest) in out.chunks_mut(TILE).enumerate() {
        largest.fill(f64::NEG_INFINITY);
        for scores in scores {
            for (largest, &score) in largest.iter_mut().zip(&scores[tile * TILE..]) {
                *largest = largest.max(score);
            }
        }
        let [mut sums, mut terms, mut scratch] = [[0.0; TILE]; 3];
        for scores in scores {
            exp_of_differences(
                &scores[tile * TILE..],
                largest,
                &mut terms[..largest.len()],
                &mut scratch,
            );
            for (sum, term) in sums.iter_mut().zip(&terms) {
                *sum += term;
            }
        }
        for (largest, &sum) in largest.iter_mut().zip(&sums) {
            *largest += ln(sum);
        }
    });
}

impl Loss for Softmax {
    fn properties(&self) -> Properties {
        let metric = if self.n_classes > 2 { "mlogloss" } else { "logloss" };
        Properties {
            n_outputs: self.n_classes,
            n_prepared: 1,
            negligible: FITTED,
            ..Properties::new(Link::Softmax, metric)
        }
    }

    fn initial_scores(&self, totals: &TargetTotals) -> Vec<f64> {
        let logs: Vec<f64> =
            (0..self.n_classes).map(|class| ln(totals.mean(class).max(TINY))).collect();
        let centre = logs.iter().sum::<f64>() / self.n_classes as f64;
        logs.iter().map(|log| log - centre).collect()
    }

    fn prepare(&self, rows: ScoredSet<'_>, prepared: &mut [&mut [f64]], _: &Monitor) -> Result<()> {
        log_sum_exp(rows.scores, prepared[0]);
        Ok(())
    }

    /// The Hessian is XGBoost's, 2p(1 − p).
    fn differentiate(&self, rows: Scored<'_>, gradients: &mut [f64], hessians: &mut [f64]) {
        // A lone class has probability 1 whatever its score.
        let log_sums = if self.n_classes == 1 { rows.scores } else { rows.prepared(0) };
        let output = rows.output as u16;
        vectorised!(for (tile, (gradients, hessians)) in
            gradients.chunks_mut(TILE).zip(hessians.chunks_mut(TILE)).enumerate()
        {
            let first = tile * TILE;
            exp_of_differences(&rows.scores[first..], &log_sums[first..], gradients, hessians);
            for ((gradient, hessian), &class) in
                gradients.iter_mut().zip(hessians).zip(&rows.targets.classes()[first..])
            {
                let p = *gradient;
                *gradient = p - f64::from(class == output);
                *hessian = (2.0 * p * (1.0 - p)).greater(TINY);
            }
        });
    }

    fn dispersion(&self, gradient: f64, hessian: f64) -> f64 {
        label_dispersion(gradient, hessian)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Targets;
    use crate::loss::testing::derivatives;
    use crate::testing::assert_close;

    const TOLERANCE: f64 = 1e-14;

    #[test]
    fn two_classes_by_hand() {
        let targets = Targets::Classes(&[0, 1, 1, 1]);
        let three = 3f64.ln();
        assert_close(
            &Logistic.initial_scores(&TargetTotals::of(targets, None)),
            &[three],
            TOLERANCE,
        );

        let [gradients, hessians] =
            derivatives(&Logistic, targets, &[[three, three, 0.0, -three]], 0);
        assert_close(&gradients, &[0.75, -0.25, -0.5, -0.75], TOLERANCE);
        assert_close(&hessians, &[0.1875, 0.1875, 0.25, 0.1875], TOLERANCE);
    }

    #[test]
    fn three_classes_by_hand() {
        let (loss, targets) = (Softmax { n_classes: 3 }, Targets::Classes(&[0, 1, 2, 2]));
        let start = loss.initial_scores(&TargetTotals::of(targets, None));
        assert_close(&start, &[-1.0, -1.0, 2.0].map(|thirds| thirds / 3.0 * 2f64.ln()), TOLERANCE);

        let scores = [0, 1, 2].map(|class| [start[class]; 4]);
        let [gradients, hessians] = derivatives(&loss, targets, &scores, 1);
        assert_close(&gradients, &[0.25, -0.75, 0.25, 0.25], TOLERANCE);
        assert_close(&hessians, &[0.375; 4], TOLERANCE);
    }
}
