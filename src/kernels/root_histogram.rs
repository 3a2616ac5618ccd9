//! Builds the root's histograms for several trees at once. They have the same rows, so one wide
//! store can update a bin of them all.

use fearless_simd::{Simd, SimdBase, i64x4};

use super::cell::Packed;
use super::histogram::BYTE_STRIDE;
use super::vectorised;

pub const TREES: usize = 4;
/// The features whose histograms fit the first-level cache together.
const PASS_FEATURES: usize = 3;
/// The rows whose cells and codes stay in the second-level cache.
const CHUNK_ROWS: usize = 4096;

/// A cell for each tree.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
pub struct Cells([i64; TREES]);

impl Cells {
    pub fn of_tree(self, tree: usize) -> Packed {
        bytemuck::cast(self.0[tree])
    }

    pub fn add(&mut self, other: Self) {
        self.0 = std::array::from_fn(|tree| self.0[tree] + other.0[tree]);
    }
}

/// Adds each row's cells to its bin of every feature. `codes` has `row_stride` bytes for each row.
pub fn accumulate(
    codes: &[u8],
    row_stride: usize,
    trees: [&[Packed]; TREES],
    histograms: &mut [Cells],
) {
    let (trees, mut cells) = (trees.map(bytemuck::cast_slice::<Packed, i64>), Vec::new());
    for first in (0..trees[0].len()).step_by(CHUNK_ROWS) {
        let rows = first..trees[0].len().min(first + CHUNK_ROWS);
        let [a, b, c, d] = trees.map(|own| &own[rows.clone()]);
        cells.clear();
        cells.extend(a.iter().zip(b).zip(c).zip(d).map(|(((&a, &b), &c), &d)| Cells([a, b, c, d])));
        for (index, histograms) in histograms.chunks_mut(PASS_FEATURES * BYTE_STRIDE).enumerate() {
            let codes = &codes[first * row_stride + index * PASS_FEATURES..];
            vectorised!(simd => match histograms.len() / BYTE_STRIDE {
                1 => pass::<_, 1>(simd, codes, row_stride, &cells, histograms),
                2 => pass::<_, 2>(simd, codes, row_stride, &cells, histograms),
                _ => pass::<_, PASS_FEATURES>(simd, codes, row_stride, &cells, histograms),
            });
        }
    }
}

#[inline(always)]
fn pass<S: Simd, const N: usize>(
    simd: S,
    codes: &[u8],
    row_stride: usize,
    cells: &[Cells],
    histograms: &mut [Cells],
) {
    let histograms = &mut histograms[..N * BYTE_STRIDE];
    assert!(N <= row_stride);
    for (row, cells) in codes.chunks_exact(row_stride).zip(cells) {
        let cells = i64x4::from_slice(simd, &cells.0);
        for (feature, &code) in row[..N].iter().enumerate() {
            let sums = &mut histograms[feature * BYTE_STRIDE + usize::from(code)].0;
            (i64x4::from_slice(simd, sums) + cells).store_slice(sums);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::histogram::ROW_BYTES;
    use crate::runtime::random::Key;

    #[test]
    fn each_tree_gets_its_own_sums() {
        let (n_rows, row_stride) = (CHUNK_ROWS + 77, 8);
        let places = 0..(n_rows * row_stride + ROW_BYTES) as u64;
        let codes = Vec::from_iter(places.map(|at| Key::new(1).below(at, 256) as u8));
        let cell = |tree: usize, row: usize| {
            Packed::new((row * tree % 19) as i64 - 11, (row % 5 + tree) as i64)
        };
        let trees: [Vec<Packed>; TREES] =
            std::array::from_fn(|tree| (0..n_rows).map(|row| cell(tree, row)).collect());
        for n_features in 1..=row_stride {
            let mut found = vec![Cells::default(); n_features * BYTE_STRIDE];
            accumulate(&codes, row_stride, trees.each_ref().map(Vec::as_slice), &mut found);
            for tree in 0..TREES {
                let mut expected = vec![Packed::default(); found.len()];
                for (row, feature) in
                    (0..n_rows).flat_map(|row| (0..n_features).map(move |at| (row, at)))
                {
                    expected
                        [feature * BYTE_STRIDE + usize::from(codes[row * row_stride + feature])] +=
                        cell(tree, row);
                }
                assert!(found.iter().map(|cells| cells.of_tree(tree)).eq(expected));
            }
        }
    }
}
