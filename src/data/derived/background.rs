//! Typical values of a derived column's sources, against which SHAP values measure what each
//! source did in a row. Predictions never read them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Derived, require};
use crate::data::Schema;
use crate::error::Result;

/// Evenly spaced quantiles of each source, of shape (sources, [`Self::SIZE`]), or nothing. Each
/// source is sorted on its own, so no training row can be put together from them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Background(Vec<f64>);

/// Two columns that give the same values are the same column.
impl PartialEq for Background {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Background {
    pub const SIZE: usize = 32;
    /// Every subset of the sources is evaluated, so a longer sum has no background.
    pub const MOST_SOURCES: usize = 4;

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In the order of [`Derived::sources`].
    pub fn by_source(&self) -> impl Iterator<Item = &[f64]> {
        self.0.chunks(Self::SIZE)
    }
}

impl FromIterator<f64> for Background {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        Self(Vec::from_iter(values))
    }
}

impl Derived {
    /// Whether it has several sources, but few, and all are the user's own columns.
    pub fn takes_background(&self, schema: &Schema) -> bool {
        let sources = self.sources();
        (2..=Background::MOST_SOURCES).contains(&sources.len())
            && sources.iter().all(|&source| source < schema.columns().len())
    }

    pub fn background(&self) -> Option<&Background> {
        let background = match self {
            Self::Ratio(.., own)
            | Self::Product(.., own)
            | Self::Difference(.., own)
            | Self::Linear(_, own) => own,
            Self::Lookup(lookup) => &lookup.background,
            Self::Text(_) | Self::Calendar(..) => return None,
        };
        Some(background).filter(|own| !own.is_empty())
    }

    pub fn set_background(&mut self, background: Background) {
        match self {
            Self::Ratio(.., own)
            | Self::Product(.., own)
            | Self::Difference(.., own)
            | Self::Linear(_, own) => *own = background,
            Self::Lookup(lookup) => Arc::make_mut(lookup).background = background,
            Self::Text(_) | Self::Calendar(..) => {}
        }
    }

    /// Its sources are known to be in the schema.
    pub fn check_background(&self, schema: &Schema) -> Result<()> {
        let Some(background) = self.background() else { return Ok(()) };
        let sources = self.sources();
        let is_whole = background.0.len() == sources.len() * Background::SIZE;
        require(is_whole && self.takes_background(schema), "a background has the wrong size")?;
        let suits = |(&source, values): (&usize, &[f64])| {
            let Some(n_levels) = schema.features[source].n_levels() else { return true };
            let is_level = |x: f64| x.fract() == 0.0 && (0.0..n_levels as f64).contains(&x);
            values.iter().all(|&value| value.is_nan() || is_level(value))
        };
        let all_suit = sources.iter().zip(background.by_source()).all(suits);
        require(all_suit, "a background holds a level that its feature lacks")
    }
}
