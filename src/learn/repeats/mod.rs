//! Tells the copies of one observation from separate observations that look alike.
//!
//! Rows with equal features form a cell, and those with equal targets too form a record. Where
//! cells are few, new rows will fall in the same ones, so their rows are separate observations, and
//! folds may divide them. Elsewhere equal rows come from a join, a resampling or a count of events,
//! and dividing them would reward a model for memorising. The rows that must stay together form a
//! unit.

mod chance;
mod ids;
mod numbering;
#[cfg(test)]
mod tests;

pub use ids::numeric_ids;
pub use numbering::hash_rows;

use self::numbering::{Numbering, bits_of};
use crate::data::{Examples, FloatColumns, Targets};
use crate::error::Result;
use crate::runtime::Workers;
use crate::runtime::random::Key;

/// In most tables so few features tell all rows apart, which spares reading the others.
const FIRST_FEATURES: usize = 8;
/// A target is discrete if two records have at least this chance of sharing its value.
const DISCRETE_CHANCE: f64 = 0.05;
/// With this many records for each cell, the rows of a cell cannot all be copies of one.
const MIXED_RECORDS: f64 = 1.25;
/// The share of repeated rows that may be an accident, where a rule asks for none.
const ACCIDENTS: f64 = 0.1;
/// A weight on a cell's only target is taken for the count behind a mean if it is this large.
const LEAST_COUNT_OF_A_MEAN: f64 = 10.0;
/// Shares of a larger total than this cannot be told from any other fractions.
const MOST_COUNT: f64 = 1e7;
/// The largest count that the smallest weight is tried as, when weights may be normalised counts.
const MOST_OF_THE_LEAST: u32 = 10_000;
/// Counts with a larger common divisor are more likely round numbers than copies.
const MOST_EVEN_COPIES: u32 = 10;

/// What the rows of one unit have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    /// Their features.
    Cell,
    /// Their features and their target.
    Record,
    /// Each row stands alone.
    Row,
}

pub struct Repeats {
    /// The grain of most of the repeated rows.
    pub grain: Grain,
    /// The features that were ignored, because they only number the rows.
    pub ids: Vec<usize>,
    /// Each row's unit, if any unit has several rows.
    pub units: Option<Vec<u32>>,
    /// The separate observations in each row, if any row's weight counts several.
    pub counts: Option<Vec<f64>>,
}

/// The rows that have weight, numbered by their features, and then by their targets too.
struct Cells {
    cells: Numbering,
    records: Numbering,
}

