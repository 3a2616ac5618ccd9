//! Reads new rows against a schema, and keeps the look-ups that make this quick from call to call.

use std::sync::{Arc, OnceLock};

use crate::data::input::chunk::{Value, Whole};
use crate::data::input::column::{Column, NO_LEVEL, Tick, value_of_code, value_of_level};
use crate::data::input::level_index::{LevelIndex, LevelMaps};
use crate::data::input::raw_column::{RawColumn, position_of_integer, wrong_type};
use crate::data::{FeatureKind, FreeText, Labels, List, Schema, Table};
use crate::error::Result;
use crate::runtime::Workers;

/// One feature of one row. It means what a column of such values would.
pub enum Scalar<'a> {
    Integer(i64),
    /// NaN is missing, whatever the feature.
    Float(f64),
    Text(&'a str),
    /// A count of `tick`. The kind is a datetime, a duration or a time.
    Temporal {
        kind: FeatureKind,
        tick: Tick,
        count: i64,
    },
}

/// Its look-ups are built on first use.
pub struct Reader {
    schema: Arc<Schema>,
    non_numeric: OnceLock<Vec<usize>>,
    maps: OnceLock<Vec<OnceLock<Box<LevelMaps>>>>,
}

impl Reader {
    pub fn new(schema: Arc<Schema>) -> Self {
        Self { schema, non_numeric: OnceLock::new(), maps: OnceLock::new() }
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    /// [`Schema::non_numeric`], found once.
    pub fn non_numeric(&self) -> &[usize] {
        self.non_numeric.get_or_init(|| self.schema.non_numeric())
    }

    /// A scalar as the feature at `position` reads it: a number, a level's code, or NaN.
    pub fn value(&self, position: usize, scalar: Scalar) -> Result<f64> {
        use FeatureKind::{Category, Number};
        let feature = &self.schema.features[position];
        if let Some(coding) = self.schema.conventions.coding(position).filter(|c| !c.has_labels) {
            let decode = |number| Ok(coding.level(number).map_or(f64::NAN, f64::from));
            match scalar {
                Scalar::Integer(number) => return decode(number as f64),
                Scalar::Float(number) => return decode(number),
                Scalar::Text(_) | Scalar::Temporal { .. } => {}
            }
        }
        Ok(match (scalar, feature.labels()) {
            (Scalar::Float(value), None) if matches!(feature.kind, Number) => value,
            (Scalar::Integer(value), None) if matches!(feature.kind, Number) => value as f64,
            (Scalar::Text(label), Some(Labels::Text(levels))) => {
                value_of_code(self.index(position, levels).find(label.as_bytes()))
            }
            (Scalar::Integer(label), Some(Labels::Integers(levels))) => {
                value_of_level(position_of_integer(feature, levels, label))
            }
            (Scalar::Float(label), Some(Labels::Integers(levels))) => {
                match Whole::from_float(label) {
                    Whole::Integer(label) => {
                        value_of_level(position_of_integer(feature, levels, label))
                    }
                    _ => f64::NAN,
                }
            }
            (Scalar::Temporal { kind, tick, count }, _) if kind == feature.kind => {
                tick.seconds(Whole::Integer(count))
            }
            (Scalar::Float(value), _) if value.is_nan() => f64::NAN,
            _ if feature.takes_any_type() => f64::NAN,
            (Scalar::Integer(label), _) => {
                return self.value(position, Scalar::Float(label as f64));
            }
            (Scalar::Float(label), _) => match self.by_number(position) {
                Some(code_of) => value_of_code(code_of(label)),
                None => return Err(wrong_type(feature, &Number)),
            },
            (Scalar::Text(_), _) => {
                return Err(wrong_type(feature, &Category(Labels::Text(Vec::new()))));
            }
            (Scalar::Temporal { kind, .. }, _) => return Err(wrong_type(feature, &kind)),
        })
    }

    /// A column as the feature at `position` reads it.
    pub(in crate::data) fn column(
        &self,
        position: usize,
        source: RawColumn,
        workers: Workers,
    ) -> Result<Column> {
        let feature = &self.schema.features[position];
        if let RawColumn::Numbers(chunks) = &source
            && let Some(code_of) = self.by_number(position)
        {
            let mut numbers = vec![0.0; source.n_rows()];
            Column::borrowing(chunks.clone(), None).read(0, &mut numbers);
            return Ok(Column::Codes(numbers.into_iter().map(code_of).collect()));
        }
        match (source, feature.labels()) {
            (RawColumn::Text(_), Some(labels)) if labels.is_empty() => Ok(Column::Missing),
            (RawColumn::Text(chunks), Some(Labels::Text(levels))) => {
                self.index(position, levels).codes(&chunks, workers).map(Column::Codes)
            }
            (source, _) => source.conform(feature, workers),
        }
    }

    fn by_number(&self, position: usize) -> Option<impl Fn(f64) -> u32> {
        let Some(Labels::Text(levels)) = self.schema.features[position].labels() else {
            return None;
        };
        self.index(position, levels).by_number()
    }

    fn index<'a>(&'a self, position: usize, levels: &'a [String]) -> LevelIndex<'a> {
        let empty = || self.schema.features.iter().map(|_| OnceLock::new()).collect();
        let other = self.schema.features[position].other_level();
        LevelIndex {
            levels,
            maps: self.maps.get_or_init(empty)[position]
                .get_or_init(|| Box::new(LevelMaps::new(levels))),
            // An imported model predicts as its own library does.
            is_lenient: self.schema.conventions.codings.is_empty(),
            unknown: other.map_or(NO_LEVEL, |level| level as u32),
        }
    }
}

/// One row, as it is read a feature at a time.
pub struct Row<'a> {
    reader: &'a Reader,
    values: Vec<f64>,
    /// The parts of the lists, which follow all the columns.
    parts: Vec<f64>,
    strings: Vec<(usize, FreeText)>,
}

impl<'a> Row<'a> {
    pub fn new(reader: &'a Reader) -> Self {
        let values = Vec::with_capacity(reader.schema.features.len());
        Self { reader, values, parts: Vec::new(), strings: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, scalar: Scalar) -> Result<()> {
        let position = self.values.len();
        if let Scalar::Text(text) = scalar
            && self.reader.schema.features[position].is_free_text()
        {
            self.strings.push((position, FreeText::Constant(text.into())));
        }
        self.values.push(self.reader.value(position, scalar)?);
        Ok(())
    }

    /// For a feature that is a list.
    pub fn push_list(&mut self, list: List) -> Result<()> {
        list.add_parts(&self.reader.schema.features[self.values.len()], &mut self.parts)?;
        self.values.push(f64::NAN);
        Ok(())
    }

    pub fn into_table(mut self) -> Table {
        self.values.append(&mut self.parts);
        Table::from_row(&self.reader.schema, self.values).with_strings(self.strings)
    }
}
