//! Some rows on their way into a spool.

use crate::data::{FloatColumns, OutcomeLayout, Table, Targets};
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// Its schema comes from this batch alone.
    pub table: &'a Table,
    /// Classes have provisional codes, the same throughout a spool.
    pub targets: Targets<'a>,
    pub weights: Option<&'a [f64]>,
    pub offsets: Option<FloatColumns<'a>>,
}

impl Batch<'_> {
    pub(super) fn layout(&self) -> Result<OutcomeLayout> {
        let n_rows = self.table.n_rows();
        for (what, len) in [
            ("targets", Some(self.targets.n_rows())),
            ("weights", self.weights.map(<[f64]>::len)),
            ("offsets", self.offsets.map(FloatColumns::n_rows)),
        ] {
            if let Some(len) = len.filter(|&len| len != n_rows) {
                return Err(Error::Value(format!("a batch has {n_rows} rows, but {len} {what}")));
            }
        }
        Ok(OutcomeLayout {
            has_classes: matches!(self.targets, Targets::Classes(_)),
            n_targets: self.targets.n_columns(),
            has_weights: self.weights.is_some(),
            n_offsets: self.offsets.map_or(0, FloatColumns::n_columns),
        })
    }

    /// Reads a column of the targets, the weights and the offsets, counted in that order.
    pub(super) fn read_outcome(&self, column: usize, first_row: usize, out: &mut [f64]) {
        let Some(later) = column.checked_sub(self.targets.n_columns()) else {
            return (first_row..).zip(out).for_each(|(row, y)| *y = self.targets.get(column, row));
        };
        let offsets = self.offsets.into_iter().flat_map(FloatColumns::iter);
        let values = self.weights.into_iter().chain(offsets).nth(later);
        out.copy_from_slice(&values.expect("the layout has it")[first_row..][..out.len()]);
    }
}
