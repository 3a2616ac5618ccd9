//! `exp`, `ln` and rounding from plain IEEE operations: the same bits on every platform, and
//! free of branches so that loops over them vectorise.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

/// Adding this leaves a value's nearest integer in the low bits of the sum. Unlike a cast, it
/// vectorises.
pub const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
/// ln 2 in two parts. The first has few enough bits that its product with an exponent is exact.
const LN_2_HIGH: f64 = 2_977_044_471.0 / (1u64 << 32) as f64;
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;

/// The nearest integer, for |x| ≤ 2⁵¹.
#[inline(always)]
pub fn round_to_int(x: f64) -> i64 {
    ((x + ROUNDER).to_bits() as i64).wrapping_sub(ROUNDER.to_bits() as i64)
}

/// `n as f64`, for |n| ≤ 2⁵¹. AVX2 has no instruction for the general conversion.
#[inline(always)]
pub fn int_to_float(n: i64) -> f64 {
    f64::from_bits(ROUNDER.to_bits().wrapping_add_signed(n)) - ROUNDER
}

/// 2ⁿ, for −1022 ≤ n ≤ 1023.
#[inline(always)]
pub fn power_of_two(n: i64) -> f64 {
    f64::from_bits((n.wrapping_add(1023) as u64) << 52)
}

/// ⌊log₂|x|⌋, or −1023 for zero and subnormal numbers.
#[inline(always)]
pub fn exponent(x: f64) -> i64 {
    (x.abs().to_bits() >> 52) as i64 - 1023
}

/// An integer that sorts as `value` does. The two zeros share one.
#[inline(always)]
pub fn sort_key(value: f64) -> i64 {
    let bits = (value + 0.0).to_bits() as i64;
    bits ^ ((bits >> 63) & i64::MAX)
}

/// [`sort_key`] in 32 bits.
#[inline(always)]
pub fn short_sort_key(value: f32) -> i32 {
    let bits = (value + 0.0).to_bits() as i32;
    bits ^ ((bits >> 31) & i32::MAX)
}

/// r and 2ᵏ such that eˣ = eʳ·2ᵏ and |r| ≤ ln 2 / 2.
#[inline(always)]
fn reduce(x: f64) -> (f64, f64) {
    let twos = round_to_int(x.clamp(-708.0, 708.0) * LOG2_E);
    let k = int_to_float(twos);
    ((x.clamp(-708.0, 708.0) - k * LN_2_HIGH) - k * LN_2_LOW, power_of_two(twos))
}

/// eʳ·2ᵏ as a numerator and a denominator, by the [6/6] Padé approximant.
#[inline(always)]
fn exp_ratio((r, power): (f64, f64)) -> (f64, f64) {
    let z = r * r;
    let even = (1.0 + z * (5.0 / 44.0)) + z * z * (1.0 / 792.0 + z * (1.0 / 665_280.0));
    let odd = r * ((0.5 + z * (1.0 / 66.0)) + z * z * (1.0 / 15840.0));
    ((even + odd) * power, even - odd)
}

/// Writes [`exp`] of each difference to `out`, using `scratch`. Two short loops keep more values in
/// flight than one long one.
#[inline(always)]
pub fn exp_of_differences(values: &[f64], less: &[f64], out: &mut [f64], scratch: &mut [f64]) {
    for ((r, power), (value, less)) in
        out.iter_mut().zip(&mut *scratch).zip(values.iter().zip(less))
    {
        (*r, *power) = reduce(value - less);
    }
    for (r, &power) in out.iter_mut().zip(&*scratch) {
        let (numerator, denominator) = exp_ratio((*r, power));
        *r = numerator / denominator;
    }
}

/// eˣ to a few units in the last place. It saturates at e^±708, so it is never 0 or infinite.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let (numerator, denominator) = exp_ratio(reduce(x));
    numerator / denominator
}

/// The natural logarithm of a positive, normal number, to a few units in the last place.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    // x = m·2ᵏ with m in [√½, √2), and ln m = 2·atanh((m − 1)/(m + 1)).
    let shifted = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let twos = (shifted >> 52) as i64 - 1023;
    let m = f64::from_bits(x.to_bits().wrapping_sub((twos as u64) << 52));
    let s = (m - 1.0) / (m + 1.0);
    let z = s * s;
    let z2 = z * z;
    let z4 = z2 * z2;
    let from_3 = (2.0 / 3.0 + z * (2.0 / 5.0)) + z2 * (2.0 / 7.0 + z * (2.0 / 9.0));
    let from_11 = (2.0 / 11.0 + z * (2.0 / 13.0)) + z2 * (2.0 / 15.0 + z * (2.0 / 17.0));
    let tail = s * z * (from_3 + z4 * (from_11 + z4 * (2.0 / 19.0)));
    let k = int_to_float(twos);
    k * LN_2_HIGH + (2.0 * s + (tail + k * LN_2_LOW))
}

/// 1/(1 + e⁻ˣ).
#[inline(always)]
pub fn sigmoid(x: f64) -> f64 {
    let (numerator, denominator) = exp_ratio(reduce(-x));
    denominator / (denominator + numerator)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::random::Key;

    #[test]
    fn exp_and_ln_match_the_standard_library() {
        let key = Key::new(1);
        for draw in 0..200_000 {
            let x = (key.uniform(draw) - 0.5) * [1e-3, 2.0, 1400.0][draw as usize % 3];
            let y = x.exp();
            assert!((exp(x) / y - 1.0).abs() < 1e-15, "exp({x})");
            assert!((ln(y) - y.ln()).abs() <= 1e-15 * y.ln().abs(), "ln({y})");
        }
        assert_eq!((exp(0.0), ln(1.0)), (1.0, 0.0));
    }

    #[test]
    fn sigmoid_stays_inside_the_unit_interval() {
        assert!(sigmoid(f64::NEG_INFINITY) > 0.0 && sigmoid(f64::NEG_INFINITY) < 1e-300);
        assert_eq!((sigmoid(0.0), sigmoid(f64::INFINITY)), (0.5, 1.0));
    }

    #[test]
    fn keys_compare_as_their_floats_do() {
        let sizes = [0.0, 5e-324, 1e-45, 1.0, 1.0 + f64::EPSILON, f64::MAX, f64::INFINITY];
        let values = [sizes, sizes.map(|size| -size)].concat();
        for (a, b) in values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b))) {
            assert_eq!(Some(sort_key(a).cmp(&sort_key(b))), a.partial_cmp(&b));
            let (a, b) = (a as f32, b as f32);
            assert_eq!(Some(short_sort_key(a).cmp(&short_sort_key(b))), a.partial_cmp(&b));
        }
    }

    #[test]
    fn integers_survive_the_round_trip() {
        for n in [0, 1, -1, 12_345_678_901, -(1 << 51), 1 << 51] {
            assert_eq!(int_to_float(n), n as f64);
            assert_eq!(round_to_int(n as f64), n);
        }
        assert_eq!([0.4, 0.6, -0.6, 2.5].map(round_to_int), [0, 1, -1, 2]);
    }
}
