//! The rows that each member is trained on, as a hash of the seed and the member's number.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::runtime::random::Key;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sampling {
    pub seed: u64,
    /// The rows, or the groups, that a member draws.
    pub draws: usize,
    pub replace: bool,
    /// Whether weights set the rows' chances, and so do not multiply their counts. Only for rows
    /// that are drawn singly, with replacement.
    pub by_weight: bool,
}

pub struct Bootstrap {
    sampling: Sampling,
    n_rows: usize,
    groups: Option<Vec<u32>>,
    /// The rows of positive weight, or the groups that have one.
    units: Vec<u32>,
    /// The running sums of their weights, if those are their chances.
    bounds: Option<Vec<f64>>,
}

impl Bootstrap {
    /// `groups` numbers each row's group, below `n_rows`.
    pub fn new(
        sampling: Sampling,
        n_rows: usize,
        weights: Option<&[f64]>,
        groups: Option<&[u32]>,
    ) -> Result<Self> {
        let misfit = || Error::Value("the sampling does not fit the training rows".into());
        if weights.is_some_and(|weights| weights.len() != n_rows)
            || groups.is_some_and(|groups| groups.len() != n_rows)
        {
            return Err(misfit());
        }
        let mut is_live = vec![false; n_rows];
        for row in (0..n_rows).filter(|&row| weights.is_none_or(|weights| weights[row] > 0.0)) {
            let unit = groups.map_or(row, |groups| groups[row] as usize);
            *is_live.get_mut(unit).ok_or_else(misfit)? = true;
        }
        let units: Vec<u32> = (0..n_rows as u32).filter(|&unit| is_live[unit as usize]).collect();
        if !(1..=units.len()).contains(&sampling.draws) {
            return Err(misfit());
        }
        let bounds = weights.filter(|_| sampling.by_weight).map(|weights| {
            let add = |sum: &mut f64, &row: &u32| {
                *sum += weights[row as usize];
                Some(*sum)
            };
            units.iter().scan(0.0, add).collect()
        });
        Ok(Self { sampling, n_rows, groups: groups.map(<[u32]>::to_vec), units, bounds })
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
    pub fn counts(&self, member: usize) -> Vec<u32> {
        let Sampling { draws, replace, .. } = self.sampling;
        let key = self.key(member, 0);
        let mut counts = vec![0; self.n_rows];
        if replace {
            for draw in 0..draws as u64 {
                let place = match self.bounds.as_ref().and_then(|bounds| bounds.split_last()) {
                    None => key.below(draw, self.units.len()),
                    Some((total, inner)) => {
                        let point = key.uniform(draw) * total;
                        inner.partition_point(|&bound| bound <= point)
                    }
                };
                counts[self.units[place] as usize] += 1;
            }
        } else {
            // Selection sampling (Knuth's Algorithm S).
            let mut wanted = draws;
            for (place, &unit) in self.units.iter().enumerate() {
                let is_drawn = key.below(place as u64, self.units.len() - place) < wanted;
                counts[unit as usize] = u32::from(is_drawn);
                wanted -= usize::from(is_drawn);
            }
        }
        let Some(groups) = &self.groups else { return counts };
        groups.iter().map(|&group| counts.get(group as usize).copied().unwrap_or(0)).collect()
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
            let sampling = Sampling { seed: 3, draws: 2, replace, by_weight: false };
            let bootstrap = Bootstrap::new(sampling, 5, Some(&weights), None).unwrap();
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
    fn a_group_is_drawn_whole() {
        let sampling = Sampling { seed: 0, draws: 3, replace: true, by_weight: false };
        let bootstrap = Bootstrap::new(sampling, 5, None, Some(&[2, 0, 2, 1, 0])).unwrap();
        for counts in (0..50).map(|member| bootstrap.counts(member)) {
            assert_eq!((counts[0], counts[1]), (counts[2], counts[4]));
            assert_eq!(counts[0] + counts[1] + counts[3], 3);
        }
    }
}
