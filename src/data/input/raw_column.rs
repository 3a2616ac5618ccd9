//! A column as the user gave it, and how it becomes a feature.

use std::sync::Arc;

use crate::data::input::chunk::Chunk;
use crate::data::input::column::{Column, Tick};
use crate::data::input::levels::{find_text, number};
use crate::data::input::text::TextChunk;
use crate::data::{Feature, FeatureKind, Labels, Lists};
use crate::error::{Error, Result};
use crate::runtime::Workers;

#[derive(Clone)]
pub enum RawColumn {
    Numbers(Vec<Chunk>),
    /// Counts of `tick`. The kind is a datetime, a duration or a time.
    Temporal {
        kind: FeatureKind,
        tick: Tick,
        chunks: Vec<Chunk>,
    },
    Text(Vec<TextChunk>),
    Lists(Arc<Lists>),
}

impl RawColumn {
    pub fn n_rows(&self) -> usize {
        match self {
            Self::Numbers(chunks) | Self::Temporal { chunks, .. } => {
                chunks.iter().map(|chunk| chunk.n_rows).sum()
            }
            Self::Text(chunks) => chunks.iter().map(TextChunk::n_rows).sum(),
            Self::Lists(lists) => lists.n_rows(),
        }
    }

    /// Makes a new feature. `categorical` turns numbers into a category; text always is one.
    pub(in crate::data) fn learn(
        self,
        name: String,
        categorical: bool,
        workers: Workers,
    ) -> Result<(Feature, Column)> {
        let (kind, column) = match self {
            Self::Numbers(chunks) if categorical => {
                let numbered = number(&chunks, workers)?;
                let levels: Option<Vec<i64>> = numbered.levels(workers).into_iter().collect();
                let levels = levels.ok_or_else(|| {
                    Error::Value(format!(
                        "categorical column '{name}' holds values that are not whole numbers \
                         within 64 signed bits. Cast it to text, or leave it out of \
                         categorical_features."
                    ))
                })?;
                let codes =
                    numbered.into_codes(workers, |label| levels.binary_search(&label?).ok())?;
                let column = Column::of_levels(codes, levels.len());
                (FeatureKind::Category(Labels::Integers(levels)), column)
            }
            Self::Numbers(chunks) => (FeatureKind::Number, Column::borrowing(chunks, None)),
            Self::Temporal { kind, .. } if categorical => {
                return Err(Error::Type(format!(
                    "column '{name}' is of type {}, which cannot be categorical. Cast it to text, \
                     or leave it out of categorical_features.",
                    kind.name()
                )));
            }
            Self::Temporal { kind, tick, chunks } => (kind, Column::borrowing(chunks, Some(tick))),
            Self::Lists(_) if categorical => {
                return Err(Error::Type(format!(
                    "column '{name}' holds lists, which cannot be categorical. Leave it out of \
                     categorical_features."
                )));
            }
            Self::Lists(lists) => return Ok((lists.learn(name, workers)?, Column::Missing)),
            Self::Text(chunks) => {
                let numbered = number(&chunks, workers)?;
                let levels = numbered.levels(workers).into_iter();
                let levels = levels
                    .map(|label| str::from_utf8(label).map(str::to_owned))
                    .collect::<std::result::Result<Vec<_>, _>>()
                    .map_err(|_| Error::Value(format!("column '{name}' is not valid UTF-8")))?;
                let codes = numbered.into_codes(workers, |label| find_text(&levels, label))?;
                let column = Column::of_levels(codes, levels.len());
                (FeatureKind::Category(Labels::Text(levels)), column)
            }
        };
        Ok((Feature::new(name, kind), column))
    }

    /// Reads this column as a feature that was learned before. The reader codes text itself.
    pub(in crate::data) fn conform(self, feature: &Feature, workers: Workers) -> Result<Column> {
        match (self, feature.labels()) {
            (Self::Numbers(chunks), _) if feature.is_plain_number() => {
                Ok(Column::borrowing(chunks, None))
            }
            (Self::Numbers(chunks), Some(Labels::Integers(levels))) => {
                let position_of = |label| position_of_integer(feature, levels, label?);
                number(&chunks, workers)?.into_codes(workers, position_of).map(Column::Codes)
            }
            (Self::Temporal { kind, tick, chunks }, _) if kind == feature.kind => {
                Ok(Column::borrowing(chunks, Some(tick)))
            }
            (Self::Lists(lists), _) => lists.check_type(feature).map(|()| Column::Missing),
            (source, _) => source.excuse_other_type(feature, workers),
        }
    }

    /// Accepts a column of the wrong type if it has no values, as its type was then a guess.
    fn excuse_other_type(self, fitted: &Feature, workers: Workers) -> Result<Column> {
        if fitted.takes_any_type() {
            return Ok(Column::Missing);
        }
        let n_rows = self.n_rows();
        let (found, column) = self.learn(fitted.name.clone(), false, workers)?;
        let is_missing = |row| {
            let mut value = [0.0];
            column.read(row, &mut value);
            value[0].is_nan()
        };
        if (0..n_rows).all(is_missing) {
            return Ok(Column::Missing);
        }
        Err(wrong_type(fitted, &found.kind))
    }
}

/// A category's levels are sorted, while those of ranks are in the user's order.
pub(in crate::data) fn position_of_integer(
    feature: &Feature,
    levels: &[i64],
    label: i64,
) -> Option<usize> {
    match feature.kind {
        FeatureKind::Category(_) => levels.binary_search(&label).ok(),
        _ => levels.iter().position(|&level| level == label),
    }
}

pub(in crate::data) fn wrong_type(fitted: &Feature, found: &FeatureKind) -> Error {
    mismatch(fitted, found.name())
}

pub(in crate::data) fn mismatch(fitted: &Feature, found: &str) -> Error {
    let was = fitted.labels().map_or(fitted.type_name(), |labels| labels.bare_kind().name());
    Error::Type(format!(
        "column '{}' was {was} in training, but is {found} here. Cast it to the type it had.",
        fitted.name
    ))
}
