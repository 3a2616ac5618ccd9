//! What a model knows about its input columns.

use std::collections::BTreeSet;
use std::hash::Hash;

use serde::{Deserialize, Serialize};

use crate::data::input::levels::find_text;
use crate::data::input::origin::{OTHER_LEVEL, StoredFeature};
use crate::data::{Conventions, Origin};
use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub features: Vec<Feature>,
    /// Whether the names are the user's. An array's columns are called `x0`, `x1` and so on.
    pub named: bool,
    pub conventions: Conventions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredFeature", into = "StoredFeature")]
pub struct Feature {
    pub name: String,
    pub kind: FeatureKind,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FeatureKind {
    Number,
    Category(Labels),
    /// A date or an instant, in seconds since 1970. Without a time zone it is taken as UTC.
    Datetime,
    /// In seconds.
    Duration,
    /// A time of day, in seconds since midnight.
    Time,
}

/// A category's levels, which its kind holds sorted. A level's code is its position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Labels {
    Text(Vec<String>),
    Integers(Vec<i64>),
}

impl Schema {
    pub fn new(features: Vec<Feature>, named: bool) -> Self {
        Self { features, named, conventions: Conventions::default() }
    }

    pub fn non_numeric(&self) -> Vec<usize> {
        let is_other = |&at: &usize| !self.features[at].is_plain_number();
        (0..self.features.len()).filter(is_other).collect()
    }

    /// These features, and then `count` numeric ones with names that no other has.
    pub fn extended(&self, count: usize) -> Self {
        let mut prefix = String::from("derived ");
        while self.features.iter().any(|feature| feature.name.starts_with(&prefix)) {
            prefix.insert(0, '_');
        }
        let extra = |at| Feature::new(format!("{prefix}{at}"), FeatureKind::Number);
        let mut schema = self.clone();
        schema.features.extend((0..count).map(extra));
        schema.with_plain_lists()
    }

    /// For a schema that no longer ends with all the parts of its lists.
    fn with_plain_lists(mut self) -> Self {
        let lists = self.features.iter_mut().filter(|each| each.belongs_to_list());
        lists.for_each(|feature| feature.origin = Origin::Typed);
        self
    }

    /// The first `count` features. Lists lose parts in the cut, so what is left of them is plain.
    pub fn truncated(&self, count: usize) -> Self {
        let mut schema = Self::new(self.features[..count].to_vec(), self.named);
        schema.conventions.zeros = self.conventions.zeros;
        if count < self.features.len() { schema.with_plain_lists() } else { schema }
    }

    /// The first version of the shard format that can hold this schema.
    pub fn format_version(&self) -> u32 {
        let are_typed = self.features.iter().all(|feature| feature.origin == Origin::Typed);
        if are_typed && self.conventions == Conventions::default() { 1 } else { 2 }
    }

    /// Checks a schema that came from a file.
    pub fn validate(&self) -> Result<()> {
        let mut names = hashbrown::HashSet::new();
        for Feature { name, kind, origin } in &self.features {
            if !names.insert(name) {
                return Err(Error::Value(format!("two features are named '{name}'")));
            }
            if matches!(kind, FeatureKind::Category(labels) if !labels.are_increasing()) {
                return Err(Error::Value(format!("the levels of '{name}' are out of order")));
            }
            if !origin.suits(kind) {
                return Err(Error::Value(format!("the origin of '{name}' does not suit its kind")));
            }
        }
        if !self.has_parts_in_place() {
            return Err(Error::Value("a list's parts do not match it".into()));
        }
        if !self.conventions.suit(&self.features) {
            return Err(Error::Value("a category's codes do not match its levels".into()));
        }
        Ok(())
    }
}

impl Feature {
    pub fn new(name: String, kind: FeatureKind) -> Self {
        Self { name, kind, origin: Origin::Typed }
    }

    /// Whether a number in its column is its value.
    pub fn is_plain_number(&self) -> bool {
        matches!(self.kind, FeatureKind::Number) && self.labels().is_none() && !self.is_list()
    }

