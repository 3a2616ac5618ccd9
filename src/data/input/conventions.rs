//! How a model reads its input, if it was imported from another library or fitted with `missing=`.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::data::Feature;
use crate::data::input::column::{Column, NO_LEVEL};

/// LightGBM takes anything this small for zero.
pub const NEAR_ZERO: f64 = 1e-35_f32 as f64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conventions {
    pub zeros: Zeros,
    /// One for each category of an imported model, in order of position.
    pub codings: Vec<Coding>,
    /// Whether an underscore in a feature's name may have been a space.
    pub underscored: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Zeros {
    /// Zero is a number, and an absent sparse entry is zero.
    #[default]
    Plain,
    /// An absent sparse entry is missing, but a stored zero is a number.
    AbsentAreMissing,
    /// In a numeric feature, everything within [`NEAR_ZERO`] of zero is missing.
    Missing,
    /// In a numeric feature this number is missing, and an absent sparse entry stands for it.
    Marked(f64),
}

/// The codes by which another library knows a category's levels. A matrix holds these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coding {
    pub feature: usize,
    /// Each code with its level, in order of code.
    pub levels: Vec<(u32, u32)>,
    /// The level of any other code, unless that counts as missing.
    pub other: Option<u32>,
    /// Whether the library kept labels. If not, a table's column holds codes too.
    pub has_labels: bool,
}

impl Conventions {
    /// Whether names or levels are matched as another library matches them.
    pub fn has_foreign_labels(&self) -> bool {
        self.underscored || !self.codings.is_empty()
    }

    pub fn coding(&self, feature: usize) -> Option<&Coding> {
        let found = self.codings.binary_search_by_key(&feature, |coding| coding.feature);
        found.ok().map(|at| &self.codings[at])
    }

    pub(in crate::data) fn suit(&self, features: &[Feature]) -> bool {
        let fits = |coding: &Coding| {
            let mut levels = coding.levels.iter().map(|&(_, level)| level).chain(coding.other);
            let n_levels = features.get(coding.feature).and_then(Feature::n_levels);
            coding.levels.is_sorted_by(|a, b| a.0 < b.0)
                && n_levels.is_some_and(|n_levels| levels.all(|level| (level as usize) < n_levels))
        };
        self.codings.is_sorted_by(|a, b| a.feature < b.feature) && self.codings.iter().all(fits)
    }
}

impl Zeros {
    /// The rule of a booster's `missing=`.
    pub fn of_marker(missing: Option<f64>) -> Self {
        match missing {
            None => Self::Plain,
            Some(marker) if marker.is_nan() => Self::AbsentAreMissing,
            Some(marker) => Self::Marked(marker),
        }
    }

    /// The `missing=` that gives this rule, if one does.
    pub fn marker(self) -> Option<f64> {
        match self {
            Self::Plain | Self::Missing => None,
            Self::AbsentAreMissing => Some(f64::NAN),
            Self::Marked(marker) => Some(marker),
        }
    }

    /// The numbers that are missing. As in XGBoost, a marker is matched in 32 bits, so that it is
    /// found in a column of either width.
    pub fn missing_range(self) -> Option<RangeInclusive<f64>> {
        match self {
            Self::Plain | Self::AbsentAreMissing => None,
            Self::Missing => Some(-NEAR_ZERO..=NEAR_ZERO),
            Self::Marked(marker) => Some(boundary(marker as f32)..=-boundary(-marker as f32)),
        }
    }

    /// What an absent sparse entry of a numeric feature reads as.
    pub fn absent(self) -> f64 {
        if self == Self::Plain { 0.0 } else { f64::NAN }
    }

    /// Replaces those of a feature's values that are missing by NaN.
    #[inline]
    pub fn mask(self, feature: &Feature, values: &mut [f64]) {
        if let Some(range) = self.missing_range().filter(|_| feature.is_plain_number()) {
            for value in values {
                *value = if range.contains(value) { f64::NAN } else { *value };
            }
        }
    }
}

/// The least 64-bit number that does not round to below `threshold` in 32 bits.
pub fn boundary(threshold: f32) -> f64 {
    if threshold == f32::NEG_INFINITY {
        return f64::NEG_INFINITY;
    }
    // Rounding treats infinity as the next power of two.
    let end = f64::from(f32::MAX) + f64::from(f32::MAX - f32::MAX.next_down());
    let [below, at] = [threshold.next_down(), threshold].map(|x| f64::from(x).clamp(-end, end));
    let middle = below.midpoint(at);
    if (middle as f32) < threshold { middle.next_up() } else { middle }
}

impl Coding {
    /// The level of a code, whose fraction is dropped.
    pub fn level(&self, code: f64) -> Option<u32> {
        if code.is_nan() {
            return None;
        }
        // XGBoost gives every negative number the level of other codes. To LightGBM, −0.5 is 0.
        let whole = if self.other.is_some() { code.floor() } else { code } as i64;
        let found = self.levels.binary_search_by_key(&whole, |pair| pair.0.into());
        found.ok().map(|at| self.levels[at].1).or(self.other)
    }

    /// The column of the codes that `read` writes.
    pub(in crate::data) fn decode(&self, n_rows: usize, read: impl FnOnce(&mut [f64])) -> Column {
        let mut codes = vec![0.0; n_rows];
        read(&mut codes);
        Column::Codes(codes.iter().map(|&code| self.level(code).unwrap_or(NO_LEVEL)).collect())
    }
}
