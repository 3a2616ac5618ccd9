//! The order in which scores put a query's rows.

use std::cmp::Reverse;

use fearless_simd::{Select, SimdBase, i64x4};

use crate::kernels::math::sort_key;
use crate::kernels::vectorised;

/// Up to here, comparing every pair costs less than a sort's mispredicted branches.
const LONGEST_COUNTED: usize = 100;

/// Room that one query after another reuses.
#[derive(Default)]
pub struct Order {
    keys: Vec<i64>,
    places: Vec<(Reverse<i64>, u32)>,
}

impl Order {
    /// Each row after its score's key, best score first. Equal scores keep the order of `rows`.
    pub fn of(&mut self, rows: &[u32], scores: &[f64]) -> &[(Reverse<i64>, u32)] {
        let Self { keys, places } = self;
        keys.clear();
        keys.extend(rows.iter().map(|&row| sort_key(scores[row as usize])));
        places.clear();
        places.extend(keys.iter().copied().map(Reverse).zip(0..));
        if rows.len() > LONGEST_COUNTED {
            // The positions break ties, and then give way to their rows.
            places.sort_unstable();
            places.iter_mut().for_each(|(_, at)| *at = rows[*at as usize]);
            return places;
        }
        keys.resize(rows.len().next_multiple_of(4), 0);
        vectorised!(simd => {
            let splat = |value| i64x4::splat(simd, value);
            for (&own, first) in keys.as_chunks::<4>().0.iter().zip((0..).step_by(4)) {
                let positions = i64x4::from_fn(simd, |lane| (first + lane) as i64);
                let (bars, mut ahead) = (i64x4::load_array(simd, own), splat(0));
                for (&key, other) in keys[..rows.len()].iter().zip(0..) {
                    let wins_tie = splat(key).simd_eq(bars) & splat(other).simd_lt(positions);
                    ahead += (splat(key).simd_gt(bars) | wins_tie).select(splat(1), splat(0));
                }
                for (at, place) in (first..rows.len()).zip(ahead.to_array()) {
                    places[place as usize] = (Reverse(keys[at]), rows[at]);
                }
            }
        });
        places
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::random::Key;

    #[test]
    fn the_order_is_that_of_a_stable_sort() {
        let mut order = Order::default();
        for n in 0..2 * LONGEST_COUNTED as u32 {
            let draw = |row: u32| (Key::new(n.into()).uniform(row.into()) * 9.0).floor() - 4.0;
            let (scores, mut rows): (Vec<f64>, Vec<u32>) =
                (0..n).map(|i| (draw(i), n - 1 - i)).unzip();
            let found: Vec<u32> = order.of(&rows, &scores).iter().map(|place| place.1).collect();
            rows.sort_by(|&a, &b| scores[b as usize].total_cmp(&scores[a as usize]));
            assert_eq!(found, rows);
        }
    }
}
