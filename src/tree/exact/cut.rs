//! A split in terms of ranks, and the rule for choosing between two.

use super::criterion::Scoring;
use super::impurity::ImpurityScoring;
use crate::data::{MISSING, Ranking};
use crate::tree::{Rule, Split};

/// Which ranks of present values go left.
#[derive(Clone, Debug, PartialEq)]
pub enum RankRule {
    /// Up to `low`. The node's next rank is `high`.
    Between { low: u32, high: u32 },
    /// These levels, in increasing order.
    OneOf(Vec<u32>),
    /// None: the split only sets the missing values apart.
    Nothing,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cut {
    pub gain: f64,
    pub feature: usize,
    pub rule: RankRule,
    /// `None` if the node has no missing values.
    pub missing_left: Option<bool>,
}

impl Cut {
    /// The split between two neighbouring ranks, of which the second may be that of a missing value.
    #[inline]
    pub fn between(
        gain: f64,
        feature: usize,
        [low, high]: [u32; 2],
        missing_left: Option<bool>,
    ) -> Self {
        match high {
            MISSING => Self { gain, feature, rule: RankRule::Nothing, missing_left: Some(true) },
            _ => Self { gain, feature, rule: RankRule::Between { low, high }, missing_left },
        }
    }

    #[inline(always)]
    pub fn goes_left(&self, rank: u32) -> bool {
        let as_missing = (rank == MISSING) & (self.missing_left == Some(true));
        as_missing
            | match &self.rule {
                RankRule::Between { low, .. } => rank <= *low,
                RankRule::OneOf(levels) => levels.binary_search(&rank).is_ok(),
                RankRule::Nothing => false,
            }
    }

    /// [`Self::goes_left`] as one comparison, if the rule is a threshold.
    #[inline(always)]
    pub fn as_threshold(&self) -> Option<impl Fn(u32) -> bool + use<>> {
        let RankRule::Between { low, .. } = self.rule else { return None };
        // Adding one wraps a missing rank round to the lowest.
        let lift = u32::from(self.missing_left == Some(true));
        Some(move |rank: u32| rank.wrapping_add(lift) <= low + lift)
    }

    /// The same split on raw values, with its children still to be placed.
    pub fn on_values(&self, ranking: &Ranking, gain: f64, left_is_larger: bool) -> Split {
        let rule = match &self.rule {
            RankRule::Between { low, high } => Rule::Below(ranking.threshold(*low, *high)),
            RankRule::OneOf(levels) => Rule::OneOf(levels.as_slice().into()),
            RankRule::Nothing => Rule::Below(f64::NEG_INFINITY),
        };
        let missing_left = self.missing_left.unwrap_or(left_is_larger);
        Split { feature: self.feature as u32, rule, missing_left, left: 0, gain }
    }
}

#[derive(Clone, Copy)]
pub struct NodeSearch<'a, S = ImpurityScoring> {
    pub scoring: S,
    pub total: &'a [i64],
    pub n_rows: usize,
    pub min_leaf_rows: usize,
}

/// The gain of a split that is not allowed, and of no split.
pub const NO_GAIN: f64 = f64::NEG_INFINITY;

impl<S: Scoring> NodeSearch<'_, S> {
    /// Whether `gain` replaces an `earlier` one.
    #[inline]
    pub fn beats(&self, gain: f64, earlier: f64) -> bool {
        self.lowest_tied(gain) > earlier
    }

    /// The lowest gain that is as good as `top`, but for rounding.
    #[inline]
    pub fn lowest_tied(&self, top: f64) -> f64 {
        top - self.scoring.rounding(top, self.total)
    }

    pub fn keep_better(&self, best: &mut Option<Cut>, later: Option<Cut>) {
        if later.as_ref().is_some_and(|later| {
            self.beats(later.gain, best.as_ref().map_or(NO_GAIN, |best| best.gain))
        }) {
            *best = later;
        }
    }

    #[inline(always)]
    pub fn allows(&self, left_rows: usize) -> bool {
        (left_rows >= self.min_leaf_rows) & (left_rows + self.min_leaf_rows <= self.n_rows)
    }

    /// The place and size of the first highest gain, if it beats `earlier`.
    #[inline(always)]
    pub fn first_best(&self, gains: &[f64], earlier: f64) -> Option<(usize, f64)> {
        // Four maxima, so that no step waits for the one before.
        let (groups, rest) = gains.as_chunks::<4>();
        let mut tops = [NO_GAIN; 4];
        for group in groups {
            for lane in 0..4 {
                tops[lane] = if group[lane] > tops[lane] { group[lane] } else { tops[lane] };
            }
        }
        let mut top = NO_GAIN;
        for &gain in tops.iter().chain(rest) {
            top = if gain > top { gain } else { top };
        }
        if !self.beats(top, earlier) {
            return None;
        }
        let tied = self.lowest_tied(top);
        Some((gains.iter().position(|&gain| gain >= tied)?, top))
    }
}
