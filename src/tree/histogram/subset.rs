//! The best subset of a category's levels.
//!
//! Levels are ordered by G/H, and the subsets at either end of that order are tried (Fisher, 1958).
//! With many levels that fits noise well, so the search is guarded. As in LightGBM, the ratios are
//! smoothed, rare levels stay together, and few levels are listed. The gain is also discounted by
//! the share of the levels' spread that chance would explain, before it competes with other
//! features. The guards are off for a few levels, where the search is exact.

use super::rule::{BinRule, BinSplit, Candidate};
use crate::data::{Binning, CELL_GROUP, FeatureBins};
use crate::kernels::cell::Cell;
use crate::kernels::math::short_sort_key;
use crate::tree::fixed_point::Units;
use crate::tree::similarity::Scorer;

const UNGUARDED_LEVELS: f64 = 4.0;
const FULLY_GUARDED_LEVELS: f64 = 254.0;
/// The rows that a level needs to be ordered, and by which its ratio is pulled to the node's.
const GUARD_ROWS: f64 = 10.0;
/// The levels that a split may list when their spread is all noise. Less noise allows more.
const LISTED_IN_NOISE: f64 = 8.0;
/// A few levels can stand out when the spread as a whole does not, so some gain is always kept.
const MAX_DOUBT: f64 = 0.95;

/// What chance alone does to a sum of gradients.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    /// The Hessian of an average row.
    pub row_hessian: f64,
    /// The variance of a sum of gradients, for each unit of their Hessians.
    pub dispersion: f64,
}

impl Noise {
    pub fn in_units(self, units: Units) -> Self {
        Self {
            row_hessian: self.row_hessian / units.hessian,
            dispersion: self.dispersion / units.gradient * (units.hessian / units.gradient),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Levels {
    pub feature: usize,
    /// Bins that hold one level each. A pooled bin may follow, and is never listed.
    pub n_single: usize,
    /// The code of a missing value, which is ordered like a level.
    pub missing: usize,
}

impl Levels {
    /// `None` for a number.
    #[inline]
    pub fn of(binning: &Binning, feature: usize) -> Option<Self> {
        let bins @ FeatureBins::Category { levels, .. } = &binning.features[feature] else {
            return None;
        };
        Some(Self { feature, n_single: levels.len(), missing: bins.n_bins() })
    }
}

/// The best split that scores above `bar`.
#[inline(always)]
pub fn best<C: Cell>(
    levels: Levels,
    cells: &[C],
    scorer: &Scorer<C>,
    noise: Noise,
    bar: f32,
) -> Option<Candidate<C>> {
    let ends = rate_levels(levels, cells, scorer.total, noise).ends();
    let (mut top, mut found) = (0.0, None);
    for (index, left) in ends.lefts(cells).enumerate() {
        let score = scorer.score(left);
        if score > top {
            (top, found) = (score, Some((index, left)));
        }
    }
    let score = (f64::from(top) - ends.doubt * (f64::from(top) - scorer.neutral).max(0.0)) as f32;
    let (index, left) = found.filter(|_| score > bar)?;
    let (bins, lists_missing) = ends.listed(index, levels);
    let missing = cells.get(levels.missing).copied().unwrap_or_default();
    let missing_left = scorer.missing_goes_left(left, missing, lists_missing);
    Some(Candidate {
        score,
        left,
        split: BinSplit { feature: levels.feature, rule: BinRule::OneOf(bins), missing_left },
    })
}

pub struct Rating {
    /// A sort key for each level that is not rare, with its bin in the low bits.
    keys: Vec<i64>,
    /// What splitting every level apart would gain, in cell units.
    pub spread: f64,
    /// The share of the spread to put down to chance.
    doubt: f64,
}

#[inline(always)]
pub fn rate_levels<C: Cell>(levels: Levels, cells: &[C], total: C, noise: Noise) -> Rating {
    let strength = ((levels.n_single as f64 - UNGUARDED_LEVELS)
        / (FULLY_GUARDED_LEVELS - UNGUARDED_LEVELS))
        .clamp(0.0, 1.0);
    let guard = GUARD_ROWS * strength * noise.row_hessian;
    let least = guard.max(1.0) as i64;
    let is_common = |cell: &C| cell.unpack().hessian >= least;
    let total_hessian = total.unpack().hessian as f64;
    let mean = total.unpack().gradient as f64 / total_hessian;

    let mut keys = Vec::with_capacity(levels.n_single.min(256) + 1);
    let (mut spread, mut freedom) = (0.0, 0.0);
    let mut rate = |bin: usize| {
        let Some(sums) = cells.get(bin).filter(|cell| is_common(cell)).map(|cell| cell.unpack())
        else {
            return;
        };
        let hessian = sums.hessian as f64;
        let (excess, inverse) = (sums.gradient as f64 - mean * hessian, 1.0 / (hessian + guard));
        spread += excess * excess * inverse;
        freedom += hessian * inverse * (1.0 - hessian / total_hessian);
        keys.push(i64::from(short_sort_key((excess * inverse) as f32)) << 32 | bin as i64);
    };
    // In a deep node nearly every level is rare, so whole groups are passed over at once.
    for (index, group) in cells[..levels.n_single].chunks(CELL_GROUP).enumerate() {
        let mut any = false;
        for cell in group {
            any |= is_common(cell);
        }
        if any {
            (CELL_GROUP * index..).take(group.len()).for_each(&mut rate);
        }
    }
    rate(levels.missing);
    let by_chance = noise.dispersion * freedom * strength.sqrt().sqrt();
    Rating {
        keys,
        spread,
        doubt: if by_chance > 0.0 { (by_chance / spread).min(MAX_DOUBT) } else { 0.0 },
    }
}

/// The subsets to try: the first one to `most` levels from the bottom of the order, then the top.
pub struct Ends {
    keys: Vec<i64>,
    most: usize,
    pub doubt: f64,
}

impl Rating {
    pub fn ends(self) -> Ends {
        let Self { mut keys, doubt, .. } = self;
        let (len, most) = (keys.len(), ((LISTED_IN_NOISE / doubt) as usize).min(keys.len()));
        if len > 2 * most {
            keys.select_nth_unstable(most);
            keys[most..].select_nth_unstable(len - 2 * most);
            keys.drain(most..len - most);
        }
        keys.sort_unstable();
        Ends { keys, most, doubt }
    }
}

impl Ends {
    /// The bin that subset `index` adds to the one before.
    fn added(&self, index: usize) -> u16 {
        self.keys[if index < self.most { index } else { self.keys.len() - 1 - (index - self.most) }]
            as u16
    }

    /// The sums of each subset.
    pub fn lefts<C: Cell>(&self, cells: &[C]) -> impl Iterator<Item = C> {
        (0..2 * self.most).scan(C::default(), |left, index| {
            *left = if index == self.most { C::default() } else { *left }
                + cells[usize::from(self.added(index))];
            Some(*left)
        })
    }

    /// The bins of levels in subset `index`, in order, and whether missing values are in it too.
    pub fn listed(&self, index: usize, levels: Levels) -> (Vec<u16>, bool) {
        let mut bins: Vec<u16> =
            (index - index % self.most..=index).map(|index| self.added(index)).collect();
        bins.sort_unstable();
        let lists_missing = bins.pop_if(|&mut bin| usize::from(bin) == levels.missing).is_some();
        (bins, lists_missing)
    }
}
