//! The user's columns, lined up with a schema.

use std::sync::Arc;

use super::{Feature, FeatureKind, Schema};

pub struct Table {
    schema: Arc<Schema>,
    columns: Vec<Vec<f64>>,
}

impl Table {
    /// A table that owns its values, given as [`Table::read`] returns them.
    pub fn from_values(schema: Arc<Schema>, columns: Vec<Vec<f64>>) -> Self {
        Self { schema, columns }
    }

    /// Numeric columns named `x0`, `x1` and so on.
    pub fn from_numbers(columns: Vec<Vec<f64>>) -> Self {
        let features = (0..columns.len())
            .map(|index| Feature { name: format!("x{index}"), kind: FeatureKind::Number })
            .collect();
        Self::from_values(Arc::new(Schema { features }), columns)
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub fn n_rows(&self) -> usize {
        self.columns.first().map_or(0, Vec::len)
    }

    pub fn n_features(&self) -> usize {
        self.columns.len()
    }

    /// Fills `out` with one feature's values from `first_row` on. A category gives its level's
    /// code. A missing value, or a level that the schema lacks, gives NaN.
    pub fn read(&self, feature: usize, first_row: usize, out: &mut [f64]) {
        out.copy_from_slice(&self.columns[feature][first_row..][..out.len()]);
    }
}
