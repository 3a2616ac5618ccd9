//! The residuals of each leaf, where they cannot all be gathered. Only sums leave a segment.
//!
//! A quantile is found by narrowing: each pass weighs the leaf's residuals in equal ranges of their
//! sort keys, and the next pass divides the range that holds the answer.

use std::sync::Mutex;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Total, merge_each};
use crate::error::Result;
use crate::kernels::ExactSum;
use crate::kernels::math::sort_key;
use crate::loss::{Residuals, Sums, Terms, WholeWeights};
use crate::runtime::{Peers, lock};

/// The ranges of all leaves in one pass, within the bounds for one leaf.
const RANGES: usize = 1 << 16;
const RANGE_BITS: [u32; 2] = [4, 12];

/// Sees the (residual, weight) pairs that one segment has in each leaf.
pub type Visitor<'a> = dyn Fn(&[Vec<(f64, f64)>]) + Sync + 'a;
type EachSegment<'a> = dyn Fn(&Visitor<'_>) -> Result<()> + 'a;

pub struct StreamedResiduals<'a> {
    n_leaves: usize,
    each_segment: &'a EachSegment<'a>,
    peers: Peers<'a>,
    extents: Option<Vec<Extent>>,
}

/// The range of some residuals, with their weight or count as `amount`.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Span {
    ends: [f64; 2],
    amount: i64,
}

impl Default for Span {
    fn default() -> Self {
        Self { ends: [f64::INFINITY, f64::NEG_INFINITY], amount: 0 }
    }
}

impl Span {
    fn join(self, other: Self) -> Self {
        let ends = [self.ends[0].min(other.ends[0]), self.ends[1].max(other.ends[1])];
        Self { ends, amount: self.amount + other.amount }
    }

    fn is_empty(&self) -> bool {
        self.ends[0] > self.ends[1]
    }
}

/// A whole leaf, with its count as the amount, and its greatest weight.
type Extent = (Span, f64);

impl<'a> StreamedResiduals<'a> {
    pub fn new(n_leaves: usize, each_segment: &'a EachSegment<'a>, peers: Peers<'a>) -> Self {
        Self { n_leaves, each_segment, peers, extents: None }
    }

    /// For each leaf, what `add` gathers from all of its pairs.
    fn gather<T: Total>(
        &self,
        add: impl Fn(usize, &[(f64, f64)], &mut T) + Sync,
        merge: impl Fn(T, T) -> T,
    ) -> Result<Vec<T>> {
        let totals: Vec<Mutex<T>> = (0..self.n_leaves).map(|_| Mutex::default()).collect();
        (self.each_segment)(&|leaves| {
            let leaves = leaves.par_iter().zip(&totals).enumerate();
            leaves.for_each(|(leaf, (pairs, total))| add(leaf, pairs, &mut lock(total)));
        })?;
        let own = totals.iter().map(|total| std::mem::take(&mut *lock(total))).collect();
        self.peers.merge(own, |a, b| merge_each(a, b, &merge))
    }

    fn extents(&mut self) -> Result<Vec<Extent>> {
        let join = |a: Extent, b: Extent| (a.0.join(b.0), a.1.max(b.1));
        let add = |_, pairs: &[(f64, f64)], total: &mut Extent| {
            let extent = |&(residual, weight)| (Span { ends: [residual; 2], amount: 1 }, weight);
            *total = pairs.iter().map(extent).fold(*total, join);
        };
        let extents = self.extents.take().map_or_else(|| self.gather(add, join), Ok)?;
        Ok(self.extents.insert(extents).clone())
    }
}

impl Residuals for StreamedResiduals<'_> {
    fn n_groups(&self) -> usize {
        self.n_leaves
    }

    fn quantiles(&mut self, levels: &[f64]) -> Result<Vec<f64>> {
        let extents = self.extents()?;
        let whole = |&(span, most): &Extent| WholeWeights::new(most, span.amount as usize);
        let wholes: Vec<WholeWeights> = extents.iter().map(whole).collect();
        let bits = (RANGES / self.n_leaves).max(1).ilog2().clamp(RANGE_BITS[0], RANGE_BITS[1]);
        // Each leaf's candidates, with the weight below them as their amount.
        let mut open: Vec<Span> =
            extents.iter().map(|&(span, _)| Span { amount: 0, ..span }).collect();
        let mut wanted = vec![None; self.n_leaves];
        while open.iter().any(|span| span.ends[0] < span.ends[1]) {
            let add = |leaf: usize, pairs: &[(f64, f64)], ranges: &mut Vec<Span>| {
                let [least, greatest] = open[leaf].ends;
                if least >= greatest {
                    return;
                }
                let place = |value: f64| sort_key(value).abs_diff(sort_key(least));
                let shift = (place(greatest).ilog2() + 1).saturating_sub(bits);
                ranges.resize(1 << bits, Span::default());
                for &(residual, weight) in
                    pairs.iter().filter(|p| (least..=greatest).contains(&p.0))
                {
                    let range = &mut ranges[(place(residual) >> shift) as usize];
                    *range =
                        range.join(Span { ends: [residual; 2], amount: wholes[leaf].of(weight) });
                }
            };
            let ranges = self.gather(add, |a, b| merge_each(a, b, Span::join))?;
            for (leaf, ranges) in ranges.into_iter().enumerate() {
                let total: i64 = ranges.iter().map(|range| range.amount).sum();
                let wanted = *wanted[leaf].get_or_insert(levels[leaf] * total as f64);
                let mut passed = open[leaf].amount;
                for range in ranges.into_iter().filter(|range| !range.is_empty()) {
                    open[leaf] = Span { amount: passed, ..range };
                    passed += range.amount;
                    if passed as f64 >= wanted {
                        break;
                    }
                }
            }
        }
        Ok(open.iter().map(|span| if span.is_empty() { 0.0 } else { span.ends[0] + 0.0 }).collect())
    }

    fn sums(&mut self, terms: Terms<'_>) -> Result<Vec<Sums<f64>>> {
        let add = |[a, b, c, d]: Sums<ExactSum>, [w, x, y, z]: Sums<ExactSum>| {
            [a + w, b + x, c + y, d + z]
        };
        Ok(self.gather(terms, add)?.into_iter().map(|sums| sums.map(|sum| sum.value())).collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::loss::Gathered;
    use crate::runtime::among_peers;
    use crate::testing::{awkward_float, seeded};

    proptest! {
        #![proptest_config(seeded(60))]

        #[test]
        fn narrowing_finds_what_selection_finds(
            mut leaves in vec(vec((prop_oneof![awkward_float(), -1.0..1.0], 1e-30..9.0), 0..300), 1..4),
            level in 0.001..0.999,
            n_peers in 1usize..4,
        ) {
            leaves.iter_mut().for_each(|pairs| pairs.retain(|pair| pair.0.is_finite()));
            let levels = vec![level; leaves.len()];
            let found = among_peers(n_peers, |rank, peers| {
                let share = |pairs: &Vec<_>| pairs.iter().copied().skip(rank).step_by(n_peers).collect();
                let own: Vec<Vec<_>> = leaves.iter().map(share).collect();
                let each_segment = |visit: &Visitor<'_>| { visit(&own); Ok(()) };
                StreamedResiduals::new(own.len(), &each_segment, peers).quantiles(&levels).unwrap()
            });
            prop_assert_eq!(found, vec![Gathered(&mut leaves[..]).quantiles(&levels).unwrap(); n_peers]);
        }
    }
}
