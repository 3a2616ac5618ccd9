//! The absolute error, which the median minimises.

use super::RobustLoss;

pub struct AbsoluteError;

impl RobustLoss for AbsoluteError {
    #[inline(always)]
    fn value(&self, residual: f64) -> f64 {
        residual.abs()
    }

    #[inline(always)]
    fn slope(&self, residual: f64) -> f64 {
        if residual >= 0.0 { 1.0 } else { -1.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_rows_by_hand() {
        let residuals = [-10.0, 0.0, 8.0, -7.0];
        assert_eq!(residuals.map(|r| AbsoluteError.value(r)), [10.0, 0.0, 8.0, 7.0]);
        assert_eq!(residuals.map(|r| AbsoluteError.slope(r)), [-1.0, 1.0, 1.0, -1.0]);
        assert_eq!(AbsoluteError.best_shift(&mut residuals.map(|r| (r, 1.0))), -7.0);
    }
}
