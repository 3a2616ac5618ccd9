//! A table's values by row, for walks that visit scattered rows, a tree at a time.

use crate::data::Table;

const BLOCK_ROWS: usize = 256;

pub enum RowValues<'a> {
    Copied {
        values: Vec<f64>,
        width: usize,
    },
    /// A sparse table is too wide to copy, so each value is looked up.
    InPlace(&'a Table),
}

impl<'a> RowValues<'a> {
    pub fn read(table: &'a Table) -> Self {
        if table.is_sparse() {
            return Self::InPlace(table);
        }
        let width = table.n_features();
        let mut values = vec![0.0; table.n_rows() * width];
        let mut column = [0.0; BLOCK_ROWS];
        for (block, first) in values.chunks_mut(BLOCK_ROWS * width).zip((0..).step_by(BLOCK_ROWS)) {
            let column = &mut column[..block.len() / width];
            for feature in 0..width {
                table.read(feature, first, column);
                block.chunks_exact_mut(width).zip(&*column).for_each(|(row, &x)| row[feature] = x);
            }
        }
        Self::Copied { values, width }
    }

    #[inline(always)]
    pub fn get(&self, row: usize, feature: usize) -> f64 {
        match self {
            Self::Copied { values, width } => values[row * width + feature],
            Self::InPlace(table) => table.value(feature, row),
        }
    }
}
