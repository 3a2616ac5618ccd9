//! Accelerated failure time: the logarithm of the time is minus the raw score, plus an error.

use serde::Deserialize;

use super::{Distribution, Durations, TINY};
use crate::data::{TargetTotals, Targets};
use crate::error::Result;
use crate::kernels::cell::Real;
use crate::kernels::math::{exp, ln};
use crate::kernels::vectorised;
use crate::loss::{Link, Loss, LossSettings, Properties, Registration, Scored, Task, ValidTargets};

const SETTINGS: &[&str] = &["aft_loss_distribution", "aft_loss_distribution_scale"];

pub const AFT: Registration = Registration {
    names: &["aft", "survival:aft"],
    task: Task::Survival,
    settings: SETTINGS,
    build: |settings| Aft::boxed(settings, false),
};

pub const XGBOOST_AFT: Registration = Registration {
    names: &["xgboost_aft"],
    task: Task::XgboostSurvival,
    settings: SETTINGS,
    build: |settings| Aft::boxed(settings, true),
};

/// The error that stands for a time of zero.
const LOWEST: f64 = -1e6;
/// In a narrower range of errors the density is as good as constant, and its ends would cancel.
const NARROWEST: f64 = 1e-4;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct Aft {
    distribution: Distribution,
    scale: f64,
    /// As in XGBoost: the raw score is the logarithm of a time and not a risk, and the likelihood
    /// is that of the time and not of its logarithm.
    predicts_time: bool,
}

impl Aft {
    fn boxed(settings: &LossSettings, predicts_time: bool) -> Result<Box<dyn Loss>> {
        let distribution = settings.own(SETTINGS[0], Distribution::Normal)?;
        Ok(Box::new(Self { distribution, scale: settings.own(SETTINGS[1], 1.0)?, predicts_time }))
    }

    /// What the error gains for each unit of raw score.
    #[inline(always)]
    fn slope(self) -> f64 {
        (if self.predicts_time { -1.0 } else { 1.0 }) / self.scale
    }

    /// The standardised error of an event at this time.
    #[inline(always)]
    fn error(self, time: f64, score: f64) -> f64 {
        let error = ln(time.greater(f64::MIN_POSITIVE)) * (1.0 / self.scale) + score * self.slope();
        if time > 0.0 { error } else { LOWEST }
    }

    /// The logarithm of the chance of an error between two others, from the nearer tail.
    fn ln_between(self, low: f64, high: f64) -> f64 {
        let errors = self.distribution;
        if high - low < NARROWEST {
            return errors.ln_density(low.midpoint(high)) + ln((high - low).max(f64::EPSILON));
        }
        let [outer, inner] = match low > 0.0 {
            true => [low, high].map(|z| errors.ln_above(z)),
            false => [high, low].map(|z| errors.ln_below(z)),
        };
        outer + ln((1.0 - exp(inner - outer)).max(f64::EPSILON))
    }

    /// The first two derivatives of −[`Self::ln_between`], as both ends rise.
    fn range_slopes(self, low: f64, high: f64) -> (f64, f64) {
        let errors = self.distribution;
        let excess = (low - errors.highest()).max(0.0);
        let (low, high) = (low - excess, high - excess);
        if high - low < NARROWEST {
            return errors.density_slopes(low.midpoint(high));
        }
        let ln_chance = self.ln_between(low, high);
        let [(at_low, from_low), (at_high, from_high)] = [low, high].map(|z| {
            let density = exp(errors.ln_density(z) - ln_chance);
            // `exp` never reaches zero, which an enormous slope would make up for.
            (density, if density > TINY { density * errors.density_slopes(z).0 } else { 0.0 })
        });
        let first = at_low - at_high;
        (first, first * first + from_high - from_low)
    }

    /// The derivatives by the raw score, from those by the error.
    #[inline(always)]
    fn by_score(self, (first, second): (f64, f64)) -> (f64, f64) {
        (first * self.slope(), (second * (self.slope() * self.slope())).greater(TINY))
    }

    /// Takes every event's time as exact. On entry, `gradients` holds the events.
    #[inline(always)]
    fn differentiate_points(
        self,
        errors: Distribution,
        rows: Scored<'_>,
        gradients: &mut [f64],
        hessians: &mut [f64],
    ) {
        for (error, (&time, &score)) in
            hessians.iter_mut().zip(rows.targets.values().iter().zip(rows.scores))
        {
            *error = self.error(time, score).min(errors.highest());
        }
        for (gradient, hessian) in gradients.iter_mut().zip(hessians) {
            let (event, censored) = (errors.density_slopes(*hessian), errors.tail_slopes(*hessian));
            (*gradient, *hessian) = self.by_score(if *gradient != 0.0 { event } else { censored });
        }
    }

