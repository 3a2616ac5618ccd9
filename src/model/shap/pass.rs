//! One depth-first pass over a tree, with a row in each vector lane.
//!
//! Let each feature be known with probability `t`. A row follows a split on a known feature, and
//! is divided by cover at the others. A Shapley value is the integral over `t` of the slope of the
//! expected output in that feature's own probability (Owen, 1972). The slope is a polynomial, so a
//! few Gauss-Legendre points give the integral exactly, as in Quadrature-TreeSHAP.
//!
//! At a split, let `c` be the first child's share, `z` the product of the shares at the feature's
//! earlier splits, and `f = t + z (1 − t)`. The row's *pull* is 0 if it left this path at one of
//! those splits, and otherwise `1 − c` or `−c` as it goes to the first child or not. Then
//!
//! - the chance of going on to the first child is `c + pull · t / f`;
//! - the split adds `reach · pull · z / f² · (first mean − second mean)` to the slope, where
//!   *reach* is the chance of getting here, and a *mean* is a child's expected output.
//!
//! Only the pull depends on the row, so no lane divides. Reaches lie in [0, 1] and means between
//! the leaves, so rounding stays small at any depth. Lanes never mix, so neither their number nor
//! their neighbours can change a bit.

// One index runs through several arrays of vectors at once.
#![allow(clippy::needless_range_loop)]

use fearless_simd::{Select, Simd, SimdFloat};

use super::plan::{Step, Test, TreePlan};
use super::{Order, SumLayout};
use crate::error::{Error, Result};

/// What a split's formulas need at one point.
#[derive(Clone, Copy, Default)]
struct Factors {
    /// `t / f`.
    chance: f64,
    /// `z / f²`, times the point's weight.
    slope: f64,
}

/// A split on the current path.
#[derive(Clone, Copy)]
struct Level<T> {
    pull: T,
    /// 1 in the rows that follow all of the feature's splits as far as the current child.
    follows: T,
    /// The same for the second child.
    follows_second: T,
    step: usize,
    awaits_second: bool,
    /// Whether no split further down the path is on the same feature.
    is_latest: bool,
}

/// Working space for tiles of `N` vectors of rows.
pub struct Pass<'a, S, V, const N: usize> {
    simd: S,
    cells: SumLayout,
    /// Of shape (slots, lanes).
    values: &'a [f64],
    /// Of shape (cells, lanes).
    sums: &'a mut [f64],
    /// The root is level 1. Every row follows level 0.
    levels: Vec<Level<[V; N]>>,
    /// Of shape (levels, points), as are the next two.
    factors: Vec<Factors>,
    reaches: Vec<[V; N]>,
    /// For pairs: the slope of the logarithm of a reach below the level, in the level's feature.
    log_slopes: Vec<[V; N]>,
    /// For pairs: what the split being left adds at each point, before its pull.
    terms: Vec<[V; N]>,
    /// A stack of the finished subtrees' means, each of shape (width, points).
    means: Vec<[V; N]>,
    n_means: usize,
}

impl<'a, S: Simd, V: SimdFloat<S, Element = f64>, const N: usize> Pass<'a, S, V, N> {
    const LANES: usize = N * V::LEN;

    #[inline(always)]
    pub fn new(simd: S, cells: SumLayout, values: &'a [f64], sums: &'a mut [f64]) -> Self {
        let (levels, factors) = (Vec::new(), Vec::new());
        let [reaches, log_slopes, terms, means] = [const { Vec::new() }; 4];
        Self {
            simd,
            cells,
            values,
            sums,
            levels,
            factors,
            reaches,
            log_slopes,
            terms,
            means,
            n_means: 0,
        }
    }

