//! Adds rows into histograms: most of the time that training takes.
//!
//! Rows are first gathered into a small buffer. The buffer is then passed over a few features at a
//! time, so that the histograms being updated stay in the first-level cache.

use std::cell::RefCell;

use bytemuck::Pod;
use fearless_simd::{Simd, SimdBase, u8x32};

use super::cell::{Cell, Pair, RowCells};
use super::{prefetch, vectorised};

/// The most bytes of codes that a panel holds for one row. Each panel ends in this much padding.
pub const ROW_BYTES: usize = 32;
/// Cells from one byte-coded feature's histogram to the next. It is not 256, so that equal bins of
/// neighbouring features fall in different cache sets.
pub const BYTE_STRIDE: usize = 272;

const CHUNK_ROWS: usize = 2048;
const ROWS_AHEAD: usize = 24;
const WORDS: usize = ROW_BYTES / 8;

/// Some features' codes, stored row by row.
#[derive(Clone, Copy)]
pub struct RowCodes<'a> {
    pub bytes: &'a [u8],
    /// Bytes from one row to the next.
    pub row_stride: usize,
    /// The bytes of a row to use, if they are not simply the first ones.
    pub selection: Option<[u8; ROW_BYTES]>,
    pub n_features: usize,
    /// Cells from one feature's histogram to the next, if codes take two bytes.
    pub wide_stride: Option<usize>,
}

struct Chunk {
    rows: [usize; CHUNK_ROWS + ROWS_AHEAD],
    /// Shape (words, rows), so that a pass reads only its own features.
    words: [[u64; CHUNK_ROWS + 8]; WORDS],
    cells: [Pair; CHUNK_ROWS],
}

thread_local! {
    static CHUNK: RefCell<Box<Chunk>> = RefCell::new(Box::new(Chunk {
        rows: [0; _],
        words: [[0; _]; _],
        cells: [Pair::default(); _],
    }));
}

/// Adds each listed row's cell to its bin of every feature. A list is a first row and offsets.
pub fn accumulate<'a, C: Cell>(
    codes: RowCodes<'_>,
    cells: RowCells<'_>,
    lists: impl Iterator<Item = (usize, &'a [u16])>,
    histograms: &mut [C],
) {
    CHUNK.with_borrow_mut(|chunk| {
        let mut len = 0;
        for (first_row, mut offsets) in lists {
            while !offsets.is_empty() {
                let (now, later) = offsets.split_at(offsets.len().min(CHUNK_ROWS - len));
                vectorised!(for (row, &offset) in chunk.rows[len..].iter_mut().zip(now) {
                    *row = first_row + usize::from(offset);
                });
                (len, offsets) = (len + now.len(), later);
                if len == CHUNK_ROWS {
                    chunk.add(std::mem::take(&mut len), codes, cells, histograms);
                }
            }
        }
        chunk.add(len, codes, cells, histograms);
    });
}

impl Chunk {
    fn add<C: Cell>(
        &mut self,
        len: usize,
        codes: RowCodes<'_>,
        cells: RowCells<'_>,
        histograms: &mut [C],
    ) {
        let code_bytes = if codes.wide_stride.is_some() { 2 } else { 1 };
        vectorised!(simd => match (codes.n_features * code_bytes).div_ceil(8) {
            1 => self.gather::<_, C, 1>(simd, len, codes, cells),
            2 => self.gather::<_, C, 2>(simd, len, codes, cells),
            3 => self.gather::<_, C, 3>(simd, len, codes, cells),
            _ => self.gather::<_, C, 4>(simd, len, codes, cells),
        });
        match codes.wide_stride {
            None => self.add_gathered::<C, u8, 8>(len, BYTE_STRIDE, codes.n_features, histograms),
            Some(stride) => {
                self.add_gathered::<C, u16, 4>(len, stride, codes.n_features, histograms)
            }
        }
    }

    #[inline(always)]
    fn gather<S: Simd, C: Cell, const N: usize>(
        &mut self,
        simd: S,
        len: usize,
        codes: RowCodes<'_>,
        cells: RowCells<'_>,
    ) {
        let len = len.min(CHUNK_ROWS);
        let gathered: &mut [C] = bytemuck::cast_slice_mut(&mut self.cells);
        let fetch = |row: usize| {
            prefetch(codes.bytes, row.wrapping_mul(codes.row_stride));
            C::prefetch(&cells, row);
        };
        self.rows[..len.min(ROWS_AHEAD)].iter().copied().for_each(fetch);
        for index in 0..len {
            fetch(self.rows[index + ROWS_AHEAD]);
            let row = self.rows[index];
            let mut bytes = &codes.bytes[row * codes.row_stride..][..ROW_BYTES];
            let selected;
            if let Some(selection) = &codes.selection {
                selected =
                    u8x32::from_slice(simd, bytes).swizzle_dyn(u8x32::from_slice(simd, selection));
                bytes = selected.as_slice();
            }
            for word in 0..N {
                self.words[word][index] = bytemuck::pod_read_unaligned(&bytes[8 * word..][..8]);
            }
            gathered[index] = C::load(&cells, row);
        }
    }