/// `ids` are the features that may only number the rows.
pub fn find(examples: Examples<'_>, ids: &[usize], workers: Workers) -> Result<Repeats> {
    let Examples { table, weights, .. } = examples;
    let weight = |row: u32| weights.map_or(1.0, |weights| weights[row as usize]);
    let rows = Vec::from_iter((0..table.n_rows() as u32).filter(|&row| weight(row) > 0.0));
    let outcomes = hash_outcomes(examples, &rows);
    let number = |features: &[usize]| -> Result<Cells> {
        let hashes = hash_rows(table, features, workers)?;
        // The same features at a later time are a new observation.
        let time = |row: u32| examples.times.map_or(0, |times| times[row as usize]);
        let key = |&row: &u32| Key::new(hashes[row as usize]).bits(time(row).into());
        let cells = Numbering::of(rows.iter().map(key));
        let records = if cells.len() == rows.len() { cells.clone() } else { cells.with(&outcomes) };
        Ok(Cells { cells, records })
    };

    let all = Vec::from_iter(0..table.n_features());
    let mut features = all.clone();
    features.retain(|feature| !ids.contains(feature));
    let mut found = number(&features[..features.len().min(FIRST_FEATURES)])?;
    let has_counts = rows.iter().any(|&row| weight(row) >= LEAST_COUNT_OF_A_MEAN);
    if features.len() > FIRST_FEATURES && (found.cells.len() < rows.len() || has_counts) {
        found = number(&features)?;
    }
    // Rows that differ in their targets as well as in their ids are no copies, unless they count
    // one cell's outcomes.
    let n_mixed = (found.records.len() - found.cells.len()) as f64;
    let are_separate = n_mixed > ACCIDENTS * (rows.len() - found.cells.len()) as f64;
    let mut ids = ids.to_vec();
    if !ids.is_empty() && (features.is_empty() || are_separate && weights.is_none()) {
        (found, features, ids) = (number(&all)?, all, Vec::new());
    }

    let Cells { cells, records } = &found;
    let is_mixed = records.len() as f64 >= MIXED_RECORDS * cells.len() as f64;
    let spread = |numbers: &mut dyn Iterator<Item = u32>| {
        // A row without weight is a unit of its own, and so is one that is given no number.
        let mut units = Vec::from_iter(0..table.n_rows() as u32);
        rows.iter().zip(numbers).for_each(|(&row, first)| units[row as usize] = first);
        units.iter().zip(0..).any(|(&unit, row)| unit != row).then_some(units)
    };
    if is_mixed && !is_discrete(examples, &found, &rows) {
        let units = spread(&mut records.firsts_of_items().map(|first| rows[first as usize]));
        return Ok(Repeats { grain: Grain::Record, ids, units, counts: None });
    }

    let counted = counts_in(rows.iter().map(|&row| weight(row)).collect(), records, is_mixed);
    let mut sizes = vec![0.0; cells.len()];
    for (at, &cell) in cells.numbers.iter().enumerate() {
        sizes[cell as usize] += counted.as_ref().map_or(1.0, |counts| counts[at]);
    }
    let firsts = Vec::from_iter(cells.firsts.iter().map(|&first| rows[first as usize]));
    let cell_counts = chance::CellCounts { firsts: &firsts, sizes: &sizes, is_mixed };
    let recurs = cell_counts.recurring(table, &features, counted.is_none(), workers)?;

    let recurs_at = |at: usize| recurs[cells.numbers[at] as usize];
    let mut originals = Vec::from_iter(0..rows.len() as u32);
    if is_mixed && counted.is_none() && recurs.contains(&true) {
        originals = even_copies(examples, records, &rows);
    }
    let first_of = |(at, first): (usize, u32)| {
        rows[if recurs_at(at) { originals[at] } else { first } as usize]
    };
    let units = spread(&mut cells.firsts_of_items().enumerate().map(first_of));
    let counts = counted.filter(|_| recurs.contains(&true)).map(|counted| {
        let mut counts = vec![1.0; table.n_rows()];
        for at in (0..rows.len()).filter(|&at| recurs_at(at)) {
            counts[rows[at] as usize] = counted[at];
        }
        counts
    });
    let votes = sizes.iter().zip(&recurs).map(|(size, &recurs)| match recurs {
        true => size - 1.0,
        false => 1.0 - size,
    });
    let grain = if votes.sum::<f64>() > 0.0 { Grain::Row } else { Grain::Cell };
    Ok(Repeats { grain, ids, units, counts })
}

/// A hash of each row's targets, exposure and offsets.
fn hash_outcomes(examples: Examples<'_>, rows: &[u32]) -> Vec<u64> {
    let mut hashes = hash_targets(examples, rows);
    for columns in [examples.exposure.map(Into::into), examples.offsets].into_iter().flatten() {
        mix_in(&mut hashes, columns, rows);
    }
    hashes
}

fn hash_targets(examples: Examples<'_>, rows: &[u32]) -> Vec<u64> {
    match examples.targets {
        Targets::Classes(classes) => rows.iter().map(|&row| classes[row as usize].into()).collect(),
        Targets::Values(values) => {
            let mut hashes = vec![0; rows.len()];
            mix_in(&mut hashes, values, rows);
            hashes
        }
    }
}

fn mix_in(hashes: &mut [u64], columns: FloatColumns<'_>, rows: &[u32]) {
    for column in columns.iter() {
        for (hash, &row) in hashes.iter_mut().zip(rows) {
            *hash = Key::new(*hash).bits(bits_of(column[row as usize]));
        }
    }
}

