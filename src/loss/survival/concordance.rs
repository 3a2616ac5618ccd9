//! Harrell's C: of the pairs in which one event is known to come first, the share in which that row
//! has the higher risk. Equal risks count for half, and a pair weighs the product of its weights.

use std::iter::successors;

use rayon::prelude::*;

use super::Durations;
use crate::data::Targets;
use crate::kernels::math::sort_key;

/// What happens to a row on the time line. At one time, they happen in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    /// It has outlived the events before this time, but not those at it.
    Reaches,
    /// Its own event, or the end of that event's range.
    Ends,
    /// It has outlived the events at this time too.
    Outlives,
}

/// The weights of the rows so far, by the rank of their risk, as a Fenwick tree.
struct WeightByRank(Vec<f64>);

impl WeightByRank {
    fn add(&mut self, rank: usize, weight: f64) {
        let mut at = rank;
        while let Some(sum) = self.0.get_mut(at) {
            *sum += weight;
            at |= at + 1;
        }
    }

    fn below(&self, rank: usize) -> f64 {
        let ends = successors(Some(rank), |end| Some(end & end.wrapping_sub(1)));
        ends.take_while(|&end| end > 0).map(|end| self.0[end - 1]).sum()
    }
}

/// One half if there is no such pair.
pub fn harrell(risks: &[f64], targets: Targets<'_>, weights: Option<&[f64]>) -> f64 {
    let durations = Durations::of(targets);
    let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
    let counted = (0..risks.len()).filter(|&row| weight(row) > 0.0);
    let mut by_risk = Vec::from_iter(counted.map(|row| (sort_key(risks[row]), row)));
    by_risk.par_sort_unstable();
    // Relative to the largest, so that their products neither overflow nor vanish.
    let unit = by_risk.iter().map(|&(_, row)| weight(row)).fold(0.0, f64::max);

    let mut steps = Vec::with_capacity(2 * by_risk.len());
    for (equals, rank) in by_risk.chunk_by(|a, b| a.0 == b.0).zip(0u32..) {
        for &(_, row) in equals {
            let (time, bits) = (durations.times[row], (weight(row) / unit).to_bits());
            let mut push = |time, step| steps.push((sort_key(time), step, rank, bits));
            if durations.is_event(row) {
                push(time, Step::Ends);
                match durations.range_start(row) {
                    Some(start) => push(start, Step::Outlives),
                    None => push(time, Step::Reaches),
                }
            } else {
                push(time, Step::Outlives);
            }
        }
    }
    steps.par_sort_unstable();

    let mut later = WeightByRank(vec![0.0; by_risk.len()]);
    let (mut all_later, mut concordant, mut comparable) = (0.0, 0.0, 0.0);
    for &(_, step, rank, bits) in steps.iter().rev() {
        let (rank, weight) = (rank as usize, f64::from_bits(bits));
        if step == Step::Ends {
            concordant += weight * later.below(rank).midpoint(later.below(rank + 1));
            comparable += weight * all_later;
        } else {
            later.add(rank, weight);
            all_later += weight;
        }
    }
    if comparable > 0.0 { concordant / comparable } else { 0.5 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::FloatColumns;

    #[test]
    fn four_rows_by_hand() {
        let columns = [[1.0, 2.0, 2.0, 3.0], [1.0, 1.0, 0.0, 1.0]];
        let targets = Targets::Values(FloatColumns::new(columns.as_flattened(), 2));
        // The first row beats two of three, and the second loses once and ties once.
        assert_eq!(harrell(&[2.0, 1.0, 3.0, 1.0], targets, None), 2.5 / 5.0);
    }
}
