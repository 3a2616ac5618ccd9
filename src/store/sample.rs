//! Gathers a sample of rows into a table, with one value standing for each bin. It is the same
//! table whether they come from memory, from shards or from many workers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::RowSource;
use super::segment_rows::Rows;
use super::set::{Visit, blank_column, uncached};
use crate::data::{
    BinnedColumn, Binning, BlockOutcomes, Caps, Codes, FeatureBins, Shards, Table, Wanted,
};
use crate::error::Result;
use crate::runtime::random::Key;
use crate::runtime::{Monitor, Peers};

/// Which rows to gather.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Selection {
    /// Each row is drawn with this chance, by its number.
    pub share: f64,
    /// Rows beyond these caps are always gathered.
    pub caps: Caps,
    /// Only so many of the features are gathered.
    pub n_features: usize,
    /// For a table in memory. Shards are binned already.
    pub max_bin: usize,
}

pub struct Sample {
    /// Each value stands for its bin.
    pub table: Table,
    /// In increasing order. Only rows with weight are gathered.
    pub rows: Vec<u64>,
    /// Columns follow one another. A class is given as a number.
    pub targets: Vec<f64>,
    pub offsets: Vec<f64>,
    pub weights: Vec<f64>,
    /// For each feature, the width of its bins together if it holds only whole numbers, or else 0.
    pub whole_ranges: Vec<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Row {
    number: u64,
    codes: Vec<u16>,
    targets: Vec<f64>,
    offsets: Vec<f64>,
    weight: f64,
}

pub fn sample(
    source: RowSource<'_>,
    selection: &Selection,
    peers: Peers<'_>,
    monitor: &Monitor,
) -> Result<Sample> {
    let (binning, columns) = match source {
        RowSource::Memory(examples) => {
            let (table, weights) = (examples.table, examples.weights_for_bins());
            let binning = Binning::fit(table, weights, selection.max_bin, monitor)?;
            let columns = binning.encode(table, monitor)?;
            (binning, columns)
        }
        RowSource::Shards(shards) => (shards.binning().clone(), Vec::new()),
    };
    let (set, lanes) = uncached(source, columns);
    let features: Arc<[usize]> = (0..selection.n_features).collect();
    let take = |taken: &mut Vec<Row>, Visit { rows, .. }: Visit<'_>| {
        taken.extend((0..rows.n_rows).filter_map(|row| selection.take(&rows, row)));
        Ok(())
    };
    let own = set.pass(&lanes, monitor, &|_| Arc::clone(&features), &Vec::new, &take)?.concat();
    let mut rows = peers.merge(own, |a, b| [a, b].concat())?;
    rows.sort_unstable_by_key(|row| row.number);

    let schema = source.schema().truncated(features.len());
    let bins = &binning.features[..features.len()];
    let column = |(feature, bins): (usize, &FeatureBins)| {
        let values = values_of_codes(bins);
        rows.iter().map(|row| values[usize::from(row.codes[feature])]).collect()
    };
    let by_column = |of_row: fn(&Row) -> &[f64]| {
        let n_columns = rows.first().map_or(0, |row| of_row(row).len());
        (0..n_columns).flat_map(|at| rows.iter().map(move |row| of_row(row)[at])).collect()
    };
    Ok(Sample {
        table: Table::from_values(Arc::new(schema), bins.iter().enumerate().map(column).collect()),
        rows: rows.iter().map(|row| row.number).collect(),
        targets: by_column(|row| &row.targets),
        offsets: by_column(|row| &row.offsets),
        weights: rows.iter().map(|row| row.weight).collect(),
        whole_ranges: bins.iter().map(whole_range).collect(),
    })
}

/// One block of shards as a table in which each value stands for its bin, and its outcomes.
pub fn block_of(shards: &Shards, block: usize) -> Result<(Table, BlockOutcomes)> {
    let bins = &shards.binning().features;
    let (mut columns, mut outcomes) = (vec![blank_column(); bins.len()], BlockOutcomes::default());
    let wanted = Wanted { block, features: (0..bins.len()).collect(), outcomes: true };
    shards.scan(vec![wanted]).try_for_each(|read| read?.decode(&mut columns, &mut outcomes))?;
    let column = |(column, bins): (&BinnedColumn, &FeatureBins)| {
        let (values, rows) = (values_of_codes(bins), 0..shards.spans()[block].n_rows);
        rows.map(|row| values[usize::from(code_at(&column.codes, row))]).collect()
    };
    let columns = columns.iter().zip(bins).map(column).collect();
    Ok((Table::from_values(Arc::clone(shards.schema()), columns), outcomes))
}

fn code_at(codes: &Codes, row: usize) -> u16 {
    match codes {
        Codes::Byte(codes) => codes[row].into(),
        Codes::Wide(codes) => codes[row],
        Codes::Sparse(sparse) => {
            let place = sparse.rows.binary_search(&(row as u32));
            place.map_or(sparse.default, |at| sparse.codes[at])
        }
    }
}

impl Selection {
    fn take(&self, rows: &Rows<'_>, row: usize) -> Option<Row> {
        let (number, weight) = (rows.first_row + row as u64, rows.weight_of(row));
        let is_beyond = |(at, &[low, high]): (usize, &[f64; 2])| {
            !(low..=high).contains(&rows.targets.get(at, row))
        };
        let is_capped = self.caps.weight.is_some_and(|most| weight > most)
            || self.caps.targets.iter().enumerate().any(is_beyond);
        let is_taken = weight > 0.0 && (is_capped || Key::new(0).uniform(number) < self.share);
        let code = |feature: usize| code_at(&rows.columns[feature].codes, row);
        is_taken.then(|| Row {
            number,
            codes: (0..self.n_features).map(code).collect(),
            targets: (0..rows.targets.n_columns()).map(|at| rows.targets.get(at, row)).collect(),
            offsets: rows.offsets.iter().flat_map(|all| all.iter()).map(|own| own[row]).collect(),
            weight,
        })
    }
}

/// A value in each bin, and then a missing one.
fn values_of_codes(bins: &FeatureBins) -> Vec<f64> {
    let mut values = vec![f64::NAN; bins.n_bins() + 1];
    match bins {
        FeatureBins::Number { edges } => {
            values[0] = edges.first().map_or(0.0, |edge| edge.next_down());
            values[1..=edges.len()].copy_from_slice(edges);
        }
        FeatureBins::Category { bin_of_level, .. } => {
            let seen =
                (0..).zip(bin_of_level).filter(|&(_, &bin)| usize::from(bin) < bins.n_bins());
            seen.for_each(|(level, &bin)| values[usize::from(bin)] = f64::from(level));
        }
    }
    values
}

/// An edge lies midway between two values, so twice it is whole if they are.
fn whole_range(bins: &FeatureBins) -> f64 {
    match bins {
        FeatureBins::Number { edges } if edges.iter().all(|edge| (2.0 * edge).fract() == 0.0) => {
            edges.last().zip(edges.first()).map_or(0.0, |(last, first)| last - first)
        }
        _ => 0.0,
    }
}
