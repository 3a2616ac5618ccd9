//! Several floats for each row, such as its targets or its offsets.

use std::ops::Range;

/// Columns that lie one after another in memory, or a run of their rows. There is at least one.
#[derive(Clone, Copy, Debug)]
pub struct FloatColumns<'a> {
    values: &'a [f64],
    /// From the start of one column to that of the next.
    stride: usize,
    n_rows: usize,
    n_columns: usize,
}

impl<'a> FloatColumns<'a> {
    pub fn new(values: &'a [f64], n_columns: usize) -> Self {
        let n_rows = values.len() / n_columns;
        Self { values, stride: n_rows, n_rows, n_columns }
    }

    pub fn n_rows(self) -> usize {
        self.n_rows
    }

    pub fn n_columns(self) -> usize {
        self.n_columns
    }

    #[inline]
    pub fn column(self, index: usize) -> &'a [f64] {
        &self.values[index * self.stride..][..self.n_rows]
    }

    /// An output's own column, or else the only one, which all outputs share.
    #[inline]
    pub fn for_output(self, output: usize) -> &'a [f64] {
        self.column(if self.n_columns == 1 { 0 } else { output })
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a [f64]> {
        (0..self.n_columns).map(move |index| self.column(index))
    }

    pub fn slice(self, rows: Range<usize>) -> Self {
        assert!(rows.end <= self.n_rows);
        Self { values: &self.values[rows.start..], n_rows: rows.len(), ..self }
    }
}

impl<'a> From<&'a [f64]> for FloatColumns<'a> {
    fn from(column: &'a [f64]) -> Self {
        Self::new(column, 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_takes_the_same_rows_of_every_column() {
        let columns = FloatColumns::new(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0], 2).slice(1..3).slice(1..2);
        assert_eq!(Vec::from_iter(columns.iter()), [[2.0], [5.0]]);
        assert_eq!(columns.for_output(1), [5.0]);
        assert_eq!(FloatColumns::from(columns.column(0)).for_output(1), [2.0]);
    }
}
