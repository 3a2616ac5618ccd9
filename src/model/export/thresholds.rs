//! A feature's thresholds in 32 bits, for a library that rounds its input to 32 bits too.
//!
//! Every value that rounds to the same float32 as a threshold must go one way, and the right way
//! depends on which of those values the data holds. A model does not keep its data, but its
//! thresholds are midpoints, whose digits tell how fine the data was.

use crate::data::{FeatureKind, boundary};

/// From here on, 32 bits skip some whole numbers.
const WHOLE_LIMIT: f64 = (1 << 24) as f64;
/// The relative error of a midpoint of two decimals, with room for cancellation.
const SLIP: f64 = 2e-13;
const HALF_DAY: f64 = 43_200.0;

/// Sorted thresholds, each with its 32-bit stand-in.
pub struct Narrowed(Vec<(f64, f32)>);

impl Narrowed {
    pub fn new(mut thresholds: Vec<f64>) -> Self {
        thresholds.sort_unstable_by(f64::total_cmp);
        thresholds.dedup();
        let decimals: Vec<_> = thresholds.iter().map(|&each| Decimal::near(each)).collect();
        let finest = decimals.iter().flatten().map(|decimal| decimal.last_place).min();
        let narrow = |(threshold, decimal): (f64, Option<Decimal>)| {
            let near = threshold as f32;
            // Midway between 10.00 and 10.02 lies a little above 10.01, which rows can hold.
            // They cannot hold 10.005, so there a row on the threshold itself comes first.
            let is_above_value = decimal.is_some_and(|decimal| {
                let is_half_step = decimal.ends_in_five && Some(decimal.last_place) == finest;
                decimal.value < threshold && !is_half_step
            });
            let is_tie = threshold == f64::from(near).midpoint(near.next_up().into());
            let goes_up = near.is_finite() && !is_exact(threshold) && (is_above_value || is_tie);
            (threshold, if goes_up { near.next_up() } else { near })
        };
        Self(thresholds.into_iter().zip(decimals).map(narrow).collect())
    }

    pub fn of(&self, threshold: f64) -> f32 {
        self.0[self.0.partition_point(|pair| pair.0 < threshold)].1
    }

    /// A threshold that parts values which 32 bits cannot tell apart, if there is a sign of one.
    pub fn too_fine(&self, kind: &FeatureKind) -> Option<f64> {
        let finite = || self.0.iter().copied().filter(|pair| pair.0.is_finite());
        let rounded = || finite().filter(|pair| !is_exact(pair.0));
        let is_date =
            |threshold: f64| *kind == FeatureKind::Datetime && threshold % HALF_DAY == 0.0;
        let too_large = rounded().find(|&(threshold, narrow)| {
            threshold.abs() >= WHOLE_LIMIT && !is_date(threshold) && !parts_steps(threshold, narrow)
        });
        let collapsed = finite().zip(finite().skip(1)).find(|(low, high)| {
            low.1 == high.1 && !is_slip(low.0, high.0) && !(is_single(low.0) && is_single(high.0))
        });
        // Such as 1.0000000005, in a column whose other thresholds are all round as well.
        let round = |threshold: f64| format!("{threshold:.3e}").parse().unwrap_or(threshold);
        let are_round = || rounded().all(|(each, _)| round(each) as f32 == each as f32);
        let hairline = rounded().find(|&(each, _)| !is_slip(round(each), each) && !is_single(each));
        let found = too_large.or(collapsed.map(|pair| pair.0)).or(hairline.filter(|_| are_round()));
        found.map(|pair| pair.0)
    }
}

/// Whether rounding moves no number at all across the threshold, as in a model from XGBoost.
fn is_exact(threshold: f64) -> bool {
    boundary(threshold as f32) == threshold
}

fn is_slip(a: f64, b: f64) -> bool {
    (a - b).abs() <= SLIP * a.abs()
}

/// Whether it has as few bits as a midpoint of 32-bit numbers.
fn is_single(threshold: f64) -> bool {
    threshold.to_bits().trailing_zeros() >= 24
}

/// Whether the nearest numbers with as few digits as the threshold stay on their sides.
fn parts_steps(threshold: f64, narrow: f32) -> bool {
    let Decimal { last_place, ends_in_five, .. } = Decimal::of(threshold);
    let step = format!("{}e{last_place}", if ends_in_five { 5 } else { 1 });
    let step: f64 = step.parse().unwrap_or(0.0);
    narrow.is_finite()
        && ((threshold - step) as f32) < narrow
        && narrow <= (threshold + step) as f32
}

#[derive(Clone, Copy)]
struct Decimal {
    value: f64,
    /// The power of ten of its last digit.
    last_place: i32,
    ends_in_five: bool,
}

impl Decimal {
    fn of(value: f64) -> Self {
        let text = format!("{value:e}");
        let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        let n_decimals = digits.split_once('.').map_or(0, |(_, decimals)| decimals.len());
        let last_place = exponent.parse().unwrap_or(0) - n_decimals as i32;
        Self { value, last_place, ends_in_five: digits.ends_with('5') }
    }

    /// The decimal of at most nine digits that the threshold was meant to be.
    fn near(threshold: f64) -> Option<Self> {
        let value = format!("{threshold:.8e}").parse().ok()?;
        is_slip(value, threshold).then(|| Self::of(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn too_fine(thresholds: &[f64]) -> bool {
        Narrowed::new(thresholds.into()).too_fine(&FeatureKind::Number).is_some()
    }

    #[test]
    fn every_price_stays_on_its_side_of_a_midpoint() {
        let price = |cents: i32| f64::from(cents) / 100.0;
        let cuts: Vec<_> = (-3000..30_000)
            .flat_map(|at| [1, 2].map(|gap| (at, price(at).midpoint(price(at + gap)))))
            .collect();
        let narrowed = Narrowed::new(cuts.iter().map(|cut| cut.1).collect());
        assert_eq!(narrowed.too_fine(&FeatureKind::Number), None);
        for (at, threshold) in cuts {
            for value in [at, at + 1, at + 2].map(price) {
                assert_eq!((value as f32) < narrowed.of(threshold), value < threshold, "{value}");
            }
        }
    }

    #[test]
    fn only_thresholds_that_need_more_bits_are_too_fine() {
        for thresholds in [&[WHOLE_LIMIT + 0.5][..], &[1e300], &[1.0 + 5e-10], &[0.3, 0.3 + 1e-9]] {
            assert!(too_fine(thresholds), "{thresholds:?}");
        }
        let single = f64::from(0.1f32).midpoint(0.2f32.into());
        for thresholds in [&[WHOLE_LIMIT - 0.5, 5.5e7][..], &[single], &[boundary(1.7e9)]] {
            assert!(!too_fine(thresholds), "{thresholds:?}");
        }
    }
}
