//! The user's columns, lined up with a schema. Numbers stay where they are; categories become codes.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::data::input::chunk::{Chunk, Matrix};
use crate::data::input::column::Column;
use crate::data::input::raw_column::RawColumn;
use crate::data::input::schema::positional_name;
use crate::data::text::hash_text;
use crate::data::{
    Feature, FeatureKind, FreeText, Lists, Reader, Schema, SparseMatrix, Stored, Zeros,
};
use crate::error::{Error, Result};
use crate::runtime::Workers;

#[derive(Clone)]
pub struct Table {
    schema: Arc<Schema>,
    columns: Arc<TableColumns>,
    /// Features that follow those of `columns` or replace them, in order of position.
    overlay: Vec<(usize, Chunk)>,
    /// The strings of features that are read as text, or may yet be, in order of position.
    strings: Vec<(usize, FreeText)>,
    /// The schema's rule, unless `columns` hold values that have been read by it already.
    zeros: Zeros,
    n_rows: usize,
}

enum TableColumns {
    Separate(Vec<Column>),
    /// Nothing is built for each column, which for a single wide row would outweigh predicting it.
    Numbers(Matrix),
    /// `dense` replaces the columns that are not plain numbers, in order of position.
    Sparse {
        matrix: Arc<SparseMatrix>,
        dense: Vec<(usize, Column)>,
    },
}

impl Table {
    fn new(schema: Arc<Schema>, columns: TableColumns, n_rows: usize) -> Self {
        Self {
            zeros: schema.conventions.zeros,
            schema,
            columns: Arc::new(columns),
            overlay: Vec::new(),
            strings: Vec::new(),
            n_rows,
        }
    }

    pub fn with_strings(self, strings: Vec<(usize, FreeText)>) -> Self {
        Self { strings, ..self }
    }

    /// A table that [`Table::learn`] has just made, under a rule for missing values.
    pub fn under(mut self, zeros: Zeros) -> Self {
        Arc::make_mut(&mut self.schema).conventions.zeros = zeros;
        Self { zeros, ..self }
    }

    /// Lets go of the strings that are not read as text, which may be a copy made for this table.
    pub(in crate::data) fn without_idle_strings(mut self) -> Self {
        self.strings.retain(|&(at, _)| self.schema.features[at].is_free_text());
        self
    }

    /// A training table, with the schema that its columns imply. `categorical` holds the positions
    /// of numeric columns that are categories.
    pub fn learn(
        sources: Vec<RawColumn>,
        names: Option<Vec<String>>,
        categorical: &[usize],
        workers: Workers,
    ) -> Result<Self> {
        let named = names.is_some();
        let names = names.unwrap_or_else(|| (0..sources.len()).map(positional_name).collect());
        let n_rows = common_length(&sources, names.len())?;
        let strings = strings_of(&sources, |_| true);
        let lists = lists_of(&sources);
        let inputs = sources.into_iter().zip(names).enumerate();
        let learned = workers.map(inputs, |(position, (source, name))| {
            source.learn(name, categorical.contains(&position), workers)
        })?;
        let (mut features, mut columns): (Vec<_>, Vec<_>) = learned.into_iter().unzip();
        features.extend(Vec::from_iter(features.iter().flat_map(Feature::parts)));
        let schema = Schema::new(features, named);
        if !lists.is_empty() {
            // A part may have the name of another column.
            schema.validate()?;
        }
        add_parts(&mut columns, &lists, &schema, workers)?;
        let table = Self::new(Arc::new(schema), TableColumns::Separate(columns), n_rows);
        Ok(table.with_strings(strings))
    }

    /// A table of new rows, from a source for each of the schema's columns.
    pub fn conform(sources: Vec<RawColumn>, reader: &Reader, workers: Workers) -> Result<Self> {
        let schema = Arc::clone(reader.schema());
        let n_rows = common_length(&sources, schema.columns().len())?;
        let lists = lists_of(&sources);
        let strings = strings_of(&sources, |at| schema.features[at].is_free_text());
        let mut columns = workers.map(sources.into_iter().enumerate(), |(at, source)| {
            match (schema.conventions.coding(at), source) {
                (Some(coding), RawColumn::Numbers(chunks)) if !coding.has_labels => {
                    Ok(coding.decode(n_rows, |out| Column::borrowing(chunks, None).read(0, out)))
                }
                (_, source) => reader.column(at, source, workers),
            }
        })?;
        add_parts(&mut columns, &lists, &schema, workers)?;
        Ok(Self::new(schema, TableColumns::Separate(columns), n_rows).with_strings(strings))
    }

