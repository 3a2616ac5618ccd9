//! Adds rows into histograms: most of the time that training takes.
//!
//! Rows are first gathered into a small buffer. The buffer is then passed over a few features at a
//! time, so that the histograms being updated stay in the first-level cache. Meanwhile the
//! next rows are fetched from memory.

use std::cell::RefCell;
use std::slice::Chunks;

use bytemuck::Pod;
use fearless_simd::{Simd, SimdBase, u8x32};

use super::cell::{Cell, Pair, RowCells};
use super::{prefetch, vectorised};

/// The most bytes of codes that a panel holds for one row. Each panel ends in this much padding.
pub const ROW_BYTES: usize = 32;
/// Cells from one byte-coded feature's histogram to the next. It is not 256, so that equal bins of
/// neighbouring features fall in different cache sets.
pub const BYTE_STRIDE: usize = 272;

const CHUNK_ROWS: usize = 1024;
const ROWS_AHEAD: usize = 16;
/// A pass stops to prefetch after this many rows.
const BURST_ROWS: usize = 16;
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

struct Gathered {
    /// Shape (words, rows), so that a pass reads only its own features.
    words: [[u64; CHUNK_ROWS + 8]; WORDS],
    cells: [Pair; CHUNK_ROWS],
}

/// The numbers of the rows to add now, then of those to add next.
type Queue = [usize; 2 * CHUNK_ROWS];

thread_local! {
    static BUFFERS: RefCell<Box<(Queue, Gathered)>> = RefCell::new(Box::new((
        [0; _],
        Gathered { words: [[0; _]; _], cells: [Pair::default(); _] },
    )));
}

/// Adds each listed row's cell to its bin of every feature. A list is a first row and offsets.
pub fn accumulate<'a, C: Cell>(
    codes: RowCodes<'_>,
    cells: RowCells<'_>,
    mut lists: impl Iterator<Item = (usize, &'a [u16])>,
    histograms: &mut [C],
) {
    BUFFERS.with_borrow_mut(|buffers| {
        let (queue, gathered) = &mut **buffers;
        let (mut len, mut list) = (0, lists.next());
        while len > 0 || list.is_some() {
            vectorised!(while let Some((first_row, offsets)) = list
                && len < queue.len()
            {
                let (now, later) = offsets.split_at(offsets.len().min(queue.len() - len));
                for (row, &offset) in queue[len..].iter_mut().zip(now) {
                    *row = first_row + usize::from(offset);
                }
                len += now.len();
                list = if later.is_empty() { lists.next() } else { Some((first_row, later)) };
            });
            let count = len.min(CHUNK_ROWS);
            Source { codes, cells }.add(&queue[..count], &queue[count..len], gathered, histograms);
            queue.copy_within(count..len, 0);
            len -= count;
        }
    });
}

#[derive(Clone, Copy)]
struct Source<'a> {
    codes: RowCodes<'a>,
    cells: RowCells<'a>,
}

