//! The threshold of minimal variance sampling (Ibragimov and Gusev, 2019).
//!
//! A row is drawn with chance importance / threshold, or for certain above the threshold. Rows are
//! only counted, in narrow ranges of importance, so their order cannot matter.

use std::ops::Add;

use serde::{Deserialize, Serialize};

/// An importance is known by its exponent and the first five bits of its fraction.
const DROPPED_BITS: u32 = 52 - 5;
/// The ranges run from 2⁻⁶⁴ to 2¹⁶.
const FIRST: u64 = (1023 - 64) << 5;
const N_RANGES: usize = 80 << 5;

#[derive(Serialize, Deserialize)]
pub struct Importances(Vec<u64>);

impl Default for Importances {
    fn default() -> Self {
        Self(vec![0; N_RANGES])
    }
}

impl Importances {
    /// Zero marks a row that does not train.
    pub fn count(&mut self, importances: &[f64]) {
        for importance in importances.iter().filter(|&&importance| importance > 0.0) {
            let range = (importance.to_bits() >> DROPPED_BITS).saturating_sub(FIRST);
            self.0[(range as usize).min(N_RANGES - 1)] += 1;
        }
    }

    /// The threshold at which `share` of the rows are expected, to within 2%.
    pub fn threshold(&self, share: f64) -> f64 {
        let middle = |range: usize| {
            f64::from_bits((FIRST + range as u64) << DROPPED_BITS | 1 << (DROPPED_BITS - 1))
        };
        let mut certain = self.0.iter().sum::<u64>() as f64;
        let (wanted, mut below, mut threshold) = (share * certain, 0.0, 0.0);
        for (range, &count) in self.0.iter().enumerate().filter(|&(_, &count)| count > 0) {
            if certain < wanted && threshold <= middle(range) {
                break;
            }
            below += count as f64 * middle(range);
            certain -= count as f64;
            threshold = below / (wanted - certain);
        }
        threshold
    }
}

impl Add for Importances {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count += more);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::random::Key;

    #[test]
    fn the_expected_share_is_that_asked_for() {
        for power in [0, 1, 3, 9] {
            let draw = |row| Key::new(1).uniform(row).powi(power).max(1e-12) / 1000.0;
            let importances: Vec<f64> = (0..1000).map(draw).collect();
            let mut counts = Importances::default();
            counts.count(&importances);
            for share in [0.01, 0.2, 0.5, 0.95] {
                let threshold = counts.threshold(share);
                let expected: f64 =
                    importances.iter().map(|size| (size / threshold).min(1.0)).sum();
                assert!((expected / 1000.0 / share - 1.0).abs() < 0.02, "{power} {share}");
            }
        }
    }
}
