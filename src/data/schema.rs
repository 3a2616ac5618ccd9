//! What a model knows about its input columns.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub features: Vec<Feature>,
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
}

/// A category's levels, sorted. A level's code is its position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Labels {
    Text(Vec<String>),
    Integers(Vec<i64>),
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

impl Schema {
    /// Checks a schema that came from a file.
    pub fn validate(&self) -> Result<()> {
        for Feature { name, kind } in &self.features {
            let sorted = match kind {
                FeatureKind::Category(Labels::Text(labels)) => labels.is_sorted_by(|a, b| a < b),
                FeatureKind::Category(Labels::Integers(labels)) => {
                    labels.is_sorted_by(|a, b| a < b)
                }
                _ => true,
            };
            if !sorted {
                return Err(Error::Value(format!(
                    "the levels of feature '{name}' are out of order"
                )));
            }
        }
        Ok(())
    }
}
