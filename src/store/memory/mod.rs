//! The row store for data that fits in memory.

mod blocks;
mod constant;
mod histograms;
mod sampling;
mod tree_rows;

use std::borrow::Cow;
use std::ops::{Add, Range};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use self::blocks::block_rows;
use self::tree_rows::{MemoryRows, Workspace, scale_rows};
use super::{Catalog, Examples, RowStore};
use crate::data::{BinnedColumn, Binning, PanelCodes, Panels, Table};
use crate::error::Result;
use crate::kernels::ExactSum;
use crate::kernels::math::{exponent, power_of_two};
use crate::loss::{GeometricMean, Link, Loss, Metric, Scored, ScoredSet, TargetTotals, Targets};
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
    offsets: Option<&'a [f64]>,
    groups: Option<&'a [u32]>,
    totals: TargetTotals,
    n_rows: usize,
    block_rows: usize,
}

impl<'a> BinnedSet<'a> {
    fn new(examples: Examples<'a>, binning: &Binning, monitor: &Monitor) -> Result<Self> {
        let Examples { table, targets, weights, offsets, groups, .. } = examples;
        let (columns, n_rows) = (binning.encode(table, monitor)?, table.n_rows());
        let (totals, block_rows) = (TargetTotals::default(), block_rows(n_rows));
        let set =
            Self { table, columns, targets, weights, offsets, groups, totals, n_rows, block_rows };
        let of_target = |target| {
            let of_block = |rows: Range<usize>| {
                TargetTotals::of(set.targets_of(target, rows.clone()), set.weights_of(rows))
            };
            set.blocks().map(of_block).reduce(TargetTotals::default, Add::add)
        };
        let totals = (1..set.n_targets()).map(of_target).fold(of_target(0), TargetTotals::beside);
        Ok(Self { totals, ..set })
    }

    fn n_rows(&self) -> usize {
        self.n_rows
    }

    fn n_targets(&self) -> usize {
        self.targets.n_rows() / self.n_rows
    }

    /// Where an output's rows are among `len` values: one column for all outputs, or one for each.
    fn in_column(&self, len: usize, output: usize, rows: Range<usize>) -> Range<usize> {
        let first = if len == self.n_rows { 0 } else { output * self.n_rows };
        first + rows.start..first + rows.end
    }

    fn targets_of(&self, output: usize, rows: Range<usize>) -> Targets<'a> {
        self.targets.slice(self.in_column(self.targets.n_rows(), output, rows))
    }

    fn offsets_of(&self, output: usize, rows: Range<usize>) -> Option<&'a [f64]> {
        self.offsets.map(|offsets| &offsets[self.in_column(offsets.len(), output, rows)])
    }

    /// Some of an output's scores, with their offsets. The two are stored apart, so that scores
    /// add up exactly as a model's raw predictions do.
    fn shifted<'s>(&self, output: usize, scores: &'s [f64], rows: Range<usize>) -> Cow<'s, [f64]> {
        let scores = &scores[rows.clone()];
        self.offsets_of(output, rows).map_or(Cow::Borrowed(scores), |offsets| {
            scores.iter().zip(offsets).map(|(score, offset)| score + offset).collect()
        })
    }

    #[inline]
    fn residual(&self, output: usize, row: usize, score: f64) -> f64 {
        let offset = self.offsets_of(output, row..row + 1).map_or(0.0, |offsets| offsets[0]);
        self.targets_of(output, row..row + 1).values()[0] - (score + offset)
    }

    /// The weighted geometric mean of the sizes of the residuals that are not zero.
    fn typical_residual(&self, output: usize, scores: &[f64]) -> f64 {
        let of_block = |rows: Range<usize>| {
            let mut mean = GeometricMean::default();
            rows.for_each(|row| {
                mean.push(self.residual(output, row, scores[row]), self.weight_of(row))
            });
            mean
        };
        self.blocks().map(of_block).reduce(GeometricMean::default, Add::add).value()
    }

    fn weight_of(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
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
    /// For each output at the start of the round, if the loss is smoothed.
    typical_residuals: Vec<f64>,
    /// The round's gradients and Hessians as (outputs, rows), if the loss is not row-wise.
    derivatives: [Vec<f64>; 2],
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
        let set = BinnedSet::new(training, &binning, monitor)?;
        let totals = set.totals.clone();
        let is_coupled = loss.is_row_wise() && loss.link() == Link::Softmax;
        let n_derivatives = if loss.is_row_wise() { 0 } else { loss.n_outputs() * set.n_rows() };
        let features = binning.features.iter().zip(&set.columns);
        let n_codes: Vec<usize> = features
            .map(|(bins, column)| bins.n_bins() + usize::from(column.has_missing))
            .collect();
        let panels = Panels::plan(&set.columns, &n_codes, set.n_rows());
        let are_counts = |weights: &&[f64]| {
            totals.weight() <= MAX_REPEATS && weights.iter().all(|weight| weight.fract() == 0.0)
        };
        let mut shared = Shared {
            loss,
            monitor,
            panel_codes: PanelCodes::new(&panels, &set.columns, set.n_rows(), monitor)?,
            repeats: set.weights.filter(are_counts),
            negligible: loss.negligible() * set.weights.map_or(1.0, typical_weight),
            coupling: vec![0.0; if is_coupled { set.n_rows() } else { 0 }],
            derivatives: [(); 2].map(|()| vec![0.0; n_derivatives]),
            typical_residuals: Vec::new(),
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
            shared.sets.push(BinnedSet::new(examples, &binning, monitor)?);
        }
        Ok((
            Self { shared, scores: Vec::new() },
            Catalog { binning, n_codes, panels, totals, observations },
        ))
    }

    /// Shows `read` every output's scores for some rows of one set, with their offsets.
    fn with_scores<T>(
        &self,
        set: usize,
        rows: Range<usize>,
        read: impl FnOnce(&[&[f64]]) -> T,
    ) -> T {
        let outputs = self.scores.iter().enumerate();
        let scores: Vec<_> = outputs
            .map(|(output, sets)| self.shared.sets[set].shifted(output, &sets[set], rows.clone()))
            .collect();
        read(&scores.iter().map(AsRef::as_ref).collect::<Vec<_>>())
    }

    fn with_set<T>(&self, set: usize, read: impl FnOnce(ScoredSet<'_>) -> T) -> T {
        let BinnedSet { targets, weights, groups, n_rows, .. } = self.shared.sets[set];
        self.with_scores(set, 0..n_rows, |scores| {
            read(ScoredSet { link: self.shared.loss.link(), targets, scores, weights, groups })
        })
    }

    /// Computes what one output's gradients need from other outputs or other rows.
    fn begin_round(&mut self) -> Result<()> {
        let (block_rows, loss) = (self.shared.training().block_rows, self.shared.loss);
        let mut coupling = std::mem::take(&mut self.shared.coupling);
        coupling.par_chunks_mut(block_rows).enumerate().for_each(|(block, coupling)| {
            let rows = self.shared.training().block(block);
            self.with_scores(0, rows, |scores| loss.couple(scores, coupling));
        });
        self.shared.coupling = coupling;
        if loss.is_smoothed() {
            let outputs = self.scores.iter().enumerate();
            let typical = outputs
                .map(|(output, sets)| self.shared.training().typical_residual(output, &sets[0]));
            self.shared.typical_residuals = typical.collect();
        }
        if !loss.is_row_wise() {
            let [mut gradients, mut hessians] = std::mem::take(&mut self.shared.derivatives);
            self.with_set(0, |rows| {
                loss.all_derivatives(rows, &mut gradients, &mut hessians, self.shared.monitor)
            })?;
            self.shared.derivatives = [gradients, hessians];
        }
        Ok(())
    }
}

