//! The training rows that have weight, as derived columns are fitted to them.

use std::ops::{Add, Range};
use std::sync::Arc;

use super::quantiles::Quantiles;
use crate::data::{Chunk, Derived, Examples, Statistic, Table, Targets};
use crate::error::Result;
use crate::kernels::math::exp;
use crate::loss::Link;
use crate::runtime::Workers;
use crate::runtime::random::Key;

pub const N_FOLDS: usize = 5;
const TASK_ROWS: u32 = 1 << 11;
/// With more classes or targets, only the commonest classes or the first targets get columns.
const MOST_RESPONSES: usize = 10;
/// The share of a numeric target that is clipped at each end, so that no outlier swamps a mean.
const TAIL: f64 = 0.001;
/// Columns hold 32-bit floats, which keep means apart only if their spread is in this range, and
/// is at least this share of their size.
const SPREADS: Range<f64> = 1e-20..1e20;
const FINEST_SHARE: f64 = 1e-4;
/// A category still counts as an id if one unit in this many repeats another's level.
const UNITS_FOR_A_SHARED: usize = 10;

/// Something to take the mean of: a target, or whether a row is of a class.
pub struct Response {
    pub statistic: Statistic,
    pub rule: ResponseRule,
    /// Each row's value times its weight. A mean is a sum of these over a sum of sizes.
    pub amounts: Vec<f64>,
    pub mean: f64,
}

/// How a row's amount follows from its target.
#[derive(Clone, Copy)]
pub struct ResponseRule {
    /// The class, or the position of the target.
    position: usize,
    /// A numeric target is clipped to these.
    bounds: [f64; 2],
    /// The mean and the spread, where float32 would merge the values unless they were standardised.
    standard: Option<[f64; 2]>,
}

impl ResponseRule {
    #[inline]
    fn value(self, examples: Examples<'_>, link: Link, row: usize) -> f64 {
        let value = match examples.targets {
            Targets::Classes(classes) => f64::from(usize::from(classes[row]) == self.position),
            Targets::Values(columns) => {
                let offsets = examples.offsets.filter(|_| link != Link::Log);
                let offset = offsets.map_or(0.0, |offsets| offsets.for_output(self.position)[row]);
                columns.column(self.position)[row] - offset
            }
        };
        value.max(self.bounds[0]).min(self.bounds[1])
    }

    #[inline]
    pub fn amount(self, examples: Examples<'_>, link: Link, row: usize) -> f64 {
        let amount = self.value(examples, link, row) * examples.weights.map_or(1.0, |all| all[row]);
        let standardised =
            |[mean, spread]: [f64; 2]| (amount - mean * size_of_row(examples, link, row)) / spread;
        self.standard.map_or(amount, standardised)
    }
}

/// Its weight, times its exposure under a log link.
#[inline]
pub fn size_of_row(examples: Examples<'_>, link: Link, row: usize) -> f64 {
    let weight = examples.weights.map_or(1.0, |weights| weights[row]);
    let offsets = examples.offsets.filter(|_| link == Link::Log);
    offsets.map_or(weight, |offsets| weight * exp(offsets.column(0)[row]))
}

impl Response {
    fn new(
        (statistic, position): (Statistic, usize),
        (examples, link): (Examples<'_>, Link),
        rows: &[u32],
        sizes: &[f64],
    ) -> Self {
        let of_rows =
            |each: &dyn Fn(usize) -> f64| Vec::from_iter(rows.iter().map(|&r| each(r as _)));
        let mut rule = ResponseRule { position, bounds: [f64::MIN, f64::MAX], standard: None };
        if let Targets::Values(_) = examples.targets {
            rule.bounds =
                Quantiles::of(&of_rows(&|row| rule.value(examples, link, row))).bounds(TAIL);
        }
        let amounts = of_rows(&|row| rule.amount(examples, link, row));
        let mean = amounts.iter().sum::<f64>() / sizes.iter().sum::<f64>();
        let distances = amounts.iter().zip(sizes).map(|(own, size)| (own / size - mean).abs());
        let spread = distances.sum::<f64>() / sizes.len() as f64;
        if !spread.is_normal() || SPREADS.contains(&spread) && spread >= FINEST_SHARE * mean.abs() {
            return Self { statistic, rule, amounts, mean };
        }
        rule.standard = Some([mean, spread]);
        Self {
            statistic,
            rule,
            amounts: of_rows(&|row| rule.amount(examples, link, row)),
            mean: 0.0,
        }
    }
}

/// Its lists have an entry for each of `rows`, and a row's place is its index there. A unit is a
/// row together with its copies.
pub struct TrainingView<'a> {
    pub(super) table: &'a Table,
    pub(super) rows: Vec<u32>,
    /// The weights, times the exposures under a log link.
    pub(super) sizes: Vec<f64>,
    pub(super) typical_size: f64,
    pub(super) responses: Vec<Response>,
    pub(super) has_every_response: bool,
    /// Whether the rows of each key may be a column.
    pub counts_rows: bool,
    is_clustered: bool,
    /// Each row's block, then the distinct blocks in order. A block is a cluster or else a unit,
    /// and stays in one fold.
    blocks: Option<(Vec<u32>, Vec<u32>)>,
    /// Each row's unit, as the place of its first row, where some rows are copies.
    units: Option<Vec<u32>>,
    /// Each row's time and its place among `rows`, in order of time.
    pub(super) timeline: Option<Vec<(u32, u32)>>,
}

