//! Bin codes stored row by row, a few features together, as histograms read them.
//!
//! A panel holds at most half a cache line for each row. Gathering a node's rows then costs one
//! fetch for many updates, and each panel's histograms can be built on a thread of their own.
//!
//! Features of few codes share a byte. One update then counts a row in their joint cell, from which
//! each feature's own sums follow exactly.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use crate::data::{BinnedColumn, Codes, SparsePanel, SparseRows};
use crate::error::Result;
use crate::kernels::histogram::{BYTE_STRIDE, ROW_BYTES};
use crate::kernels::interleave::interleave;
use crate::kernels::{Buffer, prefetch, vectorised};
use crate::runtime::Monitor;

/// Histograms are padded to a multiple of this many cells, so that they scan in whole vectors.
pub const CELL_GROUP: usize = 16;
/// Two-byte features share a panel while its histograms stay under this many cells.
const WIDE_PANEL_CELLS: usize = 1 << 14;
/// A joint code has at most one cell for so many rows, since every node must sum all of its cells.
const ROWS_FOR_A_JOINT_CELL: usize = 64;
const TILE_ROWS: usize = 2048;
const TASK_ROWS: usize = 8 * TILE_ROWS;

/// The features that share one code of a row, each with its own number of codes. Those are the
/// digits of the joint code, from the most significant.
pub type Field = Vec<(usize, usize)>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Panel {
    pub fields: Vec<Field>,
    pub code_bytes: usize,
    /// Cells from one field's histogram to the next.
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
            dense: Panel::plan(
                (0..columns.len()).filter(is_dense),
                n_codes,
                n_rows / ROWS_FOR_A_JOINT_CELL,
            ),
            sparse: SparsePanel::plan(columns, n_codes, n_rows),
        }
    }

    /// For shards, in which no column is stored as sparse. Every peer gets the same plan.
    pub fn all_dense(n_codes: &[usize]) -> Self {
        let varied = (0..n_codes.len()).filter(|&feature| n_codes[feature] > 1);
        Self { dense: Panel::plan(varied, n_codes, usize::MAX), sparse: Vec::new() }
    }

    /// The bytes that the dense panels hold for a row.
    pub fn row_bytes(&self) -> usize {
        self.dense.iter().map(Panel::row_stride).sum()
    }

    pub fn count(&self) -> usize {
        self.dense.len() + self.sparse.len()
    }
}

/// Packs features into fields of at most `most_cells`. Each takes the largest feature that is left,
/// and then the largest that still fit.
fn share_bytes(features: &[usize], n_codes: &[usize], most_cells: usize) -> Vec<Field> {
    let (mut by_size, mut fields) = (vec![Vec::new(); 257], Vec::new());
    features.iter().rev().for_each(|&feature| by_size[n_codes[feature]].push(feature));
    for size in (2..=256).rev() {
        while let Some(first) = by_size[size].pop() {
            let (mut field, mut room) = (vec![(first, size)], most_cells / size);
            while let Some(next) =
                (2..=room).rev().find_map(|size| Some((by_size[size].pop()?, size)))
            {
                field.push(next);
                room /= next.1;
            }
            field.reverse();
            fields.push(field);
        }
    }
    fields
}

impl Panel {
    fn plan(
        varied: impl Iterator<Item = usize>,
        n_codes: &[usize],
        joint_cells: usize,
    ) -> Vec<Self> {
        let (bytes, mut wide): (Vec<usize>, Vec<usize>) =
            varied.partition(|&feature| n_codes[feature] <= 256);
        let mut panels: Vec<Self> = share_bytes(&bytes, n_codes, joint_cells.min(256))
            .chunks(ROW_BYTES)
            .map(|fields| Self { fields: fields.to_vec(), code_bytes: 1, stride: BYTE_STRIDE })
            .collect();
        wide.sort_by_key(|&feature| n_codes[feature]);
        while let Some(&largest) = wide.last() {
            let stride = n_codes[largest].next_multiple_of(CELL_GROUP) + CELL_GROUP;
            let room = (WIDE_PANEL_CELLS / stride).clamp(1, ROW_BYTES / 2);
            let features = wide.drain(wide.len().saturating_sub(room)..);
            let fields = features.map(|feature| vec![(feature, n_codes[feature])]).collect();
            panels.push(Self { fields, code_bytes: 2, stride });
        }
        panels
    }

