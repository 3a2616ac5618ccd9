//! Huber's loss: half the squared error near zero, and a straight line beyond a threshold.

use super::{Residuals, RobustLoss, Sums, weighted_quantile};
use crate::error::Result;
use crate::kernels::cell::Real;

pub struct Huber {
    /// The share of the weight whose residuals lie within the threshold.
    inliers: f64,
    threshold: f64,
}

impl Huber {
    /// There is no threshold until the first [`RobustLoss::rescale`].
    pub fn new(inliers: f64) -> Self {
        Self { inliers, threshold: f64::INFINITY }
    }

    pub fn with_threshold(threshold: f64) -> Self {
        Self { inliers: 1.0, threshold }
    }
}

impl RobustLoss for Huber {
    fn rescale(&mut self, residuals: impl Iterator<Item = (f64, f64)>) {
        let mut sizes: Vec<_> =
            residuals.map(|(residual, weight)| (residual.abs(), weight)).collect();
        // A threshold of zero would flatten the loss, and a mostly constant target would never be
        // learned. The least error then sets it.
        let errors = sizes.iter().filter(|(size, _)| *size > 0.0).map(|(size, _)| *size);
        let least_error = errors.reduce(f64::min).unwrap_or(0.0);
        self.threshold = weighted_quantile(&mut sizes, self.inliers).max(least_error);
    }

    #[inline(always)]
    fn value(&self, residual: f64) -> f64 {
        let slope = self.slope(residual);
        slope * (residual - slope / 2.0)
    }

    #[inline(always)]
    fn slope(&self, residual: f64) -> f64 {
        -(-residual.greater(-self.threshold)).greater(-self.threshold)
    }

    /// One step from the median towards the minimum (Friedman, 2001, section 4.4).
    fn best_shifts(&self, groups: &mut dyn Residuals) -> Result<Vec<f64>> {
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

    #[test]
    fn four_rows_by_hand() {
        let (mut loss, residuals) = (Huber::new(0.75), [-1.0, 0.0, 2.0, 50.0]);
        loss.rescale(residuals.into_iter().map(|r| (r, 1.0)));
        assert_eq!(residuals.map(|r| loss.value(r)), [0.5, 0.0, 2.0, 98.0]);
        assert_eq!(residuals.map(|r| loss.slope(r)), [-1.0, 0.0, 2.0, 2.0]);
        assert_eq!(loss.best_shift(&mut residuals.map(|r| (r, 1.0))), 0.75);
    }
}
