//! A typical size that no outlier can move far, whatever the order of the values.

use std::ops::Add;

use serde::{Deserialize, Serialize};

use crate::kernels::ExactSum;

/// The top bits of a float are close to its logarithm, and scale exactly with powers of two.
const DROPPED_BITS: u32 = 52 - 6;

#[derive(Default, Serialize, Deserialize)]
pub struct GeometricMean {
    logarithms: ExactSum,
    weight: ExactSum,
}

impl GeometricMean {
    /// Zeros are left out.
    #[inline]
    pub fn push(&mut self, value: f64, weight: f64) {
        if value != 0.0 {
            self.logarithms.push(weight * (value.abs().to_bits() >> DROPPED_BITS) as f64);
            self.weight.push(weight);
        }
    }

    /// Of the sizes, to within 8%. Zero if there are none.
    pub fn value(&self) -> f64 {
        let mean = self.logarithms.value() / self.weight.value();
        f64::from_bits((mean.round() as u64) << DROPPED_BITS)
    }
}

impl Add for GeometricMean {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { logarithms: self.logarithms + other.logarithms, weight: self.weight + other.weight }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_count_and_zeros_do_not() {
        let mut mean = GeometricMean::default();
        assert_eq!(mean.value(), 0.0);
        for (value, weight) in [(-1.0, 2.0), (0.0, 5.0), (64.0, 1.0)] {
            mean.push(value, weight);
        }
        assert_eq!(mean.value(), 4.0);
    }
}