impl<'a> TrainingView<'a> {
    pub fn new(examples: Examples<'a>, link: Link) -> Self {
        let Examples { table, weights, clusters, times, .. } = examples;
        let weight = |row: u32| weights.map_or(1.0, |weights| weights[row as usize]);
        let rows: Vec<u32> = (0..table.n_rows() as u32).filter(|&row| weight(row) > 0.0).collect();
        let sizes =
            Vec::from_iter(rows.iter().map(|&row| size_of_row(examples, link, row as usize)));
        let wanted = match examples.targets {
            Targets::Classes(classes) => commonest_first(&gather(classes, &rows)),
            Targets::Values(columns) if columns.n_columns() == 1 => vec![(Statistic::Mean, 0)],
            Targets::Values(columns) => (0..columns.n_columns()).map(mean_of).collect(),
        };
        let response = |&which| Response::new(which, (examples, link), &rows, &sizes);
        let responses = wanted.iter().take(MOST_RESPONSES).map(response).collect();
        let timeline = times.map(|times| {
            let mut timeline: Vec<_> = gather(times, &rows).into_iter().zip(0..).collect();
            timeline.sort_unstable();
            timeline
        });
        let units = examples.units.map(|units| {
            let mut firsts = vec![u32::MAX; table.n_rows()];
            let first_of = |(&row, place): (&u32, u32)| {
                let first = &mut firsts[units[row as usize] as usize];
                *first = place.min(*first);
                *first
            };
            Vec::from_iter(rows.iter().zip(0..).map(first_of))
        });
        let blocks =
            clusters.map(|all| gather(all, &rows)).or_else(|| units.clone()).map(|blocks| {
                let mut distinct = blocks.clone();
                distinct.sort_unstable();
                distinct.dedup();
                (blocks, distinct)
            });
        let mut of_units = by_unit(units.as_deref(), sizes.clone());
        of_units.retain(|&size| size > 0.0);
        Self {
            typical_size: Quantiles::of(&of_units).quantile(0.5),
            units,
            responses,
            table,
            rows,
            sizes,
            has_every_response: wanted.len() <= MOST_RESPONSES,
            // A row of a new cluster or a later time would not find the counts that training saw.
            counts_rows: clusters.is_none() && times.is_none(),
            is_clustered: clusters.is_some(),
            blocks,
            timeline,
        }
    }

    pub(super) fn is_clustered(&self) -> bool {
        self.is_clustered
    }

    /// Whether a row is the first of its copies.
    pub(super) fn is_original(&self, place: usize) -> bool {
        self.units.as_ref().is_none_or(|units| units[place] as usize == place)
    }

    /// Gathers a value for each row of the table, and moves those of copies onto their first row.
    pub(super) fn merge_copies<T: Copy + Default + Add<Output = T>>(&self, all: &[T]) -> Vec<T> {
        by_unit(self.units.as_deref(), gather(all, &self.rows))
    }

    /// Whether a category is an id that was copied with its rows: nearly every level is one unit's.
    pub(super) fn is_copied_id(&self, feature: usize) -> bool {
        let n_levels = self.table.schema().features[feature].n_levels();
        let Some(n_levels) = n_levels.filter(|_| self.units.is_some()) else { return false };
        let (mut is_seen, mut n_units, mut n_shared) = (vec![false; n_levels], 0, 0);
        for (place, level) in self.values(feature).into_iter().enumerate() {
            if self.is_original(place) && !level.is_nan() {
                n_units += 1;
                n_shared += usize::from(std::mem::replace(&mut is_seen[level as usize], true));
            }
        }
        n_units > 0 && n_shared <= n_units / UNITS_FOR_A_SHARED
    }

    pub(super) fn values(&self, feature: usize) -> Vec<f64> {
        let mut all = vec![0.0; self.table.n_rows()];
        self.table.read(feature, 0, &mut all);
        gather(&all, &self.rows)
    }

