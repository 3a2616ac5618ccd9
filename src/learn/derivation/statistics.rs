//! Target statistics: the mean response for each combination of some features' values, pulled
//! toward the overall mean (Micci-Barreca, 2001).

use std::sync::Arc;

use hashbrown::HashMap;

use super::quantiles::Quantiles;
use super::view::{N_FOLDS, Response, TrainingView, gather};
use crate::data::{Chunk, Derived, KeyPart, KeySpace, Lookup, Statistic};
use crate::error::Result;

/// The typical rows that the overall mean counts for.
pub const PRIOR_ROWS: f64 = 2.0;
/// With more cells than this, a cell's number of rows is a column too.
const MOST_UNCOUNTED: usize = 64;
/// A number keeps its own values in a key if they are this few, or each has this many rows.
const FEW_VALUES: usize = 32;
const ROWS_OF_A_VALUE: usize = 64;
const BUCKETS: usize = 16;

/// Rows numbered by their keys, in order of first appearance.
pub struct Cells {
    pub of_rows: Vec<u32>,
    pub keys: Vec<u64>,
}

impl Cells {
    /// Every key is below `size`.
    pub fn new(keys: &[u64], size: u64) -> Self {
        let mut distinct = Vec::new();
        let mut number = |slot: &mut u32, key: u64| {
            if *slot == 0 {
                distinct.push(key);
                *slot = distinct.len() as u32;
            }
            *slot - 1
        };
        let of_rows = if size <= 8 * keys.len() as u64 {
            let mut slots = vec![0; size as usize];
            keys.iter().map(|&key| number(&mut slots[key as usize], key)).collect()
        } else {
            let mut slots = HashMap::with_capacity(keys.len() / 4);
            keys.iter().map(|&key| number(slots.entry(key).or_default(), key)).collect()
        };
        Self { of_rows, keys: distinct }
    }

    pub fn of_part(view: &TrainingView<'_>, part: KeyPart) -> Result<Self> {
        Ok(Self::in_space(view, &KeySpace::new(vec![part])?))
    }

    pub fn in_space(view: &TrainingView<'_>, space: &KeySpace) -> Self {
        let mut keys = vec![0; view.table.n_rows()];
        space.keys(view.table, 0, &mut keys);
        Self::new(&gather(&keys, &view.rows), space.size())
    }
}

/// A feature as part of a key, and whether each of its values gets a code of its own.
pub fn key_part(view: &TrainingView<'_>, feature: usize) -> (KeyPart, bool) {
    if let Some(n_levels) = view.table.schema().features[feature].n_levels() {
        return (KeyPart::Levels { feature, n_levels: n_levels as u32 }, true);
    }
    let quantiles = Quantiles::of(&view.values(feature));
    let distinct = quantiles.distinct();
    let is_discrete = distinct.len() <= FEW_VALUES.max(quantiles.len() / ROWS_OF_A_VALUE);
    let between = |pair: &[f64]| pair[0].midpoint(pair[1]).max(pair[0].next_up());
    let edges = if is_discrete {
        distinct.windows(2).map(between).collect()
    } else {
        quantiles.edges(BUCKETS)
    };
    (KeyPart::Buckets { feature, edges }, is_discrete)
}

pub struct TargetStatistics<'a> {
    view: &'a TrainingView<'a>,
    space: KeySpace,
    cells: Cells,
    /// The rows of each cell, if they are a column.
    counts: Option<Vec<f32>>,
    /// That column for the training rows. It has no folds, so all members share it.
    others: Option<Chunk>,
}

/// The weighted sum of a response, and the sum of the rows' sizes.
type Sums = [f64; 2];

impl<'a> TargetStatistics<'a> {
    pub fn new(view: &'a TrainingView<'a>, features: &[usize]) -> Result<Self> {
        let space = KeySpace::new(features.iter().map(|&at| key_part(view, at).0).collect())?;
        let cells = Cells::in_space(view, &space);
        let is_counted = cells.keys.len() > MOST_UNCOUNTED && view.counts_rows;
        let counts = is_counted.then(|| {
            let mut counts = vec![0u32; cells.keys.len()];
            for (place, &cell) in cells.of_rows.iter().enumerate() {
                counts[cell as usize] += u32::from(view.is_original(place));
            }
            counts.into_iter().map(|count| count as f32).collect()
        });
        let others = counts.as_ref().map(|counts: &Vec<f32>| {
            let others = cells.of_rows.iter().map(|&cell| counts[cell as usize] - 1.0);
            view.column_of(&Vec::from_iter(others))
        });
        Ok(Self { view, space, cells, counts, others })
    }