    /// As [`Table::learn`], from a sparse matrix.
    pub fn learn_sparse(
        matrix: Arc<SparseMatrix>,
        categorical: &[usize],
        workers: Workers,
    ) -> Result<Self> {
        let mut features = numbered_features(matrix.n_columns());
        let categorical: Vec<_> = BTreeSet::from_iter(categorical).into_iter().copied().collect();
        let learned = workers.map(dense_sources(&matrix, &categorical)?, |(at, source)| {
            Ok((at, source.learn(positional_name(at), true, workers)?))
        })?;
        let mut dense = Vec::new();
        for (at, (feature, column)) in learned {
            features[at] = feature;
            dense.push((at, column));
        }
        let (schema, zeros) = (Arc::new(Schema::new(features, false)), matrix.zeros());
        let n_rows = matrix.n_rows();
        Ok(Self::new(schema, TableColumns::Sparse { matrix, dense }, n_rows).under(zeros))
    }

    /// As [`Table::conform`], from a sparse matrix. The caller keeps [`Schema::non_numeric`], since
    /// for one wide row finding it would outweigh predicting.
    pub fn conform_sparse(
        matrix: Arc<SparseMatrix>,
        schema: Arc<Schema>,
        non_numeric: &[usize],
        workers: Workers,
    ) -> Result<Self> {
        check_width(matrix.n_columns(), schema.features.len())?;
        let (n_rows, matrix) = (matrix.n_rows(), matrix.under(schema.conventions.zeros));
        let dense = workers.map(dense_sources(&matrix, non_numeric)?, |(at, source)| {
            let column = match schema.conventions.coding(at) {
                Some(coding) => coding.decode(n_rows, |out| matrix.read(at, 0, out)),
                None => source.conform(&schema.features[at], workers)?,
            };
            Ok((at, column))
        })?;
        Ok(Self::new(schema, TableColumns::Sparse { matrix, dense }, n_rows))
    }

    /// A table of new rows, if the schema has a number or a code for each column of the matrix.
    pub fn from_matrix(matrix: Matrix, schema: &Arc<Schema>) -> Option<Self> {
        if schema.features.len() == matrix.n_columns && !schema.conventions.codings.is_empty() {
            return Some(Self::from_coded_matrix(&matrix, schema));
        }
        let fits = schema.features.len() == matrix.n_columns
            && schema.features.iter().all(Feature::is_plain_number);
        let n_rows = matrix.first_column.n_rows;
        fits.then(|| Self::new(Arc::clone(schema), TableColumns::Numbers(matrix), n_rows))
    }

    fn from_coded_matrix(matrix: &Matrix, schema: &Arc<Schema>) -> Self {
        let n_rows = matrix.first_column.n_rows;
        let column = |(at, chunk)| match schema.conventions.coding(at) {
            Some(coding) => coding.decode(n_rows, |out| matrix.read(at, 0, out)),
            None => Column::borrowing([chunk], None),
        };
        let columns = TableColumns::Separate(matrix.columns().enumerate().map(column).collect());
        Self::new(Arc::clone(schema), columns, n_rows)
    }

    /// One row, with each value as [`Reader::value`] gives it.
    pub fn from_row(schema: &Arc<Schema>, values: Vec<f64>) -> Self {
        let (n_columns, row) = (values.len(), Chunk::owning(values));
        let (column_stride, first_column) = (row.stride, Chunk { n_rows: 1, ..row });
        let columns = TableColumns::Numbers(Matrix { first_column, n_columns, column_stride });
        Self::new(Arc::clone(schema), columns, 1)
    }

    /// A table that owns its values, given as [`Table::read`] returns them.
    pub fn from_values(schema: Arc<Schema>, columns: Vec<Vec<f64>>) -> Self {
        let n_rows = columns.first().map_or(0, Vec::len);
        let own = |values| Column::borrowing([Chunk::owning(values)], None);
        Self::from_columns(schema, columns.into_iter().map(own).collect(), n_rows)
    }

    pub(in crate::data) fn from_columns(
        schema: Arc<Schema>,
        columns: Vec<Column>,
        n_rows: usize,
    ) -> Self {
        Self { zeros: Zeros::Plain, ..Self::new(schema, TableColumns::Separate(columns), n_rows) }
    }

    /// Numeric columns named `x0`, `x1` and so on.
    pub fn from_numbers(columns: Vec<Vec<f64>>) -> Self {
        let features = numbered_features(columns.len());
        Self::from_values(Arc::new(Schema::new(features, false)), columns)
    }

