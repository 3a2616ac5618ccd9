//! Sends a node's rows to its two children, without branches and keeping their order.

use fearless_simd::{Simd, SimdBase, SimdElement, SimdMask, u16x8, u32x8, u64x4};

use super::{prefetch, vectorised};

/// Items whose sides are looked up together, so that their cache misses overlap.
const BATCH: usize = 256;
/// The room that `scratch` needs beyond the items being divided.
pub const SCRATCH_SLACK: usize = 8;

/// What can be divided, and the vector that compresses it with one shuffle at every level.
pub trait Item: SimdElement + Copy + From<bool> {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;
}

impl Item for u16 {
    type Vector<S: Simd> = u16x8<S>;
}

impl Item for u32 {
    type Vector<S: Simd> = u32x8<S>;
}

impl Item for u64 {
    type Vector<S: Simd> = u64x4<S>;
}

/// Moves the items that go left to the front, and returns how many they are.
#[inline(always)]
pub fn partition<T: Item>(
    items: &mut [T],
    goes_left: impl Fn(T) -> bool,
    scratch: &mut [T],
) -> usize {
    vectorised!(simd => divide(simd, items, goes_left, scratch))
}

#[inline(always)]
fn divide<S: Simd, T: Item>(
    simd: S,
    items: &mut [T],
    goes_left: impl Fn(T) -> bool,
    right: &mut [T],
) -> usize {
    let lanes = T::Vector::<S>::LEN;
    let (mut n_left, mut sides) = (0, [T::from(false); BATCH]);
    let whole = items.len() / lanes * lanes;
    for first in (0..whole).step_by(BATCH) {
        let sides = &mut sides[..BATCH.min(whole - first)];
        for (sides, group) in sides.chunks_exact_mut(lanes).zip(items[first..].chunks_exact(lanes))
        {
            for lane in 0..lanes {
                sides[lane] = T::from(goes_left(group[lane]));
            }
        }
        for (index, sides) in sides.chunks_exact(lanes).enumerate() {
            let start = first + index * lanes;
            prefetch(items, start + 2 * BATCH);
            let group = T::Vector::<S>::from_slice(simd, &items[start..start + lanes]);
            let to_right = T::Vector::<S>::from_slice(simd, sides).simd_eq(T::from(false));
            let n_right = start - n_left;
            group.compress(!to_right).store_slice(&mut items[n_left..n_left + lanes]);
            group.compress(to_right).store_slice(&mut right[n_right..n_right + lanes]);
            n_left += lanes - to_right.to_bitmask().count_ones() as usize;
        }
    }
    for index in whole..items.len() {
        let item = items[index];
        (items[n_left], right[index - n_left]) = (item, item);
        n_left += usize::from(goes_left(item));
    }
    let n_right = items.len() - n_left;
    items[n_left..].copy_from_slice(&right[..n_right]);
    n_left
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::dispatch::supported_levels;
    use crate::runtime::random::Key;

    #[test]
    fn every_level_matches_a_stable_filter() {
        let key = Key::new(3);
        for (_, level) in supported_levels() {
            for len in (0..70).chain([1000]) {
                let goes_left =
                    |row: u16| key.child(len).uniform(row.into()) < (len % 5) as f64 / 4.0;
                let mut rows: Vec<u16> = (0..len as u16).map(|row| 3 * row).collect();
                let (left, right): (Vec<u16>, Vec<u16>) =
                    rows.iter().partition(|&&row| goes_left(row));
                let mut scratch = vec![0; rows.len() + SCRATCH_SLACK];
                let n_left = fearless_simd::dispatch!(level, simd => divide(simd, &mut rows, goes_left, &mut scratch));
                assert_eq!(rows.split_at(n_left), (&left[..], &right[..]));
            }
        }
    }
}
