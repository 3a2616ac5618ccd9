//! Prediction, a tile of rows at a time. Rows do not affect each other, so neither tiles nor
//! threads can change a result.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use super::compiled::{Compiled, Engine, Leaves, Tile, Trees};
use super::{Combination, Model, validate};
use crate::data::Table;
use crate::error::{Error, Result};
use crate::loss::Link;
use crate::runtime::Workers;
use crate::tree::Tree;

pub(super) struct Scratch<'a> {
    engine: Engine<'a>,
    tile: Tile,
    by_output: Vec<f64>,
    totals: Vec<f64>,
    probabilities: Vec<f64>,
}

impl Scratch<'_> {
    /// Calls `visit(tree, leaves)` for each tree in order, with the leaf of each of the rows.
    pub fn for_each_tree(
        &mut self,
        table: &Table,
        rows: Range<usize>,
        visit: impl FnMut(usize, &[u32]),
    ) {
        self.engine.for_each_tree(table, rows, &mut self.tile, visit);
    }
}

impl Model {
    /// Fills `out`, of shape (rows, outputs), with raw scores.
    pub fn predict_raw(&self, table: &Table, out: &mut [f64], workers: Workers) -> Result<()> {
        self.fill_tiles(table, out, self.n_outputs(), workers, |rows, scratch, out| {
            if self.n_totals() == self.n_outputs() {
                let Scratch { engine, tile, by_output, .. } = scratch;
                return self.score_into(out, table, rows, *engine, tile, by_output);
            }
            self.score(table, rows, scratch);
            out.copy_from_slice(&scratch.totals);
        })
    }

    /// The number of values that [`Model::predict`] gives for a row.
    pub fn n_responses(&self) -> usize {
        self.n_classes().unwrap_or(self.n_outputs())
    }

    /// Fills `out` with means, of shape (rows, outputs), or probabilities, (rows, classes).
    pub fn predict(&self, table: &Table, out: &mut [f64], workers: Workers) -> Result<()> {
        if matches!(self.link, Link::Identity | Link::Shares) {
            return self.predict_raw(table, out, workers);
        }
        self.fill_tiles(table, out, self.n_responses(), workers, |rows, scratch, out| {
            self.score(table, rows, scratch);
            self.link.respond(&scratch.totals, self.n_outputs(), out);
        })
    }

    /// Fills `out` with each row's most probable class or, where the model has costs, the class of
    /// least expected loss. The first wins a tie.
    pub fn predict_class(&self, table: &Table, out: &mut [u32], workers: Workers) -> Result<()> {
        self.fill_tiles(table, out, 1, workers, |rows, scratch, out| {
            self.score(table, rows, scratch);
            self.decide(&scratch.totals, &mut scratch.probabilities, out);
        })
    }

    /// Fills `out`, of shape (rows, trees), with the node at which each row ends.
    pub fn apply(&self, table: &Table, out: &mut [i64], workers: Workers) -> Result<()> {
        let n_trees = self.trees.len();
        self.fill_tiles(table, out, n_trees, workers, |rows, scratch, out| {
            scratch.for_each_tree(table, rows, |tree, leaves| {
                for (row, &leaf) in out.chunks_exact_mut(n_trees).zip(leaves) {
                    row[tree] = i64::from(leaf);
                }
            });
        })
    }

    /// Calls `task(leaves, part)` on each tile's part of `out`, which has `width` values a row.
    /// `leaves` has shape (trees, rows).
    pub fn fill_from_leaves(
        &self,
        table: &Table,
        out: &mut [f64],
        width: usize,
        workers: Workers,
        task: impl Fn(&[u32], &mut [f64]) + Sync,
    ) -> Result<()> {
        self.fill_tiles(table, out, width, workers, |rows, scratch, out| {
            let mut all = Vec::with_capacity(self.trees.len() * rows.len());
            scratch.for_each_tree(table, rows, |_, leaves| all.extend_from_slice(leaves));
            task(&all, out);
        })
    }

    /// Roughly the steps that predicting takes, for choosing [`Workers`].
    pub fn prediction_cost(&self, table: &Table) -> usize {
        table.n_rows().saturating_mul(self.row_cost).saturating_add(table.n_values())
    }

