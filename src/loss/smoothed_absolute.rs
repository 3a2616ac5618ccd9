//! The booster's absolute error.
//!
//! The median of a small leaf is a noisy estimate. A leaf therefore takes one reweighted
//! least-squares step, as in XGBoost, but only as far as its rows allow their median to be.

use super::{AbsoluteError, Link, Loss, RobustLoss, Scored, TargetTotals, weighted_quantile};
use crate::kernels::ExactSum;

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

    fn best_shift(&self, _output: usize, typical: f64, residuals: &mut [(f64, f64)]) -> f64 {
        if typical == 0.0 {
            return AbsoluteError.best_shift(residuals);
        }
        let [mut moment, mut curvature, mut total]: [ExactSum; 3] = Default::default();
        for &mut (residual, weight) in &mut *residuals {
            let trusted = weight * (WIDTH * typical / residual.abs()).min(1.0);
            moment.push(trusted * residual);
            curvature.push(trusted);
            total.push(weight);
        }
        let step = moment.value() / (curvature.value() + self.lambda);
        // Two standard errors of the median's rank. Four rows or fewer do not bound it.
        let margin = 1.0 / total.value().max(residuals.len() as f64).sqrt();
        if margin >= 0.5 {
            return step;
        }
        let [low, high] = [0.5 - margin, 0.5 + margin].map(|at| weighted_quantile(residuals, at));
        step.max(low).min(high)
    }
}
