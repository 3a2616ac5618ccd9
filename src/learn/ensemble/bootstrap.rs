//! The rows that each member is trained on, as a hash of the seed and the member's number.

use serde::{Deserialize, Serialize};

use super::chances::{Chances, draws_of_many, place_of, running_sums};
use crate::error::{Error, Result};
use crate::runtime::random::Key;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sampling {
    pub seed: u64,
    /// The rows, or the groups, that a member draws.
    pub draws: usize,
    pub replace: bool,
    #[serde(default)]
    pub weighing: Weighing,
}

/// What weights do to a sample. A saved forest holds the variant's number, and draws its samples
/// again by it. The first two are found only in forests that an earlier version saved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Weighing {
    /// They multiply the counts of an even draw.
    Multiply,
    /// They are the chances of single rows, drawn with replacement.
    DrawWithoutLimit,
    /// They set the [`Chances`].
    #[default]
    Draw,
    /// The same, where each group is the copies of one observation. It weighs their total, and its
    /// rows share each of its draws.
    DrawCopies,
}

enum Lottery {
    Even,
    /// The running sums of the units' weights.
    WithoutLimit(Vec<f64>),
    Weighted(Chances),
}

pub struct Bootstrap {
    sampling: Sampling,
    n_rows: usize,
    groups: Option<Vec<u32>>,
    /// The rows of positive weight, or the groups that have one.
    units: Vec<u32>,
    lottery: Lottery,
    /// By row: what multiplies its count. `None` is 1 for all.
    factors: Option<Vec<f64>>,
    /// By row: the separate observations that its weight counts. The lottery draws the first of
    /// them, which also decides whether the row is out of bag.
    observations: Option<Vec<f64>>,
    draw_weight: f64,
}

impl Bootstrap {
    /// `groups` numbers each row's group, below `n_rows`.
    pub fn new(
        sampling: Sampling,
        n_rows: usize,
        weights: Option<&[f64]>,
        groups: Option<&[u32]>,
        observations: Option<&[f64]>,
    ) -> Result<Self> {
        let misfit = || Error::Value("the sampling does not fit the training rows".into());
        if [weights, observations].iter().flatten().any(|values| values.len() != n_rows)
            || groups.is_some_and(|groups| groups.len() != n_rows)
            || groups.into_iter().flatten().any(|&group| group as usize >= n_rows)
        {
            return Err(misfit());
        }
        let mut is_live = vec![false; n_rows];
        for row in (0..n_rows).filter(|&row| weights.is_none_or(|weights| weights[row] > 0.0)) {
            let unit = groups.map_or(row, |groups| groups[row] as usize);
            is_live[unit] = true;
        }
        let units: Vec<u32> = (0..n_rows as u32).filter(|&unit| is_live[unit as usize]).collect();
        let most_draws = if sampling.replace { n_rows } else { units.len() };
        if units.is_empty() || !(1..=most_draws).contains(&sampling.draws) {
            return Err(misfit());
        }
        let mut bootstrap = Self {
            sampling,
            n_rows,
            groups: groups.map(<[u32]>::to_vec),
            units,
            lottery: Lottery::Even,
            factors: None,
            observations: observations.map(<[f64]>::to_vec),
            draw_weight: 1.0,
        };
        if let Some(weights) = weights {
            bootstrap.weigh(weights);
        }
        Ok(bootstrap)
    }

