//! The absolute error, which the median minimises.
//!
//! The median of a small leaf is a noisy estimate. Given a typical residual, a leaf therefore takes
//! one reweighted least-squares step, as in XGBoost, but stays within a confidence interval of its
//! median.

use super::{LeafRule, Link, Loss, Properties, Registration, Residuals, Scored, Sums, Task};
use crate::error::Result;

pub const ABSOLUTE_ERROR: Registration = Registration {
    names: &["absolute_error", "reg:absoluteerror"],
    task: Task::Regression,
    settings: &[],
    build: |settings| Ok(settings.for_each_target(AbsoluteError { lambda: settings.reg_lambda })),
};

/// The kink is rounded over this many typical residuals: about 0.7 standard deviations.
const WIDTH: f64 = 1.3;

pub struct AbsoluteError {
    /// The L2 penalty on a leaf.
    pub lambda: f64,
}

impl Loss for AbsoluteError {
    fn properties(&self) -> Properties {
        let leaf_rule = LeafRule::SmoothedLineSearch;
        Properties { leaf_rule, ..Properties::new(Link::Identity, "mae") }
    }

    fn differentiate(&self, rows: Scored<'_>, gradients: &mut [f64], hessians: &mut [f64]) {
        let width = WIDTH * rows.typical_residual;
        for (gradient, residual) in gradients.iter_mut().zip(rows.residuals()) {
            *gradient = if residual == 0.0 { 0.0 } else { -(residual / width).clamp(-1.0, 1.0) };
        }
        hessians.fill(1.0);
    }

    fn best_shifts(&self, _: usize, typical: f64, groups: &mut dyn Residuals) -> Result<Vec<f64>> {
        if typical == 0.0 {
            return groups.quantiles_at(0.5);
        }
        let sums = groups.sums(&|_, pairs, [moment, curvature, total, count]| {
            for &(residual, weight) in pairs {
                let trusted = weight * (WIDTH * typical / residual.abs()).min(1.0);
                moment.push(trusted * residual);
                curvature.push(trusted);
                total.push(weight);
            }
            count.push(pairs.len() as f64);
        })?;
        // Two standard errors of the median's rank. Four rows or fewer do not bound it.
        let margin = |&[.., total, count]: &Sums<f64>| (1.0 / total.max(count).sqrt()).min(0.5);
        let mut bounds = |side: f64| {
            groups.quantiles(&Vec::from_iter(sums.iter().map(|sums| 0.5 + side * margin(sums))))
        };
        let bounds = bounds(-1.0)?.into_iter().zip(bounds(1.0)?);
        let shift =
            |(sums @ &[moment, curvature, _, count], (low, high)): (&Sums<f64>, (f64, f64))| {
                let step = if count > 0.0 { moment / (curvature + self.lambda) } else { 0.0 };
                if margin(sums) < 0.5 { step.max(low).min(high) } else { step }
            };
        Ok(sums.iter().zip(bounds).map(shift).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Targets;
    use crate::loss::testing::{best_shift, derivatives};

    #[test]
    fn four_rows_by_hand() {
        let (loss, residuals) = (AbsoluteError { lambda: 0.0 }, [-10.0, 0.0, 8.0, -7.0]);
        let found = derivatives(&loss, Targets::numbers(&residuals), &[[0.0; 4]], 0);
        assert_eq!(found, [[1.0, 0.0, -1.0, 1.0], [1.0; 4]]);
        assert_eq!(best_shift(&loss, residuals), -7.0);
    }
}
