//! Sends a node's rows to its two children, without branches and keeping their order.

use fearless_simd::{Simd, SimdBase, SimdMask, u16x8};

use super::vectorised;

/// Eight lanes compress with one shuffle at every level.
const LANES: usize = 8;
/// Rows whose sides are looked up together, so that their cache misses overlap.
const BATCH: usize = 256;
/// The room that `scratch` needs beyond the rows being divided.
pub const SCRATCH_SLACK: usize = LANES;

/// Moves the rows whose code `goes_left` to the front, and returns how many they are.
/// `goes_left` has at least 256 entries.
pub fn partition<Code: Copy + Into<usize>>(
    rows: &mut [u16],
    codes: &[Code],
    goes_left: &[bool],
    scratch: &mut [u16],
) -> usize {
    vectorised!(simd => {
        assert!(goes_left.len() >= 256);
        divide(simd, rows, |row| goes_left[codes[usize::from(row)].into()], scratch)
    })
}

#[inline(always)]
fn divide<S: Simd>(
    simd: S,
    rows: &mut [u16],
    goes_left: impl Fn(u16) -> bool,
    right: &mut [u16],
) -> usize {
    let mut n_left = 0;
    let mut sides = [[0; LANES]; BATCH / LANES];
    let whole = rows.len() / LANES * LANES;
    for first in (0..whole).step_by(BATCH) {
        let groups = rows[first..whole.min(first + BATCH)].as_chunks::<LANES>().0;
        for (sides, group) in sides.iter_mut().zip(groups) {
            for lane in 0..LANES {
                sides[lane] = u16::from(goes_left(group[lane]));
            }
        }
        for (index, sides) in sides[..groups.len()].iter().enumerate() {
            let start = first + index * LANES;
            let group = u16x8::from_slice(simd, &rows[start..start + LANES]);
            let to_right = u16x8::from_slice(simd, sides).simd_eq(0);
            let n_right = start - n_left;
            group.compress(!to_right).store_slice(&mut rows[n_left..n_left + LANES]);
            group.compress(to_right).store_slice(&mut right[n_right..n_right + LANES]);
            n_left += LANES - to_right.to_bitmask().count_ones() as usize;
        }
    }
    for index in whole..rows.len() {
        let row = rows[index];
        (rows[n_left], right[index - n_left]) = (row, row);
        n_left += usize::from(goes_left(row));
    }
    let n_right = rows.len() - n_left;
    rows[n_left..].copy_from_slice(&right[..n_right]);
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
