//! LambdaMART's derivatives (Burges, 2010), with XGBoost's two normalisations.
//!
//! A row's derivatives depend only on the scores and labels of its own query, as a set. So neither
//! the order of the rows nor the number of threads can change them.

use std::f64::consts::LN_2;

use fearless_simd::{Select, Simd, SimdBase, f64x4};
use rayon::prelude::*;

use super::{Gain, Order, Queries};
use crate::error::Result;
use crate::kernels::cell::Real;
use crate::kernels::math::{exp, ln};
use crate::kernels::vectorised;
use crate::runtime::Monitor;

/// A pair's weight is divided by this plus the gap between its scores.
const LEAST_GAP: f64 = 0.01;
/// Keeps the Hessian of a row in no pair positive.
const LEAST_HESSIAN: f64 = 1e-16;
/// Scores this far below the best have odds that a float no longer tells apart.
const WIDEST_SPREAD: f64 = 300.0;
/// A row's pairs are summed in this many interleaved parts, whatever the width of the vectors.
const LANES: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Pairs {
    /// With a gain, a pair counts by the change in NDCG if its rows swapped. Without, all are equal.
    pub ndcg: Option<Gain>,
    /// A pair counts only if one of its rows is in this many first places.
    pub truncation: usize,
}

/// One query's rows, best score first. The columns are padded to whole lanes.
#[derive(Default)]
struct List {
    order: Order,
    rows: Vec<u32>,
    scores: Vec<f64>,
    /// e^(score − best score), so that a pair needs no exponential of its own.
    odds: Vec<f64>,
    gains: Vec<f64>,
    /// They fall from place to place, and are 0 in the padding.
    discounts: Vec<f64>,
    gradients: Vec<f64>,
    hessians: Vec<f64>,
    /// The derivatives of each top row from its pairs with lower rows. They are added last, since
    /// a vector that is loaded just after one of its lanes is stored has to wait.
    from_below: Vec<[f64; 2]>,
}

impl Pairs {
    /// Writes the unweighted derivatives of every row that is in a query.
    pub fn derivatives(
        self,
        queries: &Queries,
        scores: &[f64],
        labels: &[f64],
        gradients: &mut [f64],
        hessians: &mut [f64],
        monitor: &Monitor,
    ) -> Result<()> {
        // Boxed, since the fold moves it once for each query.
        let start = || Box::new((List::default(), Vec::new()));
        let parts = queries.par_iter().try_fold(start, |mut part, rows| {
            monitor.check()?;
            let (list, found) = &mut *part;
            let top = &queries.discounts()[..self.truncation.min(rows.len())];
            let unit = self.ndcg.map_or(1.0, |gain| 1.0 / gain.ideal(rows, labels, top));
            list.arrange(self, rows, scores, labels, queries.discounts());
            list.differentiate(self, unit, monitor)?;
            list.emit(found);
            Ok(part)
        });
        let parts = parts.map(|part| part.map(|part| part.1)).collect::<Result<Vec<_>>>()?;
        for (row, gradient, hessian) in parts.into_iter().flatten() {
            (gradients[row as usize], hessians[row as usize]) = (gradient, hessian);
        }
        Ok(())
    }
}

impl List {
    /// Among equal scores the less relevant row goes first, so a tie is an error to be mended.
    fn arrange(
        &mut self,
        pairs: Pairs,
        rows: &[u32],
        scores: &[f64],
        labels: &[f64],
        discounts: &[f64],
    ) {
        self.rows.clear();
        self.rows.extend(self.order.of(rows, scores).iter().map(|&(_, row)| row));

        let width = rows.len().next_multiple_of(LANES);
        let rows = || self.rows.iter().map(|&row| row as usize);
        let gain = pairs.ndcg.unwrap_or(Gain::Linear);
        refill(&mut self.scores, rows().map(|row| scores[row]), width);
        refill(&mut self.gains, rows().map(|row| gain.of(labels[row])), width);
        refill(&mut self.discounts, discounts[..self.rows.len()].iter().copied(), width);
        for column in [&mut self.odds, &mut self.gradients, &mut self.hessians] {
            refill(column, std::iter::empty(), width);
        }
    }

