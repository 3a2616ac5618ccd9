//! XGBoost's second-order criterion (Chen and Guestrin, 2016), on fixed-point sums.

use super::Bounds;
use super::fixed_point::Units;
use crate::kernels::cell::{Cell, Pair, Real};

/// The booster's penalties, in real units.
#[derive(Clone, Copy, Debug)]
pub struct Penalties {
    pub lambda: f64,
    pub alpha: f64,
    pub min_child_weight: f64,
}

/// The criterion in a cell's own units, where nothing overflows whatever the scale of the data.
#[derive(Clone, Copy, Debug)]
pub struct Similarity {
    units: Units,
    lambda: f64,
    alpha: f64,
    min_hessian: f64,
    min_cover: f64,
}

/// A gain this small beside the node's own similarity is rounding, not signal.
const ROUNDING: f64 = 1e-15;

/// The similarity lost when G/(H + λ) is `held` away from its `free` value. The second term is what
/// α charges once a bound forces an output that the gradient, of which α took `taken`, does not back.
#[inline(always)]
fn cost_of_holding<R: Real>(free: R, held: R, hessian: R, taken: R, alpha: R) -> R {
    let size = held.greater(R::nearest(0.0) - held);
    hessian * (free - held) * (free - held) + R::nearest(2.0) * (alpha * size - taken * held)
}

impl Similarity {
    pub fn new(penalties: Penalties, units: Units) -> Self {
        Self {
            units,
            lambda: (penalties.lambda / units.hessian).min(1e100),
            alpha: (penalties.alpha / units.gradient).min(1e30),
            min_hessian: (penalties.min_child_weight / units.hessian).max(1.0),
            min_cover: penalties.min_child_weight,
        }
    }

    /// G shrunk by α, and H + λ.
    fn terms(&self, sums: Pair) -> (f64, f64) {
        let gradient = sums.gradient as f64;
        (gradient - gradient.within(self.alpha), (sums.hessian as f64).max(1.0) + self.lambda)
    }

    /// A similarity or a gain in real units.
    pub fn real(&self, similarity: f64) -> f64 {
        similarity * (self.units.gradient / self.units.hessian) * self.units.gradient
    }

    pub fn cover(&self, sums: Pair) -> f64 {
        sums.hessian as f64 * self.units.hessian
    }

    /// −G/(H + λ).
    pub fn output(&self, sums: Pair) -> f64 {
        let (g, h) = self.terms(sums);
        (0.0 - g) / h * (self.units.gradient / self.units.hessian)
    }

    /// G²/(H + λ).
    pub fn similarity(&self, sums: Pair) -> f64 {
        let (g, h) = self.terms(sums);
        self.real(g * g / h)
    }

    /// The children's similarities less their parent's, in cell units, and zero if that is no more
    /// than rounding. It is arranged so that a large common offset in the gradients does not cancel
    /// its digits away. An output that `bounds` hold back gains that much less.
    pub fn unit_gain(&self, [left, right]: [Pair; 2], bounds: Bounds) -> f64 {
        let ((l, a), (r, b), (g, h)) =
            (self.terms(left), self.terms(right), self.terms(left + right));
        let contrast = l / a - r / b;
        let between = contrast * contrast * (a / (a + b) * b);
        let gain = between + ((l + r - g) * (l + r + g) - g * g * (self.lambda / h)) / (a + b);
        let gain = gain + self.held_back(left + right, bounds)
            - (self.held_back(left, bounds) + self.held_back(right, bounds));
        // Children held at the same bound differ by rounding alone, in terms as large as these.
        let size =
            if bounds == Bounds::default() { g * g / h } else { 8.0 * (l * l / a + r * r / b) };
        if gain.abs() > ROUNDING * size { gain } else { 0.0 }
    }

    /// The bounds on G/(H + λ), in cell units.
    fn ratio_bounds(&self, bounds: Bounds) -> Bounds {
        let scale = self.units.hessian / self.units.gradient;
        Bounds { low: -bounds.high * scale, high: -bounds.low * scale }
    }

    /// The similarity that is lost by keeping an output within `bounds`.
    fn held_back(&self, sums: Pair, bounds: Bounds) -> f64 {
        let (g, h) = self.terms(sums);
        let ratio = self.ratio_bounds(bounds).clamp(g / h);
        cost_of_holding(g / h, ratio, h, (sums.gradient as f64).within(self.alpha), self.alpha)
    }

    pub fn is_heavy_enough(&self, sums: Pair) -> bool {
        sums.hessian as f64 >= self.min_hessian * (1.0 - f64::from(f32::EPSILON))
    }

    /// Whether a node has the Hessians for two children.
    pub fn can_split(&self, sums: Pair) -> bool {
        sums.hessian as f64 >= 2.0 * self.min_hessian
    }