/// For each row, the first of its copies among the separate observations of a cell.
///
/// Only copying makes every record's row count a multiple of the same small number.
fn even_copies(examples: Examples<'_>, records: &Numbering, rows: &[u32]) -> Vec<u32> {
    let (targets, sizes) = (targets_of(examples, records, rows), records.totals(|_| 1.0));
    let mut divisors = vec![0; targets.len()];
    for (&target, &size) in targets.numbers.iter().zip(&sizes) {
        let (divisor, mut rest) = (&mut divisors[target as usize], size as u32);
        while rest > 0 {
            (*divisor, rest) = (rest, *divisor % rest);
        }
    }
    // Each record's rows so far, and the first of its latest copies.
    let mut runs = vec![(0, 0); records.len()];
    let original = |(at, &record): (u32, &u32)| {
        let divisor = divisors[targets.numbers[record as usize] as usize];
        let (n_seen, first) = &mut runs[record as usize];
        if divisor > MOST_EVEN_COPIES || *n_seen % divisor == 0 {
            *first = at;
        }
        *n_seen += 1;
        *first
    };
    (0..).zip(&records.numbers).map(original).collect()
}

/// The records, numbered by their targets alone.
fn targets_of(examples: Examples<'_>, records: &Numbering, rows: &[u32]) -> Numbering {
    let firsts = Vec::from_iter(records.firsts.iter().map(|&first| rows[first as usize]));
    Numbering::of(hash_targets(examples, &firsts))
}

/// Whether separate observations often share a target, as classes, counts and rounded values do.
fn is_discrete(examples: Examples<'_>, Cells { cells, records }: &Cells, rows: &[u32]) -> bool {
    let Targets::Values(values) = examples.targets else { return true };
    let values = values.column(0);
    let sizes = targets_of(examples, records, rows).totals(|_| 1.0);
    let pairs = |count: f64| count * (count - 1.0);
    if sizes.into_iter().map(pairs).sum::<f64>() >= DISCRETE_CHANCE * pairs(records.len() as f64) {
        return true;
    }
    // Rounded values that fill their range are mostly one step from their neighbours in the cell.
    let of_record = |&at: &u32| (cells.numbers[at as usize], values[rows[at as usize] as usize]);
    let mut listed = Vec::from_iter(records.firsts.iter().map(of_record));
    listed.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let neighbours =
        listed.windows(2).filter(|pair| pair[0].0 == pair[1].0 && pair[0].1 < pair[1].1);
    let gaps = Vec::from_iter(neighbours.map(|pair| pair[1].1 - pair[0].1));
    let step = gaps.iter().copied().fold(f64::INFINITY, f64::min);
    2 * gaps.iter().filter(|&&gap| gap < 1.5 * step).count() > gaps.len().max(cells.len())
}

/// The observations in each row, if the table lists each record once and counts it by its weight.
fn counts_in(mut weights: Vec<f64>, records: &Numbering, is_mixed: bool) -> Option<Vec<f64>> {
    if weights.len() as f64 > (1.0 + ACCIDENTS) * records.len() as f64 {
        return None;
    }
    let are_whole = weights.iter().all(|weight| weight.fract() == 0.0);
    if !is_mixed {
        let n_large = weights.iter().filter(|&&weight| weight >= LEAST_COUNT_OF_A_MEAN).count();
        return (are_whole && 2 * n_large > weights.len()).then_some(weights);
    }
    if !are_whole {
        let unit = weight_of_one(&weights);
        weights.iter_mut().for_each(|weight| *weight = (*weight / unit).round().min(MOST_COUNT));
    }
    weights.iter().any(|&count| count > 1.0).then_some(weights)
}

/// The weight of one observation, if the weights are normalised counts: their greatest common
/// divisor, or else the least.
fn weight_of_one(weights: &[f64]) -> f64 {
    let least = weights.iter().copied().fold(f64::INFINITY, f64::min);
    let divides = |unit: &f64| {
        let is_whole = |count: f64| (count - count.round()).abs() < 1.0 / MOST_COUNT;
        weights.iter().all(|weight| weight / unit < MOST_COUNT && is_whole(weight / unit))
    };
    (1..=MOST_OF_THE_LEAST).map(|count| least / f64::from(count)).find(divides).unwrap_or(least)
}
