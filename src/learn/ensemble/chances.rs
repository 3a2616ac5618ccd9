//! How weights become the chances of a draw.
//!
//! A unit (a row, or a group) is drawn in proportion to its weight, up to a limit. Beyond that,
//! each of its draws counts for more than one. Without the limit a heavy unit would be in every
//! sample, and so have no out-of-bag result, and one huge weight would take every draw.

use crate::kernels::math::exp;
use crate::runtime::random::Key;

/// The most draws that a unit can expect, which leaves it out of one sample in twenty.
const MOST_DRAWS: f64 = 3.0;
/// The same limit without replacement.
const MOST_CHANCE: f64 = 0.95;
/// The draws of more observations than this are scaled from those of this many.
const MOST_SIMULATED: f64 = 16.0;

pub struct Chances {
    /// By unit: how often it is drawn into a sample, on average.
    pub expected: Vec<f64>,
    /// The running sums of `expected`.
    bounds: Vec<f64>,
    /// By unit: how many draws each of its draws counts for. It is 1 below the limit.
    pub factors: Vec<f64>,
    /// The weight that one draw stands for.
    pub draw_weight: f64,
    replace: bool,
}

impl Chances {
    /// `weights` are positive, and `draws` is the size of a sample if no unit is at the limit.
    pub fn new(weights: &[f64], draws: usize, replace: bool) -> Self {
        let (n_units, draws) = (weights.len() as f64, draws as f64);
        let (total, outlying) = total_without_outliers(weights);
        let most = if replace { MOST_DRAWS } else { MOST_CHANCE.max(draws / n_units) };
        let limit = outlying.min(total / draws * most);
        let expected = Vec::from_iter(weights.iter().map(|own| own.min(limit) / total * draws));
        Self {
            bounds: running_sums(expected.iter().copied()),
            expected,
            factors: weights.iter().map(|own| (own / limit).max(1.0)).collect(),
            draw_weight: total / n_units,
            replace,
        }
    }

    /// Visits the place of each unit that is drawn.
    pub fn draw(&self, key: Key, mut visit: impl FnMut(usize)) {
        let total = self.bounds[self.bounds.len() - 1];
        let draws = (total.round() as u64).max(1);
        if self.replace {
            return (0..draws).for_each(|draw| visit(place_of(key.uniform(draw), &self.bounds)));
        }
        // Evenly spaced points along the units in random order (Madow, 1949).
        let mut order = Vec::from_iter(0..self.expected.len());
        key.shuffle(&mut order);
        let bounds = running_sums(order.iter().map(|&place| self.expected[place]));
        let (start, mut last) = (key.uniform(u64::MAX), None);
        for draw in 0..draws {
            let place = order[place_of((start + draw as f64) / draws as f64, &bounds)];
            if last.replace(place) != Some(place) {
                visit(place);
            }
        }
    }

    /// The share of the samples that lack a unit.
    pub fn of_being_left_out(&self, place: usize) -> f64 {
        if self.replace { exp(-self.expected[place]) } else { 1.0 - self.expected[place] }
    }
}

/// The total draws of `count` observations, each of which is drawn `rate` times on average.
pub fn draws_of_many(count: f64, rate: f64, replace: bool, key: Key) -> f64 {
    let simulated = count.min(MOST_SIMULATED);
    let drawn = if replace {
        // A Poisson number, by Knuth's method.
        let (floor, mut product) = (exp(-simulated * rate), 1.0);
        let goes_on = |&at: &u64| {
            product *= key.uniform(at);
            product > floor
        };
        (0..).take_while(goes_on).count()
    } else {
        (0..simulated as u64).filter(|&at| key.uniform(at) < rate).count()
    };
    // This keeps the mean and the variance.
    let scale = (count / simulated).sqrt();
    drawn as f64 * scale + rate * (count - simulated * scale)
}

pub fn running_sums(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let add = |sum: &mut f64, value| {
        *sum += value;
        Some(*sum)
    };
    values.scan(0.0, add).collect()
}

/// The place of the value that spans this share of the way along some running sums.
pub fn place_of(share: f64, bounds: &[f64]) -> usize {
    let (inner, point) = (&bounds[..bounds.len() - 1], share * bounds[bounds.len() - 1]);
    inner.partition_point(|&bound| bound <= point)
}

/// The total of n weights once each is capped at 1/√n of that total, and the cap.
fn total_without_outliers(weights: &[f64]) -> (f64, f64) {
    let mut sorted = weights.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let (sums, parts) = (running_sums(sorted.iter().copied()), (sorted.len() as f64).sqrt());
    let mut cap = 0.0;
    for (n_capped, (heaviest, rest)) in sorted.iter().zip(sums).rev().enumerate() {
        cap = rest / (parts - n_capped as f64);
        if *heaviest <= cap {
            break;
        }
    }
    (cap * parts, cap)
}