    fn differentiate(&mut self, pairs: Pairs, unit: f64, monitor: &Monitor) -> Result<()> {
        let n_rows = self.rows.len();
        if self.gains[..n_rows].iter().all(|&gain| gain == self.gains[0]) {
            return Ok(());
        }
        let top = pairs.truncation.min(n_rows);
        let spread = self.scores[0] - self.scores[n_rows - 1];
        let shape = Shape {
            least_gap: if spread > 0.0 { LEAST_GAP } else { 1.0 },
            unit,
            is_wide: spread > WIDEST_SPREAD,
        };
        let pull = match pairs.ndcg {
            Some(_) => vectorised!(simd => self.add_pairs::<_, true>(simd, top, shape, monitor)),
            None => vectorised!(simd => self.add_pairs::<_, false>(simd, top, shape, monitor)),
        }?;
        // A query with many wrong pairs counts by the logarithm of their pull, not by its size.
        let damping = if pull > 1e-9 { ln(1.0 + pull) / (pull * LN_2) } else { 1.0 / LN_2 };
        for value in self.gradients.iter_mut().chain(&mut self.hessians) {
            *value *= damping;
        }
        Ok(())
    }

    /// Pairs each of the first `top` rows with every row below it. Returns the sum of the sizes of
    /// all the terms added to the gradients.
    #[inline(always)]
    fn add_pairs<S: Simd, const NDCG: bool>(
        &mut self,
        simd: S,
        top: usize,
        shape: Shape,
        monitor: &Monitor,
    ) -> Result<f64> {
        let (zero, one) = (f64x4::splat(simd, 0.0), f64x4::splat(simd, 1.0));
        let mut pulls = zero;
        self.from_below.clear();
        for upper in 0..top {
            monitor.check()?;
            // Where scores are far apart, odds are taken against the upper row, so they stay in
            // range.
            if shape.is_wide || upper == 0 {
                let best = self.scores[upper];
                for (odds, score) in self.odds.iter_mut().zip(&self.scores) {
                    *odds = exp((score - best).clamp(-WIDEST_SPREAD, 0.0));
                }
            }
            let score = f64x4::splat(simd, self.scores[upper]);
            let odds = f64x4::splat(simd, self.odds[upper]);
            let gain = f64x4::splat(simd, self.gains[upper]);
            let discount = f64x4::splat(simd, self.discounts[upper]);
            let (mut gradient, mut hessian) = (zero, zero);
            let (first, end) = ((upper + 1) / LANES, self.scores.len() / LANES);
            let scores = &self.scores.as_chunks::<LANES>().0[first..end];
            let other_odds = &self.odds.as_chunks::<LANES>().0[first..end];
            let gains = &self.gains.as_chunks::<LANES>().0[first..end];
            let discounts = &self.discounts.as_chunks::<LANES>().0[first..end];
            let gradients = &mut self.gradients.as_chunks_mut::<LANES>().0[first..end];
            let hessians = &mut self.hessians.as_chunks_mut::<LANES>().0[first..end];
            for at in 0..end - first {
                let lower_odds = f64x4::load_array(simd, other_odds[at]);
                let lower_discount = f64x4::load_array(simd, discounts[at]);
                let surplus = gain - f64x4::load_array(simd, gains[at]);
                let stake = if NDCG {
                    (surplus * (discount - lower_discount)).abs() * shape.unit
                } else {
                    surplus.simd_ne(zero).select(one, zero)
                };
                let is_paired = lower_discount.simd_lt(discount) & lower_discount.simd_gt(zero);
                let total = odds + lower_odds;
                let gap = (score - f64x4::load_array(simd, scores[at])).abs() + shape.least_gap;
                let factor = is_paired.select(stake, zero) / (gap * total * total);
                // The chance of the wrong order, with the sign of the upper row's gradient.
                let slope = factor * total * surplus.simd_gt(zero).select(-lower_odds, odds);
                let curvature = factor * 2.0 * odds * lower_odds;
                gradient += slope;
                hessian += curvature;
                pulls += slope.abs();
                gradients[at] = (f64x4::load_array(simd, gradients[at]) - slope).to_array();
                hessians[at] = (f64x4::load_array(simd, hessians[at]) + curvature).to_array();
            }
            self.from_below.push([total_of(gradient.to_array()), total_of(hessian.to_array())]);
        }
        for (upper, [gradient, hessian]) in self.from_below.iter().enumerate() {
            self.gradients[upper] += gradient;
            self.hessians[upper] += hessian;
        }
        Ok(2.0 * total_of(pulls.to_array()))
    }