    #[inline(always)]
    pub fn add_tree(&mut self, tree: &TreePlan) -> Result<()> {
        self.prepare(tree)?;
        let mut level = 0;
        for (index, step) in tree.steps.iter().enumerate() {
            level += 1;
            self.enter(tree, index, level);
            if step.n_leaves < 2 {
                self.descend_first(tree, step, level);
                continue;
            }
            self.leave::<2>(tree, step, level);
            level -= 1;
            while level > 0 {
                let step = &tree.steps[self.levels[level].step];
                if self.levels[level].awaits_second {
                    self.descend_second(tree, step, level);
                    break;
                } else if step.n_leaves == 1 {
                    self.leave::<1>(tree, step, level);
                } else {
                    self.leave::<0>(tree, step, level);
                }
                level -= 1;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn splat(&self, value: f64) -> V {
        V::splat(self.simd, value)
    }

    #[inline(always)]
    fn prepare(&mut self, tree: &TreePlan) -> Result<()> {
        let (n_levels, n_points, ones) = (tree.depth + 1, tree.points.len(), [self.splat(1.0); N]);
        let top = Level {
            pull: ones,
            follows: ones,
            follows_second: ones,
            step: 0,
            awaits_second: false,
            is_latest: true,
        };
        let n_pairs = n_levels.saturating_mul(n_points);
        grow(&mut self.levels, n_levels, top)?;
        grow(&mut self.means, n_pairs.saturating_mul(tree.width()), ones)?;
        grow(&mut self.reaches, n_pairs, ones)?;
        grow(&mut self.factors, n_pairs, Factors::default())?;
        if self.cells.order == Order::Pairs {
            grow(&mut self.log_slopes, n_pairs, ones)?;
            grow(&mut self.terms, n_points, ones)?;
        }
        self.reaches[n_points..2 * n_points].fill(ones);
        self.n_means = 0;
        Ok(())
    }

    /// 1 in the rows that go to the first child, and 0 in the rest.
    #[inline(always)]
    fn goes_first(&self, tree: &TreePlan, step: &Step) -> [V; N] {
        let values = &self.values[step.slot as usize * Self::LANES..][..Self::LANES];
        let (left, right) = (f64::from(step.left_is_first), f64::from(!step.left_is_first));
        let missing = self.splat(f64::from(step.missing_is_first));
        let mut first = [missing; N];
        match step.test {
            Test::Below(threshold) => {
                for n in 0..N {
                    let values = V::from_slice(self.simd, &values[n * V::LEN..][..V::LEN]);
                    let below = values.simd_lt(self.splat(threshold));
                    first[n] = below.select(self.splat(left), self.splat(right));
                }
            }
            Test::Bits { start, len } | Test::Listed { start, len } => {
                let words = &tree.words[start as usize..][..len as usize];
                let (are_bits, sides) = (matches!(step.test, Test::Bits { .. }), [right, left]);
                for (lane, &value) in values.iter().enumerate() {
                    let code = value as u32;
                    let side = if are_bits {
                        words.get(code as usize / 64).map_or(0, |word| word >> (code % 64) & 1)
                    } else {
                        u64::from(words.binary_search(&code.into()).is_ok())
                    };
                    first[lane / V::LEN].as_mut_slice()[lane % V::LEN] = sides[side as usize];
                }
            }
        }
        for n in 0..N {
            let values = V::from_slice(self.simd, &values[n * V::LEN..][..V::LEN]);
            first[n] = values.is_nan().select(missing, first[n]);
        }
        first
    }

    #[inline(always)]
    fn enter(&mut self, tree: &TreePlan, index: usize, level: usize) {
        let (step, n_points) = (&tree.steps[index], tree.points.len());
        let (first, share) = (self.goes_first(tree, step), self.splat(step.share));
        let (above, below) = self.levels.split_at_mut(level);
        let (earlier, here) = (&mut above[step.earlier_level as usize], &mut below[0]);
        for n in 0..N {
            here.pull[n] = earlier.follows[n] * (first[n] - share);
        }
        if step.n_leaves < 2 {
            for n in 0..N {
                here.follows[n] = earlier.follows[n] * first[n];
                here.follows_second[n] = earlier.follows[n] - here.follows[n];
            }
        }
        (here.step, here.awaits_second) = (index, step.n_leaves == 0);
        (earlier.is_latest, here.is_latest) = (false, true);

        let factors = &mut self.factors[level * n_points..][..n_points];
        for (factors, point) in factors.iter_mut().zip(&tree.points) {
            let inverse = 1.0 / (point.at + step.earlier_share * (1.0 - point.at));
            let slope = point.weight * step.earlier_share * inverse * inverse;
            *factors = Factors { chance: point.at * inverse, slope };
        }
    }

    #[inline(always)]
    fn descend_first(&mut self, tree: &TreePlan, step: &Step, level: usize) {
        let (n_points, share) = (tree.points.len(), self.splat(step.share));
        let (here, below) = self.reaches[level * n_points..].split_at_mut(n_points);
        let (factors, pull) = (&self.factors[level * n_points..], self.levels[level].pull);
        for ((here, below), factors) in here.iter().zip(below).zip(factors) {
            let chance = V::splat(self.simd, factors.chance);
            for n in 0..N {
                below[n] = here[n] * (share + pull[n] * chance);
            }
        }
        self.set_log_slopes(tree, step.earlier_share * step.share, level);
    }

    #[inline(always)]
    fn descend_second(&mut self, tree: &TreePlan, step: &Step, level: usize) {
        let n_points = tree.points.len();
        let (here, below) = self.reaches[level * n_points..].split_at_mut(n_points);
        for (here, below) in here.iter().zip(below) {
            for n in 0..N {
                below[n] = here[n] - below[n];
            }
        }
        let here = &mut self.levels[level];
        (here.follows, here.awaits_second) = (here.follows_second, false);
        self.set_log_slopes(tree, step.earlier_share * (1.0 - step.share), level);
    }

    /// The feature's factor in a reach is `share (1 − t)`, plus `t` in the rows that follow.
    #[inline(always)]
    fn set_log_slopes(&mut self, tree: &TreePlan, share: f64, level: usize) {
        if self.cells.order == Order::Single {
            return;
        }
        let (follows, zero) = (self.levels[level].follows, self.splat(0.0));
        let log_slopes = &mut self.log_slopes[level * tree.points.len()..];
        for (log_slope, point) in log_slopes.iter_mut().zip(&tree.points) {
            let rest = 1.0 - point.at;
            let following = V::splat(self.simd, (1.0 - share) / (point.at + share * rest));
            let astray = V::splat(self.simd, -1.0 / rest);
            for n in 0..N {
                log_slope[n] = follows[n].simd_eq(zero).select(astray, following);
            }
        }
    }

    /// Credits a split of which `LEAVES` children are leaves, and replaces the means of the others
    /// with its own.
    #[inline(always)]
    fn leave<const LEAVES: usize>(&mut self, tree: &TreePlan, step: &Step, level: usize) {
        let (simd, n_points, width) = (self.simd, tree.points.len(), tree.width());
        let (zero, share, pull) =
            (self.splat(0.0), self.splat(step.share), self.levels[level].pull);
        let leaves = &tree.leaves[step.first_leaf as usize * width..][..LEAVES * width];
        let wants_pairs = self.cells.order == Order::Pairs;
        self.n_means = self.n_means + LEAVES - 1;
        for output in 0..width {
            let factors = &self.factors[level * n_points..][..n_points];
            let reaches = &self.reaches[level * n_points..][..n_points];
            let means = &mut self.means[((self.n_means - 1) * width + output) * n_points..];
            let (means, second_means) = means.split_at_mut(width * n_points);
            let first_leaf = V::splat(simd, if LEAVES == 2 { leaves[output] } else { 0.0 });
            let second_leaf = V::splat(
                simd,
                if LEAVES > 0 { leaves[(LEAVES - 1) * width + output] } else { 0.0 },
            );
            let mut sum = [zero; N];
            for point in 0..n_points {
                let chance = V::splat(simd, factors[point].chance);
                let slope = V::splat(simd, factors[point].slope);
                let (mean, reach) = (&mut means[point], &reaches[point]);
                let mut terms = [zero; N];
                for n in 0..N {
                    let second = if LEAVES == 0 { second_means[point][n] } else { second_leaf };
                    let gap = if LEAVES == 2 { first_leaf } else { mean[n] } - second;
                    terms[n] = slope * gap * reach[n];
                    sum[n] += terms[n];
                    // Between two leaves only the pull differs from lane to lane.
                    mean[n] = if LEAVES == 2 {
                        (second + share * gap) + pull[n] * (chance * gap)
                    } else {
                        second + (share + pull[n] * chance) * gap
                    };
                }
                if wants_pairs {
                    self.terms[point] = terms;
                }
            }
            let output = tree.first_output + output;
            self.credit(self.cells.single(step.slot as usize) + output, &pull, &sum);
            if wants_pairs {
                self.credit_pairs(tree, step, level, output);
            }
        }
        self.levels[step.earlier_level as usize].is_latest = true;
    }

    /// A pair's value is the integral of the slope of the slope.
    #[inline(always)]
    fn credit_pairs(&mut self, tree: &TreePlan, step: &Step, level: usize, output: usize) {
        let (n_points, pull) = (tree.points.len(), self.levels[level].pull);
        for above in 1..level {
            if !self.levels[above].is_latest {
                continue;
            }
            let mut sum = [self.splat(0.0); N];
            let log_slopes = &self.log_slopes[above * n_points..][..n_points];
            for (terms, log_slope) in self.terms.iter().zip(log_slopes) {
                for n in 0..N {
                    sum[n] += terms[n] * log_slope[n];
                }
            }
            let other = tree.steps[self.levels[above].step].slot;
            self.credit(self.cells.pair(step.slot as usize, other as usize) + output, &pull, &sum);
        }
    }

    #[inline(always)]
    fn credit(&mut self, cell: usize, pull: &[V; N], sum: &[V; N]) {
        let sums = &mut self.sums[cell * Self::LANES..][..Self::LANES];
        for n in 0..N {
            let lanes = &mut sums[n * V::LEN..][..V::LEN];
            (V::from_slice(self.simd, lanes) + pull[n] * sum[n]).store_slice(lanes);
        }
    }
}

/// The space grows with the square of the distinct features on a path.
fn grow<T: Clone>(items: &mut Vec<T>, len: usize, filler: T) -> Result<()> {
    items
        .try_reserve_exact(len.saturating_sub(items.len()))
        .map_err(|_| Error::Memory("the SHAP values of so deep a tree".into()))?;
    items.resize(len.max(items.len()), filler);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn space_that_cannot_be_had_is_an_error() {
        assert!(matches!(grow(&mut Vec::new(), usize::MAX / 16, 0.0), Err(Error::Memory(_))));
    }
}
