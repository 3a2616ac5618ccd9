//! One schema from those of many batches, and the reading of spooled values under it.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::data::levels::code_of_number;
use crate::data::revision::look_up;
use crate::data::source::wrong_type;
use crate::data::{Feature, FeatureKind, Labels, Reader, Scalar, Schema, Table};
use crate::error::{Error, Result};

/// What some rows show of a feature.
#[derive(Clone, Serialize, Deserialize)]
pub struct Seen {
    pub feature: Feature,
    pub has_values: bool,
    /// The rows of each level of a category.
    pub counts: Vec<u64>,
}

impl Seen {
    /// Readers guess the type of a column with no values, so that type gives way to any other.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        use FeatureKind::Category;
        self.check(&other.feature.kind, other.has_values)?;
        let gives_way = self.gives_way_to(&other.feature.kind, other.has_values);
        match (&mut self.feature.kind, other.feature.kind) {
            (Category(Labels::Text(ours)), Category(Labels::Text(theirs))) => {
                unite(ours, &mut self.counts, theirs.into_iter().zip(other.counts));
            }
            (Category(Labels::Integers(ours)), Category(Labels::Integers(theirs))) => {
                unite(ours, &mut self.counts, theirs.into_iter().zip(other.counts));
            }
            (ours, theirs) if gives_way => (*ours, self.counts) = (theirs, other.counts),
            _ => {}
        }
        self.has_values |= other.has_values;
        Ok(())
    }

    fn check(&self, kind: &FeatureKind, has_values: bool) -> Result<()> {
        let Feature { name, kind: own, .. } = &self.feature;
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

/// The labels of both, sorted, and the rows of each.
fn unite<L: Ord>(ours: &mut Vec<L>, counts: &mut Vec<u64>, theirs: impl Iterator<Item = (L, u64)>) {
    let mut both: Vec<_> = ours.drain(..).zip(counts.drain(..)).chain(theirs).collect();
    both.sort();
    for (label, count) in both {
        match counts.last_mut().filter(|_| ours.last() == Some(&label)) {
            Some(total) => *total += count,
            None => {
                ours.push(label);
                counts.push(count);
            }
        }
    }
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
    /// The rows of each label, by its number.
    counts: Vec<u64>,
}

impl SpooledFeature {
    pub fn new(name: String) -> Self {
        let seen = Seen {
            feature: Feature::new(name, FeatureKind::Number),
            has_values: false,
            counts: Vec::new(),
        };
        Self { seen, texts: HashMap::new(), integers: HashMap::new(), counts: Vec::new() }
    }

    pub fn feature(&self) -> &Feature {
        &self.seen.feature
    }

    /// Takes note of a batch's column, and says how to read it in the spool's numbering.
    pub fn admit(&mut self, table: &Table, position: usize) -> Result<Recoding> {
        let kind = &table.schema().features[position].kind;
        let has_values = table.has_values(position);
        self.seen.check(kind, has_values)?;
        if self.seen.gives_way_to(kind, has_values) {
            (self.seen.feature.kind, self.seen.has_values) = (without_labels(kind), has_values);
        }
        Ok(match kind {
            FeatureKind::Category(Labels::Text(labels)) => {
                number(&mut self.texts, &mut self.counts, labels, table.count_levels(position))
            }
            FeatureKind::Category(Labels::Integers(labels)) => {
                number(&mut self.integers, &mut self.counts, labels, table.count_levels(position))
            }
            _ => Recoding::Same,
        })
    }

    pub fn seen(&self) -> Seen {
        let (mut seen, rows_of) = (self.seen.clone(), |code: u32| self.counts[code as usize]);
        match &mut seen.feature.kind {
            FeatureKind::Category(Labels::Text(labels)) => {
                let met = self.texts.iter().map(|(text, &code)| (text.clone(), rows_of(code)));
                unite(labels, &mut seen.counts, met);
            }
            FeatureKind::Category(Labels::Integers(labels)) => {
                let met = self.integers.iter().map(|(&label, &code)| (label, rows_of(code)));
                unite(labels, &mut seen.counts, met);
            }
            _ => {}
        }
        seen
    }

    /// How to read the spooled values as the feature at `position` of a final schema.
    pub fn recoding(&self, reader: &Reader, position: usize) -> Result<Recoding> {
        let (own, fitted) = (&self.feature().kind, &reader.schema().features[position]);
        if !self.seen.has_values || fitted.takes_any_type() {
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
    for (Seen { feature, has_values, .. }, fitted) in seen.iter().zip(&schema.features) {
        let labelled = fitted.labels().map(|labels| FeatureKind::Category(labels.pick(0..0)));
        let wanted = labelled.as_ref().unwrap_or(&fitted.kind);
        let agree =
            rank(&feature.kind) == rank(wanted) || is_numeric(&feature.kind) && is_numeric(wanted);
        if *has_values && !agree && !fitted.takes_any_type() {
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

/// Numbers the labels that are new, and adds each label's rows to `totals`.
fn number<L: Clone + Eq + std::hash::Hash>(
    met: &mut HashMap<L, u32>,
    totals: &mut Vec<u64>,
    labels: &[L],
    counts: Vec<u64>,
) -> Recoding {
    let code = |(label, count): (&L, u64)| {
        let code = met.get(label).copied().unwrap_or_else(|| {
            met.insert(label.clone(), totals.len() as u32);
            totals.push(0);
            totals.len() as u32 - 1
        });
        totals[code as usize] += count;
        f64::from(code)
    };
    Recoding::Codes(labels.iter().zip(counts).map(code).collect())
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
            Self::Codes(new) => look_up(new, values),
            Self::Levels(levels) => {
                for value in values {
                    *value = code_of_number(levels, *value);
                }
            }
        }
    }
}