    /// These columns and then some numeric ones, under [`Schema::extended`]. No value is copied.
    pub fn extended(&self, extra: Vec<Chunk>) -> Self {
        assert!(extra.iter().all(|chunk| chunk.n_rows == self.n_rows), "a column has every row");
        let schema = Arc::new(self.schema.extended(extra.len()));
        self.overlaid(schema, (self.n_features()..).zip(extra))
    }

    /// These rows, with some features held at one value each, given as [`Table::read`] returns it.
    pub fn holding(&self, held: impl Iterator<Item = (usize, f64)>) -> Self {
        let mut strings = self.strings.clone();
        let column = |(at, value): (usize, f64)| {
            if let Some(place) = strings.iter().position(|&(own, _)| own == at) {
                let level = Some(value as usize).filter(|_| !value.is_nan());
                match level.and_then(|level| self.schema.features[at].text_of(level)) {
                    Some(text) => strings[place].1 = FreeText::Constant(text.into()),
                    None => drop(strings.remove(place)),
                }
            }
            (at, self.constant(value))
        };
        self.overlaid(Arc::clone(&self.schema), held.map(column)).with_strings(strings)
    }

    pub(in crate::data) fn constant(&self, value: f64) -> Chunk {
        Chunk { stride: 0, n_rows: self.n_rows, ..Chunk::owning(vec![value]) }
    }

    pub(in crate::data) fn overlaid(
        &self,
        schema: Arc<Schema>,
        more: impl Iterator<Item = (usize, Chunk)>,
    ) -> Self {
        let mut overlay: Vec<_> = more.chain(self.overlay.iter().cloned()).collect();
        overlay.sort_by_key(|&(at, _)| at);
        overlay.dedup_by_key(|&mut (at, _)| at);
        Self { schema, overlay, ..self.clone() }
    }

    /// Whether this is the very same table, and not merely an equal one.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.columns, &other.columns) && Arc::ptr_eq(&self.schema, &other.schema)
    }

    /// The strings of a feature that is read as text, unless all are missing.
    pub fn free_text(&self, feature: usize) -> Option<&FreeText> {
        let is_text = |_: &_| self.schema.features[feature].is_free_text();
        find(&self.strings, feature).filter(is_text)
    }

    /// As [`Table::read`], but a text gives a hash of its string, so that rows can be told apart.
    pub fn read_identity(&self, feature: usize, first_row: usize, out: &mut [f64]) {
        let Some(strings) = self.free_text(feature) else {
            return self.read(feature, first_row, out);
        };
        for (row, slot) in (first_row..).zip(out) {
            *slot = strings.get(row).map_or(f64::NAN, |text| (hash_text(&text) >> 11) as f64);
        }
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
        if let Some(chunk) = find(&self.overlay, feature) {
            return chunk.read(first_row, out);
        }
        match &*self.columns {
            TableColumns::Separate(columns) => columns[feature].read(first_row, out),
            TableColumns::Numbers(matrix) => matrix.read(feature, first_row, out),
            TableColumns::Sparse { matrix, dense } => match find(dense, feature) {
                Some(column) => column.read(first_row, out),
                None => matrix.read(feature, first_row, out),
            },
        }
        self.zeros.mask(&self.schema.features[feature], out);
    }

    /// Whether this is a matrix in which a row's values are nearer together than a column's.
    pub fn is_row_major(&self) -> bool {
        let TableColumns::Numbers(matrix) = &*self.columns else { return false };
        let is_by_row =
            matrix.column_stride.unsigned_abs() <= matrix.first_column.stride.unsigned_abs();
        self.overlay.is_empty() && (is_by_row || self.n_rows == 1)
    }

    /// As [`Table::read`], for some features of one row of a table that [`Table::is_row_major`].
    pub fn read_row(&self, row: usize, features: &[u32], out: &mut [f64]) {
        let TableColumns::Numbers(matrix) = &*self.columns else {
            unreachable!("only a matrix is read by rows")
        };
        matrix.read_row(row, features, out);
        if self.zeros.missing_range().is_some() {
            for (&feature, value) in features.iter().zip(out.chunks_mut(1)) {
                self.zeros.mask(&self.schema.features[feature as usize], value);
            }
        }
    }

    /// What an absent entry of a sparse matrix reads as, in a numeric feature.
    pub fn absent(&self) -> f64 {
        self.schema.conventions.zeros.absent()
    }

    /// One value, as [`Table::read`] gives it.
    pub fn value(&self, feature: usize, row: usize) -> f64 {
        let mut value = [0.0];
        self.read(feature, row, &mut value);
        value[0]
    }

    /// The stored values of a numeric feature of a sparse table, and else `None`. The
    /// first call, or the first [`Table::read`], turns compressed rows into columns.
    pub fn stored(&self, feature: usize) -> Option<Stored<'_>> {
        let TableColumns::Sparse { matrix, dense } = &*self.columns else { return None };
        let is_stored = find(dense, feature).is_none() && find(&self.overlay, feature).is_none();
        is_stored.then(|| matrix.column(feature))
    }

    pub fn is_sparse(&self) -> bool {
        matches!(*self.columns, TableColumns::Sparse { .. })
    }

    /// The number of values held, which in a sparse table leaves out the absent zeros.
    pub fn n_values(&self) -> usize {
        match &*self.columns {
            TableColumns::Sparse { matrix, dense } => {
                matrix.n_entries() + (dense.len() + self.overlay.len()) * self.n_rows
            }
            _ => self.n_rows.saturating_mul(self.n_features()),
        }
    }

    /// The sparse matrix, if going through its rows is quicker than reading `n_wanted` features. It
    /// holds only the features within its width of which [`Feature::is_plain_number`] is true.
    pub fn sparse_rows(&self, n_wanted: usize) -> Option<&SparseMatrix> {
        let TableColumns::Sparse { matrix, .. } = &*self.columns else { return None };
        let is_replaced = self.overlay.first().is_some_and(|&(at, _)| at < matrix.n_columns());
        (!(is_replaced || matrix.favours_columns(n_wanted))).then_some(matrix)
    }
}