    /// Each row's negative log-likelihood. That of a row of no weight is left at zero.
    pub fn terms(self, scores: &[f64], targets: Targets<'_>, weights: Option<&[f64]>) -> Vec<f64> {
        let (durations, ln_scale) = (Durations::of(targets), ln(self.scale));
        let term = |row: usize| {
            let (time, score) = (durations.times[row], scores[row]);
            let error = self.error(time, score);
            if let Some(start) = durations.range_start(row) {
                -self.ln_between(self.error(start, score), error)
            } else if durations.is_event(row) {
                let stretch = if self.predicts_time { ln(time) } else { 0.0 };
                ln_scale + stretch - self.distribution.ln_density(error)
            } else {
                -self.distribution.ln_above(error)
            }
        };
        let counts = |row: usize| weights.is_none_or(|weights| weights[row] > 0.0);
        (0..scores.len()).map(|row| if counts(row) { term(row) } else { 0.0 }).collect()
    }

    /// 1 for each row whose predicted time lies in its range, and otherwise 0.
    pub fn hits(ln_times: &[f64], targets: Targets<'_>) -> Vec<f64> {
        let durations = Durations::of(targets);
        let is_hit = |row: usize| {
            let (time, predicted) = (durations.times[row], exp(ln_times[row]));
            predicted >= durations.range_start(row).unwrap_or(time)
                && (predicted <= time || !durations.is_event(row))
        };
        (0..ln_times.len()).map(|row| f64::from(is_hit(row))).collect()
    }
}

impl Loss for Aft {
    fn properties(&self) -> Properties {
        let link = if self.predicts_time { Link::Log } else { Link::Identity };
        // In a straight tail there is next to no Hessian, so Newton's step would overshoot.
        let is_curved = self.distribution == Distribution::Normal;
        Properties {
            valid_targets: ValidTargets::Durations,
            max_delta_step: if is_curved { 0.0 } else { (2.0 * self.scale).max(1.0) },
            negligible: self.slope().abs().min(self.slope() * self.slope()) / 256.0,
            has_closed_form: false,
            ..Properties::new(link, "aft")
        }
    }

    fn initial_scores(&self, totals: &TargetTotals) -> Vec<f64> {
        vec![-self.slope().signum() * ln(totals.mean(0).max(TINY))]
    }

    fn differentiate(&self, rows: Scored<'_>, gradients: &mut [f64], hessians: &mut [f64]) {
        use Distribution::{Extreme, Logistic, Normal};
        let (aft, durations) = (*self, Durations::of(rows.targets));
        durations.write_events(gradients);
        // With the distribution as a constant, the loops have no branch.
        match self.distribution {
            Normal => vectorised!(aft.differentiate_points(Normal, rows, gradients, hessians)),
            Logistic => vectorised!(aft.differentiate_points(Logistic, rows, gradients, hessians)),
            Extreme => vectorised!(aft.differentiate_points(Extreme, rows, gradients, hessians)),
        }
        for row in 0..durations.earliest.map_or(0, <[f64]>::len) {
            if let Some(start) = durations.range_start(row) {
                let [low, high] =
                    [start, durations.times[row]].map(|t| aft.error(t, rows.scores[row]));
                (gradients[row], hessians[row]) = aft.by_score(aft.range_slopes(low, high));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::FloatColumns;
    use crate::loss::testing::derivatives;

    #[test]
    fn derivatives_match_finite_differences() {
        // Exact, then censored on the right, on the left and on both sides.
        let columns = [[2.0; 4], [1.0, 0.0, 1.0, 1.0], [2.0, 2.0, 0.0, 1.0]];
        let targets = Targets::Values(FloatColumns::new(columns.as_flattened(), 3));
        for distribution in [Distribution::Normal, Distribution::Logistic, Distribution::Extreme] {
            for (score, predicts_time) in [(-6.0, false), (-0.5, false), (2.0, false), (1.0, true)]
            {
                let (aft, step) = (Aft { distribution, scale: 0.8, predicts_time }, 1e-3);
                let [below, at, above] =
                    [-step, 0.0, step].map(|by| aft.terms(&[score + by; 4], targets, None));
                let [gradients, hessians] = derivatives(&aft, targets, &[[score; 4]], 0);
                for row in 0..4 {
                    let first = (above[row] - below[row]) / (2.0 * step);
                    let second = (above[row] - 2.0 * at[row] + below[row]) / (step * step);
                    assert!((gradients[row] - first).abs() < 1e-5 * (1.0 + first.abs()));
                    assert!((hessians[row] - second).abs() < 1e-4 * (1.0 + second.abs()));
                }
            }
        }
    }
}
