//! A split in terms of bins, and its two translations: for binned rows, and for raw values.

use std::ops::Range;

use crate::data::{Binning, FeatureBins};
use crate::tree::{Constraints, NodeId, Rule, Split};

/// Which bins of present values go left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BinRule {
    Below(usize),
    OneOf(Vec<u16>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BinSplit {
    pub feature: usize,
    pub rule: BinRule,
    pub missing_left: bool,
}

/// All that a row store needs to send one node's rows on.
#[derive(Clone)]
pub struct Route {
    pub node: NodeId,
    /// The right child is the next node.
    pub left: NodeId,
    pub feature: usize,
    pub test: RouteTest,
}

#[derive(Clone)]
pub enum RouteTest {
    /// The codes that go right. That of a missing value follows the highest bin's.
    Range(Range<usize>),
    /// Whether each code goes left, that of a missing value included.
    Subset(Vec<bool>),
    /// For the exact search, whose thresholds lie between any two values.
    Values(Split),
}

impl RouteTest {
    #[inline]
    pub fn sends_left(&self, code: u16) -> bool {
        match self {
            Self::Range(right) => !right.contains(&code.into()),
            Self::Subset(goes_left) => goes_left[usize::from(code)],
            Self::Values(_) => unreachable!("a split between values reads no codes"),
        }
    }
}

impl BinSplit {
    /// How the split must order its children's outputs. Missing values have no place in that order.
    pub fn direction(&self, constraints: &Constraints) -> i8 {
        if self.rule == BinRule::Below(0) { 0 } else { constraints.direction(self.feature) }
    }

    pub fn route(&self, binning: &Binning, node: NodeId, left: NodeId) -> Route {
        let missing = binning.features[self.feature].n_bins();
        let test = match &self.rule {
            BinRule::Below(bin) => {
                RouteTest::Range(*bin..missing + usize::from(!self.missing_left))
            }
            BinRule::OneOf(bins) => {
                let mut goes_left = vec![false; missing + 1];
                bins.iter().for_each(|&bin| goes_left[usize::from(bin)] = true);
                goes_left[missing] = self.missing_left;
                RouteTest::Subset(goes_left)
            }
        };
        Route { node, left, feature: self.feature, test }
    }

    /// A split on raw values in terms of bins, if it divides no bin.
    pub fn from_values(split: &Split, binning: &Binning) -> Option<Self> {
        let feature = split.feature as usize;
        let rule = match (&split.rule, &binning.features[feature]) {
            (Rule::Below(f64::NEG_INFINITY), _) => BinRule::Below(0),
            (Rule::Below(threshold), FeatureBins::Number { edges }) => {
                let passed = edges.partition_point(|edge| edge <= threshold);
                (edges[..passed].last() == Some(threshold)).then_some(BinRule::Below(passed))?
            }
            (Rule::OneOf(listed), FeatureBins::Category { levels, .. }) => {
                let bin = |level| levels.binary_search(level).ok().map(|bin| bin as u16);
                BinRule::OneOf(listed.iter().map(bin).collect::<Option<_>>()?)
            }
            _ => return None,
        };
        Some(Self { feature, rule, missing_left: split.missing_left })
    }

    /// The same split on raw values, with its children still to be placed.
    pub fn on_values(&self, binning: &Binning, gain: f64) -> Split {
        let rule = match (&self.rule, &binning.features[self.feature]) {
            (BinRule::Below(0), _) => Rule::Below(f64::NEG_INFINITY),
            (BinRule::Below(bin), FeatureBins::Number { edges }) => Rule::Below(edges[bin - 1]),
            (BinRule::OneOf(bins), FeatureBins::Category { levels, .. }) => {
                Rule::OneOf(bins.iter().map(|&bin| levels[usize::from(bin)]).collect())
            }
            _ => unreachable!("a rule is found from its own feature's bins"),
        };
        Split { feature: self.feature as u32, rule, missing_left: self.missing_left, left: 0, gain }
    }
}

/// A split that a search found.
pub struct Candidate<C> {
    pub score: f32,
    /// The sums of the left child, or what is needed to find them.
    pub left: C,
    pub split: BinSplit,
}

impl<C> Candidate<C> {
    /// The score that `feature` must pass to replace `best`. Ties go to the earlier feature.
    pub fn bar(best: &Option<Self>, feature: usize) -> f32 {
        match best {
            Some(best) if feature < best.split.feature => best.score.next_down(),
            Some(best) => best.score,
            None => 0.0,
        }
    }

    pub fn better(best: Option<Self>, other: Option<Self>) -> Option<Self> {
        other.filter(|other| other.score > Self::bar(&best, other.split.feature)).or(best)
    }
}