fn find<T>(columns: &[(usize, T)], feature: usize) -> Option<&T> {
    columns.binary_search_by_key(&feature, |&(at, _)| at).ok().map(|index| &columns[index].1)
}

fn strings_of(sources: &[RawColumn], is_wanted: impl Fn(usize) -> bool) -> Vec<(usize, FreeText)> {
    let strings = |(at, source): (usize, &RawColumn)| match source {
        RawColumn::Text(chunks) if is_wanted(at) => Some((at, FreeText::borrowing(chunks))),
        _ => None,
    };
    sources.iter().enumerate().filter_map(strings).collect()
}

fn lists_of(sources: &[RawColumn]) -> Vec<(usize, Arc<Lists>)> {
    let lists = |(at, source): (usize, &RawColumn)| match source {
        RawColumn::Lists(lists) => Some((at, Arc::clone(lists))),
        _ => None,
    };
    sources.iter().enumerate().filter_map(lists).collect()
}

/// Adds the parts of the lists. Those of a column that came as nulls of another type are missing.
fn add_parts(
    columns: &mut Vec<Column>,
    lists: &[(usize, Arc<Lists>)],
    schema: &Schema,
    workers: Workers,
) -> Result<()> {
    for (at, own) in lists {
        columns.resize_with(schema.parts_of(*at).start, || Column::Missing);
        columns.extend(own.parts(&schema.features[*at], workers)?);
    }
    columns.resize_with(schema.features.len(), || Column::Missing);
    Ok(())
}

fn numbered_features(count: usize) -> Vec<Feature> {
    (0..count).map(|at| Feature::new(positional_name(at), FeatureKind::Number)).collect()
}

/// Dense copies of the columns at some increasing positions.
fn dense_sources(matrix: &SparseMatrix, positions: &[usize]) -> Result<Vec<(usize, RawColumn)>> {
    if matrix.has_duplicates() {
        return Err(Error::Value("a sparse matrix must have its duplicates summed".into()));
    }
    if let Some(last) = positions.last().filter(|&&last| last >= matrix.n_columns()) {
        return Err(Error::Value(format!("there is no column {last}")));
    }
    let sources = matrix.dense_columns(positions).into_iter().map(|c| RawColumn::Numbers(vec![c]));
    Ok(positions.iter().copied().zip(sources).collect())
}

fn check_width(n_columns: usize, n_features: usize) -> Result<()> {
    if n_columns != n_features {
        return Err(Error::Value(format!("{n_columns} columns for {n_features} features")));
    }
    Ok(())
}

fn common_length(sources: &[RawColumn], n_features: usize) -> Result<usize> {
    check_width(sources.len(), n_features)?;
    let n_rows = sources.first().map_or(0, RawColumn::n_rows);
    match sources.iter().map(RawColumn::n_rows).find(|&length| length != n_rows) {
        Some(other) => Err(Error::Value(format!("columns have {n_rows} and {other} rows"))),
        None => Ok(n_rows),
    }
}
