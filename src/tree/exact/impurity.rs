//! What a split gains, from fixed-point sums.
//!
//! A row is one [`Pair`]. With numbers or two classes it holds a weight and an amount, and sums
//! are pairs too. With more classes it holds a weight and a class, and sums have a place for each.

use serde::Deserialize;

use super::criterion::{Scoring, accumulate_pairs, add_pairs, complement};
use crate::kernels::cell::{Pair, Real};
use crate::kernels::math::{int_to_float, ln};
use crate::kernels::vectorised;

const LANES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Impurity {
    Gini,
    Entropy,
    /// The share of rows outside the commonest class.
    Error,
    SquaredError,
    Poisson,
}

#[derive(Clone, Copy, Debug)]
pub struct ImpurityScoring {
    pub impurity: Impurity,
    /// The integers in a node's sums.
    pub width: usize,
}

/// x·ln(x/of), and 0 at x = 0.
#[inline(always)]
fn x_ln(x: f64, of: f64) -> f64 {
    x * ln(x.greater(f64::MIN_POSITIVE * 1e20) / of)
}

impl ImpurityScoring {
    pub fn new(impurity: Impurity, n_classes: usize) -> Self {
        Self { impurity, width: n_classes.max(2) }
    }

    #[inline(always)]
    pub fn sums_pairs(self) -> bool {
        self.width == 2
    }

    #[inline(always)]
    pub fn weight(self, sums: &[i64]) -> i64 {
        if self.sums_pairs() { sums[0] } else { sums.iter().sum() }
    }

    /// Adds each row to the sums of its bucket. `sums` is (buckets, width).
    #[inline(always)]
    pub fn scatter(self, rows: impl Iterator<Item = (usize, Pair)>, sums: &mut [i64]) {
        if self.sums_pairs() {
            let sums = sums.as_chunks_mut::<2>().0;
            for (bucket, cell) in rows {
                let [weight, amount] = sums[bucket];
                sums[bucket] = [weight + cell.hessian, amount + cell.gradient];
            }
        } else {
            for (bucket, cell) in rows {
                sums[bucket * self.width + cell.gradient as usize] += cell.hessian;
            }
        }
    }

    /// Adds to each bucket's sums those of the buckets before it.
    #[inline(always)]
    pub fn accumulate(self, sums: &mut [i64]) {
        if self.sums_pairs() {
            let mut sum = [0, 0];
            for pair in sums.as_chunks_mut::<2>().0 {
                sum = [sum[0] + pair[0], sum[1] + pair[1]];
                *pair = sum;
            }
        } else {
            for first in (self.width..sums.len()).step_by(self.width) {
                let (before, after) = sums[first - self.width..].split_at_mut(self.width);
                after.iter_mut().zip(before).for_each(|(sum, before)| *sum += *before);
            }
        }
    }
}

impl Scoring for ImpurityScoring {
    #[inline(always)]
    fn add(self, cells: impl Iterator<Item = Pair>, sums: &mut [i64]) {
        if self.sums_pairs() {
            add_pairs(cells, sums);
        } else {
            self.scatter(cells.map(|cell| (0, cell)), sums);
        }
    }

    #[inline]
    fn rounding(self, gain: f64, total: &[i64]) -> f64 {
        let cancelled = match self.impurity {
            Impurity::SquaredError => 0,
            Impurity::Poisson => total[1],
            _ => self.weight(total),
        };
        1e-12 * gain.abs() + 1e-14 * cancelled as f64
    }

    fn gains(self, lefts: &[i64], total: &[i64], gains: &mut [f64]) {
        if !self.sums_pairs() {
            return vectorised!(self.class_gains(lefts, total, gains));
        }
        let (weight, amount) = (total[0] as f64, total[1] as f64);
        // Each side is (weight, amount). The formula is inlined, so that it shares the vector level.
        macro_rules! each_split {
            (|$left:pat_param, $right:pat_param| $gain:expr) => {
                pair_gains(
                    lefts,
                    total,
                    gains,
                    #[inline(always)]
                    |$left, $right| $gain,
                )
            };
        }
        vectorised!(match self.impurity {
            Impurity::SquaredError | Impurity::Gini => {
                let scale = if self.impurity == Impurity::Gini { 2.0 } else { 1.0 } / weight;
                each_split!(|(a, l), (b, r)| (l * b - r * a) * (l * b - r * a) / (a * b) * scale);
            }
            Impurity::Poisson => {
                let rate = amount.greater(1.0) / weight;
                each_split!(|(a, l), (b, r)| 2.0 * (x_ln(l, a * rate) + x_ln(r, b * rate)));
            }
            Impurity::Entropy => {
                let parent = x_ln(amount, weight) + x_ln(weight - amount, weight);
                each_split!(|(a, l), (b, r)| {
                    (x_ln(l, a) + x_ln(a - l, a)) + (x_ln(r, b) + x_ln(b - r, b)) - parent
                });
            }
            Impurity::Error => {
                let parent = amount.greater(weight - amount);
                each_split!(|(a, l), (b, r)| l.greater(a - l) + r.greater(b - r) - parent);
            }
        });
    }