    fn add_gathered<C: Cell, Code: Pod + Into<usize>, const PER_WORD: usize>(
        &self,
        len: usize,
        stride: usize,
        n_features: usize,
        histograms: &mut [C],
    ) {
        let cells = &bytemuck::cast_slice(&self.cells)[..len];
        // A pass updates about 16 KB of histograms.
        let per_pass = PER_WORD.min(64 / size_of::<C>());
        for first in (0..n_features).step_by(per_pass) {
            let words = bytemuck::cast_slice(&self.words[first / PER_WORD]);
            let codes = words[first % PER_WORD..].as_chunks::<PER_WORD>().0;
            let pass = match per_pass.min(n_features - first) {
                1 => add_pass::<C, Code, PER_WORD, 1>,
                2 => add_pass::<C, Code, PER_WORD, 2>,
                3 => add_pass::<C, Code, PER_WORD, 3>,
                4 => add_pass::<C, Code, PER_WORD, 4>,
                5 => add_pass::<C, Code, PER_WORD, 5>,
                6 => add_pass::<C, Code, PER_WORD, 6>,
                7 => add_pass::<C, Code, PER_WORD, 7>,
                _ => add_pass::<C, Code, PER_WORD, 8>,
            };
            pass(codes, cells, stride, &mut histograms[first * stride..]);
        }
    }
}

/// Adds each row's cell to the bins that its first `N` codes name.
fn add_pass<C: Cell, Code: Pod + Into<usize>, const PER_WORD: usize, const N: usize>(
    codes: &[[Code; PER_WORD]],
    cells: &[C],
    stride: usize,
    histograms: &mut [C],
) {
    // A constant stride lets the compiler drop the bounds checks for bytes.
    let stride = if size_of::<Code>() == 1 { BYTE_STRIDE } else { stride };
    let histograms = &mut histograms[..N * stride];
    for (codes, &cell) in codes.iter().zip(cells) {
        for (feature, &code) in codes.iter().take(N).enumerate() {
            histograms[feature * stride + code.into()] += cell;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::cell::Packed;
    use crate::runtime::random::Key;

    const N_ROWS: usize = 9000;
    const WIDE_STRIDE: usize = 700;

    /// Sets the kernel against one plain loop, on the features at `positions` of a full panel.
    fn check<C: Cell>(wide: bool, positions: &[usize], selects: bool) {
        let (code_bytes, stride, n_codes) = if wide { (2, WIDE_STRIDE, 690) } else { (1, BYTE_STRIDE, 256) };
        let code = |row: usize, position: usize| Key::new(position as u64).below(row as u64, n_codes);
        let mut bytes = vec![0; (N_ROWS + 1) * ROW_BYTES];
        for (index, out) in bytes.chunks_mut(code_bytes).enumerate() {
            let code = code(index * code_bytes / ROW_BYTES, index % (ROW_BYTES / code_bytes));
            out.copy_from_slice(&code.to_le_bytes()[..code_bytes]);
        }
        let gradients: Vec<i64> = (0..N_ROWS as i64).map(|row| row % 101 - 60).collect();
        let hessians: Vec<i64> = (0..N_ROWS as i64).map(|row| row % 7 + 1).collect();
        let packed: Vec<Packed> = gradients.iter().zip(&hessians).map(|(&g, &h)| Packed::new(g, h)).collect();
        let offsets: Vec<u16> = (0..4000).filter(|offset| offset % 3 != 0).collect();
        let lists = [(0, &offsets[..]), (4000, &[]), (5000, &offsets[5..])];

        let mut expected = vec![Pair::default(); positions.len() * stride];
        for row in lists.iter().flat_map(|&(first, offsets)| offsets.iter().map(move |&o| first + usize::from(o))) {
            for (feature, &position) in positions.iter().enumerate() {
                expected[feature * stride + code(row, position)] += Pair { gradient: gradients[row], hessian: hessians[row] };
            }
        }

        let byte = |index: usize| positions.get(index / code_bytes).map_or(0, |p| (p * code_bytes + index % code_bytes) as u8);
        let codes = RowCodes {
            bytes: &bytes,
            row_stride: ROW_BYTES,
            selection: selects.then(|| std::array::from_fn(byte)),
            n_features: positions.len(),
            wide_stride: wide.then_some(stride),
        };
        let mut histograms = vec![C::default(); expected.len()];
        let cells = RowCells { gradients: &gradients, hessians: &hessians, packed: &packed };
        accumulate(codes, cells, lists.into_iter(), &mut histograms);
        assert!(histograms.into_iter().map(C::unpack).eq(expected));
    }

    #[test]
    fn every_width_matches_a_plain_loop() {
        for (wide, most) in [(false, 32), (true, 16)] {
            for n_features in 1..=most {
                let first: Vec<usize> = (0..n_features).collect();
                let scattered: Vec<usize> = (0..n_features).map(|index| (5 * index + 3) % most).collect();
                for (positions, selects) in [(first, false), (scattered, true)] {
                    check::<Packed>(wide, &positions, selects);
                    check::<Pair>(wide, &positions, selects);
                }
            }
        }
    }
}
