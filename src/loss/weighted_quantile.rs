//! The quantile of weighted values, by selection, in linear time.

use crate::kernels::math::{exponent, int_to_float, power_of_two, round_to_int};

/// The least value at or below which lies `level` of the weight: the inverse of the distribution
/// function. `items` holds at least one (value, positive weight) pair, and is left in disorder.
pub fn weighted_quantile(mut items: &mut [(f64, f64)], level: f64) -> f64 {
    let sum = |items: &[(f64, f64)]| items.iter().map(|item| item.1).sum::<f64>();
    // Whole weights add up exactly, so the order that selection leaves cannot matter.
    let scale = power_of_two((49 - exponent(sum(items))).min(1000));
    for (_, weight) in items.iter_mut() {
        *weight = int_to_float(round_to_int(*weight * scale));
    }
    let (wanted, mut passed) = (level * sum(items), 0.0);
    while items.len() > 1 {
        let half = items.len() / 2;
        items.select_nth_unstable_by(half, |a, b| a.0.total_cmp(&b.0));
        let (lower, upper) = items.split_at_mut(half);
        let through_lower = passed + sum(lower);
        (items, passed) =
            if through_lower >= wanted { (lower, passed) } else { (upper, through_lower) };
    }
    items[0].0
}

/// As [`weighted_quantile`], but where exactly `level` of the weight lies below a gap, the point in
/// that gap that NumPy would interpolate: for a median, its middle. The pinball loss is flat there.
pub fn central_quantile(items: &mut [(f64, f64)], level: f64) -> f64 {
    let low = weighted_quantile(items, level);
    let (mut through_low, mut total, mut high) = (0.0, 0.0, f64::INFINITY);
    for &(value, weight) in &*items {
        total += weight;
        if value <= low {
            through_low += weight;
        } else {
            high = high.min(value);
        }
    }
    let is_flat = high.is_finite() && through_low <= level * total * (1.0 + 1e-12);
    if is_flat { level * low + (1.0 - level) * high } else { low }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::random::Key;

    #[test]
    fn only_a_flat_minimum_is_interpolated() {
        let items = [(8.0, 1.0), (0.0, 2.0), (4.0, 1.0)];
        let quantiles = [0.25, 0.5, 0.6, 0.75].map(|level| central_quantile(&mut { items }, level));
        assert_eq!(quantiles, [0.0, 2.0, 4.0, 5.0]);
    }

    #[test]
    fn a_weight_counts_as_repeated_values() {
        for case in 0..500 {
            let key = Key::new(case);
            let item = |i| (key.below(2 * i, 12) as f64, 1.0 + key.below(2 * i + 1, 3) as f64);
            let items: Vec<_> = (0..=case % 40).map(item).collect();
            let mut repeated: Vec<_> =
                items.iter().flat_map(|&(value, weight)| vec![value; weight as usize]).collect();
            repeated.sort_by(f64::total_cmp);
            for level in [0.01, 0.25, 0.5, 0.9, 1.0] {
                let rank = (level * repeated.len() as f64).ceil() as usize;
                assert_eq!(weighted_quantile(&mut items.clone(), level), repeated[rank - 1]);
            }
        }
    }
}
