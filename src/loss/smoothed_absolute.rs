//! The booster's absolute error.
//!
//! The median of a small leaf is a noisy estimate. A leaf therefore takes one reweighted
//! least-squares step, as in XGBoost, but only as far as its rows allow their median to be.

use super::{AbsoluteError, Link, Loss, Residuals, RobustLoss, Scored, Sums, TargetTotals};
use crate::error::Result;

/// The kink is rounded over this many typical residuals: about 0.7 standard deviations.
const WIDTH: f64 = 1.3;

pub struct SmoothedAbsolute {
    pub lambda: f64,
}

/// The share of its full slope that a residual pulls with.
fn pull(residual: f64, width: f64) -> f64 {
    if residual == 0.0 { 0.0 } else { (residual.abs() / width).min(1.0) }
}

impl Loss for SmoothedAbsolute {
    fn link(&self) -> Link {
        Link::Identity
    }

    fn best_constant(&self, _totals: &TargetTotals) -> Vec<f64> {
        vec![0.0]
    }

    fn needs_line_search(&self) -> bool {
        true
    }

    fn is_smoothed(&self) -> bool {
        true
    }

    fn smoothed_gradients(&self, rows: Scored<'_>, typical: f64, gradients: &mut [f64]) {
        let inputs = rows.scores.iter().zip(rows.targets.values());
        for (gradient, (score, target)) in gradients.iter_mut().zip(inputs) {
            let residual = target - score;
            *gradient = -AbsoluteError.slope(residual) * pull(residual, WIDTH * typical);
        }
    }

    fn best_shifts(
        &self,
        _output: usize,
        typical: f64,
        groups: &mut dyn Residuals,
    ) -> Result<Vec<f64>> {
        if typical == 0.0 {
            return AbsoluteError.best_shifts(groups);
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
