//! One schema from those of many batches, and the reading of spooled values under it.

use serde::{Deserialize, Serialize};

use super::numbering::{Label, LabelNumbering};
use crate::data::input::levels::code_of_number;
use crate::data::input::raw_column::wrong_type;
use crate::data::input::revision::look_up;
use crate::data::{Feature, FeatureKind, Labels, Reader, Schema, Table};
use crate::error::{Error, Result};

/// A feature's type and level counts, over some rows.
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

pub struct SpooledFeature {
    /// Without labels.
    seen: Seen,
    pub labels: LabelNumbering,
}

impl SpooledFeature {
    pub fn new(Feature { name, origin, .. }: &Feature) -> Self {
        // Only lists and their parts have an origin before they are revised.
        let origin = origin.clone();
        let seen = Seen {
            feature: Feature { name: name.clone(), kind: FeatureKind::Number, origin },
            has_values: false,
            counts: Vec::new(),
        };
        Self { seen, labels: LabelNumbering::default() }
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
        let FeatureKind::Category(labels) = kind else { return Ok(Recoding::Same) };
        let counted = Label::all_of(labels).into_iter().zip(table.count_levels(position));
        let numbers = counted.map(|(label, count)| self.labels.number(label, count) as f64);
        Ok(Recoding::Codes(numbers.collect()))
    }

    /// With the labels in memory.
    pub fn seen(&self) -> Seen {
        self.seen_with(self.labels.held().map(|(label, _, count)| (label.clone(), count)))
    }

    /// With these labels, each of which comes with its rows.
    pub fn seen_with(&self, counted: impl IntoIterator<Item = (Label, u64)>) -> Seen {
        let (mut seen, mut texts, mut integers) = (self.seen.clone(), Vec::new(), Vec::new());
        for (label, count) in counted {
            match label {
                Label::Text(text) => texts.push((text, count)),
                Label::Integer(integer) => integers.push((integer, count)),
            }
        }
        match &mut seen.feature.kind {
            FeatureKind::Category(Labels::Text(labels)) => {
                unite(labels, &mut seen.counts, texts.into_iter());
            }
            FeatureKind::Category(Labels::Integers(labels)) => {
                unite(labels, &mut seen.counts, integers.into_iter());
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
        match (own, &fitted.kind) {
            (FeatureKind::Category(_), _) => {
                let mut values = vec![f64::NAN; self.labels.held().len()];
                for (label, number, _) in self.labels.held() {
                    values[number] = reader.value(position, label.scalar())?;
                }
                Ok(Recoding::Codes(values))
            }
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
        let labelled = fitted.labels().map(Labels::bare_kind);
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
        FeatureKind::Category(labels) => labels.bare_kind(),
        other => other.clone(),
    }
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
