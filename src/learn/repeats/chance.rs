//! Decides which cells (sets of rows with equal features) will recur in new data, by how many equal
//! rows chance would give.
//!
//! Columns that go together, such as the indicators of one category or a store's attributes, are
//! joined into a factor. Chance then draws each factor's value by itself. Copies add rows but no
//! cells, so the number of draws that gives as many cells as the table has is an estimate of the
//! observations that the table really holds.

use hashbrown::HashSet;

use super::numbering::{Numbering, bits_of};
use crate::data::Table;
use crate::error::Result;
use crate::learn::ensemble::running_sums;
use crate::runtime::Workers;
use crate::runtime::random::Key;

/// A cell recurs if chance gives it this many observations.
const RECURRING_SIZE: f64 = 2.0;
/// With no more cells than this, most of them this large, every cell recurs.
const FEW_CELLS: usize = 64;
const LARGE_CELL: f64 = 20.0;
/// So it does if half the possible cells occur, with this many rows for each.
const FULL_CELL: f64 = 10.0;
/// Two columns go together if they show at most this share of their combinations. That is evidence
/// only while the combinations number at most the same share of the cells.
const JOINED_SHARE: f64 = 0.75;
/// With more factors or more varying columns than these, the possible cells are past counting.
const MOST_FACTORS: usize = 24;
const MOST_COLUMNS: usize = 512;
const MOST_DRAWS_FOR_A_CELL: usize = 10;

pub struct CellCounts<'a> {
    /// A row of each cell.
    pub firsts: &'a [u32],
    /// The observations in each cell, if none is a copy.
    pub sizes: &'a [f64],
    /// Whether the targets often differ within a cell.
    pub is_mixed: bool,
}

/// Numbers the cells by some of their columns.
struct Factor {
    values: Numbering,
    /// The share of the observations that have each value.
    shares: Vec<f64>,
}

impl CellCounts<'_> {
    /// Whether each cell will recur. `is_listed` says that each observation has a row of its own.
    pub fn recurring(
        &self,
        table: &Table,
        features: &[usize],
        is_listed: bool,
        workers: Workers,
    ) -> Result<Vec<bool>> {
        let (n_cells, total) = (self.sizes.len(), self.total());
        let all = |recurs: bool| Ok(vec![recurs; n_cells]);
        if total == n_cells as f64 {
            return all(false);
        }
        let n_large = self.sizes.iter().filter(|&&size| size >= LARGE_CELL.min(n_cells as f64));
        if n_cells <= FEW_CELLS && 2 * n_large.count() > n_cells && (is_listed || self.is_mixed) {
            return all(true);
        }
        let Some(factors) = self.factors(table, features, workers)? else { return all(false) };
        // Correlated columns fill their grid more slowly than independent ones would.
        let n_possible: f64 = factors.iter().map(|factor| factor.values.len() as f64).product();
        let is_full = 2.0 * n_cells as f64 >= n_possible && total >= FULL_CELL * n_cells as f64;
        if is_full && is_listed {
            return all(true);
        }
        let draws = self.draws_for_as_many_cells(&factors);
        let explains_most_repeats = 2.0 * (draws - n_cells as f64) >= total - n_cells as f64;
        let recurs =
            |cell| explains_most_repeats || draws * chance(&factors, cell) >= RECURRING_SIZE;
        Ok((0..n_cells).map(recurs).collect())
    }

    fn total(&self) -> f64 {
        self.sizes.iter().sum()
    }

    /// `None` as soon as it is plain that no cell recurs.
    fn factors(
        &self,
        table: &Table,
        features: &[usize],
        workers: Workers,
    ) -> Result<Option<Vec<Factor>>> {
        let (n_cells, total) = (self.sizes.len(), self.total());
        let most_values = JOINED_SHARE * n_cells as f64;
        let factor = |values: Numbering| Factor {
            shares: values.totals(|cell| self.sizes[cell] / total),
            values,
        };
        let is_empty = |&at: &usize| table.stored(at).is_some_and(|stored| stored.rows.is_empty());
        let (mut factors, mut column) = (Vec::<Factor>::new(), vec![0.0; table.n_rows()]);
        let mut n_varying = 0;
        for &feature in features.iter().filter(|at| !is_empty(at)) {
            workers.check()?;
            table.read_identity(feature, 0, &mut column);
            let own = Numbering::of(self.firsts.iter().map(|&row| bits_of(column[row as usize])));
            if own.len() == 1 {
                continue;
            }
            // A measurement that tells the cells apart has no reason to come again.
            let is_measurement = table.schema().features[feature].n_levels().is_none()
                || table.free_text(feature).is_some();
            if is_measurement && !self.is_mixed && own.len() as f64 > most_values {
                return Ok(None);
            }
            let joined =
                factors.iter().enumerate().rev().find_map(|(at, Factor { values, .. })| {
                    let both = values.with(&own.numbers);
                    let most =
                        most_values.min(JOINED_SHARE * values.len() as f64 * own.len() as f64);
                    (both.len() as f64 <= most).then_some((at, both))
                });
            match joined {
                Some((at, both)) => factors[at] = factor(both),
                None => factors.push(factor(own)),
            }
            n_varying += 1;
            // Further columns can only make a cell less likely.
            let is_likely = |cell| total * chance(&factors, cell) >= 1.0 / RECURRING_SIZE;
            let is_vast = factors.len() > MOST_FACTORS || n_varying > MOST_COLUMNS;
            if is_vast || !(0..n_cells).any(is_likely) {
                return Ok(None);
            }
        }
        Ok(Some(factors))
    }

    /// The draws that would give as many cells as the table has, or else all the observations.
    fn draws_for_as_many_cells(&self, factors: &[Factor]) -> f64 {
        let (n_cells, total) = (self.sizes.len(), self.total());
        let ends = |factor: &Factor| running_sums(factor.shares.iter().copied());
        let ends: Vec<_> = factors.iter().map(ends).collect();
        let draw = |index: u64| {
            ends.iter().zip(0..).fold(0, |hash, (ends, factor)| {
                let point = Key::new(factor).uniform(index);
                Key::new(hash).bits(ends.partition_point(|&end| end <= point) as u64)
            })
        };
        let mut seen = HashSet::with_capacity(n_cells);
        let most = total.min((MOST_DRAWS_FOR_A_CELL * n_cells) as f64) as u64;
        let enough = (1..=most).find(|&index| seen.insert(draw(index)) && seen.len() == n_cells);
        enough.map_or(total, |draws| draws as f64)
    }
}

/// The probability that one draw gives this cell.
fn chance(factors: &[Factor], cell: usize) -> f64 {
    factors.iter().map(|factor| factor.shares[factor.values.numbers[cell] as usize]).product()
}
