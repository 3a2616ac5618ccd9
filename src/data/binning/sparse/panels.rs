//! The codes of sparse columns, row by row. Only the entries off a column's default are stored.

use crate::data::{BinnedColumn, Codes, SparseCodes};
use crate::kernels::Buffer;
use crate::kernels::sparse_histogram::{PADDING, RowEntries};

/// A panel of this many cells is summed within the second-level cache.
const PANEL_CELLS: usize = 1 << 15;
/// Each panel costs a visit to every row, so it should hold at least this many entries of a row.
const ENTRIES_PER_ROW: usize = 2;
const MAX_PANEL_SIZE: usize = 1 << 31;

#[derive(Clone, Copy, Debug)]
pub struct SparseFeature {
    pub feature: usize,
    /// A code's cell is this plus the code.
    pub first_cell: u32,
    pub default: u16,
}

/// Sparse features whose cells are numbered together.
#[derive(Debug, Default)]
pub struct SparsePanel {
    pub features: Vec<SparseFeature>,
    /// For each cell, its position in `features`.
    pub owners: Vec<u32>,
    pub n_entries: usize,
}

fn sparse(column: &BinnedColumn) -> Option<&SparseCodes> {
    if let Codes::Sparse(codes) = &column.codes { Some(codes) } else { None }
}

impl SparsePanel {
    /// Groups the sparse columns that vary, given how many codes each feature uses.
    pub fn plan(columns: &[BinnedColumn], n_codes: &[usize], n_rows: usize) -> Vec<Self> {
        let mut panels: Vec<Self> = Vec::new();
        for (feature, column) in columns.iter().enumerate() {
            let Some(codes) = sparse(column).filter(|_| n_codes[feature] > 1) else { continue };
            let is_full = |panel: &Self| {
                let (cells, entries) = (panel.owners.len(), panel.n_entries);
                cells >= PANEL_CELLS && entries >= ENTRIES_PER_ROW * n_rows
                    || cells.max(entries + codes.rows.len()) >= MAX_PANEL_SIZE
            };
            if panels.last().is_none_or(is_full) {
                panels.push(Self::default());
            }
            let panel = panels.last_mut().expect("a panel was just added");
            let first_cell = panel.owners.len();
            panel.owners.resize(first_cell + n_codes[feature], panel.features.len() as u32);
            panel.features.push(SparseFeature {
                feature,
                first_cell: first_cell as u32,
                default: codes.default,
            });
            panel.n_entries += codes.rows.len();
        }
        panels
    }
}

/// One sparse panel's cells for each row.
pub struct SparseRows {
    starts: Vec<u32>,
    cells: Buffer<u32>,
}

impl SparseRows {
    pub fn new(panel: &SparsePanel, columns: &[BinnedColumn], n_rows: usize) -> Self {
        let stored = || {
            panel
                .features
                .iter()
                .filter_map(|member| Some((member.first_cell, sparse(&columns[member.feature])?)))
        };
        // Each row's start is counted one place late, and moves to its end as the row is filled.
        let mut starts = vec![0u32; n_rows + 2];
        stored().flat_map(|(_, codes)| &codes.rows).for_each(|&row| starts[row as usize + 2] += 1);
        for row in 1..starts.len() {
            starts[row] += starts[row - 1];
        }
        let mut cells = Buffer::zeroed(panel.n_entries + PADDING);
        for (first_cell, codes) in stored() {
            for (&row, &code) in codes.rows.iter().zip(&codes.codes) {
                let next = &mut starts[row as usize + 1];
                cells[*next as usize] = first_cell + u32::from(code);
                *next += 1;
            }
        }
        Self { starts, cells }
    }

    pub fn entries(&self) -> RowEntries<'_> {
        RowEntries { starts: &self.starts, ids: &self.cells }
    }

    #[inline(always)]
    pub fn of(&self, row: usize) -> &[u32] {
        &self.cells[self.starts[row] as usize..self.starts[row + 1] as usize]
    }
}
