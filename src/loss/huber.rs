//! Huber's loss: half the squared error near zero, and a straight line beyond a threshold.

use super::{LeafRule, Link, Loss, Properties, Registration, Residuals, Scored, Sums, Task};
use crate::error::Result;
use crate::kernels::cell::Real;
use crate::kernels::vectorised;

pub const HUBER: Registration = Registration {
    names: &["huber", "reg:pseudohubererror"],
    task: Task::Regression,
    settings: &["huber_slope"],
    build: |settings| {
        Ok(settings.for_each_target(Huber { threshold: settings.own("huber_slope", 1.0)? }))
    },
};

pub struct Huber {
    pub threshold: f64,
}

impl Huber {
    /// The derivative by the residual.
    #[inline(always)]
    fn slope(&self, residual: f64) -> f64 {
        -(-residual.greater(-self.threshold)).greater(-self.threshold)
    }
}

impl Loss for Huber {
    fn properties(&self) -> Properties {
        Properties { leaf_rule: LeafRule::LineSearch, ..Properties::new(Link::Identity, "huber") }
    }

    fn differentiate(&self, rows: Scored<'_>, gradients: &mut [f64], hessians: &mut [f64]) {
        vectorised!(for (gradient, residual) in gradients.iter_mut().zip(rows.residuals()) {
            *gradient = 0.0 - self.slope(residual);
        });
        hessians.fill(1.0);
    }

    /// One step from the median towards the minimum (Friedman, 2001, section 4.4).
    fn best_shifts(&self, _: usize, _: f64, groups: &mut dyn Residuals) -> Result<Vec<f64>> {
        let medians = groups.quantiles_at(0.5)?;
        let sums = groups.sums(&|group, pairs, [pull, total, ..]| {
            for &(residual, weight) in pairs {
                pull.push(weight * self.slope(residual - medians[group]));
                total.push(weight);
            }
        })?;
        let shift = |(median, [pull, total, ..]): (&f64, Sums<f64>)| {
            if total > 0.0 { median + pull / total } else { 0.0 }
        };
        Ok(medians.iter().zip(sums).map(shift).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Targets;
    use crate::loss::testing::{best_shift, derivatives};

    #[test]
    fn four_rows_by_hand() {
        let (loss, residuals) = (Huber { threshold: 2.0 }, [-1.0, 0.0, 2.0, 50.0]);
        let found = derivatives(&loss, Targets::numbers(&residuals), &[[0.0; 4]], 0);
        assert_eq!(found, [[1.0, 0.0, -2.0, -2.0], [1.0; 4]]);
        assert_eq!(best_shift(&loss, residuals), 0.75);
    }
}
