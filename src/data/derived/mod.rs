//! Columns computed from the user's features, and never from each other.
//!
//! A list of items numbers its columns in order, after the features: in a tree, feature
//! `schema.features.len() + i` is derived column `i`. A value depends on its own row alone, and has
//! the same bits at every instruction set.

mod background;
pub mod calendar;
mod deriver;
mod keys;
mod lookup;
mod names;
#[cfg(test)]
mod tests;
pub mod text;

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use background::Background;
pub use deriver::{DerivedTile, Deriver};
pub use keys::{KeyPart, KeySpace};
pub use lookup::{Lookup, Statistic};

use crate::data::binning::tiles::{TILE_ROWS, spans};
use crate::data::{Chunk, FeatureKind, Origin, Schema, Table};
use crate::error::{Error, Result};
use crate::kernels::vectorised;
use crate::runtime::Workers;

const TASK_ROWS: usize = 8 * TILE_ROWS;

#[derive(Clone, Debug, PartialEq)]
pub enum Derived {
    /// The first feature over the second, in which −0 counts as 0: a sparse matrix drops the sign.
    Ratio(usize, usize, Background),
    Product(usize, usize, Background),
    /// The sum of the terms, in order.
    Linear(Vec<Term>, Background),
    Lookup(Arc<Lookup>),
    Text(Arc<text::TextColumns>),
    Calendar(usize, calendar::Part, calendar::Zone),
    /// The first feature less the second.
    Difference(usize, usize, Background),
}

/// `weight * (clamp(x, low, high) - centre)`, or zero where `x` is missing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    pub feature: usize,
    pub low: f64,
    pub high: f64,
    pub centre: f64,
    pub weight: f64,
}

impl Term {
    #[inline(always)]
    pub fn value(&self, x: f64) -> f64 {
        let raised = if x < self.low { self.low } else { x };
        let clamped = if raised > self.high { self.high } else { raised };
        let value = self.weight * (clamped - self.centre);
        if x.is_nan() { 0.0 } else { value }
    }

    /// The width of the range of its values.
    pub fn reach(&self) -> f64 {
        self.weight.abs() * (self.high - self.low)
    }
}

impl Derived {
    /// The number of columns that it gives.
    pub fn width(&self) -> usize {
        match self {
            Self::Lookup(lookup) => lookup.width(),
            Self::Text(text) => text.columns.len(),
            _ => 1,
        }
    }

    /// The number of columns that a list of items gives.
    pub fn total_width(items: &[Self]) -> usize {
        items.iter().map(Self::width).sum()
    }

    /// For each column of a list, its item and its place among that item's columns.
    pub fn columns(items: &[Self]) -> impl Iterator<Item = (&Self, usize)> {
        items.iter().flat_map(|item| (0..item.width()).map(move |place| (item, place)))
    }

    /// Each item of a list, with the numbers that trees give its columns.
    pub fn numbered(
        items: &[Self],
        n_features: usize,
    ) -> impl Iterator<Item = (&Self, Range<usize>)> {
        let mut end = n_features;
        items.iter().map(move |item| {
            end += item.width();
            (item, end - item.width()..end)
        })
    }

    /// The features that it reads, in increasing order and once each.
    pub fn sources(&self) -> Vec<usize> {
        let mut sources = match self {
            Self::Ratio(a, b, _) | Self::Product(a, b, _) | Self::Difference(a, b, _) => {
                vec![*a, *b]
            }
            Self::Calendar(feature, ..) => vec![*feature],
            Self::Linear(terms, _) => terms.iter().map(|term| term.feature).collect(),
            Self::Lookup(lookup) => lookup.space().parts().iter().map(KeyPart::feature).collect(),
            Self::Text(text) => vec![text.feature],
        };
        sources.sort_unstable();
        sources.dedup();
        sources
    }

    /// The rough cost for one row, in units of one split of a tree walk.
    pub fn cost(&self) -> usize {
        match self {
            Self::Ratio(..) | Self::Product(..) | Self::Difference(..) => 2,
            Self::Calendar(..) => 20,
            Self::Linear(terms, _) => terms.len(),
            Self::Lookup(lookup) => 4 * lookup.space().parts().len() + lookup.width(),
            Self::Text(_) => 1000,
        }
    }

    /// Whether it can be computed from a table with this schema.
    pub fn check(&self, schema: &Schema) -> Result<()> {
        let sources = self.sources();
        require(!sources.is_empty(), "it has no terms")?;
        let are_known = sources.iter().all(|&source| source < schema.features.len());
        require(are_known, "it reads a feature that the model lacks")?;
        if let Self::Lookup(lookup) = self {
            let suits = |part: &KeyPart| part.suits(&schema.features[part.feature()]);
            let all_suit = lookup.space().parts().iter().all(suits);
            return require(all_suit, "a part of its key does not match its feature");
        }
        if let Self::Text(text) = self {
            let is_text = schema.features[text.feature].origin == Origin::FreeText;
            return require(is_text, "it reads words from a feature that is not text")
                .and(text.check());
        }
        if let Self::Calendar(feature, ..) = self {
            let is_date = schema.features[*feature].kind == FeatureKind::Datetime;
            return require(is_date, "it reads the calendar of a feature that is not a date");
        }
        let is_number = |&source: &usize| schema.features[source].n_levels().is_none();
        require(sources.iter().all(is_number), "it does arithmetic on a category")?;
        let Self::Linear(terms, _) = self else { return Ok(()) };
        terms.iter().try_for_each(|&Term { low, high, centre, weight, .. }| {
            let are_finite = [low, high, centre, weight].iter().all(|number| number.is_finite());
            require(are_finite, "a term holds a number that is not finite")?;
            require(low <= high, "a term's bounds are out of order")
        })
    }

