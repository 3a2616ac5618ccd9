//! Reads new rows against a schema, and keeps the look-ups that make this quick from call to call.

use std::sync::{Arc, OnceLock};

use super::chunk::Whole;
use super::column::{Column, Tick};
use super::level_index::LevelIndex;
use super::levels::{code_of_number, find_integer};
use super::source::{Source, wrong_type};
use super::{FeatureKind, Labels, Schema};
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
    indexes: OnceLock<Vec<OnceLock<Box<LevelIndex>>>>,
}

impl Reader {
    pub fn new(schema: Arc<Schema>) -> Self {
        Self { schema, non_numeric: OnceLock::new(), indexes: OnceLock::new() }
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
        let code = |level: Option<usize>| level.map_or(f64::NAN, |level| level as f64);
        if let Some(coding) = self.schema.conventions.coding(position).filter(|c| !c.has_labels) {
            let decode = |number| Ok(coding.level(number).map_or(f64::NAN, f64::from));
            match scalar {
                Scalar::Integer(number) => return decode(number as f64),
                Scalar::Float(number) => return decode(number),
                Scalar::Text(_) | Scalar::Temporal { .. } => {}
            }
        }
        Ok(match (scalar, &feature.kind) {
            (Scalar::Float(value), Number) => value,
            (Scalar::Integer(value), Number) => value as f64,
            (Scalar::Text(label), Category(Labels::Text(levels))) => {
                code(self.index(position, levels).find(label.as_bytes()))
            }
            (Scalar::Integer(label), Category(Labels::Integers(levels))) => {
                code(find_integer(levels, Some(label)))
            }
            (Scalar::Float(label), Category(Labels::Integers(levels))) => {
                code_of_number(levels, label)
            }
            (Scalar::Temporal { kind, tick, count }, fitted) if kind == *fitted => {
                tick.seconds(Whole::Integer(count))
            }
            (Scalar::Float(value), _) if value.is_nan() => f64::NAN,
            _ if feature.n_levels() == Some(0) => f64::NAN,
            (Scalar::Integer(_) | Scalar::Float(_), _) => return Err(wrong_type(feature, &Number)),
            (Scalar::Text(_), _) => {
                return Err(wrong_type(feature, &Category(Labels::Text(Vec::new()))));
            }
            (Scalar::Temporal { kind, .. }, _) => return Err(wrong_type(feature, &kind)),
        })
    }

    /// A column as the feature at `position` reads it.
    pub(super) fn column(
        &self,
        position: usize,
        source: Source,
        workers: Workers,
    ) -> Result<Column> {
        let feature = &self.schema.features[position];
        match (source, &feature.kind) {
            (Source::Text(chunks), FeatureKind::Category(Labels::Text(levels))) => {
                self.index(position, levels).codes(&chunks, workers).map(Column::Codes)
            }
            (source, _) => source.conform(feature, workers),
        }
    }

    fn index(&self, position: usize, levels: &[String]) -> &LevelIndex {
        let empty = || self.schema.features.iter().map(|_| OnceLock::new()).collect();
        self.indexes.get_or_init(empty)[position].get_or_init(|| Box::new(LevelIndex::new(levels)))
    }
}
