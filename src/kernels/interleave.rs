//! Turns columns of bytes into rows.

use fearless_simd::{Simd, SimdBase};

use super::{prefetch, vectorised};

/// How far ahead each column is fetched, in rows.
const AHEAD: usize = 256;
/// The most lanes in a vector of bytes.
const MOST_LANES: usize = 64;

/// Writes the rows of at most 32 columns of equal length. A row's length is the next power of two,
/// and its padding holds anything.
pub fn interleave(columns: &[&[u8]], out: &mut [u8]) {
    match columns.len().next_power_of_two() {
        1 => out.copy_from_slice(columns[0]),
        2 => vectorised!(simd => by_shuffles::<_, 2>(simd, columns, out)),
        4 => vectorised!(simd => by_shuffles::<_, 4>(simd, columns, out)),
        8 => vectorised!(simd => by_shuffles::<_, 8>(simd, columns, out)),
        16 => vectorised!(simd => by_shuffles::<_, 16>(simd, columns, out)),
        _ => vectorised!(simd => by_shuffles::<_, 32>(simd, columns, out)),
    }
}

/// A perfect shuffle of a vector from each column moves one bit of each byte's position from its
/// column to its row.
#[inline(always)]
fn by_shuffles<S: Simd, const WIDTH: usize>(simd: S, columns: &[&[u8]], out: &mut [u8]) {
    let (lanes, n_rows) = (S::u8s::LEN, out.len() / WIDTH);
    let columns: [&[u8]; WIDTH] = std::array::from_fn(|at| columns[at.min(columns.len() - 1)]);
    for (first, tile) in (0..).step_by(lanes).zip(out.chunks_exact_mut(lanes * WIDTH)) {
        let mut vectors = [S::u8s::splat(simd, 0); WIDTH];
        for (vector, column) in vectors.iter_mut().zip(columns) {
            if first % MOST_LANES == 0 {
                prefetch(column, first + AHEAD);
            }
            *vector = S::u8s::from_slice(simd, &column[first..][..lanes]);
        }
        for _ in 0..WIDTH.ilog2() {
            let before = vectors;
            for at in 0..WIDTH / 2 {
                (vectors[2 * at], vectors[2 * at + 1]) =
                    before[at].interleave(before[at + WIDTH / 2]);
            }
        }
        for (vector, out) in vectors.iter().zip(tile.chunks_exact_mut(lanes)) {
            vector.store_slice(out);
        }
    }
    for row in n_rows / lanes * lanes..n_rows {
        out[row * WIDTH..][..WIDTH].copy_from_slice(&columns.map(|column| column[row]));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_byte_goes_to_its_row() {
        for (n_columns, n_rows) in (1..=32usize).flat_map(|n| [(n, 1), (n, 16), (n, 309)]) {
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
