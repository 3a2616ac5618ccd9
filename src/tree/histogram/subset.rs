//! The best subset of a category's levels.

use super::rule::{BinRule, BinSplit, Candidate};
use crate::kernels::cell::Cell;
use crate::tree::similarity::Scorer;

/// The Hessian of an average row, in cell units.
#[derive(Clone, Copy, Debug)]
pub struct RowWorth(pub f64);

/// The guards below grow with the number of levels, and are in full force after this many more.
const RAMP_LEVELS: f64 = 60.0;
const GUARD_ROWS: f64 = 10.0;
const MAX_LISTED: usize = 32;

pub struct Levels {
    pub feature: usize,
    /// Bins that hold one level each. A pooled bin may follow.
    pub n_single: usize,
    /// The code of a missing value.
    pub missing: usize,
}

#[inline(always)]
pub fn best<C: Cell>(
    levels: Levels,
    cells: &[C],
    scorer: &Scorer<C>,
    worth: RowWorth,
    bar: f32,
) -> Option<Candidate<C>> {
    let strength = ((levels.n_single as f64 - 4.0) / RAMP_LEVELS).clamp(0.0, 1.0);
    let rare = (GUARD_ROWS * strength * worth.0).max(1.0) as i64;
    let smoothing = GUARD_ROWS * strength * worth.0;
    let doubt = GUARD_ROWS * strength * worth.0;
    let most = MAX_LISTED;

    let total = scorer.total.unpack();
    let mean = total.gradient as f64 / total.hessian as f64;
    let missing = cells.get(levels.missing).copied().unwrap_or_default();
    let mut order: Vec<i64> = Vec::with_capacity(levels.n_single.min(256) + 1);
    let mut consider = |bin: usize, cell: C| {
        let sums = cell.unpack();
        if sums.hessian >= rare {
            let (g, h) = (sums.gradient as f64, sums.hessian as f64);
            let bits = (((g - mean * h) / (h + smoothing)) as f32).to_bits() as i32;
            let ordered = bits ^ ((bits >> 31) & i32::MAX);
            order.push(i64::from(ordered) << 32 | bin as i64);
        }
    };
    for (index, group) in cells[..levels.n_single].chunks(16).enumerate() {
        if group.iter().fold(false, |any, cell| any | (cell.unpack().hessian >= rare)) {
            group.iter().enumerate().for_each(|(bin, &cell)| consider(16 * index + bin, cell));
        }
    }
    consider(levels.missing, missing);
    let n_levels = order.len();
    if n_levels > 2 * most {
        order.select_nth_unstable(most);
        order[most..].select_nth_unstable(n_levels - 2 * most);
        order.drain(most..n_levels - most);
    }
    order.sort_unstable();

    let mut found: Option<(bool, usize, C)> = None;
    let mut top = bar;
    for reversed in [false, true] {
        let mut left = C::default();
        for count in 1..=order.len().min(most) {
            left += cells
                [order[if reversed { order.len() - count } else { count - 1 }] as u16 as usize];
            let mut score = scorer.score(left);
            if score > top && strength > 0.0 {
                let a = left.unpack().hessian as f64;
                let b = total.hessian as f64 - a;
                let kept = (1.0 / (a + doubt) + 1.0 / (b + doubt)) / (1.0 / a + 1.0 / b);
                score = (scorer.neutral + (f64::from(score) - scorer.neutral) * kept) as f32;
            }
            if score > top {
                (top, found) = (score, Some((reversed, count, left)));
            }
        }
    }
    let (reversed, count, left) = found?;
    let chosen = if reversed { &order[order.len() - count..] } else { &order[..count] };
    let mut bins: Vec<u16> = chosen.iter().map(|&key| key as u16).collect();
    bins.sort_unstable();
    let listed = bins.pop_if(|&mut bin| usize::from(bin) == levels.missing).is_some();
    let missing_left = scorer.missing_goes_left(left, missing, listed);
    Some(Candidate {
        score: top,
        left,
        split: BinSplit { feature: levels.feature, rule: BinRule::OneOf(bins), missing_left },
    })
}
