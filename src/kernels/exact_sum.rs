//! A sum of floats whose result does not depend on their order or grouping.

use std::ops::Add;

use serde::{Deserialize, Serialize};

use super::math::power_of_two;

/// Each value's significand is added, as an integer, to the bucket for its range of exponents.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ExactSum {
    /// In two halves, as serde takes no longer array.
    buckets: [[i128; 32]; 2],
}

impl ExactSum {
    /// An infinity or NaN counts as a number too large for a float.
    #[inline]
    pub fn push(&mut self, value: f64) {
        let biased = value.abs().to_bits() >> 52;
        let fraction = value.to_bits() & ((1 << 52) - 1);
        let significand = if biased == 0 { fraction << 1 } else { fraction | 1 << 52 } as i64;
        let signed = if value < 0.0 { -significand } else { significand };
        self.buckets.as_flattened_mut()[biased as usize / 32] +=
            i128::from(signed) << (biased % 32);
    }

    pub fn value(&self) -> f64 {
        // The bucket's unit, 2^(32·index − 1075), is applied in two steps that are both in range.
        let scaled = |(index, &sum): (usize, &i128)| {
            sum as f64
                * power_of_two(16 * index as i64 - 537)
                * power_of_two(16 * index as i64 - 538)
        };
        self.buckets.as_flattened().iter().enumerate().map(scaled).fold(0.0, Add::add)
    }
}

impl Add for ExactSum {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self.buckets
            .as_flattened_mut()
            .iter_mut()
            .zip(other.buckets.as_flattened())
            .for_each(|(sum, more)| *sum += more);
        self
    }
}

impl FromIterator<f64> for ExactSum {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut sum = Self::default();
        values.into_iter().for_each(|value| sum.push(value));
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::random::Key;

    fn sum(values: &[f64]) -> ExactSum {
        values.iter().copied().collect()
    }

    #[test]
    fn small_terms_survive_large_ones() {
        assert_eq!(sum(&[1e100, 1.0, -1e100, 0.25]).value(), 1.25);
        assert_eq!(sum(&[5e-324, 5e-324]).value(), 1e-323);
        assert_eq!(sum(&[f64::MAX, f64::MAX]).value(), f64::INFINITY);
    }

    #[test]
    fn order_and_grouping_change_nothing() {
        let key = Key::new(5);
        let mut values: Vec<f64> =
            (0..999).map(|i| (key.uniform(i) - 0.5) * 7f64.powi(i as i32 % 20)).collect();
        let whole = sum(&values).value();
        assert!((whole / values.iter().sum::<f64>() - 1.0).abs() < 1e-12);
        values.reverse();
        assert_eq!((sum(&values[400..]) + sum(&values[..400])).value(), whole);
    }
}
