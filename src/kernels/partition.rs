//! Sends a node's rows to its two children, without branches and keeping their order.

use fearless_simd::{Simd, SimdBase, SimdMask, mask16x16, u16x16};

use super::vectorised;

const LANES: usize = 16;
/// The room that `scratch` needs beyond the rows being divided.
pub const SCRATCH_SLACK: usize = LANES;

/// Moves the rows whose code `goes_left` to the front, and returns how many they are.
pub fn partition<Code: Copy + Into<usize>>(
    rows: &mut [u16],
    codes: &[Code],
    goes_left: &[bool],
    scratch: &mut [u16],
) -> usize {
    vectorised!(simd => divide(simd, rows, |row| goes_left[codes[usize::from(row)].into()], scratch))
}

#[inline(always)]
fn divide<S: Simd>(
    simd: S,
    rows: &mut [u16],
    goes_left: impl Fn(u16) -> bool,
    right: &mut [u16],
) -> usize {
    let (mut n_left, mut n_right) = (0, 0);
    let whole = rows.len() / LANES * LANES;
    for start in (0..whole).step_by(LANES) {
        let group = &rows[start..start + LANES];
        let mut bits = 0u64;
        for &row in group.iter().rev() {
            bits = 2 * bits + u64::from(goes_left(row));
        }
        let group = u16x16::from_slice(simd, group);
        let mask = mask16x16::from_bitmask(simd, bits);
        group.compress(mask).store_slice(&mut rows[n_left..n_left + LANES]);
        group.compress(!mask).store_slice(&mut right[n_right..n_right + LANES]);
        n_left += bits.count_ones() as usize;
        n_right = start + LANES - n_left;
    }
    for index in whole..rows.len() {
        let row = rows[index];
        (rows[n_left], right[n_right]) = (row, row);
        n_left += usize::from(goes_left(row));
        n_right = index + 1 - n_left;
    }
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
