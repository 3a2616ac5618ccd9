//! The weights of the rows, which add up to 1.

use crate::kernels::cell::Real;
use crate::kernels::math::{exp, ln};
use crate::kernels::vectorised;
use crate::runtime::Workers;
use crate::runtime::random::Key;
use crate::tree::fixed_point::peak;

/// No weight shrinks below this, so a row is never lost to underflow and can be boosted again.
const LEAST: f64 = 1e-150;
/// Sums run in this many lanes on every processor, which fixes their order.
const LANES: usize = 8;

pub struct RowWeights<'a> {
    weights: Vec<f64>,
    workers: Workers<'a>,
}

impl<'a> RowWeights<'a> {
    pub fn new(given: Option<&[f64]>, n_rows: usize, workers: Workers<'a>) -> Self {
        let mut weights = given.map_or_else(|| vec![1.0; n_rows], <[f64]>::to_vec);
        let largest = peak(&weights);
        weights.iter_mut().for_each(|weight| *weight /= largest);
        let total = workers.sum_spans(n_rows, |rows| total_of(&weights[rows]));
        let mut weights = Self { weights, workers };
        weights.normalise(total);
        weights
    }

    pub fn as_slice(&self) -> &[f64] {
        &self.weights
    }

    pub fn mean_of(&self, values: &[f64]) -> f64 {
        self.workers.sum_spans(values.len(), |rows| {
            let (weights, values) = (&self.weights[rows.clone()], &values[rows]);
            vectorised!(sum_by(weights, values, |weight, value| weight * value))
        })
    }

    /// Multiplies missed rows by exp(say) and the rest by exp(−say), then normalises. `missed` is
    /// 1 or 0 for each row.
    pub fn boost_misses(&mut self, missed: &[f64], say: f64) {
        // Both are divided by the larger, so that no say can overflow.
        let (wrong, right) = (exp(say - say.abs()), exp(-say - say.abs()));
        self.multiply(missed, |missed| if missed > 0.0 { wrong } else { right });
    }

    /// Multiplies each row by exp(2·say·loss), then normalises. The say is positive.
    pub fn boost_losses(&mut self, losses: &[f64], say: f64) {
        let largest = peak(losses);
        self.multiply(losses, |loss| exp(2.0 * say * (loss - largest)));
    }

    /// How often each row comes up in as many draws, by weight, as there are rows with any.
    pub fn draw(&self, key: Key) -> Vec<f64> {
        // Running sums of exponential gaps are uniform draws in order, so one pass places them.
        let mut gaps = vec![0.0; self.weights.iter().filter(|&&weight| weight > 0.0).count() + 1];
        vectorised!(for (index, gap) in gaps.iter_mut().enumerate() {
            *gap = -ln(1.0 - key.uniform(index as u64));
        });
        let span: f64 = gaps.iter().sum();
        let last = self.weights.iter().rposition(|&weight| weight > 0.0).unwrap_or(0);
        let mut counts = vec![0.0; self.weights.len()];
        let (mut row, mut reach, mut position) = (0, self.weights[0], 0.0);
        for gap in &gaps[1..] {
            position += gap / span;
            while reach <= position && row < last {
                row += 1;
                reach += self.weights[row];
            }
            counts[row] += 1.0;
        }
        counts
    }

    #[inline(always)]
    fn multiply(&mut self, values: &[f64], factor: impl Fn(f64) -> f64 + Sync) {
        let totals = self.workers.change_spans(&mut self.weights, |rows, weights| {
            vectorised!(for (weight, &value) in weights.iter_mut().zip(&values[rows]) {
                let least = if *weight > 0.0 { LEAST } else { 0.0 };
                *weight = (*weight * factor(value)).greater(least);
            });
            total_of(weights)
        });
        self.normalise(totals.into_iter().sum());
    }

    fn normalise(&mut self, total: f64) {
        let scale = 1.0 / total;
        self.workers.change_spans(&mut self.weights, |_, weights| {
            vectorised!(for weight in weights.iter_mut() {
                *weight *= scale;
            });
        });
    }
}

fn total_of(weights: &[f64]) -> f64 {
    vectorised!(sum_by(weights, weights, |weight, _| weight))
}

#[inline(always)]
fn sum_by(weights: &[f64], values: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((weights, last_weights), (values, last_values)) =
        (weights.as_chunks::<LANES>(), values.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (weights, values) in weights.iter().zip(values) {
        for lane in 0..LANES {
            sums[lane] += term(weights[lane], values[lane]);
        }
    }
    let rest = last_weights.iter().zip(last_values).map(|(&weight, &value)| term(weight, value));
    sums.into_iter().chain(rest).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missed_rows_come_to_hold_half_the_weight() {
        let mut weights = RowWeights::new(None, 11, Workers::Inline);
        let missed: Vec<f64> = (0..11).map(|row| f64::from(row == 9)).collect();
        weights.boost_misses(&missed, 10f64.ln() / 2.0);
        assert!((weights.mean_of(&missed) - 0.5).abs() < 1e-15);
        assert!((weights.as_slice()[0] - 0.05).abs() < 1e-15);
    }

    #[test]
    fn draws_follow_the_weights() {
        let given: Vec<f64> = (0..30_000).map(|row| [0.0, 1.0, 3.0, 0.0][row % 4]).collect();
        let counts = RowWeights::new(Some(&given), given.len(), Workers::Inline).draw(Key::new(0));
        let drawn = [0, 1, 2, 3].map(|kind| counts[kind..].iter().step_by(4).sum::<f64>());
        assert_eq!((drawn[0], drawn[1] + drawn[2], drawn[3]), (0.0, 15_000.0, 0.0));
        assert!((drawn[1] - 3_750.0).abs() < 200.0, "{drawn:?}");
    }
}
