//! Some rows on their way into a spool.

use crate::data::{OutcomeLayout, Table};
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub enum BatchTargets<'a> {
    /// Several targets follow one another.
    Values(&'a [f64]),
    /// Provisional codes, the same throughout a spool.
    Classes(&'a [u16]),
}

#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// Learned from this batch alone.
    pub table: &'a Table,
    pub targets: BatchTargets<'a>,
    pub weights: Option<&'a [f64]>,
    /// Columns follow one another.
    pub offsets: Option<&'a [f64]>,
}

impl Batch<'_> {
    /// The batch must have rows.
    pub(super) fn layout(&self) -> Result<OutcomeLayout> {
        let n_rows = self.table.n_rows();
        let n_columns = |what: &str, len: usize, most: usize| {
            if len.is_multiple_of(n_rows) && (1..=most).contains(&(len / n_rows)) {
                return Ok(len / n_rows);
            }
            Err(Error::Value(format!("a batch has {n_rows} rows, but {len} {what}")))
        };
        let (has_classes, n_targets) = match self.targets {
            BatchTargets::Values(values) => {
                (false, n_columns("targets", values.len(), usize::MAX)?)
            }
            BatchTargets::Classes(classes) => (true, n_columns("targets", classes.len(), 1)?),
        };
        let has_weights = self.weights.map_or(Ok(0), |w| n_columns("weights", w.len(), 1))? > 0;
        let n_offsets =
            self.offsets.map_or(Ok(0), |o| n_columns("offsets", o.len(), usize::MAX))?;
        Ok(OutcomeLayout { has_classes, n_targets, has_weights, n_offsets })
    }

    /// Reads a column of the targets, the weights and the offsets, counted in that order.
    pub(super) fn read_outcome(&self, column: usize, first_row: usize, out: &mut [f64]) {
        let mut start = column * self.table.n_rows() + first_row;
        let values = match self.targets {
            BatchTargets::Values(values) => values,
            BatchTargets::Classes(classes) if column == 0 => {
                return out.iter_mut().zip(&classes[start..]).for_each(|(o, &c)| *o = c.into());
            }
            BatchTargets::Classes(classes) => {
                start -= classes.len();
                &[]
            }
        };
        for values in [Some(values), self.weights, self.offsets].into_iter().flatten() {
            if start < values.len() {
                return out.copy_from_slice(&values[start..][..out.len()]);
            }
            start -= values.len();
        }
    }
}
