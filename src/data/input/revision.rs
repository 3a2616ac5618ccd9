//! Changes to a feature's type or levels that depend on all of its rows, such as parsing text.
//!
//! A table or a spool first reads each column as its type says, and gives a [`Profile`]. The caller
//! decides from that alone, so the result does not depend on how the rows were divided.

use std::sync::Arc;

use crate::data::binning::tiles::{TILE_ROWS, spans};
use crate::data::input::chunk::Chunk;
use crate::data::input::column::value_of_level;
use crate::data::input::origin::OTHER_LEVEL;
use crate::data::{Feature, FeatureKind, Labels, Origin, Schema, Spellings, Table};
use crate::error::{Error, Result};
use crate::runtime::Workers;

/// Each column's level counts, or that it is empty, over all the rows.
pub struct Profile {
    pub schema: Arc<Schema>,
    pub n_rows: usize,
    /// The position of each category, with the rows of each of its levels.
    pub counts: Vec<(usize, Vec<u64>)>,
    /// The other features that have no value in any row.
    pub empty: Vec<usize>,
}

#[derive(Clone)]
pub enum Revision {
    /// Text becomes a number or a datetime, with this value for each level.
    Parsed { kind: FeatureKind, values: Vec<f64> },
    /// A category keeps these levels. The rest become missing or, in text, may share a level.
    Ids { kept: Vec<usize>, has_other: bool },
    /// See [`Origin::FreeText`]. A category of strings keeps these levels.
    FreeText { kept: Vec<usize> },
    /// A level becomes its position among these.
    Ranked(Labels),
    /// See [`Origin::Empty`].
    Empty,
}

impl Revision {
    /// The new feature, and its value for each level of the old one.
    pub(in crate::data) fn apply(&self, old: &Feature) -> Result<(Feature, Vec<f64>)> {
        let n_levels = old.n_levels();
        let (kind, origin, values) = match (self, &old.kind) {
            (Self::Parsed { kind, values }, _) if n_levels == Some(values.len()) => {
                (kind.clone(), Origin::Text, values.clone())
            }
            (Self::Ids { kept, has_other }, FeatureKind::Category(labels))
                if kept.iter().all(|&level| level < labels.len()) =>
            {
                let mut left = labels.pick(kept.iter().copied());
                if let (Labels::Text(texts), true) = (&mut left, has_other) {
                    texts.push(OTHER_LEVEL.into());
                }
                let left = left.sorted();
                let origin = if left.is_empty() { Origin::Typed } else { Origin::Ids };
                let other = left.other_level().filter(|_| *has_other);
                let mut values = vec![value_of_level(other); labels.len()];
                let codes = labels.pick(kept.iter().copied()).positions_in(&left);
                for (&level, code) in kept.iter().zip(codes) {
                    values[level] = value_of_level(code);
                }
                // A dropped label is read as a new row's would be, so perhaps as another spelling.
                if let (Labels::Text(all), Labels::Text(some)) = (labels, &left)
                    && !some.is_empty()
                {
                    let (spellings, mut scratch) = (Spellings::new(some), String::new());
                    let mut is_dropped = vec![true; all.len()];
                    kept.iter().for_each(|&level| is_dropped[level] = false);
                    for level in (0..all.len()).filter(|&level| is_dropped[level]) {
                        let respelt = spellings.find(&all[level], &mut scratch);
                        values[level] = respelt.map_or(values[level], f64::from);
                    }
                }
                (FeatureKind::Category(left), origin, values)
            }
            (Self::FreeText { kept }, FeatureKind::Category(Labels::Text(_))) => {
                let (feature, values) =
                    Self::Ids { kept: kept.clone(), has_other: false }.apply(old)?;
                (feature.kind, Origin::FreeText, values)
            }
            (Self::Ranked(order), FeatureKind::Category(labels)) => {
                let ranks = labels.positions_in(order).into_iter().map(value_of_level).collect();
                (FeatureKind::Number, Origin::Ranks(order.clone()), ranks)
            }
            (Self::Empty, _) if old.belongs_to_list() => {
                return Ok((old.clone(), Vec::new()));
            }
            (Self::Empty, kind) if n_levels.is_none() => (kind.clone(), Origin::Empty, Vec::new()),
            _ => return Err(Error::Value(format!("'{}' cannot be revised so", old.name))),
        };
        Ok((Feature { name: old.name.clone(), kind, origin }, values))
    }
}

/// Replaces each level's code by its value.
pub(in crate::data) fn look_up(values_of_levels: &[f64], codes: &mut [f64]) {
    for code in codes.iter_mut().filter(|code| !code.is_nan()) {
        *code = values_of_levels[*code as u32 as usize];
    }
}

impl Table {
    pub fn profile(&self, workers: Workers) -> Result<Profile> {
        let (categories, others): (Vec<_>, Vec<_>) =
            (0..self.n_features()).partition(|&at| self.schema().features[at].n_levels().is_some());
        Ok(Profile {
            schema: Arc::clone(self.schema()),
            n_rows: self.n_rows(),
            counts: workers.map(categories, |at| Ok((at, self.count_levels(at))))?,
            empty: others.into_iter().filter(|&at| !self.has_values(at)).collect(),
        })
    }

    /// These rows, with some features revised. The others are not copied.
    pub fn revised(&self, revisions: &[(usize, Revision)]) -> Result<Self> {
        let (mut schema, mut columns) = (Schema::clone(self.schema()), Vec::new());
        for (at, revision) in revisions {
            let mut values_of_levels;
            (schema.features[*at], values_of_levels) = revision.apply(&schema.features[*at])?;
            schema.conventions.zeros.mask(&schema.features[*at], &mut values_of_levels);
            if matches!(revision, Revision::Empty) {
                continue;
            }
            if values_of_levels.iter().all(|value| value.is_nan()) {
                columns.push((*at, self.constant(f64::NAN)));
                continue;
            }
            let mut values = vec![0.0; self.n_rows()];
            self.read(*at, 0, &mut values);
            look_up(&values_of_levels, &mut values);
            columns.push((*at, Chunk::owning(values)));
        }
        Ok(self.overlaid(Arc::new(schema), columns.into_iter()).without_idle_strings())
    }

    /// The rows of each level of a category.
    pub(in crate::data) fn count_levels(&self, feature: usize) -> Vec<u64> {
        let mut counts = vec![0; self.schema().features[feature].n_levels().unwrap_or(0)];
        let mut codes = [0.0; TILE_ROWS];
        for rows in spans(0..self.n_rows(), TILE_ROWS) {
            let codes = &mut codes[..rows.len()];
            self.read(feature, rows.start, codes);
            for code in codes.iter().filter(|code| !code.is_nan()) {
                counts[*code as u32 as usize] += 1;
            }
        }
        counts
    }

    pub fn has_values(&self, feature: usize) -> bool {
        if let Some(stored) = self.stored(feature).filter(|stored| stored.absent.is_nan()) {
            return stored.values.iter().any(|value| !value.is_nan());
        }
        self.n_rows() > 0 && !self.value(feature, 0).is_nan() || {
            let mut values = [0.0; TILE_ROWS];
            spans(0..self.n_rows(), TILE_ROWS).any(|rows| {
                self.read(feature, rows.start, &mut values[..rows.len()]);
                values[..rows.len()].iter().any(|value| !value.is_nan())
            })
        }
    }
}
