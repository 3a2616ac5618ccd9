//! The row store for data that fits in memory.

mod blocks;
mod histograms;
mod tree_rows;

use std::ops::{Add, Range};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use self::blocks::block_rows;
use self::tree_rows::{MemoryRows, Workspace};
use super::{Catalog, Examples, RowStore};
use crate::data::{BinnedColumn, Binning, PanelCodes, Panels, Table};
use crate::error::Result;
use crate::kernels::ExactSum;
use crate::kernels::math::{exponent, power_of_two};
use crate::loss::{Loss, Metric, TargetTotals, Targets};
use crate::runtime::Monitor;

/// Up to this many rows, a round's trees grow side by side. Beyond it one tree keeps every thread
/// busy, and a second would only add its own gradients to memory.
const SIDE_BY_SIDE_ROWS: usize = 1 << 19;
/// Whole weights are rounded as repeated rows would be, up to this total.
const MAX_REPEATS: f64 = (1 << 20) as f64;

/// The training rows, or an evaluation set.
struct BinnedSet<'a> {
    table: &'a Table,
    columns: Vec<BinnedColumn>,
    targets: Targets<'a>,
    weights: Option<&'a [f64]>,
    weight: f64,
    block_rows: usize,
}

impl<'a> BinnedSet<'a> {
    fn new(
        examples: Examples<'a>,
        binning: &Binning,
        monitor: &Monitor,
    ) -> Result<(Self, TargetTotals)> {
        let Examples { table, targets, weights } = examples;
        let columns = binning.encode(table, monitor)?;
        let mut set = Self {
            table,
            columns,
            targets,
            weights,
            weight: 0.0,
            block_rows: block_rows(table.n_rows()),
        };
        let totals = set
            .blocks()
            .map(|rows| TargetTotals::of(targets.slice(rows.clone()), set.weights_of(rows)));
        let totals = totals.reduce(TargetTotals::default, Add::add);
        set.weight = totals.weight();
        Ok((set, totals))
    }

    fn n_rows(&self) -> usize {
        self.targets.n_rows()
    }

    fn block(&self, index: usize) -> Range<usize> {
        index * self.block_rows..self.n_rows().min((index + 1) * self.block_rows)
    }

    fn blocks(&self) -> impl IndexedParallelIterator<Item = Range<usize>> {
        (0..self.n_rows().div_ceil(self.block_rows)).into_par_iter().map(|index| self.block(index))
    }

    fn weights_of(&self, rows: Range<usize>) -> Option<&'a [f64]> {
        self.weights.map(|weights| &weights[rows])
    }
}

/// What every tree reads and none changes.
struct Shared<'a> {
    loss: &'a dyn Loss,
    monitor: &'a Monitor,
    /// The training rows, then the evaluation sets.
    sets: Vec<BinnedSet<'a>>,
    panel_codes: PanelCodes,
    /// The training weights, if they are counts of repeated rows.
    repeats: Option<&'a [f64]>,
    /// The loss's negligible size, for a row of typical weight.
    negligible: f64,
    coupling: Vec<f64>,
    workspaces: Mutex<Vec<Workspace>>,
}

pub struct MemoryStore<'a> {
    shared: Shared<'a>,
    /// Shape (outputs, sets, rows).
    scores: Vec<Vec<Vec<f64>>>,
}

/// The geometric mean of the positive weights, to within a factor of four.
fn typical_weight(weights: &[f64]) -> f64 {
    let exponents = weights.iter().filter(|&&weight| weight > 0.0).map(|&weight| exponent(weight));
    let (sum, count) = exponents.fold((0, 0), |(sum, count), exponent| (sum + exponent, count + 1));
    power_of_two(sum.div_euclid(i64::max(count, 1)))
}