    fn mean(&self, response: &Response, [amount, size]: Sums) -> f32 {
        let prior = PRIOR_ROWS * self.view.typical_size;
        ((amount + prior * response.mean) / (size + prior)) as f32
    }

    fn add(&self, sums: &mut Sums, response: &Response, row: usize) {
        *sums = [sums[0] + response.amounts[row], sums[1] + self.view.sizes[row]];
    }

    /// The statistics of all the rows, for new ones.
    pub fn lookup(self) -> Result<Derived> {
        let (Cells { of_rows, keys }, responses) = (&self.cells, &self.view.responses);
        let means = |response: &Response| {
            let mut sums = vec![Sums::default(); keys.len()];
            for (row, &cell) in of_rows.iter().enumerate() {
                self.add(&mut sums[cell as usize], response, row);
            }
            sums.into_iter().map(|sums| self.mean(response, sums)).collect()
        };
        let columns: Vec<Vec<f32>> =
            responses.iter().map(means).chain(self.counts.clone()).collect();
        let of_response = |each: &Response| (each.statistic, self.mean(each, Sums::default()));
        let count = self.counts.as_ref().map(|_| (Statistic::Count, 0.0));
        let (statistics, default): (_, Vec<f32>) =
            responses.iter().map(of_response).chain(count).unzip();

        let mut order: Vec<u32> = (0..keys.len() as u32).collect();
        order.sort_unstable_by_key(|&cell| keys[cell as usize]);
        let of_cell = |&cell: &u32| columns.iter().map(move |column| column[cell as usize]);
        let values = order.iter().flat_map(of_cell).collect();
        let lookup = Lookup::new(self.space, statistics, gather(keys, &order), values, &default)?;
        Ok(Derived::Lookup(Arc::new(lookup)))
    }

    /// The columns of the training rows, in which no row sees itself.
    pub fn out_of_fold(&self, folds: &[u8]) -> Vec<Chunk> {
        let means = self.view.responses.iter().map(|response| self.means(response, folds));
        means.map(|values| self.view.column_of(&values)).chain(self.others.clone()).collect()
    }

    fn means(&self, response: &Response, folds: &[u8]) -> Vec<f32> {
        let own = |row: usize| [response.amounts[row], self.view.sizes[row]];
        self.view.out_of_fold(&self.cells, folds, own, |_, sums| self.mean(response, sums))
    }
}

impl TrainingView<'_> {
    /// A `value` for each row, from the sums of its cell's rows in the other folds. With times they
    /// are the earlier rows, and folds then serve only to leave out the row's cluster.
    pub(super) fn out_of_fold<const N: usize>(
        &self,
        cells: &Cells,
        folds: &[u8],
        own: impl Fn(usize) -> [f64; N],
        value: impl Fn(usize, [f64; N]) -> f32,
    ) -> Vec<f32> {
        let sees_own_fold = self.timeline.is_some() && !self.is_clustered();
        let (mut sums, cells) = (vec![[[0.0; N]; N_FOLDS]; cells.keys.len()], &cells.of_rows);
        let add = |a: [f64; N], b: &[f64; N]| std::array::from_fn(|at| a[at] + b[at]);
        let take_in = |sums: &mut [[[f64; N]; N_FOLDS]], row: usize| {
            let sum = &mut sums[cells[row] as usize][usize::from(folds[row])];
            *sum = add(*sum, &own(row));
        };
        let seen_by = |sums: &[[[f64; N]; N_FOLDS]], row: usize| {
            let mut of_folds = sums[cells[row] as usize];
            if !sees_own_fold {
                of_folds[usize::from(folds[row])] = [0.0; N];
            }
            value(row, of_folds.iter().fold([0.0; N], add))
        };
        let Some(timeline) = &self.timeline else {
            (0..cells.len()).for_each(|row| take_in(&mut sums, row));
            return (0..cells.len()).map(|row| seen_by(&sums, row)).collect();
        };
        let mut values = vec![0.0; cells.len()];
        for moment in timeline.chunk_by(|a, b| a.0 == b.0) {
            let rows = moment.iter().map(|&(_, row)| row as usize);
            rows.clone().for_each(|row| values[row] = seen_by(&sums, row));
            rows.for_each(|row| take_in(&mut sums, row));
        }
        values
    }
}
