//! A table together with what its rows must predict.

mod float_columns;
mod targets;

pub use float_columns::FloatColumns;
pub use targets::{TargetTotals, Targets};

use super::Table;

/// Rows with their targets. A row of weight 0 counts for nothing.
#[derive(Clone, Copy)]
pub struct Examples<'a> {
    pub table: &'a Table,
    pub targets: Targets<'a>,
    pub weights: Option<&'a [f64]>,
    /// Multiplies a Poisson tree's rate. The booster gets its logarithm among the offsets instead.
    pub exposure: Option<&'a [f64]>,
    /// Added to the raw scores: one column for all outputs, or one for each.
    pub offsets: Option<FloatColumns<'a>>,
    /// In ranking, the number of each row's query.
    pub groups: Option<&'a [u32]>,
    /// The rows of a cluster never see each other's targets in a derived column.
    pub clusters: Option<&'a [u32]>,
    /// The rank of each row's time. Its target statistics come from earlier rows alone.
    pub times: Option<&'a [u32]>,
    /// If some rows are copies of one observation, each row's unit: the first row among its copies.
    pub units: Option<&'a [u32]>,
    /// The weights before outliers were capped. Bins follow these, as they do in shards.
    pub uncapped_weights: Option<&'a [f64]>,
}

impl<'a> Examples<'a> {
    pub fn new(table: &'a Table, targets: Targets<'a>, weights: Option<&'a [f64]>) -> Self {
        Self {
            table,
            targets,
            weights,
            exposure: None,
            offsets: None,
            groups: None,
            clusters: None,
            times: None,
            units: None,
            uncapped_weights: None,
        }
    }

    pub fn weights_for_bins(&self) -> Option<&'a [f64]> {
        self.uncapped_weights.or(self.weights)
    }
}
