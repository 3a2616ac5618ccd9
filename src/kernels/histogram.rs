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
/// The histograms that one pass updates: twelve features of packed cells.
const PASS_BYTES: usize = 12 * BYTE_STRIDE * 8;
/// A pass stops to prefetch after this many rows.
const BURST_ROWS: usize = 16;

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

#[repr(C, align(64))]
struct Buffers {
    codes: [u8; CHUNK_ROWS * ROW_BYTES],
    cells: [Pair; CHUNK_ROWS],
    /// The numbers of the rows to add now, then of those to add next.
    queue: [usize; 2 * CHUNK_ROWS],
}

thread_local! {
    static BUFFERS: RefCell<Box<Buffers>> =
        RefCell::new(Box::new(Buffers { codes: [0; _], cells: [Pair::default(); _], queue: [0; _] }));
}

/// Adds each listed row's cell to its bin of every feature. A list is a first row and increasing
/// offsets from it.
pub fn accumulate<'a, C: Cell>(
    codes: RowCodes<'_>,
    cells: RowCells<'_>,
    lists: impl Iterator<Item = (usize, &'a [u16])>,
    histograms: &mut [C],
) {
    let source = RowData { codes, cells };
    BUFFERS.with_borrow_mut(|buffers| {
        let mut len = 0;
        for (first_row, mut offsets) in lists {
            if source.add_in_place(first_row, offsets, histograms) {
                continue;
            }
            while !offsets.is_empty() {
                let (now, later) = offsets.split_at(offsets.len().min(buffers.queue.len() - len));
                vectorised!(for (row, &offset) in buffers.queue[len..].iter_mut().zip(now) {
                    *row = first_row + usize::from(offset);
                });
                (len, offsets) = (len + now.len(), later);
                if len == buffers.queue.len() {
                    len = source.add_queued(buffers, len, histograms);
                }
            }
        }
        while len > 0 {
            len = source.add_queued(buffers, len, histograms);
        }
    });
}

#[derive(Clone, Copy)]
struct RowData<'a> {
    codes: RowCodes<'a>,
    cells: RowCells<'a>,
}

/// Rows that lie one after another.
#[derive(Clone, Copy)]
struct Chunk<'a, C> {
    bytes: &'a [u8],
    row_stride: usize,
    cells: &'a [C],
}

