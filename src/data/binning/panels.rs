//! Bin codes stored row by row, a few features together, as histograms read them.
//!
//! A panel holds at most half a cache line for each row. Gathering a node's rows then costs one
//! fetch for many updates, and each panel's histograms can be built on a thread of their own.

use std::ops::Range;

use rayon::prelude::*;

use crate::data::{BinnedColumn, Codes, SparsePanel, SparseRows};
use crate::error::Result;
use crate::kernels::Buffer;
use crate::kernels::histogram::{BYTE_STRIDE, ROW_BYTES};
use crate::kernels::interleave::interleave;
use crate::runtime::Monitor;

/// Histograms are padded to a multiple of this many cells, so that they scan in whole vectors.
pub const CELL_GROUP: usize = 16;
/// Two-byte features share a panel while its histograms stay under this many cells.
const WIDE_PANEL_CELLS: usize = 1 << 14;
const TILE_ROWS: usize = 2048;
const TASK_ROWS: usize = 8 * TILE_ROWS;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Panel {
    pub features: Vec<usize>,
    pub code_bytes: usize,
    /// Cells from one feature's histogram to the next.
    pub stride: usize,
}

/// How the features are grouped. A constant feature is left out.
pub struct Panels {
    pub dense: Vec<Panel>,
    pub sparse: Vec<SparsePanel>,
}

impl Panels {
    /// `n_codes` is how many codes each feature uses.
    pub fn plan(columns: &[BinnedColumn], n_codes: &[usize], n_rows: usize) -> Self {
        let is_dense = |feature: &usize| {
            n_codes[*feature] > 1 && !matches!(columns[*feature].codes, Codes::Sparse(_))
        };
        Self {
            dense: Panel::plan((0..columns.len()).filter(is_dense), n_codes),
            sparse: SparsePanel::plan(columns, n_codes, n_rows),
        }
    }

    /// For columns of which none is stored as sparse.
    pub fn all_dense(n_codes: &[usize]) -> Self {
        let varied = (0..n_codes.len()).filter(|&feature| n_codes[feature] > 1);
        Self { dense: Panel::plan(varied, n_codes), sparse: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.dense.len() + self.sparse.len()
    }
}

impl Panel {
    fn plan(varied: impl Iterator<Item = usize>, n_codes: &[usize]) -> Vec<Self> {
        let (bytes, mut wide): (Vec<usize>, Vec<usize>) =
            varied.partition(|&feature| n_codes[feature] <= 256);
        let mut panels: Vec<Self> = bytes
            .chunks(ROW_BYTES)
            .map(|features| Self {
                features: features.to_vec(),
                code_bytes: 1,
                stride: BYTE_STRIDE,
            })
            .collect();
        wide.sort_by_key(|&feature| n_codes[feature]);
        while let Some(&largest) = wide.last() {
            let stride = n_codes[largest].next_multiple_of(CELL_GROUP) + CELL_GROUP;
            let room = (WIDE_PANEL_CELLS / stride).clamp(1, ROW_BYTES / 2);
            let features = wide.split_off(wide.len().saturating_sub(room));
            panels.push(Self { features, code_bytes: 2, stride });
        }
        panels
    }

    /// A power of two, so that no row straddles two cache lines.
    pub fn row_stride(&self) -> usize {
        (self.features.len() * self.code_bytes).next_power_of_two()
    }

    fn write(&self, columns: &[BinnedColumn], rows: Range<usize>, out: &mut [u8]) {
        fn spread<T: Copy + Into<u16>>(
            codes: &[T],
            position: usize,
            stride: usize,
            out: &mut [u8],
        ) {
            let rows = bytemuck::cast_slice_mut::<_, u16>(out).chunks_exact_mut(stride);
            rows.zip(codes).for_each(|(row, &code)| row[position] = code.into());
        }
        if self.code_bytes == 1 {
            let mut bytes = [&[][..]; ROW_BYTES];
            for (bytes, &feature) in bytes.iter_mut().zip(&self.features) {
                let Codes::Byte(codes) = &columns[feature].codes else {
                    unreachable!("few codes are stored as bytes")
                };
                *bytes = &codes[rows.clone()];
            }
            return interleave(&bytes[..self.features.len()], out);
        }
        let stride = self.row_stride() / self.code_bytes;
        for (position, &feature) in self.features.iter().enumerate() {
            match &columns[feature].codes {
                Codes::Byte(codes) => spread(&codes[rows.clone()], position, stride, out),
                Codes::Wide(codes) => spread(&codes[rows.clone()], position, stride, out),
                Codes::Sparse(_) => unreachable!("a sparse column has a sparse panel"),
            }
        }
    }
}

/// The codes of every panel, for some rows.
pub struct PanelCodes {
    bytes: Buffer<u8>,
    starts: Vec<usize>,
    pub sparse: Vec<SparseRows>,
}

impl PanelCodes {
    /// The memory of `spare` is reused, if it is enough.
    pub fn new(
        Panels { dense: panels, sparse }: &Panels,
        columns: &[BinnedColumn],
        n_rows: usize,
        spare: Option<Self>,
        monitor: &Monitor,
    ) -> Result<Self> {
        let size = |panel: &Panel| (n_rows * panel.row_stride()).next_multiple_of(64);
        let len = panels.iter().map(size).sum::<usize>() + ROW_BYTES;
        let spare = spare.map(|spare| spare.bytes).filter(|bytes| bytes.len() >= len);
        let mut bytes = spare.unwrap_or_else(|| Buffer::zeroed(len));
        let (mut starts, mut tasks) = (vec![0], Vec::new());
        let mut rest = &mut bytes[..];
        for panel in panels {
            let own = rest.split_off_mut(..size(panel)).expect("the buffer holds every panel");
            let parts =
                own[..n_rows * panel.row_stride()].chunks_mut(TASK_ROWS * panel.row_stride());
            tasks.extend(parts.enumerate().map(|(index, part)| (panel, index * TASK_ROWS, part)));
            starts.push(starts[starts.len() - 1] + size(panel));
        }
        tasks.into_par_iter().try_for_each(|(panel, first_row, part)| {
            for (index, tile) in part.chunks_mut(TILE_ROWS * panel.row_stride()).enumerate() {
                let first_row = first_row + index * TILE_ROWS;
                panel.write(columns, first_row..first_row + tile.len() / panel.row_stride(), tile);
            }
            monitor.check()
        })?;
        let sparse = sparse
            .par_iter()
            .map(|panel| monitor.check().map(|()| SparseRows::new(panel, columns, n_rows)));
        Ok(Self { bytes, starts, sparse: sparse.collect::<Result<_>>()? })
    }

    /// One panel's rows, followed by at least `ROW_BYTES` more bytes.
    pub fn of(&self, panel: usize) -> &[u8] {
        &self.bytes[self.starts[panel]..]
    }
}