impl Shared<'_> {
    /// Writes the weighted gradients and Hessians of some training rows. `scores` is the output's.
    fn differentiate(
        &self,
        output: usize,
        scores: &[f64],
        rows: Range<usize>,
        gradients: &mut [f64],
        hessians: &mut [f64],
    ) {
        let set = self.training();
        if self.loss.is_row_wise() {
            let scored = Scored {
                output,
                targets: set.targets_of(output, rows.clone()),
                scores: &set.shifted(output, scores, rows.clone()),
                coupling: self.coupling.get(rows.clone()).unwrap_or_default(),
            };
            if let Some(&typical) = self.typical_residuals.get(output) {
                self.loss.smoothed_gradients(scored, typical, gradients);
                hessians.fill(1.0);
            } else {
                self.loss.derivatives(scored, gradients, hessians);
            }
        } else {
            let at = set.in_column(self.derivatives[0].len(), output, rows.clone());
            gradients.copy_from_slice(&self.derivatives[0][at.clone()]);
            hessians.copy_from_slice(&self.derivatives[1][at]);
        }
        if let Some(weights) = set.weights_of(rows) {
            scale_rows(gradients, hessians, weights.iter().copied());
        }
    }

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

    fn best_constant(&mut self) -> Result<Vec<f64>> {
        self.search_constant()
    }

    fn resume(&mut self, sets: &[Vec<f64>]) -> Result<()> {
        let n_outputs = self.shared.loss.n_outputs();
        let of_output = |output| {
            let column =
                |raw: &Vec<f64>| raw.iter().skip(output).step_by(n_outputs).copied().collect();
            sets.iter().map(column).collect()
        };
        self.scores = (0..n_outputs).into_par_iter().map(of_output).collect();
        Ok(())
    }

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
        self.begin_round()?;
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

    fn evaluate(&self, set: usize, metric: &Metric) -> Result<f64> {
        let (rows_of, link) = (&self.shared.sets[set + 1], self.shared.loss.link());
        let n_targets = rows_of.n_targets();
        let sums = rows_of.blocks().map(|rows| {
            self.with_scores(set + 1, rows.clone(), |scores| {
                let of_target = |(target, scores)| {
                    let targets = rows_of.targets_of(target, rows.clone());
                    metric.sum(link, scores, targets, rows_of.weights_of(rows.clone()))
                };
                let sums = scores.chunks(scores.len() / n_targets).enumerate().map(of_target);
                sums.fold(ExactSum::default(), Add::add)
            })
        });
        let weight = rows_of.totals.weight() * n_targets as f64;
        Ok(metric.from_mean(sums.reduce(ExactSum::default, Add::add).value() / weight))
    }

    fn read_scores<T>(
        &self,
        set: usize,
        read: impl FnOnce(ScoredSet<'_>) -> Result<T>,
    ) -> Result<T> {
        self.with_set(set + 1, read)
    }
}