    pub fn min_cover(&self) -> f64 {
        self.min_cover
    }

    /// The same, but a child of any weight will do.
    pub fn for_any_cover(self) -> Self {
        Self { min_hessian: 1.0, ..self }
    }

    /// The same, but a child must also have `least` of a node's `n_rows`. A histogram holds no
    /// counts, so they are estimated from the Hessians and rounded, as in LightGBM.
    pub fn with_rows(self, least: usize, n_rows: usize, total: Pair) -> Self {
        let of_rows = (least as f64 - 0.5) * total.hessian as f64 / n_rows.max(1) as f64;
        Self { min_hessian: self.min_hessian.max(of_rows), ..self }
    }

    pub fn scorer<C: Cell>(&self, total: C, bounds: Bounds) -> Scorer<C> {
        let ratios = self.ratio_bounds(bounds);
        let (g, h) = self.terms(total.unpack());
        let span = h + self.lambda;
        let [total_hessian, total_gradient]: [C::Half; 2] = bytemuck::cast(total);
        Scorer {
            total,
            total_hessian,
            total_gradient,
            share_of_hessian: Real::nearest(1.0 / span),
            share_of_lambda: Real::nearest(self.lambda / span),
            alpha: Real::nearest(self.alpha),
            min_hessian: Real::nearest(self.min_hessian),
            taken_from_total: Real::nearest((total.unpack().gradient as f64).within(self.alpha)),
            twice_shrunk_total: Real::nearest(2.0 * g),
            neutral: g * g * (self.lambda / h) / (C::FINENESS * C::FINENESS),
            gain_of_score: C::FINENESS * C::FINENESS / span,
            lowest: Real::nearest(ratios.low * span),
            highest: Real::nearest(ratios.high * span),
            held_back_in_parent: Real::nearest(self.held_back(total.unpack(), bounds) * span),
            direction: Real::nearest(0.0),
            form: match (bounds == Bounds::default(), self.alpha > 0.0) {
                (false, _) => BOUNDED,
                (true, true) => SHRUNK,
                (true, false) => PLAIN,
            },
        }
    }
}

/// Ranks the splits of one node, with one division for each.
///
/// With a and b the children's shares of H + 2λ, their similarities add up to
/// ((L + R)² + (L·b − R·a)²/(a·b))/(H + 2λ). The score is that numerator less the parent's G²,
/// which leaves only the second term unless α is set. It is the same when the children swap, so
/// equal partitions tie exactly.
#[derive(Clone, Copy)]
pub struct Scorer<C: Cell> {
    pub total: C,
    total_hessian: C::Half,
    total_gradient: C::Half,
    share_of_hessian: C::Real,
    share_of_lambda: C::Real,
    alpha: C::Real,
    taken_from_total: C::Real,
    twice_shrunk_total: C::Real,
    min_hessian: C::Real,
    /// The score of a split that gains nothing. Above it, the score is proportional to the gain.
    pub neutral: f64,
    pub gain_of_score: f64,
    /// The bounds on a child's G over its share.
    lowest: C::Real,
    highest: C::Real,
    held_back_in_parent: C::Real,
    direction: C::Real,
    pub form: u8,
}

/// The forms of the score. Each does all that the one before does, and more.
pub const PLAIN: u8 = 0;
pub const SHRUNK: u8 = 1;
pub const BOUNDED: u8 = 2;

/// Evaluates an expression with a scorer's form as a constant, so that a scan has no branches.
macro_rules! for_each_form {
    ($scorer:expr, $form:ident => $body:expr) => {
        match $scorer.form {
            $crate::tree::similarity::PLAIN => {
                const $form: u8 = $crate::tree::similarity::PLAIN;
                $body
            }
            $crate::tree::similarity::SHRUNK => {
                const $form: u8 = $crate::tree::similarity::SHRUNK;
                $body
            }
            _ => {
                const $form: u8 = $crate::tree::similarity::BOUNDED;
                $body
            }
        }
    };
}
pub(crate) use for_each_form;

impl<C: Cell> Scorer<C> {
    /// The scorer for a feature along which the output may only rise (1) or only fall (−1).
    #[inline(always)]
    pub fn along(&self, direction: i8) -> Self {
        let form = if direction == 0 { self.form } else { BOUNDED };
        Self { direction: Real::nearest(direction.into()), form, ..*self }
    }

