//! Losses with no curvature for a Newton step. A leaf's value comes from its residuals themselves.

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

    /// What to add to the scores of these (residual, weight) pairs. They may be overwritten.
    fn best_shift(&self, residuals: &mut [(f64, f64)]) -> f64 {
        super::weighted_quantile(residuals, self.level())
    }
}
