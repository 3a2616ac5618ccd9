//! The exact pass, for a column whose sample was too thin to fill its bins, as when nearly every
//! value is zero or missing. The other values are then few enough to keep them all.

use serde::{Deserialize, Serialize};

use super::ranks::WeightedValues;
use super::sampling::SAMPLE_ROWS;

#[derive(Serialize, Deserialize)]
pub struct ExactPass {
    n_bins: usize,
    zeros: u64,
    others: Vec<(f64, u64)>,
}

impl ExactPass {
    pub(super) fn new(n_bins: usize) -> Self {
        Self { n_bins, zeros: 0, others: Vec::new() }
    }

    #[inline]
    pub fn add(&mut self, value: f64, units: u64) {
        if value == 0.0 {
            self.zeros += units;
        } else if units > 0 && !value.is_nan() && !self.has_failed() {
            self.others.push((value, units));
        }
    }

    pub fn merged(mut self, other: Self) -> Self {
        self.zeros += other.zeros;
        self.others.extend(other.others);
        self.others.truncate(SAMPLE_ROWS as usize + 1);
        self
    }

    /// Whether the values proved too many, so that the sample's edges must stand.
    pub fn has_failed(&self) -> bool {
        self.others.len() as u64 > SAMPLE_ROWS
    }

    pub fn edges(mut self) -> Option<Vec<f64>> {
        if self.has_failed() {
            return None;
        }
        self.others.extend((self.zeros > 0).then_some((0.0, self.zeros)));
        Some(super::cut(&WeightedValues { unit: Vec::new(), weighted: self.others }, self.n_bins))
    }
}