    /// Only its columns at some increasing places, of which there is at least one.
    pub fn select(&self, places: &[usize]) -> Self {
        let drops_some = places.len() < self.width();
        match self {
            Self::Lookup(lookup) if drops_some => Self::Lookup(Arc::new(lookup.select(places))),
            Self::Text(text) if drops_some => Self::Text(Arc::new(text.select(places))),
            _ => self.clone(),
        }
    }

    /// Its columns for every row of a table.
    pub fn columns_of(&self, table: &Table, workers: Workers) -> Result<Vec<Chunk>> {
        // A lookup table holds 32-bit floats, so half the memory loses nothing.
        let chunk = |values: Vec<f64>| match self {
            Self::Lookup(_) => Chunk::of_f32(Arc::new(values.iter().map(|&x| x as f32).collect())),
            _ => Chunk::owning(values),
        };
        Ok(self.values_of(table, workers)?.into_iter().map(chunk).collect())
    }

    /// The same as plain vectors.
    pub fn values_of(&self, table: &Table, workers: Workers) -> Result<Vec<Vec<f64>>> {
        let (n_rows, width) = (table.n_rows(), self.width());
        let zeros = |_| bytemuck::try_zeroed_vec(n_rows);
        let columns = (0..width).map(zeros).collect::<std::result::Result<Vec<Vec<f64>>, _>>();
        let mut columns = columns.map_err(|()| Error::Memory("the derived columns".into()))?;
        let mut tasks = Vec::from_iter(spans(0..n_rows, TASK_ROWS).map(|rows| (rows, Vec::new())));
        for column in &mut columns {
            tasks
                .iter_mut()
                .zip(column.chunks_mut(TASK_ROWS))
                .for_each(|(task, own)| task.1.push(own));
        }
        workers.map(tasks, |(rows, columns)| {
            let mut values = vec![0.0; width * rows.len()];
            self.compute(table, rows.start, &mut values);
            let pairs = columns.into_iter().zip(values.chunks_exact(rows.len()));
            pairs.for_each(|(column, values)| column.copy_from_slice(values));
            Ok(())
        })?;
        Ok(columns)
    }

    /// Fills `out`, of shape (width, rows), with its columns from `first_row` on.
    pub fn compute(&self, table: &Table, first_row: usize, out: &mut [f64]) {
        let (first, n_rows) = (table.n_features(), out.len() / self.width());
        let deriver = Deriver::new(first, std::slice::from_ref(self), [first]);
        let mut tile = DerivedTile::default();
        for rows in spans(0..n_rows, TILE_ROWS) {
            deriver.fill(table, first_row + rows.start..first_row + rows.end, &mut tile);
            for (feature, column) in (first..).zip(out.chunks_exact_mut(n_rows)) {
                deriver.read(table, feature, &tile, &mut column[rows.clone()]);
            }
        }
    }

    /// Fills `out`, of shape (width, rows), from each source's values in those rows.
    pub fn evaluate<'a>(
        &self,
        (table, rows): (&Table, Range<usize>),
        source: impl Fn(usize) -> &'a [f64],
        keys: &mut Vec<u64>,
        out: &mut [f64],
    ) {
        match self {
            Self::Ratio(a, b, _) => {
                vectorised!(combine(source(*a), source(*b), out, |a, b| a / (b + 0.0)))
            }
            Self::Product(a, b, _) => {
                vectorised!(combine(source(*a), source(*b), out, |a, b| a * b))
            }
            Self::Difference(a, b, _) => {
                vectorised!(combine(source(*a), source(*b), out, |a, b| a - b))
            }
            Self::Calendar(feature, part, zone) => {
                out.iter_mut().zip(source(*feature)).for_each(|(slot, &x)| *slot = part.of(x, zone))
            }
            Self::Linear(terms, _) => vectorised!(sum_terms(terms, &source, out)),
            Self::Lookup(lookup) => {
                keys.resize(out.len() / lookup.width(), 0);
                lookup.space().keys_of(source, keys);
                lookup.look_up(keys, out);
            }
            Self::Text(text) => text.evaluate(table, rows, out),
        }
    }
}

impl Table {
    /// [`Table::extended`] by the columns of some items, computed for every row.
    pub fn with_derived(&self, derived: &[Derived], workers: Workers) -> Result<Self> {
        let columns = workers.map(derived, |item| item.columns_of(self, workers))?;
        Ok(self.extended(columns.concat()))
    }
}

#[inline(always)]
fn combine(a: &[f64], b: &[f64], out: &mut [f64], operation: impl Fn(f64, f64) -> f64) {
    for ((slot, &a), &b) in out.iter_mut().zip(a).zip(b) {
        *slot = operation(a, b);
    }
}

#[inline(always)]
fn sum_terms<'a>(terms: &[Term], source: impl Fn(usize) -> &'a [f64], out: &mut [f64]) {
    out.fill(0.0);
    for &term in terms {
        for (sum, &x) in out.iter_mut().zip(source(term.feature)) {
            *sum += term.value(x);
        }
    }
}

fn require(condition: bool, fault: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Value(fault.into())) }
}