impl Source<'_> {
    #[inline(always)]
    fn prefetch<C: Cell>(&self, row: usize) {
        prefetch(self.codes.bytes, row.wrapping_mul(self.codes.row_stride));
        C::prefetch(&self.cells, row);
    }

    fn add<C: Cell>(
        self,
        rows: &[usize],
        upcoming: &[usize],
        gathered: &mut Gathered,
        histograms: &mut [C],
    ) {
        let code_bytes = if self.codes.wide_stride.is_some() { 2 } else { 1 };
        vectorised!(simd => match (self.codes.n_features * code_bytes).div_ceil(8) {
            1 => self.gather::<_, C, 1>(simd, rows, gathered),
            2 => self.gather::<_, C, 2>(simd, rows, gathered),
            3 => self.gather::<_, C, 3>(simd, rows, gathered),
            _ => self.gather::<_, C, 4>(simd, rows, gathered),
        });
        // The processor fetches a dense run of rows by itself.
        let is_dense =
            matches!(upcoming, [first, .., last] if last.abs_diff(*first) < 2 * upcoming.len());
        let upcoming = if is_dense { &[] } else { upcoming };
        match self.codes.wide_stride {
            None => {
                self.passes::<C, u8, 8>(gathered, rows.len(), upcoming, BYTE_STRIDE, histograms)
            }
            Some(stride) => {
                self.passes::<C, u16, 4>(gathered, rows.len(), upcoming, stride, histograms)
            }
        }
    }

    #[inline(always)]
    fn gather<S: Simd, C: Cell, const N: usize>(
        self,
        simd: S,
        rows: &[usize],
        gathered: &mut Gathered,
    ) {
        let Self { codes, cells } = self;
        let rows = &rows[..rows.len().min(CHUNK_ROWS)];
        let gathered_cells: &mut [C] = bytemuck::cast_slice_mut(&mut gathered.cells);
        for (index, &row) in rows.iter().enumerate() {
            if let Some(&ahead) = rows.get(index + ROWS_AHEAD) {
                self.prefetch::<C>(ahead);
            }
            let mut bytes = &codes.bytes[row * codes.row_stride..][..ROW_BYTES];
            let selected;
            if let Some(selection) = &codes.selection {
                selected =
                    u8x32::from_slice(simd, bytes).swizzle_dyn(u8x32::from_slice(simd, selection));
                bytes = selected.as_slice();
            }
            for word in 0..N {
                gathered.words[word][index] = u64::from_ne_bytes(bytes.as_chunks().0[word]);
            }
            gathered_cells[index] = C::load(&cells, row);
        }
    }

    fn passes<C: Cell, Code: Pod + Into<usize>, const PER_WORD: usize>(
        self,
        gathered: &Gathered,
        len: usize,
        upcoming: &[usize],
        stride: usize,
        histograms: &mut [C],
    ) {
        let (cells, n_features) =
            (&bytemuck::cast_slice(&gathered.cells)[..len], self.codes.n_features);
        // A pass updates about 16 KB of histograms.
        let per_pass = PER_WORD.min(64 / size_of::<C>());
        let n_bursts = n_features.div_ceil(per_pass) * CHUNK_ROWS / BURST_ROWS;
        let mut bursts = upcoming.chunks(CHUNK_ROWS.div_ceil(n_bursts));
        for first in (0..n_features).step_by(per_pass) {
            let words = bytemuck::cast_slice(&gathered.words[first / PER_WORD]);
            let codes = words[first % PER_WORD..].as_chunks::<PER_WORD>().0;
            let pass = match per_pass.min(n_features - first) {
                1 => Self::pass::<C, Code, PER_WORD, 1>,
                2 => Self::pass::<C, Code, PER_WORD, 2>,
                3 => Self::pass::<C, Code, PER_WORD, 3>,
                4 => Self::pass::<C, Code, PER_WORD, 4>,
                5 => Self::pass::<C, Code, PER_WORD, 5>,
                6 => Self::pass::<C, Code, PER_WORD, 6>,
                7 => Self::pass::<C, Code, PER_WORD, 7>,
                _ => Self::pass::<C, Code, PER_WORD, 8>,
            };
            pass(self, codes, cells, &mut bursts, stride, &mut histograms[first * stride..]);
        }
    }

    /// Adds each row's cell to the bins that its first `N` codes name.
    fn pass<C: Cell, Code: Pod + Into<usize>, const PER_WORD: usize, const N: usize>(
        self,
        codes: &[[Code; PER_WORD]],
        cells: &[C],
        bursts: &mut Chunks<'_, usize>,
        stride: usize,
        histograms: &mut [C],
    ) {
        // A constant stride lets the compiler drop the bounds checks for bytes.
        let stride = if size_of::<Code>() == 1 { BYTE_STRIDE } else { stride };
        let histograms = &mut histograms[..N * stride];
        let run = if bursts.len() == 0 { CHUNK_ROWS } else { BURST_ROWS };
        for (codes, cells) in codes.chunks(run).zip(cells.chunks(run)) {
            for &row in bursts.next().unwrap_or_default() {
                self.prefetch::<C>(row);
            }
            for (codes, &cell) in codes.iter().zip(cells) {
                for (feature, &code) in codes.iter().take(N).enumerate() {
                    histograms[feature * stride + code.into()] += cell;
                }
            }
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
        let (code_bytes, stride, n_codes) =
            if wide { (2, WIDE_STRIDE, 690) } else { (1, BYTE_STRIDE, 256) };
        let code =
            |row: usize, position: usize| Key::new(position as u64).below(row as u64, n_codes);
        let mut bytes = vec![0; (N_ROWS + 1) * ROW_BYTES];
        for (index, out) in bytes.chunks_mut(code_bytes).enumerate() {
            let code = code(index * code_bytes / ROW_BYTES, index % (ROW_BYTES / code_bytes));
            out.copy_from_slice(&code.to_le_bytes()[..code_bytes]);
        }
        let gradients: Vec<i64> = (0..N_ROWS as i64).map(|row| row % 101 - 60).collect();
        let hessians: Vec<i64> = (0..N_ROWS as i64).map(|row| row % 7 + 1).collect();
        let packed: Vec<Packed> =
            gradients.iter().zip(&hessians).map(|(&g, &h)| Packed::new(g, h)).collect();
        let offsets: Vec<u16> = (0..4000).filter(|offset| offset % 3 != 0).collect();
        let lists = [(0, &offsets[..]), (4000, &[]), (5000, &offsets[5..])];

        let mut expected = vec![Pair::default(); positions.len() * stride];
        for row in lists
            .iter()
            .flat_map(|&(first, offsets)| offsets.iter().map(move |&o| first + usize::from(o)))
        {
            for (feature, &position) in positions.iter().enumerate() {
                expected[feature * stride + code(row, position)] +=
                    Pair { gradient: gradients[row], hessian: hessians[row] };
            }
        }

        let byte = |index: usize| {
            positions
                .get(index / code_bytes)
                .map_or(0, |p| (p * code_bytes + index % code_bytes) as u8)
        };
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
                let scattered: Vec<usize> =
                    (0..n_features).map(|index| (5 * index + 3) % most).collect();
                for (positions, selects) in [(first, false), (scattered, true)] {
                    check::<Packed>(wide, &positions, selects);
                    check::<Pair>(wide, &positions, selects);
                }
            }
        }
    }
}
