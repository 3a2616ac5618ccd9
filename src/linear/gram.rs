//! Weighted sums of the products of a one, a target if there is one, and a matrix's columns.

use fearless_simd::{Simd, SimdBase, f64x8};

use super::lines::{Dense, Number, Sparse};
use crate::error::Result;
use crate::kernels::vectorised;
use crate::runtime::Workers;

const LANES: usize = 8;
/// So many rows of a narrow matrix stay in the first-level cache.
/// An odd number of cache lines for each column keeps a row's entries in different cache sets.
const TILE: usize = 17 * LANES;
const ROWS_PER_CHECK: usize = 1 << 12;

#[derive(Clone, Copy)]
pub struct Products<'a> {
    pub n_rows: usize,
    pub n_columns: usize,
    pub targets: Option<&'a [f64]>,
    pub weights: Option<&'a [f64]>,
}

impl Products<'_> {
    /// The side of the square of sums.
    pub fn side(self) -> usize {
        self.first_column() + self.n_columns
    }

    fn first_column(self) -> usize {
        1 + usize::from(self.targets.is_some())
    }

    /// Adds to `sums`, which is zero. Each thread has a band of its rows, so every sum runs over the
    /// matrix's rows in order, whatever the threads. No row holds a column twice.
    pub fn of_sparse(self, rows: Sparse, sums: &mut [f64], workers: Workers) -> Result<()> {
        let (side, first) = (self.side(), self.first_column());
        let (corner, mut rest) = sums.split_at_mut(first * side);
        for row in 0..self.n_rows {
            let weight = self.weights.map_or(1.0, |weights| weights[row]);
            corner[0] += weight;
            if let Some(targets) = self.targets {
                corner[side] += weight * targets[row];
                corner[side + 1] += weight * targets[row] * targets[row];
            }
        }
        // Bands of a triangle have equal areas if their ends rise as a square root.
        let end = |band: usize| (self.n_columns.pow(2) * band / workers.count()).isqrt();
        let bands = (0..workers.count()).map(|band| {
            let len = (end(band + 1) - end(band)) * side;
            (end(band), rest.split_off_mut(..len).expect("the bands fill the square"))
        });
        workers.map(bands, |(start, band)| self.add_band(rows, start, band, workers))?;
        // A row whose entries are out of order has put some products above the diagonal.
        for a in 0..side {
            for b in 0..a {
                sums[a * side + b] += sums[b * side + a];
                sums[b * side + a] = sums[a * side + b];
            }
        }
        Ok(())
    }

    fn add_band(
        self,
        rows: Sparse,
        start: usize,
        band: &mut [f64],
        workers: Workers,
    ) -> Result<()> {
        let (side, first) = (self.side(), self.first_column());
        let columns = start..start + band.len() / side;
        for row in 0..self.n_rows {
            if row % ROWS_PER_CHECK == 0 {
                workers.check()?;
            }
            let weight = self.weights.map_or(1.0, |weights| weights[row]);
            let (positions, values) = rows.entries(row);
            for (at, (&column, value)) in positions.iter().zip(values).enumerate() {
                if !columns.contains(&(column as usize)) {
                    continue;
                }
                let own = &mut band[(column as usize - start) * side..][..side];
                let ((border, own), factor) = (own.split_at_mut(first), weight * value);
                border[0] += factor;
                if let Some(targets) = self.targets {
                    border[1] += factor * targets[row];
                }
                for (&other, value) in positions[..at + 1].iter().zip(values) {
                    own[other as usize] += factor * value;
                }
            }
        }
        Ok(())
    }

    /// Fills `sums` for the columns less `centres`. BLAS is quicker only where they are many.
    pub fn of_dense<T: Number>(
        self,
        matrix: Dense<T>,
        by_row: bool,
        centres: &[f64],
        sums: &mut [f64],
    ) {
        let side = self.side();
        let mut tile = vec![Strip([0.0; TILE]); side.next_multiple_of(2)];
        let n_pairs = tile.len() / 2;
        let mut squares = vec![[[0.0; LANES]; 4]; n_pairs * (n_pairs + 1) / 2];
        vectorised!(simd => for start in (0..self.n_rows).step_by(TILE) {
            self.load(matrix, by_row, centres, start, &mut tile);
            add_tile(simd, &tile, &mut squares);
        });
        for a in 0..side {
            for b in 0..=a {
                let lanes = squares[a / 2 * (a / 2 + 1) / 2 + b / 2][a % 2 * 2 + b % 2];
                sums[a * side + b] = lanes.iter().sum();
                sums[b * side + a] = sums[a * side + b];
            }
        }
    }

    /// The rows from `start` on, each times the root of its weight. Those past the end are zero.
    #[inline(always)]
    fn load<T: Number>(
        self,
        matrix: Dense<T>,
        by_row: bool,
        centres: &[f64],
        start: usize,
        tile: &mut [Strip],
    ) {
        let rows = start..self.n_rows.min(start + TILE);
        if rows.len() < TILE {
            tile.fill(Strip([0.0; TILE]));
        }
        let (border, columns) = tile.split_at_mut(self.first_column());
        let (ones, target) = border.split_at_mut(1);
        let roots = &mut ones[0].0[..rows.len()];
        roots.fill(1.0);
        if let Some(weights) = self.weights {
            for (root, weight) in roots.iter_mut().zip(&weights[rows.clone()]) {
                *root = weight.sqrt();
            }
        }
        if let Some(targets) = self.targets {
            scale(&targets[rows.clone()], 0.0, roots, &mut target[0]);
        }
        if by_row {
            for (at, root) in roots.iter().enumerate() {
                let entries = matrix.line(start + at).iter().zip(centres);
                for (strip, (&value, centre)) in columns.iter_mut().zip(entries) {
                    strip.0[at] = (value.into() - centre) * root;
                }
            }
        } else {
            for (column, (strip, &centre)) in columns.iter_mut().zip(centres).enumerate() {
                scale(&matrix.line(column)[rows.clone()], centre, roots, strip);
            }
        }
    }
}

/// One column of a tile.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Strip([f64; TILE]);

#[inline(always)]
fn scale<T: Number>(values: &[T], centre: f64, roots: &[f64], out: &mut Strip) {
    for ((out, &value), root) in out.0.iter_mut().zip(values).zip(roots) {
        *out = (value.into() - centre) * root;
    }
}

/// Two columns against two, so that each value that is loaded serves twice.
#[inline(always)]
fn add_tile<S: Simd>(simd: S, tile: &[Strip], squares: &mut [[[f64; LANES]; 4]]) {
    let (pairs, mut squares) = (tile.as_chunks::<2>().0, squares.iter_mut());
    for (at, left) in pairs.iter().enumerate() {
        for (right, square) in pairs[..at + 1].iter().zip(&mut squares) {
            let mut sums = [f64x8::splat(simd, 0.0); 4];
            for row in 0..TILE / LANES {
                for (index, sum) in sums.iter_mut().enumerate() {
                    let a = f64x8::from_slice(simd, &left[index / 2].0[row * LANES..][..LANES]);
                    let b = f64x8::from_slice(simd, &right[index % 2].0[row * LANES..][..LANES]);
                    *sum += a * b;
                }
            }
            for (total, sum) in square.iter_mut().zip(sums) {
                (f64x8::from_slice(simd, total) + sum).store_slice(total);
            }
        }
    }
}