    /// A power of two, so that no row straddles two cache lines.
    pub fn row_stride(&self) -> usize {
        (self.fields.len() * self.code_bytes).next_power_of_two()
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
            let own = |feature: usize| match &columns[feature].codes {
                Codes::Byte(codes) => &codes[rows.clone()],
                _ => unreachable!("few codes are stored as bytes"),
            };
            let join = |field: &Field| {
                let mut joint = Cow::Borrowed(own(field[0].0));
                for &(feature, n_codes) in &field[1..] {
                    vectorised!(
                        for (joint, &code) in joint.to_mut().iter_mut().zip(own(feature)) {
                            *joint = *joint * n_codes as u8 + code;
                        }
                    );
                }
                joint
            };
            let fields = Vec::from_iter(self.fields.iter().map(join));
            return interleave(&Vec::from_iter(fields.iter().map(|codes| &**codes)), out);
        }
        let stride = self.row_stride() / self.code_bytes;
        for (position, field) in self.fields.iter().enumerate() {
            match &columns[field[0].0].codes {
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
        let mut codes = Self::with_room(panels, n_rows, spare);
        codes.tasks(panels, n_rows).try_for_each(|(index, first_row, part)| {
            let panel = &panels[index];
            for (index, tile) in part.chunks_mut(TILE_ROWS * panel.row_stride()).enumerate() {
                let first_row = first_row + index * TILE_ROWS;
                panel.write(columns, first_row..first_row + tile.len() / panel.row_stride(), tile);
            }
            monitor.check()
        })?;
        let sparse = sparse
            .par_iter()
            .map(|panel| monitor.check().map(|()| SparseRows::new(panel, columns, n_rows)));
        Ok(Self { sparse: sparse.collect::<Result<_>>()?, ..codes })
    }

    /// A copy of the dense panels' codes for some of the rows.
    pub fn of_rows(
        &self,
        Panels { dense: panels, .. }: &Panels,
        rows: &[u32],
        spare: Option<Self>,
    ) -> Self {
        fn copy<const N: usize>(all: &[u8], rows: &[u32], out: &mut [u8]) {
            let all = all.as_chunks::<N>().0;
            for (at, (out, &row)) in out.as_chunks_mut().0.iter_mut().zip(rows).enumerate() {
                prefetch(all, rows.get(at + 32).map_or(0, |&later| later as usize));
                *out = all[row as usize];
            }
        }
        let mut codes = Self::with_room(panels, rows.len(), spare);
        codes.tasks(panels, rows.len()).for_each(|(index, first, part)| {
            let by_stride = [copy::<1>, copy::<2>, copy::<4>, copy::<8>, copy::<16>, copy::<32>];
            by_stride[panels[index].row_stride().ilog2() as usize](
                self.of(index),
                &rows[first..],
                part,
            );
        });
        codes
    }

    fn with_room(panels: &[Panel], n_rows: usize, spare: Option<Self>) -> Self {
        let mut starts = vec![0];
        for panel in panels {
            starts.push(
                starts[starts.len() - 1] + (n_rows * panel.row_stride()).next_multiple_of(64),
            );
        }
        let len = starts[panels.len()] + ROW_BYTES;
        let spare = spare.map(|spare| spare.bytes).filter(|bytes| bytes.len() >= len);
        Self { bytes: spare.unwrap_or_else(|| Buffer::zeroed(len)), starts, sparse: Vec::new() }
    }

    /// Each task's panel, first row and bytes to write.
    fn tasks(
        &mut self,
        panels: &[Panel],
        n_rows: usize,
    ) -> impl ParallelIterator<Item = (usize, usize, &mut [u8])> {
        let (mut rest, mut tasks) = (&mut self.bytes[..], Vec::new());
        for (index, (panel, ends)) in panels.iter().zip(self.starts.windows(2)).enumerate() {
            let own =
                rest.split_off_mut(..ends[1] - ends[0]).expect("the buffer holds every panel");
            let parts =
                own[..n_rows * panel.row_stride()].chunks_mut(TASK_ROWS * panel.row_stride());
            tasks.extend(parts.enumerate().map(|(at, part)| (index, at * TASK_ROWS, part)));
        }
        tasks.into_par_iter()
    }

    /// One panel's rows, followed by at least `ROW_BYTES` more bytes.
    pub fn of(&self, panel: usize) -> &[u8] {
        &self.bytes[self.starts[panel]..]
    }
}