    /// A random fold for each row, which is the same throughout a block.
    pub(super) fn folds(&self, key: Key) -> Vec<u8> {
        let Some((blocks, order)) = &self.blocks else {
            return (0..self.rows.len() as u64).map(|at| key.below(at, N_FOLDS) as u8).collect();
        };
        // Blocks take the folds in turn, as a few independent draws might all land in one fold.
        let mut folds = vec![0; order.last().map_or(0, |&last| last as usize + 1)];
        let mut draws = Vec::from_iter((0..).map(|at| key.bits(at)).zip(order));
        draws.sort_unstable();
        for (turn, (_, &block)) in draws.into_iter().enumerate() {
            folds[block as usize] = (turn % N_FOLDS) as u8;
        }
        gather(&folds, blocks)
    }

    /// With times and no clusters, folds that are consecutive periods. A model of many parameters
    /// would otherwise learn a row's target from the rows of the same day.
    pub(super) fn periods(&self) -> Option<Vec<u8>> {
        let timeline = self.timeline.as_ref().filter(|_| !self.is_clustered)?;
        let (mut folds, mut n_earlier) = (vec![0; timeline.len()], 0);
        for moment in timeline.chunk_by(|a, b| a.0 == b.0) {
            let fold = (2 * n_earlier + moment.len()) * N_FOLDS / (2 * timeline.len());
            moment.iter().for_each(|&(_, place)| folds[place as usize] = fold as u8);
            n_earlier += moment.len();
        }
        Some(folds)
    }

    /// The training rows' columns from an item whose first `n_scores` columns each come in a
    /// version for every fold. A row gets the version that was fitted without its fold.
    pub(super) fn out_of_fold_columns(
        &self,
        item: &Derived,
        n_scores: usize,
        folds: &[u8],
        workers: Workers,
    ) -> Result<Vec<Chunk>> {
        let width = item.width() - n_scores * (N_FOLDS - 1);
        let mut later_folds = folds;
        let tasks = self
            .rows
            .chunk_by(|a, b| a / TASK_ROWS == b / TASK_ROWS)
            .map(|rows| (rows, later_folds.split_off(..rows.len()).expect("each row has a fold")));
        let parts = workers.map(tasks, |(rows, folds)| {
            let (first, n_rows) = (rows[0], (rows[rows.len() - 1] - rows[0]) as usize + 1);
            let mut values = vec![0.0; item.width() * n_rows];
            item.compute(self.table, first as usize, &mut values);
            let of_column = |column: usize| {
                let value = |(&row, &fold): (&u32, &u8)| {
                    let version = match column < n_scores {
                        true => column * N_FOLDS + usize::from(fold),
                        false => column + n_scores * (N_FOLDS - 1),
                    };
                    values[version * n_rows + (row - first) as usize]
                };
                Vec::from_iter(rows.iter().zip(folds).map(value))
            };
            Ok(Vec::from_iter((0..width).map(of_column)))
        })?;
        let of_column = |column: usize| {
            let mut all = vec![0.0; self.table.n_rows()];
            let values = parts.iter().flat_map(|part| &part[column]);
            self.rows.iter().zip(values).for_each(|(&row, &value)| all[row as usize] = value);
            Chunk::owning(all)
        };
        Ok((0..width).map(of_column).collect())
    }

    /// A column of the table. The rows without weight are never trained on, and get zero.
    pub(super) fn column_of(&self, values: &[f32]) -> Chunk {
        let mut all = vec![0.0; self.table.n_rows()];
        self.rows.iter().zip(values).for_each(|(&row, &value)| all[row as usize] = value);
        Chunk::of_f32(Arc::new(all))
    }
}

/// Moves the amounts of copies to their first row.
fn by_unit<T: Copy + Default + Add<Output = T>>(
    units: Option<&[u32]>,
    mut amounts: Vec<T>,
) -> Vec<T> {
    for (place, &first) in units.unwrap_or_default().iter().enumerate() {
        let own = std::mem::take(&mut amounts[place]);
        amounts[first as usize] = amounts[first as usize] + own;
    }
    amounts
}

pub fn gather<T: Copy>(all: &[T], rows: &[u32]) -> Vec<T> {
    rows.iter().map(|&row| all[row as usize]).collect()
}

fn mean_of(position: usize) -> (Statistic, usize) {
    (Statistic::MeanOf(position as u32), position)
}

/// Of two classes, only the second.
fn commonest_first(classes: &[u16]) -> Vec<(Statistic, usize)> {
    let mut counts = vec![0; 1 + usize::from(classes.iter().copied().fold(1, u16::max))];
    classes.iter().for_each(|&class| counts[usize::from(class)] += 1);
    let mut chosen = Vec::from_iter(usize::from(counts.len() == 2)..counts.len());
    chosen.sort_by_key(|&class| std::cmp::Reverse(counts[class]));
    chosen.into_iter().map(mean_of).collect()
}
