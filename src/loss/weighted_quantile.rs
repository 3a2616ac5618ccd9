//! The quantile of weighted values, by selection, in linear time.

use crate::kernels::math::{exponent, power_of_two, round_to_int};

/// Makes weights whole, so that they add up exactly and in any order.
#[derive(Clone, Copy)]
pub struct WholeWeights(f64);

impl WholeWeights {
    pub fn new(greatest: f64, count: usize) -> Self {
        Self(power_of_two((49 - exponent(greatest * count as f64)).min(1000)))
    }

    #[inline(always)]
    pub fn of(self, weight: f64) -> i64 {
        round_to_int(weight * self.0)
    }
}

/// The least value at or below which lies `level` of the weight: the inverse of the distribution
/// function. `items` holds at least one (value, positive weight) pair, and is left in disorder.
pub fn weighted_quantile(mut items: &mut [(f64, f64)], level: f64) -> f64 {
    let whole =
        WholeWeights::new(items.iter().fold(0.0, |most, item| item.1.max(most)), items.len());
    let sum = |items: &[(f64, f64)]| items.iter().map(|item| whole.of(item.1)).sum::<i64>() as f64;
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

/// Where the weights are counts, the quantile that NumPy interpolates between two neighbours among
/// the repeated values. Other weights give no ranks, and so give [`weighted_quantile`].
pub fn interpolated_quantile(items: &mut [(f64, f64)], level: f64) -> f64 {
    if items.iter().any(|(_, weight)| weight.fract() != 0.0) {
        return weighted_quantile(items, level);
    }
    let count: f64 = items.iter().map(|item| item.1).sum();
    let rank = level * (count - 1.0);
    let [low, high] =
        [rank.floor(), rank.ceil()].map(|rank| weighted_quantile(items, (rank + 0.5) / count));
    low + (high - low) * rank.fract()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::random::Key;

    #[test]
    fn only_counts_are_interpolated() {
        let quantiles = |unit: f64| {
            let items = [(8.0, unit), (0.0, 2.0 * unit), (4.0, unit)];
            [0.25, 0.5, 0.75].map(|level| interpolated_quantile(&mut { items }, level))
        };
        assert_eq!((quantiles(1.0), quantiles(0.5)), ([0.0, 2.0, 5.0], [0.0, 0.0, 4.0]));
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
