//! Chooses where to cut a ranked sample into bins.
//!
//! A value that would fill a bin is heavy, and takes one. The other bins are shared among the
//! stretches of light values between them, and each stretch is cut at its own quantiles. Doubling
//! every weight changes no decision, so whole weights act exactly as repeated rows.

use std::collections::BinaryHeap;

use super::ranks::{Ranks, Run};

/// A heavy value with this many bins' worth of weight shares its bin with no other value, however
/// light. Were every heavy value so strict, slivers between them could use up all the bins.
const ISOLATING_SHARES: f64 = 4.0;

/// The weight and bins left after heavy values take theirs. A light value is below their ratio.
#[derive(Clone, Copy)]
struct Light {
    weight: u64,
    bins: u64,
}

impl Light {
    /// Whether light values that weigh `weight` in all must number more than `count`.
    fn outnumbers(self, weight: u64, count: u64) -> bool {
        product(weight, self.bins) > product(count, self.weight)
    }
}

/// The ranks between two heavy values, or between one and an end of the sample.
struct Stretch {
    start: u64,
    end: u64,
    /// The weights of the heavy values below and above, or 0 at an end.
    neighbours: [u64; 2],
    bins: u64,
}

/// The values on either side of each cut, in order: `n_bins - 1` cuts, if there are enough values.
pub fn choose(ranks: &mut Ranks, n_bins: u64) -> Vec<[f64; 2]> {
    let total = ranks.total();
    let (heavy, light) = heavy_runs(ranks, n_bins);
    let mut stretches: Vec<Stretch> = (0..=heavy.len())
        .map(|index| {
            let (below, above) = (heavy[..index].last(), heavy.get(index));
            Stretch {
                start: below.map_or(0, |run| run.end),
                end: above.map_or(total, |run| run.start),
                neighbours: [below, above].map(|run| run.map_or(0, Run::weight)),
                bins: 0,
            }
        })
        .collect();
    apportion(&mut stretches, light);

    let mut cuts = Vec::with_capacity(n_bins as usize);
    for stretch in &stretches {
        let [below, above] = stretch.neighbours;
        if stretch.bins > 0 {
            cuts.extend(ranks.around(stretch.start));
            cut_evenly(ranks, stretch, light, &mut cuts);
            cuts.extend(ranks.around(stretch.end));
        } else if below > 0 && above > 0 {
            // It joins its lighter neighbour.
            cuts.extend(ranks.around(if below <= above { stretch.end } else { stretch.start }));
        }
    }
    cuts
}

/// Setting heavy values aside lowers a bin's share, which can make more values heavy.
fn heavy_runs(ranks: &mut Ranks, n_bins: u64) -> (Vec<Run>, Light) {
    let mut heavy = Vec::new();
    loop {
        let weight = ranks.total() - heavy.iter().map(Run::weight).sum::<u64>();
        let light = Light { weight, bins: n_bins - heavy.len() as u64 };
        if weight == 0 {
            return (heavy, light);
        }
        let found = ranks.runs_from(weight.div_ceil(light.bins));
        if found.len() == heavy.len() {
            return (heavy, light);
        }
        heavy = found;
    }
}

/// Hands out the light bins one by one, by Sainte-Laguë's method.
fn apportion(stretches: &mut [Stretch], light: Light) {
    let claim = |index: usize, stretch: &Stretch| {
        let weight = stretch.end - stretch.start;
        let mut claim = weight as f64 / (stretch.bins as f64 + 0.5);
        if stretch.bins == 0 {
            let [below, above] = stretch.neighbours;
            let joined = if below > 0 && above > 0 { below.min(above) } else { below.max(above) };
            claim = claim.max(joined as f64 / ISOLATING_SHARES);
        }
        // Positive floats order as their bits do.
        light.outnumbers(weight, stretch.bins).then_some((claim.to_bits(), index))
    };
    let mut claims: BinaryHeap<_> =
        stretches.iter().enumerate().filter_map(|(index, stretch)| claim(index, stretch)).collect();
    for _ in 0..light.bins {
        let Some((_, index)) = claims.pop() else { break };
        stretches[index].bins += 1;
        claims.extend(claim(index, &stretches[index]));
    }
}

/// Each cut falls nearest to an equal share of what remains, but leaves a value for every bin.
fn cut_evenly(ranks: &mut Ranks, stretch: &Stretch, light: Light, cuts: &mut Vec<[f64; 2]>) {
    let mut cut = stretch.start;
    for bins in (2..=stretch.bins).rev() {
        let remaining = stretch.end - cut;
        let run = ranks.run_at(cut + remaining / bins);
        let end_is_nearer = product(run.start + run.end - 2 * cut, bins) < product(remaining, 2);
        let leaves_enough = light.outnumbers(stretch.end - run.end, bins - 2);
        cut = if run.start == cut || end_is_nearer && leaves_enough { run.end } else { run.start };
        cuts.extend(ranks.around(cut));
    }
}

fn product(a: u64, b: u64) -> u128 {
    u128::from(a) * u128::from(b)
}
