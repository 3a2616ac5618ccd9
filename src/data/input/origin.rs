//! Features that are not read just as their type says, and how files store them.

use serde::{Deserialize, Serialize};

use crate::data::{Feature, FeatureKind, Labels};

/// The level of an id column that stands for every label without a level of its own.
pub const OTHER_LEVEL: &str = "(other)";

/// What a feature's column was in training.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    /// Of the feature's own type.
    #[default]
    Typed,
    /// Numbers or dates held as text. New rows may come in either form.
    Text,
    /// Without a value, so its type was a reader's guess. New rows may have any type.
    Empty,
    /// Ids, beside common labels or nulls. An unknown label is [`OTHER_LEVEL`], if that is a level.
    Ids,
    /// An ordered category with these levels, lowest first. The feature is a level's position.
    Ranks(Labels),
    /// A category whose unused levels were dropped from the model. They now read as missing.
    Trimmed,
    /// Strings that derived columns read as text. The levels are the common ones among them.
    FreeText,
    /// Lists of this many numbers. The feature has no values: its parts hold them.
    Embedding(usize),
    /// Lists of strings, of which these, in sorted order, have a part each.
    Tags(Vec<String>),
    /// An element of an embedding, or whether a row has a tag.
    Part,
}

impl Origin {
    pub fn suits(&self, kind: &FeatureKind) -> bool {
        match self {
            Self::Typed => true,
            Self::Text => matches!(kind, FeatureKind::Number | FeatureKind::Datetime),
            Self::Empty => !matches!(kind, FeatureKind::Category(_)),
            Self::Ids | Self::Trimmed => matches!(kind, FeatureKind::Category(_)),
            Self::FreeText => matches!(kind, FeatureKind::Category(Labels::Text(_))),
            Self::Ranks(_) | Self::Embedding(_) | Self::Part => matches!(kind, FeatureKind::Number),
            Self::Tags(tags) => *kind == FeatureKind::Number && tags.is_sorted_by(|a, b| a < b),
        }
    }
}

/// A feature in a file. Version 2 of the formats added the last kind, and changed nothing else.
#[derive(Serialize, Deserialize)]
#[serde(rename = "Feature")]
pub(in crate::data) struct StoredFeature {
    name: String,
    kind: StoredKind,
}

#[derive(Serialize, Deserialize)]
enum StoredKind {
    Number,
    Category(Labels),
    Datetime,
    Duration,
    Time,
    WithOrigin(FeatureKind, Origin),
}

impl From<Feature> for StoredFeature {
    fn from(Feature { name, kind, origin }: Feature) -> Self {
        let kind = match kind {
            kind if origin != Origin::Typed => StoredKind::WithOrigin(kind, origin),
            FeatureKind::Number => StoredKind::Number,
            FeatureKind::Category(labels) => StoredKind::Category(labels),
            FeatureKind::Datetime => StoredKind::Datetime,
            FeatureKind::Duration => StoredKind::Duration,
            FeatureKind::Time => StoredKind::Time,
        };
        Self { name, kind }
    }
}

impl From<StoredFeature> for Feature {
    fn from(StoredFeature { name, kind }: StoredFeature) -> Self {
        let kind = match kind {
            StoredKind::WithOrigin(kind, origin) => return Self { name, kind, origin },
            StoredKind::Number => FeatureKind::Number,
            StoredKind::Category(labels) => FeatureKind::Category(labels),
            StoredKind::Datetime => FeatureKind::Datetime,
            StoredKind::Duration => FeatureKind::Duration,
            StoredKind::Time => FeatureKind::Time,
        };
        Self::new(name, kind)
    }
}