impl<'a> MemoryStore<'a> {
    pub fn new(
        training: Examples<'a>,
        evaluation: &[Examples<'a>],
        loss: &'a dyn Loss,
        max_bin: usize,
        monitor: &'a Monitor,
    ) -> Result<(Self, Catalog)> {
        let binning = Binning::fit(training.table, training.weights, max_bin, monitor)?;
        let (set, totals) = BinnedSet::new(training, &binning, monitor)?;
        let features = binning.features.iter().zip(&set.columns);
        let n_codes: Vec<usize> = features
            .map(|(bins, column)| bins.n_bins() + usize::from(column.has_missing))
            .collect();
        let panels = Panels::plan(&set.columns, &n_codes, set.n_rows());
        let are_counts = |weights: &&[f64]| {
            set.weight <= MAX_REPEATS && weights.iter().all(|weight| weight.fract() == 0.0)
        };
        let mut shared = Shared {
            loss,
            monitor,
            panel_codes: PanelCodes::new(&panels, &set.columns, set.n_rows(), monitor)?,
            repeats: set.weights.filter(are_counts),
            negligible: loss.negligible() * set.weights.map_or(1.0, typical_weight),
            coupling: vec![0.0; if loss.n_outputs() > 1 { set.n_rows() } else { 0 }],
            workspaces: Mutex::default(),
            sets: vec![set],
        };
        let observations = match training.weights {
            Some(weights) if shared.repeats.is_none() => {
                weights.iter().filter(|&&weight| weight > 0.0).count() as f64
            }
            _ => totals.weight(),
        };
        for &examples in evaluation {
            shared.sets.push(BinnedSet::new(examples, &binning, monitor)?.0);
        }
        Ok((
            Self { shared, scores: Vec::new() },
            Catalog { binning, n_codes, panels, totals, observations },
        ))
    }
}

/// Every output's scores for some rows of one set.
fn scores_of(scores: &[Vec<Vec<f64>>], set: usize, rows: Range<usize>) -> Vec<&[f64]> {
    scores.iter().map(|sets| &sets[set][rows.clone()]).collect()
}

impl Shared<'_> {
    fn training(&self) -> &BinnedSet<'_> {
        &self.sets[0]
    }

    fn spare_workspaces(&self) -> std::sync::MutexGuard<'_, Vec<Workspace>> {
        self.workspaces.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl RowStore for MemoryStore<'_> {
    type Rows<'a>
        = MemoryRows<'a>
    where
        Self: 'a;

    fn start(&mut self, scores: &[f64]) -> Result<()> {
        let of_output =
            |&score: &f64| self.shared.sets.iter().map(|set| vec![score; set.n_rows()]).collect();
        self.scores = scores.par_iter().map(of_output).collect();
        Ok(())
    }

    fn boost<'a, T: Send>(
        &'a mut self,
        width: usize,
        grow: impl Fn(usize, &mut [MemoryRows<'a>]) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (block_rows, loss) = (self.shared.training().block_rows, self.shared.loss);
        self.shared.coupling.par_chunks_mut(block_rows).enumerate().for_each(
            |(block, coupling)| {
                let rows = block * block_rows..block * block_rows + coupling.len();
                loss.couple(&scores_of(&self.scores, 0, rows), coupling);
            },
        );
        let shared = &self.shared;
        let grow = |(index, scores): (usize, &'a mut [Vec<Vec<f64>>])| {
            let rows = (index * width..).zip(scores).map(|(output, scores)| {
                let spare = shared.spare_workspaces().pop();
                MemoryRows {
                    shared,
                    output,
                    scores,
                    workspace: spare.unwrap_or_else(|| Workspace::new(shared.training())),
                }
            });
            let mut rows: Vec<_> = rows.collect();
            let grown = grow(index * width, &mut rows);
            shared.spare_workspaces().extend(rows.into_iter().map(|rows| rows.workspace));
            grown
        };
        if shared.training().n_rows() <= SIDE_BY_SIDE_ROWS {
            self.scores.par_chunks_mut(width).with_max_len(1).enumerate().map(grow).collect()
        } else {
            self.scores.chunks_mut(width).enumerate().map(grow).collect()
        }
    }

    fn n_evaluation_sets(&self) -> usize {
        self.shared.sets.len() - 1
    }

    fn evaluate(&self, set: usize, metric: Metric) -> Result<f64> {
        let (rows_of, link) = (&self.shared.sets[set + 1], self.shared.loss.link());
        let sums = rows_of.blocks().map(|rows| {
            let scores = scores_of(&self.scores, set + 1, rows.clone());
            metric.sum(link, &scores, rows_of.targets.slice(rows.clone()), rows_of.weights_of(rows))
        });
        Ok(metric.from_mean(sums.reduce(ExactSum::default, Add::add).value() / rows_of.weight))
    }
}
