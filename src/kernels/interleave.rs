//! Turns columns of bytes into rows.

use fearless_simd::{Simd, SimdBase, u8x16};

use super::vectorised;

const LANES: usize = 16;

/// Writes the rows of at most 32 columns of equal length. A row's length is the next power of two,
/// and its padding holds anything.
pub fn interleave(columns: &[&[u8]], out: &mut [u8]) {
    match columns.len().next_power_of_two() {
        1 => out.copy_from_slice(columns[0]),
        2 => vectorised!(simd => rows_of::<_, 2>(simd, columns, out)),
        4 => vectorised!(simd => rows_of::<_, 4>(simd, columns, out)),
        8 => vectorised!(simd => rows_of::<_, 8>(simd, columns, out)),
        16 => vectorised!(simd => rows_of::<_, 16>(simd, columns, out)),
        _ => vectorised!(simd => rows_of::<_, 32>(simd, columns, out)),
    }
}

/// Each perfect shuffle of a tile moves one bit of a byte's position from its column to its row.
#[inline(always)]
fn rows_of<S: Simd, const N: usize>(simd: S, columns: &[&[u8]], out: &mut [u8]) {
    let n_tiles = out.len() / (N * LANES);
    let padded: [&[[u8; LANES]]; N] =
        std::array::from_fn(|at| &columns[at.min(columns.len() - 1)].as_chunks().0[..n_tiles]);
    let (tiles, rest) = out.split_at_mut(n_tiles * N * LANES);
    for (index, tile) in tiles.chunks_exact_mut(N * LANES).enumerate() {
        let mut vectors = [u8x16::splat(simd, 0); N];
        for (vector, column) in vectors.iter_mut().zip(padded) {
            *vector = u8x16::from_slice(simd, &column[index]);
        }
        for _ in 0..N.ilog2() {
            let before = vectors;
            for pair in 0..N / 2 {
                vectors[2 * pair] = before[pair].zip_low(before[pair + N / 2]);
                vectors[2 * pair + 1] = before[pair].zip_high(before[pair + N / 2]);
            }
        }
        for (bytes, vector) in tile.chunks_exact_mut(LANES).zip(vectors) {
            bytes.copy_from_slice(vector.as_slice());
        }
    }
    for (row, bytes) in (n_tiles * LANES..).zip(rest.chunks_exact_mut(N)) {
        bytes.iter_mut().zip(columns).for_each(|(byte, column)| *byte = column[row]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_byte_goes_to_its_row() {
        for (n_columns, n_rows) in (1..=32usize).flat_map(|n| [(n, 1), (n, 16), (n, 53)]) {
            let byte = |row: usize, column: usize| (37 * row + 11 * column) as u8;
            let columns =
                (0..n_columns).map(|at| Vec::from_iter((0..n_rows).map(|row| byte(row, at))));
            let (columns, stride) = (Vec::from_iter(columns), n_columns.next_power_of_two());
            let mut out = vec![0; n_rows * stride];
            interleave(&Vec::from_iter(columns.iter().map(Vec::as_slice)), &mut out);
            for (row, bytes) in out.chunks(stride).enumerate() {
                assert!((0..n_columns).all(|at| bytes[at] == byte(row, at)));
            }
        }
    }
}
