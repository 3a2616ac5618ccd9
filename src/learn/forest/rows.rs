//! A table's values by row, for walks that visit scattered rows, a tree at a time.

use std::ops::Range;

use crate::data::Table;

const BLOCK_ROWS: usize = 256;

pub struct DenseRows {
    values: Vec<f64>,
    width: usize,
}

impl DenseRows {
    pub fn read(table: &Table, rows: Range<usize>) -> Self {
        let width = table.n_features();
        let mut values = vec![0.0; rows.len() * width];
        let mut column = [0.0; BLOCK_ROWS];
        for (block, first) in values.chunks_mut(BLOCK_ROWS * width).zip(rows.step_by(BLOCK_ROWS)) {
            let column = &mut column[..block.len() / width];
            for feature in 0..width {
                table.read(feature, first, column);
                block.chunks_exact_mut(width).zip(&*column).for_each(|(row, &x)| row[feature] = x);
            }
        }
        Self { values, width }
    }

    /// Counted from the first that was read.
    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }
}
