//! The rows that one tree is grown on, in fixed point, and the statistics of any set of them.

use std::f64::consts::LOG2_E;

use super::impurity::{Impurity, ImpurityScoring};
use crate::data::Targets;
use crate::error::{Error, Result};
use crate::kernels::cell::Pair;
use crate::kernels::math::{exponent, ln, power_of_two, round_to_int};
use crate::runtime::Workers;

/// What a tree is fitted to.
#[derive(Clone, Copy)]
pub struct Outcomes<'a> {
    pub impurity: Impurity,
    pub targets: Targets<'a>,
    /// Zero for numeric targets.
    pub n_classes: usize,
    /// A row of weight 0 is left out. At least one is positive.
    pub weights: Option<&'a [f64]>,
    /// For Poisson targets. Positive wherever the target is.
    pub exposure: Option<&'a [f64]>,
}

/// A node's training rows, summed up.
#[derive(Clone, Copy, Debug)]
pub struct Facts<'a> {
    /// Their weight; in a Poisson tree, their weighted exposure.
    pub cover: f64,
    /// For each unit of cover: the Gini index, entropy in bits, error, variance or deviance.
    pub impurity: f64,
    /// The share of each class, or the one mean or rate. A rate is shrunk as rpart shrinks it.
    pub values: &'a [f64],
}

/// [`Facts`] without their values.
#[derive(Clone, Copy)]
pub struct NodeSummary {
    pub cover: f64,
    pub impurity: f64,
    pub is_pure: bool,
}

pub struct Sample<'a> {
    outcomes: Outcomes<'a>,
    pub scoring: ImpurityScoring,
    /// For every row. Only a row that is left out has no weight.
    pub cells: Vec<Pair>,
    weight_unit: f64,
    amount_unit: f64,
    /// The weighted mean target, or the overall rate.
    mean: f64,
}

/// The binary places at which magnitudes that add up to `total` stay below 2⁵¹.
fn places(total: f64) -> i64 {
    (49 - exponent(total)).min(1000)
}

impl<'a> Outcomes<'a> {
    #[inline(always)]
    fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    #[inline(always)]
    fn exposure(&self, row: usize) -> f64 {
        self.exposure.map_or(1.0, |exposure| exposure[row])
    }
}

impl<'a> Sample<'a> {
    pub fn new(outcomes: Outcomes<'a>, workers: Workers) -> Result<Self> {
        let n_rows = outcomes.targets.n_rows();
        let cover = |row: usize| outcomes.weight(row) * outcomes.exposure(row);
        let total_cover = workers.sum_spans(n_rows, |rows| rows.map(cover).sum());
        let weight_scale = power_of_two(places(total_cover));
        let weight = |row: usize| {
            round_to_int(cover(row) * weight_scale).max(i64::from(outcomes.weight(row) > 0.0))
        };
        let scoring = ImpurityScoring::new(outcomes.impurity, outcomes.n_classes);

        let (mut mean, mut total_amount, mut amount_scale) = (0.0, 0.0, weight_scale);
        let cells = match outcomes.targets {
            Targets::Classes(classes) => {
                let cell = |row: usize| {
                    let factor = if scoring.sums_pairs() { weight(row) } else { 1 };
                    Pair { hessian: weight(row), gradient: i64::from(classes[row]) * factor }
                };
                workers.collect(n_rows, cell)
            }
            Targets::Values(columns) => {
                let values = columns.column(0);
                let weighted = |row: usize| outcomes.weight(row) * values[row];
                mean = workers.sum_spans(n_rows, |rows| rows.map(weighted).sum()) / total_cover;
                // Centring leaves the gains of squared error alone, and keeps their digits.
                let centre = if outcomes.impurity == Impurity::Poisson { 0.0 } else { mean };
                let amount = |row: usize| outcomes.weight(row) * (values[row] - centre);
                total_amount =
                    workers.sum_spans(n_rows, |rows| rows.map(amount).map(f64::abs).sum());
                amount_scale = power_of_two(places(total_amount));
                workers.collect(n_rows, |row| Pair {
                    hessian: weight(row),
                    gradient: round_to_int(amount(row) * amount_scale),
                })
            }
        };
        if !(total_cover > 0.0
            && total_cover.is_finite()
            && (total_amount / total_cover * total_amount).is_finite())
        {
            return Err(Error::Value("the targets or weights are too large or too small for 64-bit floats. Rescale them.".into()));
        }
        Ok(Self {
            outcomes,
            scoring,
            cells,
            weight_unit: 1.0 / weight_scale,
            amount_unit: 1.0 / amount_scale,
            mean,
        })
    }

