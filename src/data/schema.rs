//! What a model knows about its input columns.

use serde::{Deserialize, Serialize};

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