    fn weigh(&mut self, weights: &[f64]) {
        let Sampling { draws, replace, weighing, .. } = self.sampling;
        let live = || weights.iter().copied().filter(|&weight| weight > 0.0);
        let heaviest = live().fold(0.0, f64::max);
        if weighing == Weighing::Multiply || self.takes_all() {
            self.factors = Some(weights.to_vec());
        } else if weighing == Weighing::DrawWithoutLimit {
            let own = self.units.iter().map(|&row| weights[row as usize]);
            self.lottery = Lottery::WithoutLimit(running_sums(own));
        } else if weighing == Weighing::DrawCopies {
            self.weigh_copies(weights);
        } else if live().all(|weight| weight == heaviest) {
            self.factors = Some(weights.iter().map(|weight| weight / heaviest).collect());
            self.draw_weight = heaviest;
        } else {
            // A group weighs the mean of its rows, as an even draw also ignores its size.
            let (mut sums, mut sizes) = (vec![0.0; self.n_rows], vec![0.0; self.n_rows]);
            for (row, &weight) in weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0) {
                sums[self.unit_of(row)] += weight;
                sizes[self.unit_of(row)] += 1.0;
            }
            let mean = |unit: usize| sums[unit] / sizes[unit];
            let means = Vec::from_iter(self.units.iter().map(|&unit| mean(unit as usize)));
            let chances = Chances::new(&means, draws, replace);
            let own = self.by_row(chances.factors.iter().copied());
            let factor = |row: usize| match weights[row] {
                0.0 => 0.0,
                weight => own[row] * (weight / mean(self.unit_of(row))),
            };
            self.factors = Some((0..self.n_rows).map(factor).collect());
            self.draw_weight = chances.draw_weight;
            self.lottery = Lottery::Weighted(chances);
        }
    }

    fn weigh_copies(&mut self, weights: &[f64]) {
        let of_one = |row: usize| weights[row] / self.observations.as_ref().map_or(1.0, |n| n[row]);
        let mut sums = vec![0.0; self.n_rows];
        (0..self.n_rows).for_each(|row| sums[self.unit_of(row)] += of_one(row));
        let totals = Vec::from_iter(self.units.iter().map(|&unit| sums[unit as usize]));
        let chances = Chances::new(&totals, self.sampling.draws, self.sampling.replace);
        let own = self.by_row(chances.factors.iter().copied());
        let factor = |row: usize| match of_one(row) {
            0.0 => 0.0,
            weight => own[row] * (weight / sums[self.unit_of(row)]),
        };
        self.factors = Some((0..self.n_rows).map(factor).collect());
        self.draw_weight = chances.draw_weight;
        if totals.iter().any(|&total| total != totals[0]) {
            self.lottery = Lottery::Weighted(chances);
        }
    }

    fn unit_of(&self, row: usize) -> usize {
        self.groups.as_ref().map_or(row, |groups| groups[row] as usize)
    }

    /// Gives each row its unit's value, from values in the order of `units`.
    fn by_row<T: Copy + Default>(&self, values: impl Iterator<Item = T>) -> Vec<T> {
        let mut by_unit = vec![T::default(); self.n_rows];
        self.units.iter().zip(values).for_each(|(&unit, value)| by_unit[unit as usize] = value);
        let Some(groups) = &self.groups else { return by_unit };
        groups.iter().map(|&group| by_unit[group as usize]).collect()
    }

    /// The sample weight that each 1 of [`Self::weights`] stands for.
    pub fn draw_weight(&self) -> f64 {
        self.draw_weight
    }

    /// Whether every member gets every row, once.
    pub fn takes_all(&self) -> bool {
        !self.sampling.replace && self.sampling.draws == self.units.len()
    }

    fn key(&self, member: usize, purpose: u64) -> Key {
        Key::new(self.sampling.seed).child(member as u64).child(purpose)
    }

    /// For a member's own draws, which are independent of those of its rows.
    pub fn member_key(&self, member: usize) -> Key {
        self.key(member, 1)
    }

    /// For shuffling a member's out-of-bag rows.
    pub fn shuffle_key(&self, member: usize) -> Key {
        self.key(member, 2)
    }

    /// How often each row, or its group, is drawn. A row of count 0 is out of bag.
    fn counts(&self, member: usize) -> Vec<u32> {
        let Sampling { draws, replace, .. } = self.sampling;
        let key = self.key(member, 0);
        let mut counts = vec![0; self.units.len()];
        let mut take = |place: usize| counts[place] += 1;
        match &self.lottery {
            Lottery::Weighted(chances) => chances.draw(key, take),
            Lottery::WithoutLimit(bounds) => {
                (0..draws as u64).for_each(|draw| take(place_of(key.uniform(draw), bounds)));
            }
            Lottery::Even if replace => {
                (0..draws as u64).for_each(|draw| take(key.below(draw, self.units.len())));
            }
            Lottery::Even => {
                // Selection sampling (Knuth's Algorithm S).
                let mut wanted = draws;
                for (place, count) in counts.iter_mut().enumerate() {
                    let is_drawn = key.below(place as u64, self.units.len() - place) < wanted;
                    *count = u32::from(is_drawn);
                    wanted -= usize::from(is_drawn);
                }
            }
        }
        self.by_row(counts.into_iter())
    }

    /// Each row's weight in a member.
    pub fn weights(&self, member: usize) -> Vec<f64> {
        let mut weights = Vec::from_iter(self.counts(member).into_iter().map(f64::from));
        if let Some(observations) = &self.observations {
            let (key, rates) = (self.key(member, 4), self.expected_draws());
            for (row, &count) in observations.iter().enumerate().filter(|(_, count)| **count > 1.0)
            {
                let key = key.child(row as u64);
                weights[row] += draws_of_many(count - 1.0, rates[row], self.sampling.replace, key);
            }
        }
        for (weight, factor) in weights.iter_mut().zip(self.factors.iter().flatten()) {
            *weight *= factor;
        }
        if let (Lottery::Weighted(_), Some(_), Weighing::Draw) =
            (&self.lottery, &self.groups, self.sampling.weighing)
        {
            // A full tree isolates a row however light it is, so a group's light rows are thinned.
            let key = self.key(member, 3);
            for (row, weight) in (0..).zip(&mut weights).filter(|(_, weight)| **weight < 1.0) {
                *weight = f64::from(key.uniform(row) < *weight);
            }
        }
        weights
    }

    /// By row: how often the lottery draws it into a sample, on average.
    fn expected_draws(&self) -> Vec<f64> {
        match &self.lottery {
            Lottery::Weighted(chances) => self.by_row(chances.expected.iter().copied()),
            _ => vec![self.sampling.draws as f64 / self.units.len() as f64; self.n_rows],
        }
    }

    /// By row: the share of the members that leave it out, if weights make those differ.
    pub fn shares_out_of_bag(&self) -> Option<Vec<f64>> {
        let Lottery::Weighted(chances) = &self.lottery else { return None };
        Some(self.by_row((0..self.units.len()).map(|place| chances.of_being_left_out(place))))
    }

    pub fn out_of_bag(&self, member: usize) -> Vec<u32> {
        let rows = (0..).zip(self.counts(member));
        rows.filter_map(|(row, count)| (count == 0).then_some(row)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_are_even_and_pass_over_rows_of_no_weight() {
        let weights = [1.0, 0.0, 9.0, 1.0, 1.0];
        for replace in [true, false] {
            let sampling = Sampling { seed: 3, draws: 2, replace, weighing: Weighing::Multiply };
            let bootstrap = Bootstrap::new(sampling, 5, Some(&weights), None, None).unwrap();
            let mut totals = [0; 5];
            for counts in (0..4000).map(|member| bootstrap.counts(member)) {
                assert_eq!(counts.iter().sum::<u32>(), 2);
                assert!(replace || !counts.contains(&2));
                totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
            }
            assert_eq!(totals[1], 0);
            assert!([0, 2, 3, 4].iter().all(|&row| totals[row].abs_diff(2000) < 150));
        }
    }

    #[test]
    fn weights_are_kept_on_average_and_every_row_is_left_out_at_times() {
        let weights = Vec::from_iter((0..40).map(|row| [0.5, 1.0, 0.0, 2.0, 30.0][row % 5]));
        let weights = [&weights[..], &[1e9]].concat();
        let pairs = Vec::from_iter((0..41).map(|row| row / 2));
        for (replace, groups) in [(true, None), (false, None), (true, Some(&pairs[..]))] {
            let sampling = Sampling { seed: 1, draws: 20, replace, weighing: Weighing::Draw };
            let bootstrap = Bootstrap::new(sampling, 41, Some(&weights), groups, None).unwrap();
            let (mut totals, mut left_out) = ([0.0; 41], [0; 41]);
            for member in 0..20_000 {
                totals.iter_mut().zip(bootstrap.weights(member)).for_each(|(sum, own)| *sum += own);
                bootstrap.out_of_bag(member).iter().for_each(|&row| left_out[row as usize] += 1);
            }
            for (total, weight) in totals.iter().zip(&weights) {
                assert!((total / totals[40] * 1e9 - weight).abs() <= 0.15 * weight);
            }
            assert!(left_out.iter().all(|&count| count > 400));
        }
    }

    #[test]
    fn a_group_is_drawn_whole() {
        let sampling = Sampling { seed: 0, draws: 3, replace: true, weighing: Weighing::Draw };
        let bootstrap = Bootstrap::new(sampling, 5, None, Some(&[2, 0, 2, 1, 0]), None).unwrap();
        for counts in (0..50).map(|member| bootstrap.counts(member)) {
            assert_eq!((counts[0], counts[1]), (counts[2], counts[4]));
            assert_eq!(counts[0] + counts[1] + counts[3], 3);
        }
    }
}