    /// The word for its type in messages and in Python.
    pub fn type_name(&self) -> &'static str {
        match self.origin {
            Origin::Embedding(_) => "embedding",
            Origin::Tags(_) => "tags",
            _ => self.kind.name(),
        }
    }

    /// The labels that its column holds, if it does. A label's value is its position.
    pub fn labels(&self) -> Option<&Labels> {
        match (&self.kind, &self.origin) {
            (FeatureKind::Category(labels), _) | (_, Origin::Ranks(labels)) => Some(labels),
            _ => None,
        }
    }

    pub fn is_free_text(&self) -> bool {
        matches!(self.origin, Origin::FreeText)
    }

    pub fn text_of(&self, level: usize) -> Option<&str> {
        let Labels::Text(texts) = self.labels()? else { return None };
        texts.get(level).map(String::as_str)
    }

    /// The level of a label that it does not know, unless such a label is missing.
    pub fn other_level(&self) -> Option<usize> {
        self.labels().filter(|_| matches!(self.origin, Origin::Ids))?.other_level()
    }

    /// Whether training saw no value that it uses, so that a column of any type will do.
    pub fn takes_any_type(&self) -> bool {
        match self.origin {
            Origin::Empty => true,
            Origin::FreeText => false,
            _ => self.n_levels() == Some(0),
        }
    }

    /// The number of levels of a category, or `None` for any other feature.
    pub fn n_levels(&self) -> Option<usize> {
        match &self.kind {
            FeatureKind::Category(labels) => Some(labels.len()),
            _ => None,
        }
    }
}

impl FeatureKind {
    /// The word for this kind in messages and in Python.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Number => "numeric",
            Self::Category(Labels::Text(_)) => "text",
            Self::Category(Labels::Integers(_)) => "integer category",
            Self::Datetime => "datetime",
            Self::Duration => "duration",
            Self::Time => "time",
        }
    }
}

impl Labels {
    pub fn len(&self) -> usize {
        match self {
            Self::Text(labels) => labels.len(),
            Self::Integers(labels) => labels.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn pick(&self, positions: impl Iterator<Item = usize>) -> Self {
        match self {
            Self::Text(all) => Self::Text(positions.map(|at| all[at].clone()).collect()),
            Self::Integers(all) => Self::Integers(positions.map(|at| all[at]).collect()),
        }
    }

    /// A category with labels of this type, but none of them.
    pub(in crate::data) fn bare_kind(&self) -> FeatureKind {
        FeatureKind::Category(self.pick(0..0))
    }

    /// Without repeats.
    pub fn sorted(self) -> Self {
        fn sorted<L: Ord>(labels: Vec<L>) -> Vec<L> {
            BTreeSet::from_iter(labels).into_iter().collect()
        }
        match self {
            Self::Text(labels) => Self::Text(sorted(labels)),
            Self::Integers(labels) => Self::Integers(sorted(labels)),
        }
    }

    /// Where each of these is among `others`, which may be in any order.
    pub fn positions_in(&self, others: &Self) -> Vec<Option<usize>> {
        fn find<L: Eq + Hash>(own: &[L], others: &[L]) -> Vec<Option<usize>> {
            let positions: hashbrown::HashMap<_, _> = others.iter().zip(0..).collect();
            own.iter().map(|label| positions.get(label).copied()).collect()
        }
        match (self, others) {
            (Self::Text(own), Self::Text(others)) => find(own, others),
            (Self::Integers(own), Self::Integers(others)) => find(own, others),
            _ => vec![None; self.len()],
        }
    }

    pub(in crate::data) fn other_level(&self) -> Option<usize> {
        let Self::Text(labels) = self else { return None };
        find_text(labels, OTHER_LEVEL.as_bytes())
    }

    fn are_increasing(&self) -> bool {
        match self {
            Self::Text(labels) => labels.is_sorted_by(|a, b| a < b),
            Self::Integers(labels) => labels.is_sorted_by(|a, b| a < b),
        }
    }
}

/// The name of an array's column.
pub fn positional_name(position: usize) -> String {
    format!("x{position}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schema(features: &[(&str, &[i64])]) -> Schema {
        let feature = |&(name, levels): &(&str, &[i64])| {
            Feature::new(name.to_owned(), FeatureKind::Category(Labels::Integers(levels.to_vec())))
        };
        Schema::new(features.iter().map(feature).collect(), true)
    }

    #[test]
    fn names_and_levels_must_be_distinct_and_levels_sorted() {
        assert!(schema(&[("a", &[1, 2]), ("b", &[])]).validate().is_ok());
        assert!(schema(&[("a", &[2, 1])]).validate().is_err());
        assert!(schema(&[("a", &[1, 1])]).validate().is_err());
        assert!(schema(&[("a", &[1]), ("a", &[1])]).validate().is_err());
    }
}
