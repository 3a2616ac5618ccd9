//! One schema from those of many batches, and the reading of spooled values under it.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::data::levels::code_of_number;
use crate::data::source::wrong_type;
use crate::data::tiles::{TILE_ROWS, spans};
use crate::data::{Feature, FeatureKind, Labels, Reader, Scalar, Schema, Table};
use crate::error::{Error, Result};

/// What some rows show of a feature.
#[derive(Clone, Serialize, Deserialize)]
pub struct Seen {
    pub feature: Feature,
    has_values: bool,
}

impl Seen {
    /// Readers guess the type of a column with no values, so that type gives way to any other.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        use FeatureKind::Category;
        self.check(&other.feature.kind, other.has_values)?;
        let gives_way = self.gives_way_to(&other.feature.kind, other.has_values);
        match (&mut self.feature.kind, other.feature.kind) {
            (Category(Labels::Text(ours)), Category(Labels::Text(theirs))) => unite(ours, theirs),
            (Category(Labels::Integers(ours)), Category(Labels::Integers(theirs))) => {
                unite(ours, theirs);
            }
            (ours, theirs) if gives_way => *ours = theirs,
            _ => {}
        }
        self.has_values |= other.has_values;
        Ok(())
    }

    fn check(&self, kind: &FeatureKind, has_values: bool) -> Result<()> {
        let Feature { name, kind: own } = &self.feature;
        if self.has_values && has_values && rank(own) != rank(kind) {
            return Err(Error::Type(format!(
                "column '{name}' is {} in some batches, but {} in others. Cast it to one type.",
                own.name(),
                kind.name()
            )));
        }
        Ok(())
    }

    fn gives_way_to(&self, kind: &FeatureKind, has_values: bool) -> bool {
        (self.has_values, rank(&self.feature.kind)) < (has_values, rank(kind))
    }
}

/// Among columns with no values the highest wins. A column with no type at all reads as numeric.
fn rank(kind: &FeatureKind) -> u8 {
    match kind {
        FeatureKind::Number => 0,
        FeatureKind::Category(Labels::Integers(_)) => 1,
        FeatureKind::Category(Labels::Text(_)) => 2,
        FeatureKind::Time => 3,
        FeatureKind::Duration => 4,
        FeatureKind::Datetime => 5,
    }
}

fn unite<T: Ord>(ours: &mut Vec<T>, theirs: Vec<T>) {
    ours.extend(theirs);
    ours.sort();
    ours.dedup();
}

/// Fails unless two parts of the rows have the same columns.
pub fn check_names<'a>(
    ours: impl ExactSizeIterator<Item = &'a Feature>,
    theirs: impl ExactSizeIterator<Item = &'a Feature>,
    whose: [&str; 2],
) -> Result<()> {
    let ([here, there], counts) = (whose, (ours.len(), theirs.len()));
    let difference = match ours.zip(theirs).find(|(a, b)| a.name != b.name) {
        Some((a, b)) => format!("column '{}' where {there} has '{}'", a.name, b.name),
        None if counts.0 != counts.1 => {
            format!("{} columns and {there} has {}", counts.0, counts.1)
        }
        None => return Ok(()),
    };
    Err(Error::Value(format!("{here} has {difference}. Give them the same columns.")))
}

/// A feature of a spool. Its labels are numbered as they are met.
pub struct SpooledFeature {
    /// Without labels.
    seen: Seen,
    texts: HashMap<String, u32>,
    integers: HashMap<i64, u32>,
}

impl SpooledFeature {
    pub fn new(name: String) -> Self {
        let seen = Seen { feature: Feature { name, kind: FeatureKind::Number }, has_values: false };
        Self { seen, texts: HashMap::new(), integers: HashMap::new() }
    }

    pub fn feature(&self) -> &Feature {
        &self.seen.feature
    }

    /// Takes note of a batch's column, and says how to read it in the spool's numbering.
    pub fn admit(&mut self, table: &Table, position: usize) -> Result<Recoding> {
        let kind = &table.schema().features[position].kind;
        let has_values = has_values(table, position);
        self.seen.check(kind, has_values)?;
        if self.seen.gives_way_to(kind, has_values) {
            (self.seen.feature.kind, self.seen.has_values) = (without_labels(kind), has_values);
        }
        Ok(match kind {
            FeatureKind::Category(Labels::Text(labels)) => number(&mut self.texts, labels),
            FeatureKind::Category(Labels::Integers(labels)) => number(&mut self.integers, labels),
            _ => Recoding::Same,
        })
    }

