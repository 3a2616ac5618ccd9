//! What a model knows about its input columns.

use serde::{Deserialize, Serialize};

use super::Conventions;
use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub features: Vec<Feature>,
    /// Whether the names are the user's. An array's columns are called `x0`, `x1` and so on.
    pub named: bool,
    pub conventions: Conventions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Feature {
    pub name: String,
    pub kind: FeatureKind,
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

/// A category's levels, sorted. A level's code is its position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Labels {
    Text(Vec<String>),
    Integers(Vec<i64>),
}

impl Schema {
    pub fn new(features: Vec<Feature>, named: bool) -> Self {
        Self { features, named, conventions: Conventions::default() }
    }

    /// The positions of the features that are not plain numbers.
    pub fn non_numeric(&self) -> Vec<usize> {
        let is_other = |&at: &usize| !matches!(self.features[at].kind, FeatureKind::Number);
        (0..self.features.len()).filter(is_other).collect()
    }

    /// These features, and then `count` numeric ones with names that no other has.
    pub fn extended(&self, count: usize) -> Self {
        let mut prefix = String::from("derived ");
        while self.features.iter().any(|feature| feature.name.starts_with(&prefix)) {
            prefix.insert(0, '_');
        }
        let extra = |at| Feature { name: format!("{prefix}{at}"), kind: FeatureKind::Number };
        let mut schema = self.clone();
        schema.features.extend((0..count).map(extra));
        schema
    }

    /// Checks a schema that came from a file.
    pub fn validate(&self) -> Result<()> {
        let mut names = hashbrown::HashSet::new();
        for Feature { name, kind } in &self.features {
            if !names.insert(name) {
                return Err(Error::Value(format!("two features are named '{name}'")));
            }
            if matches!(kind, FeatureKind::Category(labels) if !labels.are_increasing()) {
                return Err(Error::Value(format!("the levels of '{name}' are out of order")));
            }
        }
        if !self.conventions.fit(&self.features) {
            return Err(Error::Value("a category's codes do not match its levels".into()));
        }
        Ok(())
    }
}

impl Feature {
    /// The number of levels of a category, or `None` for any other feature.
    pub fn n_levels(&self) -> Option<usize> {
        match &self.kind {
            FeatureKind::Category(Labels::Text(labels)) => Some(labels.len()),
            FeatureKind::Category(Labels::Integers(labels)) => Some(labels.len()),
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
        let feature = |&(name, levels): &(&str, &[i64])| Feature {
            name: name.to_owned(),
            kind: FeatureKind::Category(Labels::Integers(levels.to_vec())),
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
