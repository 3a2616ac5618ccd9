//! The best threshold of a numeric feature.
//!
//! Its histogram holds running sums. They subtract just as plain sums do, so only the smaller child
//! pays for accumulating them, and the scan has no dependence from one bin to the next.

use super::rule::{BinRule, BinSplit, Candidate};
use crate::data::CELL_GROUP;
use crate::kernels::cell::Cell;
use crate::tree::similarity::{Scorer, for_each_form};

/// The bins that a scan's positions stand for.
#[derive(Clone, Copy)]
pub enum Bins<'a> {
    All,
    /// Only these, for the others are empty.
    Present(&'a [u16]),
    /// Runs of bins, which end at these and may not be cut.
    EndingAt(&'a [u16]),
}

impl Bins<'_> {
    /// The first bin on the right of a cut between two positions with no rows between them. Any
    /// edge in that gap divides the rows alike, and the middle one is safest.
    pub fn edge(self, last_left: usize, first_right: usize) -> usize {
        let middle = |low: usize, high: usize| (low + high).div_ceil(2);
        match self {
            Self::All => middle(last_left, first_right),
            Self::Present(bins) => middle(bins[last_left].into(), bins[first_right].into()),
            Self::EndingAt(ends) => usize::from(ends[middle(last_left, first_right) - 1]) + 1,
        }
    }
}

/// Turns the first `n_bins` cells into running sums, and pads the rest with their total.
#[inline(always)]
pub fn accumulate<C: Cell>(cells: &mut [C], n_bins: usize) {
    if let Some(missing) = cells.get_mut(n_bins) {
        *missing = C::default();
    }
    let mut sum = C::default();
    for group in cells.as_chunks_mut::<CELL_GROUP>().0 {
        for cell in group {
            sum += *cell;
            *cell = sum;
        }
    }
}

/// The best split that scores above `bar`. Missing values are tried on the right, then on the left.
#[inline(always)]
pub fn best<C: Cell>(
    feature: usize,
    running: &[C],
    bins: Bins<'_>,
    scorer: &Scorer<C>,
    bar: f32,
) -> Option<Candidate<C>> {
    let present = running[running.len() - 1];
    let missing = scorer.total - present;
    let (mut score, mut joining) = (top_score(running, C::default(), scorer), C::default());
    if missing != C::default() {
        let with_missing = top_score(running, missing, scorer);
        if with_missing > score {
            (score, joining) = (with_missing, missing);
        }
    }
    if score <= bar {
        return None;
    }
    let mut group = 0;
    while top_score(&running[group * CELL_GROUP..][..CELL_GROUP], joining, scorer) != score {
        group += 1;
    }
    let last_left =
        (group * CELL_GROUP..).find(|&bin| scorer.score(running[bin] + joining) == score)?;
    let left = running[last_left] + joining;
    let (left, below, missing_left) =
        match running[last_left..].iter().position(|&sum| sum != running[last_left]) {
            Some(gap) => (
                left,
                bins.edge(last_left, last_left + gap),
                scorer.missing_goes_left(left, missing, joining == missing),
            ),
            None => (missing, 0, true),
        };
    Some(Candidate {
        score,
        left,
        split: BinSplit { feature, rule: BinRule::Below(below), missing_left },
    })
}

#[inline(always)]
fn top_score<C: Cell>(running: &[C], joining: C, scorer: &Scorer<C>) -> f32 {
    #[inline(always)]
    fn scan<C: Cell, const FORM: u8>(running: &[C], joining: C, scorer: &Scorer<C>) -> f32 {
        // Positive floats order as their bits do, and no other score can win.
        let mut top = 0;
        let [hessian, gradient]: [C::Half; 2] = bytemuck::cast(joining);
        for sum in bytemuck::cast_slice::<C, [C::Half; 2]>(running) {
            let score = scorer.score_as::<FORM>(sum[0] + hessian, sum[1] + gradient);
            top = i32::max(top, score.to_bits() as i32);
        }
        f32::from_bits(top as u32)
    }
    for_each_form!(scorer, FORM => scan::<C, FORM>(running, joining, scorer))
}