    /// Some of the trees, ready to be compiled.
    pub(super) fn trees_in(&self, range: Range<usize>) -> Trees<'_> {
        let (trees, depths) = (&self.trees[range.clone()], &self.depths[range]);
        Trees { schema: &self.schema, derived: &self.derived, trees, depths }
    }

    fn fill_tiles<T: Send>(
        &self,
        table: &Table,
        out: &mut [T],
        width: usize,
        workers: Workers,
        task: impl Fn(Range<usize>, &mut Scratch, &mut [T]) + Sync,
    ) -> Result<()> {
        self.check_schema(table)?;
        let engine = self.compiled.engine(self.trees_in(0..self.trees.len()), table);
        fill_tiles(engine, table, out, width, workers, task)
    }

    pub(super) fn check_schema(&self, table: &Table) -> Result<()> {
        if !Arc::ptr_eq(table.schema(), &self.schema) && *table.schema() != self.schema {
            return Err(Error::Value("the table was not read with this model's schema".into()));
        }
        Ok(())
    }

    /// Leaves the raw scores of some rows, of shape (rows, outputs), in `scratch.totals`.
    fn score(&self, table: &Table, rows: Range<usize>, scratch: &mut Scratch) {
        let Scratch { engine, tile, by_output, totals, .. } = scratch;
        totals.resize(rows.len() * self.n_totals(), 0.0);
        self.score_into(totals, table, rows.clone(), *engine, tile, by_output);
        totals.truncate(rows.len() * self.n_outputs());
    }

    /// Finds and combines the totals of some rows.
    fn score_into(
        &self,
        totals: &mut [f64],
        table: &Table,
        rows: Range<usize>,
        engine: Engine<'_>,
        tile: &mut Tile,
        by_output: &mut Vec<f64>,
    ) {
        let (n_rows, n_outputs) = (rows.len(), self.n_outputs());
        self.start_totals(totals);
        let is_added = !matches!(self.combination, Combination::WeightedMedian(_));
        match (self.leaves, engine) {
            (Leaves::Scalars, _) if is_added && (n_rows == 1 || n_outputs == 1) => {
                engine.add_scalars(table, rows, tile, totals);
            }
            (Leaves::Scalars, _) if is_added => {
                by_output.clear();
                by_output.extend(self.base_scores.iter().flat_map(|&base| repeat_n(base, n_rows)));
                engine.add_scalars(table, rows, tile, by_output);
                for (output, column) in by_output.chunks_exact(n_rows).enumerate() {
                    let slots = totals.chunks_exact_mut(n_outputs).map(|row| &mut row[output]);
                    slots.zip(column).for_each(|(slot, &total)| *slot = total);
                }
            }
            (Leaves::Vectors, Engine::Walk(walker, lanes))
                if self.trees[0].width() == n_outputs =>
            {
                walker.add_vectors(lanes, table, rows, &mut tile.keys, totals);
            }
            _ => engine.for_each_tree(table, rows, tile, |tree, leaves| {
                self.add_tree(tree, leaves, totals);
            }),
        }
        self.combine(totals, self.trees.len());
    }

    /// Chooses a class from each row's raw scores.
    pub(super) fn decide(&self, raw: &[f64], probabilities: &mut Vec<f64>, out: &mut [u32]) {
        let n_classes = self.n_responses();
        probabilities.resize(out.len() * n_classes, 0.0);
        self.link.respond(raw, self.n_outputs(), probabilities);
        for (class, row) in out.iter_mut().zip(probabilities.chunks_exact(n_classes)) {
            *class = match &self.costs {
                None => first_least(row.iter().map(|probability| -probability)),
                Some(costs) => first_least((0..n_classes).map(|decision| {
                    let column = costs[decision..].iter().step_by(n_classes);
                    row.iter().zip(column).map(|(probability, cost)| probability * cost).sum()
                })),
            };
        }
    }
}

fn first_least(losses: impl Iterator<Item = f64>) -> u32 {
    let lesser = |best: (u32, f64), next: (u32, f64)| if next.1 < best.1 { next } else { best };
    (0..).zip(losses).reduce(lesser).map_or(0, |(position, _)| position)
}

/// Calls `task` on each tile's rows and their part of `out`, which has `width` values a row.
pub(super) fn fill_tiles<T: Send>(
    engine: Engine<'_>,
    table: &Table,
    out: &mut [T],
    width: usize,
    workers: Workers,
    task: impl Fn(Range<usize>, &mut Scratch, &mut [T]) + Sync,
) -> Result<()> {
    assert_eq!(out.len(), table.n_rows() * width);
    if out.is_empty() {
        return Ok(());
    }
    let tile_rows = engine.tile_rows();
    let new_scratch = || Scratch {
        engine,
        tile: Tile::default(),
        by_output: Vec::new(),
        totals: Vec::new(),
        probabilities: Vec::new(),
    };
    workers.fill(out, tile_rows * width, new_scratch, |scratch, index, out| {
        let first = index * tile_rows;
        task(first..first + out.len() / width, scratch, out);
    })
}

/// The node at which each row ends in a tree that was just grown on the table's schema.
pub fn find_leaves(tree: &Tree, table: &Table, workers: Workers) -> Result<Vec<u32>> {
    let depth = validate::check_nodes(tree, table.schema(), 0).map_err(Error::Value)?;
    let trees = Trees {
        schema: table.schema(),
        derived: &[],
        trees: std::slice::from_ref(tree),
        depths: &[depth],
    };
    let (compiled, mut leaves) = (Compiled::default(), vec![0; table.n_rows()]);
    let engine = compiled.engine(trees, table);
    fill_tiles(engine, table, &mut leaves, 1, workers, |rows, scratch, out| {
        scratch.for_each_tree(table, rows, |_, leaves| out.copy_from_slice(leaves));
    })?;
    Ok(leaves)
}
