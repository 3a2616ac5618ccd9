//! The best subset of a category's levels.
//!
//! Levels are ordered by G/H, and the subsets at either end of that order are tried (Fisher, 1958).
//! With many levels that fits noise well, so the search is guarded. As in LightGBM, the ratios are
//! smoothed, rare levels stay together, and few levels are listed. The gain is also discounted by
//! the share of the levels' spread that chance would explain, before it competes with other
//! features. The guards are off for a few levels, where the search is exact.

use super::rule::{BinRule, BinSplit, Candidate};
use crate::data::CELL_GROUP;
use crate::kernels::cell::Cell;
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

/// The best split that scores above `bar`.
#[inline(always)]
pub fn best<C: Cell>(
    levels: Levels,
    cells: &[C],
    scorer: &Scorer<C>,
    noise: Noise,
    bar: f32,
) -> Option<Candidate<C>> {
    let (mut keys, doubt) = rate_levels(levels, cells, scorer.total, noise);
    let most = ((LISTED_IN_NOISE / doubt) as usize).min(keys.len());
    sort_ends(&mut keys, most);
    let bin = |key: i64| key as u16;

    let (mut top, mut found) = (0.0, None);
    for from_top in [false, true] {
        let mut left = C::default();
        for count in 1..=most {
            let (added, listed) = match from_top {
                false => (count - 1, 0..count),
                true => (keys.len() - count, keys.len() - count..keys.len()),
            };
            left += cells[usize::from(bin(keys[added]))];
            let score = scorer.score(left);
            if score > top {
                (top, found) = (score, Some((listed, left)));
            }
        }
    }
    let score = (f64::from(top) - doubt * (f64::from(top) - scorer.neutral).max(0.0)) as f32;
    let (listed, left) = found.filter(|_| score > bar)?;
    let mut bins: Vec<u16> = keys[listed].iter().copied().map(bin).collect();
    bins.sort_unstable();
    let lists_missing = bins.pop_if(|&mut bin| usize::from(bin) == levels.missing).is_some();
    let missing = cells.get(levels.missing).copied().unwrap_or_default();
    let missing_left = scorer.missing_goes_left(left, missing, lists_missing);
    Some(Candidate {
        score,
        left,
        split: BinSplit { feature: levels.feature, rule: BinRule::OneOf(bins), missing_left },
    })
}

/// A sort key for each level that is not rare, with its bin in the low bits, and the share of the
/// levels' spread to put down to chance.
#[inline(always)]
fn rate_levels<C: Cell>(levels: Levels, cells: &[C], total: C, noise: Noise) -> (Vec<i64>, f64) {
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
        let bits = ((excess * inverse) as f32).to_bits() as i32;
        keys.push(i64::from(bits ^ ((bits >> 31) & i32::MAX)) << 32 | bin as i64);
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
    let by_chance = noise.dispersion * freedom * strength.sqrt();
    (keys, if by_chance > 0.0 { (by_chance / spread).min(MAX_DOUBT) } else { 0.0 })
}

/// Sorts the lowest and the highest `count` keys, and drops those between.
fn sort_ends(keys: &mut Vec<i64>, count: usize) {
    let len = keys.len();
    if len > 2 * count {
        keys.select_nth_unstable(count);
        keys[count..].select_nth_unstable(len - 2 * count);
        keys.drain(count..len - count);
    }
    keys.sort_unstable();
}