    /// Scores the split whose left child has these sums. Taking them apart, not as a cell, lets a
    /// scan fill its vectors with halves.
    ///
    /// It is −∞ if the split is not allowed. `FORM` must equal `self.form`.
    #[inline(always)]
    pub fn score_as<const FORM: u8>(&self, hessian: C::Half, gradient: C::Half) -> f32 {
        let (mut l, mut r) = (C::real(gradient), C::real(self.total_gradient - gradient));
        let (left_hessian, right_hessian) =
            (C::real(hessian), C::real(self.total_hessian - hessian));
        let (from_left, from_right) = (l.within(self.alpha), r.within(self.alpha));
        let mut lost_to_alpha = Real::nearest(0.0);
        if FORM >= SHRUNK {
            let change = self.taken_from_total - (from_left + from_right);
            (l, r) = (l - from_left, r - from_right);
            lost_to_alpha = change * (change + self.twice_shrunk_total);
        }
        let a = left_hessian * self.share_of_hessian + self.share_of_lambda;
        let b = right_hessian * self.share_of_hessian + self.share_of_lambda;
        let contrast = l * b - r * a;
        let mut score = contrast * contrast / (a * b);
        if FORM >= SHRUNK {
            score = score + lost_to_alpha;
        }
        let mut is_allowed = left_hessian.lesser(right_hessian) >= self.min_hessian;
        if FORM == BOUNDED {
            let (free_left, free_right) = (l / a, r / b);
            let (left, right) = (
                free_left.greater(self.lowest).lesser(self.highest),
                free_right.greater(self.lowest).lesser(self.highest),
            );
            let held_back = cost_of_holding(free_left, left, a, from_left, self.alpha)
                + cost_of_holding(free_right, right, b, from_right, self.alpha);
            score = score + self.held_back_in_parent - held_back;
            // An output has the opposite sign to its gradient.
            is_allowed &= (left - right) * self.direction >= Real::nearest(0.0);
        }
        // In packed units, so that the score of a wide cell fits an `f32` too.
        let score = (score * Real::nearest(1.0 / (C::FINENESS * C::FINENESS))).single();
        if is_allowed { score } else { f32::NEG_INFINITY }
    }

    #[inline]
    pub fn score(&self, left: C) -> f32 {
        let [h, g]: [C::Half; 2] = bytemuck::cast(left);
        for_each_form!(self, FORM => self.score_as::<FORM>(h, g))
    }

    /// The side that the search `learned` if the node has missing values, or else the larger child.
    pub fn missing_goes_left(&self, left: C, missing: C, learned: bool) -> bool {
        if missing == C::default() {
            2 * left.unpack().hessian >= self.total.unpack().hessian
        } else {
            learned
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::cell::Packed;
    use crate::runtime::random::Key;

    const HALVES: Units = Units { gradient: 0.5, hessian: 0.5 };

    fn pair(gradient: f64, hessian: f64) -> Pair {
        Pair { gradient: (2.0 * gradient) as i64, hessian: (2.0 * hessian) as i64 }
    }

    #[test]
    fn the_formulas_by_hand() {
        let criterion =
            Similarity::new(Penalties { lambda: 1.0, alpha: 0.5, min_child_weight: 1.0 }, HALVES);
        let (left, right) = (pair(10.5, 1.0), pair(-6.5, 3.0));
        assert_eq!([left, right].map(|sums| criterion.similarity(sums)), [50.0, 9.0]);
        assert_eq!([left, right].map(|sums| criterion.output(sums)), [-5.0, 1.5]);
        let gain = |children| criterion.real(criterion.unit_gain(children, Bounds::default()));
        assert!((gain([left, right]) - (59.0 - 3.5 * 3.5 / 5.0)).abs() < 1e-12);
        assert!((gain([right, right]) - (18.0 - 12.5 * 12.5 / 7.0)).abs() < 1e-12);
    }

    #[test]
    fn scores_rise_with_gains_in_both_kinds_of_cell() {
        fn check<C: Cell>(cell: impl Fn(i64, i64) -> C, alpha: f64, bounds: Bounds) {
            let criterion =
                Similarity::new(Penalties { lambda: 3.0, alpha, min_child_weight: 2.0 }, HALVES);
            let total = cell(10, 1000);
            let scorer = criterion.scorer(total, bounds);
            let slope = |left: C| {
                let gain = criterion.unit_gain([left.unpack(), (total - left).unpack()], bounds);
                (f64::from(scorer.score(left)) - scorer.neutral) / gain
            };
            for draw in 0..100 {
                let left = cell(
                    100 + Key::new(0).below(draw, 400) as i64,
                    200 + Key::new(1).below(draw, 600) as i64,
                );
                assert!((slope(left) * scorer.gain_of_score - 1.0).abs() < 1e-5);
                assert_eq!(scorer.score(left), scorer.score(total - left));
            }
            assert_eq!(scorer.score(cell(100, 3)), f32::NEG_INFINITY);
        }
        for (alpha, bounds) in [
            (0.0, Bounds::default()),
            (2.0, Bounds::default()),
            (2.0, Bounds { low: -0.4, high: 0.3 }),
        ] {
            check(Packed::new, alpha, bounds);
            check(|gradient, hessian| Pair { gradient, hessian }, alpha, bounds);
        }
    }
}
