//! The user's columns, lined up with a schema. Numbers stay where they are; categories become codes.

use std::sync::Arc;

use super::chunk::{Chunk, Matrix};
use super::column::Column;
use super::schema::positional_name;
use super::source::Source;
use super::{Feature, FeatureKind, Schema};
use crate::error::{Error, Result};
use crate::runtime::Workers;

pub struct Table {
    schema: Arc<Schema>,
    columns: Columns,
    n_rows: usize,
}

enum Columns {
    Separate(Vec<Column>),
    /// Nothing is built for each column, which for a single wide row would outweigh predicting it.
    Numbers(Matrix),
}

impl Table {
    /// A training table, with the schema that its columns imply. `categorical` holds the positions
    /// of numeric columns that are categories.
    pub fn learn(
        sources: Vec<Source>,
        names: Option<Vec<String>>,
        categorical: &[usize],
        workers: Workers,
    ) -> Result<Self> {
        let named = names.is_some();
        let names = names.unwrap_or_else(|| (0..sources.len()).map(positional_name).collect());
        let n_rows = common_length(&sources, names.len())?;
        let inputs = sources.into_iter().zip(names).enumerate();
        let learned = workers.map(inputs, |(position, (source, name))| {
            source.learn(name, categorical.contains(&position), workers)
        })?;
        let (features, columns) = learned.into_iter().unzip();
        Ok(Self {
            schema: Arc::new(Schema { features, named }),
            columns: Columns::Separate(columns),
            n_rows,
        })
    }

    /// A table of new rows, from a source for each of the schema's features.
    pub fn conform(sources: Vec<Source>, schema: Arc<Schema>, workers: Workers) -> Result<Self> {
        let n_rows = common_length(&sources, schema.features.len())?;
        let inputs = sources.into_iter().zip(&schema.features);
        let columns = workers.map(inputs, |(source, feature)| source.conform(feature, workers))?;
        Ok(Self { schema, columns: Columns::Separate(columns), n_rows })
    }

    /// A table of new rows, if the schema has only a number for each column of the matrix.
    pub fn from_matrix(matrix: Matrix, schema: &Arc<Schema>) -> Option<Self> {
        let fits = schema.features.len() == matrix.n_columns
            && schema.features.iter().all(|feature| matches!(feature.kind, FeatureKind::Number));
        let n_rows = matrix.first_column.n_rows;
        fits.then(|| Self { schema: Arc::clone(schema), columns: Columns::Numbers(matrix), n_rows })
    }

    /// A table that owns its values, given as [`Table::read`] returns them.
    pub fn from_values(schema: Arc<Schema>, columns: Vec<Vec<f64>>) -> Self {
        let n_rows = columns.first().map_or(0, Vec::len);
        let own = |values| Column::borrowing([Chunk::owning(values)], None);
        Self { schema, columns: Columns::Separate(columns.into_iter().map(own).collect()), n_rows }
    }

    /// Numeric columns named `x0`, `x1` and so on.
    pub fn from_numbers(columns: Vec<Vec<f64>>) -> Self {
        let features = (0..columns.len())
            .map(|position| Feature { name: positional_name(position), kind: FeatureKind::Number })
            .collect();
        Self::from_values(Arc::new(Schema { features, named: false }), columns)
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    pub fn n_features(&self) -> usize {
        self.schema.features.len()
    }

    /// Fills `out` with one feature's values from `first_row` on. A category gives its level's
    /// code. A missing value, or a level that the schema lacks, gives NaN.
    pub fn read(&self, feature: usize, first_row: usize, out: &mut [f64]) {
        match &self.columns {
            Columns::Separate(columns) => columns[feature].read(first_row, out),
            Columns::Numbers(matrix) => matrix.read(feature, first_row, out),
        }
    }
}

fn common_length(sources: &[Source], n_features: usize) -> Result<usize> {
    if sources.len() != n_features {
        return Err(Error::Value(format!("{} columns for {n_features} features", sources.len())));
    }
    let n_rows = sources.first().map_or(0, Source::n_rows);
    match sources.iter().map(Source::n_rows).find(|&length| length != n_rows) {
        Some(other) => Err(Error::Value(format!("columns have {n_rows} and {other} rows"))),
        None => Ok(n_rows),
    }
}