    pub fn seen(&self) -> Seen {
        let mut seen = self.seen.clone();
        match &mut seen.feature.kind {
            FeatureKind::Category(Labels::Text(labels)) => {
                unite(labels, self.texts.keys().cloned().collect());
            }
            FeatureKind::Category(Labels::Integers(labels)) => {
                unite(labels, self.integers.keys().copied().collect());
            }
            _ => {}
        }
        seen
    }

    /// How to read the spooled values as the feature at `position` of a final schema.
    pub fn recoding(&self, reader: &Reader, position: usize) -> Result<Recoding> {
        let (own, fitted) = (&self.feature().kind, &reader.schema().features[position]);
        if !self.seen.has_values || fitted.n_levels() == Some(0) {
            return Ok(Recoding::Missing);
        }
        let by_label = |labels: Vec<(Scalar<'_>, u32)>| {
            let mut values = vec![f64::NAN; labels.len()];
            for (label, code) in labels {
                values[code as usize] = reader.value(position, label)?;
            }
            Ok(Recoding::Codes(values))
        };
        match (own, &fitted.kind) {
            (FeatureKind::Category(Labels::Text(_)), _) => by_label(
                self.texts.iter().map(|(text, &code)| (Scalar::Text(text), code)).collect(),
            ),
            (FeatureKind::Category(Labels::Integers(_)), _) => by_label(
                self.integers
                    .iter()
                    .map(|(&label, &code)| (Scalar::Integer(label), code))
                    .collect(),
            ),
            (FeatureKind::Number, FeatureKind::Category(Labels::Integers(levels))) => {
                Ok(Recoding::Levels(levels.clone()))
            }
            _ if *own == fitted.kind => Ok(Recoding::Same),
            _ => Err(wrong_type(fitted, own)),
        }
    }
}

/// Fails where a feature's type cannot be read as that of `schema`.
pub fn check_conforms(seen: &[Seen], schema: &Schema) -> Result<()> {
    let whose = ["the evaluation set", "the training set"];
    check_names(seen.iter().map(|seen| &seen.feature), schema.features.iter(), whose)?;
    let is_numeric = |kind: &FeatureKind| rank(kind) <= 1;
    for (Seen { feature, has_values }, fitted) in seen.iter().zip(&schema.features) {
        let agree = rank(&feature.kind) == rank(&fitted.kind)
            || is_numeric(&feature.kind) && is_numeric(&fitted.kind);
        if *has_values && !agree && fitted.n_levels() != Some(0) {
            return Err(wrong_type(fitted, &feature.kind));
        }
    }
    Ok(())
}

fn without_labels(kind: &FeatureKind) -> FeatureKind {
    match kind {
        FeatureKind::Category(Labels::Text(_)) => FeatureKind::Category(Labels::Text(Vec::new())),
        FeatureKind::Category(Labels::Integers(_)) => {
            FeatureKind::Category(Labels::Integers(Vec::new()))
        }
        other => other.clone(),
    }
}

fn has_values(table: &Table, feature: usize) -> bool {
    table.n_rows() > 0 && !table.value(feature, 0).is_nan() || {
        let mut values = [0.0; TILE_ROWS];
        spans(0..table.n_rows(), TILE_ROWS).any(|rows| {
            table.read(feature, rows.start, &mut values[..rows.len()]);
            values[..rows.len()].iter().any(|value| !value.is_nan())
        })
    }
}

fn number<L: Clone + Eq + std::hash::Hash>(met: &mut HashMap<L, u32>, labels: &[L]) -> Recoding {
    let code = |label: &L| {
        let next = met.len() as u32;
        f64::from(met.get(label).copied().unwrap_or_else(|| {
            met.insert(label.clone(), next);
            next
        }))
    };
    Recoding::Codes(labels.iter().map(code).collect())
}

pub enum Recoding {
    Same,
    Missing,
    /// The new value of each code.
    Codes(Vec<f64>),
    /// A number becomes its position among these levels.
    Levels(Vec<i64>),
}

impl Recoding {
    pub fn apply(&self, values: &mut [f64]) {
        match self {
            Self::Same => {}
            Self::Missing => values.fill(f64::NAN),
            Self::Codes(new) => {
                for value in values {
                    *value = if value.is_nan() { *value } else { new[*value as u32 as usize] };
                }
            }
            Self::Levels(levels) => {
                for value in values {
                    *value = code_of_number(levels, *value);
                }
            }
        }
    }
}
