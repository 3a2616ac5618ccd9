//! The quantiles of a column's finite values, estimated from a sample.

use crate::data::Background;
use crate::runtime::random::Key;

const MOST_VALUES: usize = 1 << 15;

pub struct Quantiles {
    sorted: Vec<f64>,
}

impl Quantiles {
    pub fn of(values: &[f64]) -> Self {
        Self::of_sample(values, MOST_VALUES)
    }

    pub fn of_sample(values: &[f64], most: usize) -> Self {
        // Adding zero turns −0 into 0, as a sparse matrix does.
        let sample = sample_indices(values.len(), most).map(|at| values[at] + 0.0);
        let mut sorted: Vec<f64> = sample.filter(|value| value.is_finite()).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        Self { sorted }
    }

    pub fn len(&self) -> usize {
        self.sorted.len()
    }

    /// Zero if there are no values.
    pub fn quantile(&self, share: f64) -> f64 {
        let place = (share * self.len().saturating_sub(1) as f64).round() as usize;
        self.sorted.get(place).copied().unwrap_or(0.0)
    }

    /// The range without `tail` of the values, and at least one, at each end. If that would leave
    /// a single value, it is the whole range.
    pub fn bounds(&self, tail: f64) -> [f64; 2] {
        let tail = tail.max(1.0 / self.len().max(1) as f64);
        let [low, high] = [tail, 1.0 - tail].map(|share| self.quantile(share));
        if low < high { [low, high] } else { self.range() }
    }

    pub fn range(&self) -> [f64; 2] {
        [0.0, 1.0].map(|share| self.quantile(share))
    }

    pub fn distinct(&self) -> Vec<f64> {
        let mut distinct = self.sorted.clone();
        distinct.dedup();
        distinct
    }

    /// The edges between at most this many buckets of about equal size.
    pub fn edges(&self, n_buckets: usize) -> Vec<f64> {
        let edge = |bucket: usize| self.quantile(bucket as f64 / n_buckets as f64);
        let mut edges: Vec<f64> = (1..n_buckets).map(edge).collect();
        edges.dedup();
        edges
    }
}

/// A source's part of a [`Background`]. A level, or a missing value, fills as much of it as of the
/// column.
pub fn typical(values: &[f64]) -> [f64; Background::SIZE] {
    let sample = sample_indices(values.len(), 64 * Background::SIZE).map(|at| values[at] + 0.0);
    let mut sorted = Vec::from_iter(sample.map(|x| if x.is_nan() { f64::NAN } else { x }));
    sorted.sort_unstable_by(f64::total_cmp);
    let middle = |at| (2 * at + 1) * sorted.len() / (2 * Background::SIZE);
    std::array::from_fn(|at| sorted.get(middle(at)).copied().unwrap_or(f64::NAN))
}

/// A systematic sample of at most `most` indices below `len`: one from each equal stretch, at a
/// random offset so that it follows no cycle in the rows.
pub fn sample_indices(len: usize, most: usize) -> impl Iterator<Item = usize> {
    let (count, key) = (len.min(most), Key::new(0));
    (0..count).map(move |at| {
        let [start, end] = [at, at + 1].map(|at| at * len / count);
        start + key.below(at as u64, end - start)
    })
}