impl RowData<'_> {
    #[inline(always)]
    fn prefetch<C: Cell>(&self, row: usize) {
        prefetch(self.codes.bytes, row.wrapping_mul(self.codes.row_stride));
        C::prefetch(&self.cells, row);
    }

    /// Adds a long, unbroken run of rows, as the root has, without gathering it, if that can be done.
    fn add_in_place<C: Cell>(
        self,
        first_row: usize,
        offsets: &[u16],
        histograms: &mut [C],
    ) -> bool {
        let is_run = offsets.len() >= CHUNK_ROWS
            && usize::from(offsets[offsets.len() - 1]) == offsets.len() - 1;
        let Some(cells) =
            C::from_packed(self.cells.packed).filter(|_| is_run && self.codes.selection.is_none())
        else {
            return false;
        };
        let row_stride = self.codes.row_stride;
        for (index, cells) in cells[first_row..][..offsets.len()].chunks(CHUNK_ROWS).enumerate() {
            let bytes = &self.codes.bytes[(first_row + index * CHUNK_ROWS) * row_stride..]
                [..cells.len() * row_stride];
            self.add(Chunk { bytes, row_stride, cells }, &[], histograms);
        }
        true
    }

    /// Adds a chunk of the `len` queued rows, and returns how many remain.
    fn add_queued<C: Cell>(self, buffers: &mut Buffers, len: usize, histograms: &mut [C]) -> usize {
        let (rows, upcoming) = buffers.queue[..len].split_at(len.min(CHUNK_ROWS));
        let cells = &mut bytemuck::cast_slice_mut(&mut buffers.cells)[..rows.len()];
        let code_bytes = if self.codes.wide_stride.is_some() { 2 } else { 1 };
        let row_stride = (self.codes.n_features * code_bytes).next_power_of_two().max(4);
        let bytes = &mut buffers.codes[..rows.len() * row_stride];
        vectorised!(simd => match row_stride {
            4 => self.gather::<_, C, 4>(simd, rows, bytes, cells),
            8 => self.gather::<_, C, 8>(simd, rows, bytes, cells),
            16 => self.gather::<_, C, 16>(simd, rows, bytes, cells),
            _ => self.gather::<_, C, ROW_BYTES>(simd, rows, bytes, cells),
        });
        self.add(Chunk { bytes, row_stride, cells }, upcoming, histograms);
        let remaining = upcoming.len();
        buffers.queue.copy_within(len - remaining..len, 0);
        remaining
    }

    #[inline(always)]
    fn gather<S: Simd, C: Cell, const N: usize>(
        self,
        simd: S,
        rows: &[usize],
        bytes: &mut [u8],
        cells: &mut [C],
    ) {
        let Self { codes: RowCodes { bytes: source, row_stride, selection, .. }, cells: row_cells } =
            self;
        let gathered = bytes.as_chunks_mut::<N>().0.iter_mut().zip(cells).zip(rows);
        if let Some(selection) = selection {
            let selection = u8x32::from_slice(simd, &selection);
            for ((codes, cell), &row) in gathered {
                let all = u8x32::from_slice(simd, &source[row * row_stride..][..ROW_BYTES]);
                codes.copy_from_slice(&all.swizzle_dyn(selection).as_slice()[..N]);
                *cell = C::load(&row_cells, row);
            }
        } else {
            for ((codes, cell), &row) in gathered {
                codes.copy_from_slice(&source[row * row_stride..][..N]);
                *cell = C::load(&row_cells, row);
            }
        }
    }

    fn add<C: Cell>(self, chunk: Chunk<'_, C>, upcoming: &[usize], histograms: &mut [C]) {
        match self.codes.wide_stride {
            None => self.passes::<C, u8>(chunk, upcoming, BYTE_STRIDE, histograms),
            Some(stride) => self.passes::<C, u16>(chunk, upcoming, stride, histograms),
        }
    }

    fn passes<C: Cell, Code: Pod + Into<usize>>(
        self,
        chunk: Chunk<'_, C>,
        upcoming: &[usize],
        stride: usize,
        histograms: &mut [C],
    ) {
        let n_features = self.codes.n_features;
        let n_passes = n_features.div_ceil((PASS_BYTES / (stride * size_of::<C>())).max(3));
        let mut bursts = upcoming.chunks(BURST_ROWS.div_ceil(n_passes));
        for index in 0..n_passes {
            let (first, end) = (index * n_features / n_passes, (index + 1) * n_features / n_passes);
            macro_rules! by_width {
                ($($n:literal)*) => { [$(Self::pass::<C, Code, $n>),*] };
            }
            let pass = by_width!(1 2 3 4 5 6 7 8 9 10 11 12)[end - first - 1];
            pass(self, chunk, first, &mut bursts, stride, &mut histograms[first * stride..]);
        }
    }

    /// Adds each row's cell to its bins of `N` features, from `first` on.
    fn pass<C: Cell, Code: Pod + Into<usize>, const N: usize>(
        self,
        chunk: Chunk<'_, C>,
        first: usize,
        bursts: &mut Chunks<'_, usize>,
        stride: usize,
        histograms: &mut [C],
    ) {
        // A constant stride lets the compiler drop the bounds checks for bytes.
        let stride = if size_of::<Code>() == 1 { BYTE_STRIDE } else { stride };
        let histograms = &mut histograms[..N * stride];
        let row_codes = chunk.row_stride / size_of::<Code>();
        assert!(first <= row_codes && N <= row_codes - first);
        let mut rows = bytemuck::cast_slice::<u8, Code>(chunk.bytes).chunks_exact(row_codes);
        for cells in chunk.cells.chunks(if bursts.len() == 0 { CHUNK_ROWS } else { BURST_ROWS }) {
            for &row in bursts.next().unwrap_or_default() {
                self.prefetch::<C>(row);
            }
            for (&cell, row) in cells.iter().zip(&mut rows) {
                for (feature, &code) in row[first..][..N].iter().enumerate() {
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
        let run: Vec<u16> = (0..1100).collect();
        let lists = [(0, &offsets[..2000]), (3500, &[]), (3500, &run), (5000, &offsets[5..])];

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
