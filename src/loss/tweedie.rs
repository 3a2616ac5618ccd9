//! Half the Tweedie deviance under a log link: the variance is the mean to some power.

use super::{Link, Loss, Properties, Registration, Scored, Task, ValidTargets};
use crate::data::TargetTotals;
use crate::kernels::cell::Real;
use crate::kernels::math::{exp, ln};
use crate::kernels::vectorised;

pub const POISSON: Registration = Registration {
    names: &["poisson", "count:poisson"],
    task: Task::Regression,
    settings: &[],
    build: |settings| Ok(settings.for_each_target(Tweedie::poisson(settings.max_delta_step))),
};

pub const GAMMA: Registration = Registration {
    names: &["gamma", "reg:gamma"],
    task: Task::Regression,
    settings: &[],
    build: |settings| Ok(settings.for_each_target(Tweedie::new(2.0))),
};

pub const TWEEDIE: Registration = Registration {
    names: &["tweedie", "reg:tweedie"],
    task: Task::Regression,
    settings: &["tweedie_variance_power"],
    build: |settings| {
        Ok(settings.for_each_target(Tweedie::new(settings.own("tweedie_variance_power", 1.5)?)))
    },
};

/// Keeps the score of a target that is always zero finite, and Hessians positive.
const TINY: f64 = 1e-200;

#[derive(Clone, Copy)]
pub struct Tweedie {
    /// From 1 to 2.
    power: f64,
    damping: f64,
}

impl Tweedie {
    pub fn new(power: f64) -> Self {
        Self { power, damping: 1.0 }
    }

    /// The Hessian is the largest within a step of `max_step`, as in XGBoost and LightGBM.
    pub fn poisson(max_step: f64) -> Self {
        Self { power: 1.0, damping: exp(max_step) }
    }
}

impl Loss for Tweedie {
    fn properties(&self) -> Properties {
        // Far from the target a Hessian can be tiny beside its gradient, and an unlimited Newton
        // step would overshoot by many orders of magnitude.
        let (metric, valid_targets, max_delta_step) = match self.power {
            1.0 => ("poisson", ValidTargets::NonNegative, 0.7),
            2.0 => ("gamma", ValidTargets::Positive, 1.5),
            _ => ("tweedie", ValidTargets::NonNegative, 1.0),
        };
        let damping = self.damping;
        Properties { valid_targets, max_delta_step, damping, ..Properties::new(Link::Log, metric) }
    }

    fn initial_scores(&self, totals: &TargetTotals) -> Vec<f64> {
        vec![ln(totals.mean(0).max(TINY))]
    }

    fn differentiate(&self, rows: Scored<'_>, gradients: &mut [f64], hessians: &mut [f64]) {
        let (inputs, Self { power, damping }) =
            (rows.scores.iter().zip(rows.targets.values()), *self);
        vectorised!(for ((gradient, hessian), (&score, &target)) in
            gradients.iter_mut().zip(hessians).zip(inputs)
        {
            let (expected, observed) =
                (exp((2.0 - power) * score), target * exp((1.0 - power) * score));
            *gradient = expected - observed;
            let curvature = (2.0 - power) * expected + (power - 1.0) * observed;
            *hessian = (damping * curvature).greater(TINY);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Targets;
    use crate::loss::testing::derivatives;
    use crate::testing::assert_close;

    /// Every row's mean is 4.
    fn assert_derivatives(loss: Tweedie, expected: [[f64; 4]; 2]) {
        let targets = Targets::numbers(&[1.0, 2.0, 4.0, 9.0]);
        let start = loss.initial_scores(&TargetTotals::of(targets, None))[0];
        let found = derivatives(&loss, targets, &[[start; 4]], 0);
        assert_close(found.as_flattened(), expected.as_flattened(), 1e-13);
    }

    #[test]
    fn four_rows_by_hand() {
        assert_derivatives(Tweedie::poisson(2f64.ln()), [[3.0, 2.0, 0.0, -5.0], [8.0; 4]]);
        assert_derivatives(Tweedie::new(2.0), [[0.75, 0.5, 0.0, -1.25], [0.25, 0.5, 1.0, 2.25]]);
        assert_derivatives(Tweedie::new(1.5), [[1.5, 1.0, 0.0, -2.5], [1.25, 1.5, 2.0, 3.25]]);
    }
}