    #[inline(always)]
    fn sweep(
        self,
        cells: impl Iterator<Item = Pair>,
        room: &mut [Pair],
        left: &mut [i64],
        total: &[i64],
        gains: &mut [f64],
    ) {
        if !self.sums_pairs() {
            room.iter_mut().zip(cells).for_each(|(place, cell)| *place = cell);
            return vectorised!(self.sweep_classes(room, left, total, gains));
        }
        self.gains(accumulate_pairs(cells, room, left), total, gains);
    }
}

impl ImpurityScoring {
    #[inline(always)]
    fn class_gains(self, lefts: &[i64], total: &[i64], gains: &mut [f64]) {
        let whole = self.weight(total) as f64;
        let parent = Purity::of(self.impurity, whole, total).value();
        for (gain, left) in gains.iter_mut().zip(lefts.chunks_exact(self.width)) {
            let right =
                Purity::of_each(self.impurity, whole, [total, left], |all, left| all - left);
            *gain = Purity::of(self.impurity, whole, left).value() + right.value() - parent;
        }
    }

    /// Each side is only ever added to, the right one backwards, so that nothing cancels and a row
    /// costs the same however many classes there are.
    #[inline(always)]
    fn sweep_classes(self, cells: &[Pair], left: &mut [i64], total: &[i64], gains: &mut [f64]) {
        let whole = self.weight(total) as f64;
        let parent = Purity::of(self.impurity, whole, total).value();

        let mut purity = Purity::of(self.impurity, whole, left);
        for (gain, cell) in gains.iter_mut().zip(cells) {
            purity.grow(&mut left[cell.gradient as usize], cell.hessian);
            *gain = purity.value();
        }
        let right = left;
        complement(right, total);
        let mut purity = Purity::of(self.impurity, whole, right);
        for (gain, cell) in gains.iter_mut().zip(cells).rev() {
            *gain = *gain + purity.value() - parent;
            purity.grow(&mut right[cell.gradient as usize], cell.hessian);
        }
        complement(right, total);
        self.add(cells.iter().copied(), right);
    }
}

#[inline(always)]
fn pair_gains(
    lefts: &[i64],
    total: &[i64],
    gains: &mut [f64],
    gain: impl Fn((f64, f64), (f64, f64)) -> f64,
) {
    let (weight, amount) = (total[0] as f64, total[1] as f64);
    for (out, left) in gains.iter_mut().zip(lefts.as_chunks::<2>().0) {
        let (a, l) = (int_to_float(left[0]), int_to_float(left[1]));
        *out = gain((a, l), (weight - a, amount - l));
    }
}

/// A node's weight times its impurity, negated, up to a term that no split changes.
struct Purity {
    impurity: Impurity,
    /// The weight of the node being split. Logarithms are taken of shares of it, to keep them small.
    whole: f64,
    weight: f64,
    /// Over the classes: Σc² for Gini, Σc·ln c for entropy, and max c for the error.
    term: f64,
}

impl Purity {
    #[inline(always)]
    fn of(impurity: Impurity, whole: f64, counts: &[i64]) -> Self {
        Self::of_each(impurity, whole, [counts, counts], |count, _| count)
    }

    #[inline(always)]
    fn of_each(
        impurity: Impurity,
        whole: f64,
        [a, b]: [&[i64]; 2],
        count: impl Fn(i64, i64) -> i64,
    ) -> Self {
        let mut purity = Self { impurity, whole, weight: 0.0, term: 0.0 };
        let mut done = 0;
        // One running sum would make each of many classes wait for the one before.
        if impurity == Impurity::Gini && a.len() >= LANES {
            let (mut weights, mut squares) = ([0.0; LANES], [0.0; LANES]);
            for (a, b) in a.as_chunks::<LANES>().0.iter().zip(b.as_chunks::<LANES>().0) {
                for lane in 0..LANES {
                    let count = int_to_float(count(a[lane], b[lane]));
                    weights[lane] += count;
                    squares[lane] += count * count;
                }
                done += LANES;
            }
            for lane in 0..LANES {
                purity.weight += weights[lane];
                purity.term += squares[lane];
            }
        }
        for (&a, &b) in a[done..].iter().zip(&b[done..]) {
            purity.grow(&mut 0, count(a, b));
        }
        purity
    }

    /// Adds `more` to one class's `count`.
    #[inline(always)]
    fn grow(&mut self, count: &mut i64, more: i64) {
        let before = *count as f64;
        *count += more;
        let (after, more) = (*count as f64, more as f64);
        self.weight += more;
        self.term = match self.impurity {
            Impurity::Gini => self.term + more * (before + after),
            Impurity::Entropy if more == 0.0 => self.term,
            Impurity::Entropy => self.term + (x_ln(after, self.whole) - x_ln(before, self.whole)),
            _ => self.term.greater(after),
        };
    }

    #[inline(always)]
    fn value(&self) -> f64 {
        match self.impurity {
            Impurity::Gini => self.term / self.weight,
            Impurity::Entropy => self.term - x_ln(self.weight, self.whole),
            _ => self.term,
        }
    }
}
