//! Target statistics over any number of rows. The sums are integers, so they are the same however
//! the rows are divided into blocks or among workers.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;

use super::statistics::{Cells, PRIOR_ROWS};
use super::view::TrainingView;
use crate::data::{Derived, Lookup, Statistic, Table};
use crate::error::Result;
use crate::runtime::Peers;

/// A category is tallied whole while its levels times the slots are at most this many.
const MOST_SLOTS: usize = 1 << 22;
/// Otherwise, and in a cross, the keys are the sample's commonest. A rarer one says little.
const MOST_KEYS: usize = 1 << 16;

/// Each row is in one slot: a period of time, and a fold within it. Its statistics come from the
/// earlier periods, if there are several, and from the other folds, likewise.
#[derive(Clone, Copy)]
pub struct Slots {
    pub n_periods: usize,
    pub n_folds: usize,
}

impl Slots {
    pub fn count(self) -> usize {
        self.n_periods * self.n_folds
    }

    fn sees(self, own: usize, other: usize) -> bool {
        let Self { n_periods, n_folds } = self;
        (n_periods == 1 || other / n_folds < own / n_folds)
            && (n_folds == 1 || other % n_folds != own % n_folds)
    }
}

/// Some rows in fixed point. A row without weight has a size of zero.
pub struct Terms {
    /// Of shape (rows, 1 + responses): the size, then each response's excess over its mean.
    pub values: Vec<i64>,
    pub slots: Vec<u8>,
}

pub struct Tally {
    /// The statistics of the sample, which give the keys' form, the columns and the priors.
    sampled: Arc<Lookup>,
    /// The tallied keys in order, with the number of each. `None` if they are all the keys.
    listed: Option<(Vec<u64>, HashMap<u64, u32>)>,
    slots: Slots,
    n_responses: usize,
    /// Of shape (keys, slots, 1 + responses).
    sums: Vec<i64>,
    counts: Vec<u64>,
    /// Once the sums are complete: of shape (keys + 1, slots, responses), as each slot sees them.
    means: Vec<f32>,
}

impl Tally {
    pub fn new(view: &TrainingView<'_>, sampled: Arc<Lookup>, slots: Slots) -> Self {
        let space = sampled.space();
        let most = if space.parts().len() == 1 { MOST_SLOTS / slots.count() } else { MOST_KEYS };
        let listed = (space.size() > most as u64).then(|| {
            let Cells { of_rows, keys } = Cells::in_space(view, space);
            let mut counted = Vec::from_iter(keys.into_iter().map(|key| (Reverse(0), key)));
            of_rows.iter().for_each(|&cell| counted[cell as usize].0.0 += 1);
            counted.sort_unstable();
            let mut keys = Vec::from_iter(counted.iter().take(most).map(|&(_, key)| key));
            keys.sort_unstable();
            let numbers = keys.iter().copied().zip(0..).collect();
            (keys, numbers)
        });
        let n_keys = listed.as_ref().map_or(space.size() as usize, |(keys, _)| keys.len());
        let n_responses = view.responses.len();
        let sums = vec![0; n_keys * slots.count() * (1 + n_responses)];
        Self { sampled, listed, slots, n_responses, sums, counts: vec![0; n_keys], means: vec![] }
    }

    /// The number of each row's key, or one past the last if it is not tallied.
    fn cells(&self, table: &Table, rows: Range<usize>) -> impl Iterator<Item = usize> + use<> {
        let mut keys = vec![0; rows.len()];
        self.sampled.space().keys(table, rows.start, &mut keys);
        if let Some((listed, numbers)) = &self.listed {
            let number = |key: &u64| numbers.get(key).map_or(listed.len() as u64, |&at| at.into());
            keys.iter_mut().for_each(|key| *key = number(key));
        }
        keys.into_iter().map(|key| key as usize)
    }

    pub fn add(&mut self, table: &Table, rows: Range<usize>, terms: &Terms) {
        let width = 1 + self.n_responses;
        let rows = self.cells(table, rows).zip(terms.values.chunks_exact(width).zip(&terms.slots));
        for (cell, (values, &slot)) in rows {
            if cell < self.counts.len() && values[0] > 0 {
                let sums =
                    &mut self.sums[(cell * self.slots.count() + usize::from(slot)) * width..];
                sums.iter_mut().zip(values).for_each(|(sum, &term)| *sum = sum.wrapping_add(term));
                self.counts[cell] += 1;
            }
        }
    }

    /// The statistics of all the peers' rows, for new rows. `typical` is a typical row's size in
    /// fixed point, and `units` turns each response's excess over a size into a mean.
    pub fn finish(&mut self, typical: f64, units: &[f64], peers: Peers<'_>) -> Result<Derived> {
        let own = (std::mem::take(&mut self.sums), std::mem::take(&mut self.counts));
        let (sums, counts) = peers.merge(own, |(mut sums, mut counts), theirs| {
            sums.iter_mut().zip(theirs.0).for_each(|(sum, more)| *sum = sum.wrapping_add(more));
            counts.iter_mut().zip(theirs.1).for_each(|(count, more)| *count += more);
            (sums, counts)
        })?;
        let (width, n_slots, priors) =
            (1 + self.n_responses, self.slots.count(), self.sampled.default_row());
        let push_means = |out: &mut Vec<f32>, sums: &[i64], sees: &dyn Fn(usize) -> bool| {
            let total = |place: usize| {
                let seen = (0..n_slots).filter(|&slot| sees(slot));
                seen.fold(0i64, |sum, slot| sum.wrapping_add(sums[slot * width + place])) as f64
            };
            let size = total(0) + PRIOR_ROWS * typical;
            let mean =
                |at: usize| (f64::from(priors[at]) + units[at] * total(1 + at) / size) as f32;
            out.extend((0..self.n_responses).map(mean));
        };
        let (mut keys, mut values, mut means) = (Vec::new(), Vec::new(), Vec::new());
        let is_counted = self.sampled.statistics().last() == Some(&Statistic::Count);
        for (cell, sums) in sums.chunks_exact(n_slots * width).enumerate() {
            for own in 0..n_slots {
                push_means(&mut means, sums, &|other| self.slots.sees(own, other));
            }
            if counts[cell] > 0 {
                keys.push(self.listed.as_ref().map_or(cell as u64, |(keys, _)| keys[cell]));
                push_means(&mut values, sums, &|_| true);
                values.extend(is_counted.then_some(counts[cell] as f32));
            }
        }
        means.extend(priors[..self.n_responses].repeat(n_slots));
        (self.means, self.counts) = (means, counts);
        let (space, statistics) = (self.sampled.space().clone(), self.sampled.statistics().into());
        Ok(Derived::Lookup(Arc::new(Lookup::new(space, statistics, keys, values, priors)?)))
    }

    /// The columns of some training rows, in which no row sees its own slot.
    pub fn out_of_fold(&self, table: &Table, slots: &[u8]) -> Vec<Vec<f32>> {
        let mut columns = vec![Vec::with_capacity(slots.len()); self.sampled.width()];
        for (cell, &slot) in self.cells(table, 0..slots.len()).zip(slots) {
            let first = (cell * self.slots.count() + usize::from(slot)) * self.n_responses;
            let others = self.counts.get(cell).map_or(0, |count| count.saturating_sub(1));
            let values = self.means[first..][..self.n_responses].iter().copied();
            let values = values.chain([others as f32]);
            columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
        }
        columns
    }
}