    pub fn n_values(&self) -> usize {
        self.outcomes.n_classes.max(1)
    }

    /// A gain of the criterion, as a fall in cover times impurity.
    pub fn real_gain(&self, gain: f64) -> f64 {
        let gain = gain.max(0.0);
        match self.scoring.impurity {
            Impurity::Gini | Impurity::Error => gain * self.weight_unit,
            Impurity::Entropy => gain * self.weight_unit * LOG2_E,
            Impurity::SquaredError => {
                gain * (self.amount_unit / self.weight_unit) * self.amount_unit
            }
            Impurity::Poisson => gain * self.amount_unit,
        }
    }

    /// Sums up some rows, whose fixed-point sums are `sums`, and pushes their values.
    pub fn summarise(&self, rows: &[u32], sums: &[i64], values: &mut Vec<f64>) -> NodeSummary {
        let rows = rows.iter().map(|&row| row as usize);
        let (value, summary) = match self.scoring.impurity {
            Impurity::SquaredError => self.mean_of(rows),
            Impurity::Poisson => self.rate_of(rows),
            _ if self.scoring.sums_pairs() => {
                return self.shares(&[sums[0] - sums[1], sums[1]][..self.n_values()], values);
            }
            _ => return self.shares(sums, values),
        };
        values.push(value);
        summary
    }

    fn shares(&self, counts: &[i64], values: &mut Vec<f64>) -> NodeSummary {
        let weight: i64 = counts.iter().sum();
        let first = values.len();
        values.extend(counts.iter().map(|&count| count as f64 / weight as f64));
        let shares = values[first..].iter().copied();
        let impurity = match self.scoring.impurity {
            Impurity::Gini => shares.map(|share| share * (1.0 - share)).sum(),
            Impurity::Entropy => {
                let terms = shares.filter(|&share| share > 0.0).map(|share| share * ln(share));
                0.0 - terms.sum::<f64>() * LOG2_E
            }
            _ => 1.0 - shares.fold(0.0, f64::max),
        };
        let cover = weight as f64 * self.weight_unit;
        NodeSummary { cover, impurity, is_pure: counts.contains(&weight) }
    }

    /// Works from the floats, about the first of them, so that equal targets give that very value.
    fn mean_of(&self, rows: impl Iterator<Item = usize> + Clone) -> (f64, NodeSummary) {
        let targets = self.outcomes.targets.values();
        let first = rows.clone().next().map_or(0.0, |row| targets[row]);
        let (mut cover, mut sum, mut squares, mut is_pure) = (0.0, 0.0, 0.0, true);
        for row in rows {
            let (weight, offset) = (self.outcomes.weight(row), targets[row] - first);
            cover += weight;
            sum += weight * offset;
            squares += weight * offset * offset;
            is_pure &= offset == 0.0;
        }
        let shift = sum / cover;
        let impurity = (squares / cover - shift * shift).max(0.0);
        (first + shift, NodeSummary { cover, impurity, is_pure })
    }

    fn rate_of(&self, rows: impl Iterator<Item = usize> + Clone) -> (f64, NodeSummary) {
        let targets = self.outcomes.targets.values();
        let (mut cover, mut events, mut saturated) = (0.0, 0.0, 0.0);
        let (mut lowest, mut highest) = (f64::INFINITY, 0f64);
        for row in rows {
            let (weight, exposure, count) =
                (self.outcomes.weight(row), self.outcomes.exposure(row), targets[row]);
            cover += weight * exposure;
            events += weight * count;
            if count > 0.0 {
                saturated += weight * count * ln(count / exposure);
            }
            (lowest, highest) = (lowest.min(count / exposure), highest.max(count / exposure));
        }
        let rate = (events + 1.0) / (cover + 1.0 / self.mean);
        let fitted = if events > 0.0 { events * ln(rate) } else { 0.0 };
        let deviance = 2.0 * (saturated - fitted - events + rate * cover);
        let impurity = if cover > 0.0 { deviance.max(0.0) / cover } else { 0.0 };
        (rate, NodeSummary { cover, impurity, is_pure: lowest >= highest })
    }
}
