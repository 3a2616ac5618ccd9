//! Turns columns of bytes into rows.

use super::{prefetch, vectorised};

/// Two tiles stay in the first-level cache.
const TILE_ROWS: usize = 256;
const MOST_COLUMNS: usize = 32;

/// Writes the rows of at most 32 columns of equal length. A row's length is the next power of two,
/// and its padding holds anything.
///
/// A perfect shuffle of a tile moves one bit of each byte's position from its column to its row.
pub fn interleave(columns: &[&[u8]], out: &mut [u8]) {
    let width = columns.len().next_power_of_two();
    if width == 1 {
        return out.copy_from_slice(columns[0]);
    }
    let mut buffers = [[0; TILE_ROWS * MOST_COLUMNS]; 2];
    for (first, tile) in (0..).step_by(TILE_ROWS).zip(out.chunks_mut(TILE_ROWS * width)) {
        let n_rows = tile.len() / width;
        let [mut from, mut to] = buffers.each_mut().map(|buffer| &mut buffer[..tile.len()]);
        let column = |at: usize| {
            let column = columns[at.min(columns.len() - 1)];
            (0..TILE_ROWS).step_by(64).for_each(|row| prefetch(column, first + TILE_ROWS + row));
            &column[first..][..n_rows]
        };
        for (at, pairs) in from.chunks_exact_mut(2 * n_rows).enumerate() {
            zip(column(at), column(at + width / 2), pairs);
        }
        for _ in 1..width.ilog2() {
            zip(&from[..from.len() / 2], &from[from.len() / 2..], to);
            std::mem::swap(&mut from, &mut to);
        }
        tile.copy_from_slice(from);
    }
}

fn zip(firsts: &[u8], seconds: &[u8], out: &mut [u8]) {
    vectorised!(for ((pair, &first), &second) in
        out.as_chunks_mut().0.iter_mut().zip(firsts).zip(seconds)
    {
        *pair = [first, second];
    })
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
