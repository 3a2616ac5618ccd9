//! The best division of a category's levels in two. A missing value counts as one more level.
//!
//! For numbers and two classes, the best division is a cut of the levels in order of their means
//! (Fisher, 1958). For more classes every division is tried up to [`MAX_EXHAUSTIVE_LEVELS`]. Above
//! that, the levels are ordered by their share of each of the commonest classes in turn.

use std::cmp::Reverse;

use super::buckets::{Buckets, POOLED};
use super::cut::{Cut, NodeSearch, RankRule};
use crate::data::MISSING;
use crate::runtime::random::Key;

const MAX_EXHAUSTIVE_LEVELS: usize = 10;
const MAX_ORDERING_CLASSES: usize = 8;
/// The pivot that sends unseen levels to the heavier side.
const HEAVIER: f64 = 0.5;

pub fn best(scope: NodeSearch<'_>, feature: usize, buckets: &mut Buckets) -> Option<Cut> {
    let scoring = scope.scoring;
    let by_share = |buckets: &Buckets, place: usize| {
        order_by(buckets, |bucket| {
            buckets.sums(bucket)[place] as f64 / scoring.weight(buckets.sums(bucket)) as f64
        })
    };
    if buckets.len() < 2 {
        None
    } else if scoring.sums_pairs() {
        best_in_order(scope, feature, &by_share(buckets, 1), buckets, HEAVIER)
    } else if buckets.len() <= MAX_EXHAUSTIVE_LEVELS {
        // In a Gray code each subset differs from the last by one level. The last level stays right.
        let subset = |step: usize| (step + 1) ^ ((step + 1) >> 1);
        let steps = (0..(1usize << (buckets.len() - 1)) - 1).map(|step| {
            let level = (step + 1).trailing_zeros() as usize;
            (level, if subset(step) >> level & 1 == 1 { 1 } else { -1 })
        });
        let (step, gain) = buckets.best_step(scope, steps)?;
        let (chosen, others): (Vec<_>, Vec<_>) =
            (0..buckets.len()).partition(|level| subset(step) >> level & 1 == 1);
        Some(division(scope, feature, gain, buckets, step, [&chosen, &others], HEAVIER))
    } else {
        let mut classes: Vec<usize> =
            (0..scoring.width).filter(|&class| scope.total[class] > 0).collect();
        classes.sort_by_key(|&class| Reverse(scope.total[class]));
        classes.truncate(if classes.len() == 2 { 1 } else { MAX_ORDERING_CLASSES });
        let mut best = None;
        for class in classes {
            scope.keep_better(
                &mut best,
                best_in_order(scope, feature, &by_share(buckets, class), buckets, HEAVIER),
            );
        }
        best
    }
}

/// The best cut of the levels in a random order, which cannot fit noise as the best order does.
/// Unseen levels take a side at random too, by weight, so that a forest is unsure of them.
pub fn best_shuffled(
    scope: NodeSearch<'_>,
    feature: usize,
    buckets: &mut Buckets,
    key: Key,
) -> Option<Cut> {
    let order = order_by(buckets, |bucket| key.uniform(buckets.ranks[bucket].into()));
    best_in_order(scope, feature, &order, buckets, key.uniform(u64::MAX))
}

fn order_by(buckets: &Buckets, key: impl Fn(usize) -> f64) -> Vec<usize> {
    let mut keyed: Vec<(f64, usize)> =
        (0..buckets.len()).map(|bucket| (key(bucket), bucket)).collect();
    keyed.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    keyed.into_iter().map(|(_, bucket)| bucket).collect()
}

fn best_in_order(
    scope: NodeSearch<'_>,
    feature: usize,
    order: &[usize],
    buckets: &mut Buckets,
    pivot: f64,
) -> Option<Cut> {
    let (step, gain) = buckets.best_step(scope, order.iter().map(|&bucket| (bucket, 1)))?;
    Some(division(scope, feature, gain, buckets, step, order.split_at(step + 1).into(), pivot))
}

/// One side is listed and goes left, so a level that the node never saw joins the other: the first
/// of `sides` if it has more than the share `pivot` of the weight, but always that of the rare
/// levels if some are pooled.
fn division(
    scope: NodeSearch<'_>,
    feature: usize,
    gain: f64,
    buckets: &Buckets,
    step: usize,
    sides: [&[usize]; 2],
    pivot: f64,
) -> Cut {
    let weight = |sums: &[i64]| scope.scoring.weight(sums) as f64;
    let has_pool = buckets.ranks.last() == Some(&POOLED);
    let takes_unseen = match has_pool {
        true => sides[0].contains(&(buckets.len() - 1)),
        false => weight(buckets.left_after(step + 1)) > pivot * weight(scope.total),
    };
    let mut levels: Vec<u32> =
        sides[usize::from(takes_unseen)].iter().map(|&bucket| buckets.ranks[bucket]).collect();
    levels.sort_unstable();
    let lists_missing = levels.pop_if(|&mut rank| rank == MISSING).is_some();
    let missing_left =
        (has_pool || buckets.ranks.last() == Some(&MISSING)).then_some(lists_missing);
    Cut { gain, feature, rule: RankRule::OneOf(levels), missing_left }
}
