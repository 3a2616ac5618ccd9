//! A weighted quantile sketch that merges exactly.
//!
//! A sketch holds a column's distinct values, until they outnumber the bins, and the multiset of
//! (value, integer weight) over a sample of rows. A hash of its global number decides whether a row
//! is sampled, so any split of the rows, merged in any order, holds the same multiset, and the
//! edges depend on nothing else.
//!
//! # Rank error
//!
//! Up to S = 2¹⁷ rows of positive weight, every row is kept, and the only error is that each weight
//! is rounded up to a multiple of at most 2⁻⁴⁰ of the largest. Beyond that, with W the total weight,
//! a row of weight w is kept with probability min(1, w/τ) and then weighs max(w, τ), where τ ≤ W/S
//! (threshold sampling: Duffield, Lund and Thorup). The weight below any value is then estimated
//! without bias, with variance at most W²/S. By Bernstein's maximal inequality, under any weights
//! that do not depend on the hash, it is within **0.015 W at every value at once**, except with
//! probability below 10⁻⁶. The usual error is a fifth of that.
//!
//! W includes the rows where the value is zero or missing, so a sample may hold too few of the
//! other values to fill the bins. Up to S of them are then gathered by an [`ExactPass`].

mod cuts;
mod exact_pass;
mod ranks;
mod sampling;
mod stored;
mod tally;
#[cfg(test)]
mod tests;

pub use exact_pass::ExactPass;
pub use sampling::{SketchSampling, TileWeights};
pub use stored::StoredSketcher;

use serde::{Deserialize, Serialize};

use ranks::{Ranks, WeightedValues};
use tally::Tally;

/// The number of codes in a byte.
pub const BYTE_CODES: usize = 256;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sketch {
    max_bin: usize,
    /// Every value seen, with its weight in the sample, until there are more than `max_bin`.
    distinct: Option<Tally>,
    /// The sample from then on.
    sample: WeightedValues,
    /// Kept up only once `distinct` is gone, which records NaN itself.
    has_missing: bool,
}

impl Sketch {
    pub fn new(max_bin: usize) -> Self {
        Self {
            max_bin,
            distinct: Some(Tally::new()),
            sample: WeightedValues::default(),
            has_missing: false,
        }
    }

    /// Adds the values of the rows that `rows` describes. At most `room` are expected in the sample.
    pub fn add(&mut self, values: &[f64], rows: &TileWeights, room: usize) {
        let mut tallied = 0;
        if let Some(distinct) = &mut self.distinct {
            tallied = distinct
                .add_until(self.max_bin, values, &rows.in_sample, |row| rows.units[row] > 0);
            if distinct.n_values() <= self.max_bin {
                return;
            }
            self.give_up_distinct();
            self.sample.reserve(room, rows.uniform);
        }
        self.has_missing = self.has_missing || rows.any_missing(values);
        let sampled =
            &rows.sampled[rows.sampled.partition_point(|&row| usize::from(row) < tallied)..];
        let sampled = sampled.iter().map(|&row| usize::from(row));
        if rows.uniform && rows.sampled.len() == values.len() {
            self.sample.unit.extend_from_slice(&values[tallied..]);
        } else if rows.uniform {
            self.sample.unit.extend(sampled.map(|row| values[row]));
        } else {
            self.sample.weighted.extend(sampled.map(|row| (values[row], rows.in_sample[row])));
        }
    }

    /// Adds a value of positive weight, given its weight in the sample.
    fn add_one(&mut self, value: f64, in_sample: u64) {
        match &mut self.distinct {
            Some(distinct) => {
                distinct.add(value, in_sample);
                if distinct.n_values() > self.max_bin {
                    self.give_up_distinct();
                }
            }
            None => {
                self.has_missing |= value.is_nan();
                self.sample.weighted.extend((in_sample > 0).then_some((value, in_sample)));
            }
        }
    }

    pub fn merge(&mut self, mut other: Self) {
        if let (Some(ours), Some(theirs)) = (&mut self.distinct, &other.distinct) {
            theirs.entries().for_each(|(value, weight)| ours.add(value, weight));
            if ours.n_values() > self.max_bin {
                self.give_up_distinct();
            }
            return;
        }
        self.give_up_distinct();
        other.give_up_distinct();
        self.has_missing |= other.has_missing;
        self.sample.unit.append(&mut other.sample.unit);
        self.sample.weighted.append(&mut other.sample.weighted);
    }

    /// The increasing edges of at most `max_bin` bins.
    pub fn edges(&self) -> Vec<f64> {
        match &self.distinct {
            Some(distinct) => between_all(distinct.entries().map(|(value, _)| value).collect()),
            None => cut(&self.sample, self.n_bins()),
        }
    }

    /// An exact pass to run, if `edges` leave bins unused though there are values for more.
    pub fn exact_pass_if_short(&self, edges: &[f64]) -> Option<ExactPass> {
        let is_short = self.distinct.is_none() && edges.len() + 1 < self.n_bins();
        is_short.then(|| ExactPass::new(self.n_bins()))
    }

    /// The bins of a sampled column, which leave a missing value's code within a byte.
    fn n_bins(&self) -> usize {
        self.max_bin - usize::from(self.has_missing && self.max_bin == BYTE_CODES)
    }

    fn give_up_distinct(&mut self) {
        if let Some(distinct) = self.distinct.take() {
            self.has_missing |= distinct.has_missing();
            self.sample.weighted.extend(distinct.entries().filter(|&(_, weight)| weight > 0));
        }
    }
}

/// Gives each distinct value a bin.
fn between_all(mut values: Vec<f64>) -> Vec<f64> {
    values.retain(|value| !value.is_nan());
    values.sort_unstable_by(f64::total_cmp);
    values.dedup();
    values.windows(2).map(|pair| edge_between(pair[0], pair[1])).collect()
}

fn cut(sample: &WeightedValues, n_bins: usize) -> Vec<f64> {
    let gaps = cuts::choose(&mut Ranks::new(sample), n_bins as u64);
    gaps.into_iter().map(|[low, high]| edge_between(low, high)).collect()
}

/// The midpoint, or `high` where that would not lie above `low`.
pub(in crate::data) fn edge_between(low: f64, high: f64) -> f64 {
    let middle = low.midpoint(high);
    // Midway between 10.00 and 10.02 is 10.01, not the number after it, which is the same in 32 bits.
    let decimal = (middle * 1e6).round() / 1e6;
    let is_slip = (decimal - middle).abs() <= 2.0 * f64::EPSILON * low.abs().max(high.abs());
    let middle = if is_slip && middle.is_finite() && low < decimal && decimal < high {
        decimal
    } else {
        middle
    };
    if middle > low { middle + 0.0 } else { high }
}
