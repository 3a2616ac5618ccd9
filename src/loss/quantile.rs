//! The pinball loss, which a quantile minimises.

use super::RobustLoss;

pub struct Quantile {
    /// Above 0 and below 1.
    pub level: f64,
}

impl RobustLoss for Quantile {
    fn level(&self) -> f64 {
        self.level
    }

    #[inline(always)]
    fn value(&self, residual: f64) -> f64 {
        residual * self.slope(residual)
    }

    #[inline(always)]
    fn slope(&self, residual: f64) -> f64 {
        if residual >= 0.0 { self.level } else { self.level - 1.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_rows_by_hand() {
        let (loss, residuals) = (Quantile { level: 0.75 }, [-10.0, 0.0, 8.0, -7.0]);
        assert_eq!(residuals.map(|r| loss.value(r)), [2.5, 0.0, 6.0, 1.75]);
        assert_eq!(residuals.map(|r| loss.slope(r)), [-0.25, 0.75, 0.75, -0.25]);
        assert_eq!(loss.best_shift(&mut residuals.map(|r| (r, 1.0))), 0.0);
    }
}
