//! Losses with no curvature for a Newton step. A leaf's value comes from its residuals themselves.

use super::{Gathered, Residuals};
use crate::error::Result;

/// A function of the residual, which is the target less the score.
pub trait RobustLoss: Sync {
    /// The quantile of the targets that is the best constant.
    fn level(&self) -> f64 {
        0.5
    }

    /// Takes a scale from the (residual, weight) pairs of a new round, if the loss has one.
    fn rescale(&mut self, _residuals: impl Iterator<Item = (f64, f64)>) {}

    fn value(&self, residual: f64) -> f64;

    /// The derivative by the residual. At a kink, that on the positive side.
    fn slope(&self, residual: f64) -> f64;

    /// What to add to the scores of each group, which is zero if it is empty.
    fn best_shifts(&self, groups: &mut dyn Residuals) -> Result<Vec<f64>> {
        groups.quantiles_at(self.level())
    }

    /// The same for one group of (residual, weight) pairs, which are left in disorder.
    fn best_shift(&self, pairs: &mut [(f64, f64)]) -> f64 {
        self.best_shifts(&mut Gathered(&mut [pairs])).expect("pairs in memory can be read")[0]
    }
}
