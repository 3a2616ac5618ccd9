//! The rows of the segment that a pass is visiting, with their targets.

use std::borrow::Cow;
use std::ops::{Add, Range};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::data::{BinnedColumn, FloatColumns, Table, TargetTotals, Targets};
use crate::kernels::math::{exponent, power_of_two};
use crate::loss::GeometricMean;

/// Whole weights are rounded as repeated rows would be, up to this total.
const MAX_REPEATS: f64 = (1 << 20) as f64;

/// Rows are numbered from the segment's first, and cut into blocks for the threads.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// The first row's number among all rows, which random draws go by.
    pub first_row: u64,
    pub n_rows: usize,
    pub block_rows: usize,
    /// The raw values, where they are in memory.
    pub table: Option<&'a Table>,
    /// Only those that the pass asked for hold these rows' codes.
    pub columns: &'a [BinnedColumn],
    pub targets: Targets<'a>,
    pub weights: Option<&'a [f64]>,
    pub offsets: Option<FloatColumns<'a>>,
}

impl<'a> Rows<'a> {
    pub fn weights_of(&self, rows: Range<usize>) -> Option<&'a [f64]> {
        self.weights.map(|weights| &weights[rows])
    }

    pub fn weight_of(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// Some of an output's scores, with their offsets. The two are stored apart, so that scores
    /// add up exactly as a model's raw predictions do.
    pub fn shifted<'s>(
        &self,
        output: usize,
        scores: &'s [f64],
        rows: Range<usize>,
    ) -> Cow<'s, [f64]> {
        let scores = &scores[rows.clone()];
        self.offsets.map_or(Cow::Borrowed(scores), |offsets| {
            scores
                .iter()
                .zip(&offsets.for_output(output)[rows])
                .map(|(score, offset)| score + offset)
                .collect()
        })
    }

    /// Calls `read` with every output's scores for some rows, offsets included.
    pub fn with_shifted<T>(
        &self,
        scores: &[&[f64]],
        rows: Range<usize>,
        read: impl FnOnce(&[&[f64]]) -> T,
    ) -> T {
        let shift = |output| self.shifted(output, scores[output], rows.clone());
        let shifted: Vec<_> = (0..scores.len()).map(shift).collect();
        read(&shifted.iter().map(AsRef::as_ref).collect::<Vec<_>>())
    }

    #[inline]
    pub fn residual(&self, output: usize, row: usize, score: f64) -> f64 {
        let offset = self.offsets.map_or(0.0, |offsets| offsets.for_output(output)[row]);
        self.targets.columns().for_output(output)[row] - (score + offset)
    }

    /// The weighted geometric mean of the sizes of the residuals that are not zero.
    pub fn typical_residual(&self, output: usize, scores: &[f64]) -> GeometricMean {
        let of_block = |rows: Range<usize>| {
            let mut mean = GeometricMean::default();
            rows.for_each(|row| {
                mean.push(self.residual(output, row, scores[row]), self.weight_of(row))
            });
            mean
        };
        self.blocks().map(of_block).reduce(GeometricMean::default, Add::add)
    }

    pub fn n_blocks(&self) -> usize {
        self.n_rows.div_ceil(self.block_rows)
    }

    pub fn block(&self, index: usize) -> Range<usize> {
        index * self.block_rows..self.n_rows.min((index + 1) * self.block_rows)
    }

    pub fn blocks(&self) -> impl IndexedParallelIterator<Item = Range<usize>> {
        (0..self.n_blocks()).into_par_iter().map(|index| self.block(index))
    }

    pub fn summary(&self) -> RowTotals {
        let of_block = |rows: Range<usize>| {
            TargetTotals::of(self.targets.slice(rows.clone()), self.weights_of(rows))
        };
        let totals = self.blocks().map(of_block).reduce(TargetTotals::default, Add::add);
        let n_targets = self.targets.n_columns();
        let mut summary = RowTotals { totals, n_targets, ..RowTotals::default() };
        for &weight in self.weights.unwrap_or_default().iter().filter(|&&weight| weight > 0.0) {
            summary.n_weighted += 1;
            summary.exponent_sum += exponent(weight);
            summary.has_fraction |= weight.fract() != 0.0;
        }
        summary
    }
}

/// The sums of some rows' targets and weights.
#[derive(Default, Serialize, Deserialize)]
pub struct RowTotals {
    pub totals: TargetTotals,
    pub n_targets: usize,
    /// Of the positive weights, where weights are given.
    n_weighted: i64,
    exponent_sum: i64,
    has_fraction: bool,
}

impl RowTotals {
    /// Whether the rows have weights, and those are counts of repeated rows.
    pub fn are_repeats(&self) -> bool {
        self.n_weighted > 0 && !self.has_fraction && self.totals.weight() <= MAX_REPEATS
    }

    /// The geometric mean of the positive weights, to within a factor of four.
    pub fn typical_weight(&self) -> f64 {
        power_of_two(self.exponent_sum.div_euclid(self.n_weighted.max(1)))
    }

    /// The total weight if the weights are counts, and otherwise the rows of positive weight.
    pub fn observations(&self) -> f64 {
        match self.n_weighted == 0 || self.are_repeats() {
            true => self.totals.weight(),
            false => self.n_weighted as f64,
        }
    }
}

impl Add for RowTotals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            totals: self.totals + other.totals,
            n_targets: self.n_targets.max(other.n_targets),
            n_weighted: self.n_weighted + other.n_weighted,
            exponent_sum: self.exponent_sum + other.exponent_sum,
            has_fraction: self.has_fraction || other.has_fraction,
        }
    }
}