    /// Rows of one score and one gain could stand in each other's places, so they share the mean.
    fn emit(&self, found: &mut Vec<(u32, f64, f64)>) {
        let (mut start, n_rows) = (0, self.rows.len());
        for end in 1..=n_rows {
            let is_twin = end < n_rows
                && (self.scores[end] == self.scores[start])
                    & (self.gains[end] == self.gains[start]);
            if !is_twin {
                let [gradient, hessian] = [&self.gradients, &self.hessians]
                    .map(|values| values[start..end].iter().sum::<f64>() / (end - start) as f64);
                let hessian = hessian.greater(LEAST_HESSIAN);
                found.extend(self.rows[start..end].iter().map(|&row| (row, gradient, hessian)));
                start = end;
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Shape {
    least_gap: f64,
    /// One over the ideal discounted gain.
    unit: f64,
    /// Whether the scores spread over more than [`WIDEST_SPREAD`].
    is_wide: bool,
}

#[inline(always)]
fn total_of([a, b, c, d]: [f64; LANES]) -> f64 {
    (a + b) + (c + d)
}

fn refill(column: &mut Vec<f64>, values: impl Iterator<Item = f64>, width: usize) {
    column.clear();
    column.extend(values);
    column.resize(width, 0.0);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::random::Key;

    fn derive(pairs: Pairs, scores: &[f64], labels: &[f64]) -> [Vec<f64>; 2] {
        let [mut gradients, mut hessians] = [0, 1].map(|_| vec![0.0; scores.len()]);
        let queries = Queries::new(&vec![0; scores.len()], labels, None);
        pairs
            .derivatives(
                &queries,
                scores,
                labels,
                &mut gradients,
                &mut hessians,
                &Monitor::default(),
            )
            .unwrap();
        [gradients, hessians]
    }

    /// One pair at a time. The scores must be distinct and falling.
    fn naive(pairs: Pairs, scores: &[f64], labels: &[f64]) -> [Vec<f64>; 2] {
        let (n, discount) = (scores.len(), |place: usize| 1.0 / (place as f64 + 2.0).log2());
        let gains: Vec<f64> = labels.iter().map(|label| label.exp2() - 1.0).collect();
        let mut best = gains.clone();
        best.sort_by(|a, b| b.total_cmp(a));
        let ideal: f64 = (0..pairs.truncation.min(n)).map(|i| best[i] * discount(i)).sum();
        let (mut gradients, mut hessians, mut pull) = (vec![0.0; n], vec![0.0; n], 0.0);
        for i in 0..pairs.truncation.min(n) {
            for j in (i + 1..n).filter(|&j| labels[i] != labels[j]) {
                let (high, low) = if labels[i] > labels[j] { (i, j) } else { (j, i) };
                let swap = ((gains[i] - gains[j]) * (discount(i) - discount(j))).abs() / ideal;
                let weight = pairs.ndcg.map_or(1.0, |_| swap) / (scores[i] - scores[j] + 0.01);
                let wrong = 1.0 / (1.0 + (scores[high] - scores[low]).exp());
                gradients[high] -= weight * wrong;
                gradients[low] += weight * wrong;
                hessians[high] += 2.0 * weight * wrong * (1.0 - wrong);
                hessians[low] += 2.0 * weight * wrong * (1.0 - wrong);
                pull += 2.0 * weight * wrong;
            }
        }
        let damping = if pull > 0.0 { pull.ln_1p() / LN_2 / pull } else { 1.0 };
        [gradients, hessians].map(|values| values.iter().map(|value| value * damping).collect())
    }

    #[test]
    fn the_vector_loop_agrees_with_one_pair_at_a_time() {
        for seed in 0..400 {
            let (key, n) = (Key::new(seed), 1 + seed % 23);
            let scale = [3.0, 0.01, 5000.0][seed as usize % 3];
            let mut scores: Vec<f64> = (0..n).map(|i| (key.uniform(i) - 0.7) * scale).collect();
            scores.sort_by(|a, b| b.total_cmp(a));
            let labels: Vec<f64> = (0..n).map(|i| (key.uniform(99 + i) * 4.0).floor()).collect();
            let ndcg = (seed % 2 == 0).then_some(Gain::Exponential);
            let pairs = Pairs { ndcg, truncation: [1, 5, 32, 2, 8][seed as usize % 5] };
            let (fast, slow) = (derive(pairs, &scores, &labels), naive(pairs, &scores, &labels));
            for (fast, slow) in fast.concat().iter().zip(slow.concat()) {
                assert!((fast - slow).abs() < 1e-7, "seed {seed}: {fast} is not {slow}");
            }
        }
    }
}
