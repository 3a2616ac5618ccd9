//! Prediction, a tile of rows at a time. Rows do not affect each other, so neither tiles nor
//! threads can change a result.

use std::ops::Range;
use std::sync::Arc;

use super::compiled::{Compiled, Tile};
use super::{Model, validate};
use crate::data::Table;
use crate::error::{Error, Result};
use crate::runtime::Workers;
use crate::tree::Tree;

/// One thread's working space.
pub(super) struct Scratch {
    pub tile: Tile,
    totals: Vec<f64>,
    raw: Vec<f64>,
    probabilities: Vec<f64>,
}

impl Model {
    /// Fills `out`, of shape (rows, outputs), with raw scores.
    pub fn predict_raw(&self, table: &Table, out: &mut [f64], workers: Workers) -> Result<()> {
        self.fill_tiles(table, out, self.n_outputs(), workers, |rows, scratch, out| {
            self.score(table, rows, scratch);
            out.copy_from_slice(&scratch.raw);
        })
    }

    /// The number of values that [`Model::predict`] gives for a row.
    pub fn n_responses(&self) -> usize {
        self.n_classes().unwrap_or(self.n_outputs())
    }

    /// Fills `out` with means, of shape (rows, outputs), or probabilities, (rows, classes).
    pub fn predict(&self, table: &Table, out: &mut [f64], workers: Workers) -> Result<()> {
        self.fill_tiles(table, out, self.n_responses(), workers, |rows, scratch, out| {
            self.score(table, rows, scratch);
            self.link.respond(&scratch.raw, self.n_outputs(), out);
        })
    }

    /// Fills `out` with each row's most probable class or, where the model has costs, the class of
    /// least expected loss. The first wins a tie.
    pub fn predict_class(&self, table: &Table, out: &mut [u32], workers: Workers) -> Result<()> {
        self.fill_tiles(table, out, 1, workers, |rows, scratch, out| {
            self.score(table, rows, scratch);
            self.decide(&scratch.raw, &mut scratch.probabilities, out);
        })
    }

    /// Fills `out`, of shape (rows, trees), with the node at which each row ends.
    pub fn apply(&self, table: &Table, out: &mut [i64], workers: Workers) -> Result<()> {
        let n_trees = self.trees.len();
        self.fill_tiles(table, out, n_trees, workers, |rows, scratch, out| {
            self.compiled().for_each_tree(table, rows, &mut scratch.tile, |tree, leaves| {
                for (row, &leaf) in out.chunks_exact_mut(n_trees).zip(leaves) {
                    row[tree] = i64::from(leaf);
                }
            });
        })
    }

    /// Roughly the steps that predicting takes, for choosing [`Workers`].
    pub fn prediction_cost(&self, table: &Table) -> usize {
        let walking = self.depths.iter().sum::<usize>() + self.trees.len();
        table.n_rows().saturating_mul(walking + self.n_outputs()).saturating_add(table.n_values())
    }

    pub(super) fn compiled(&self) -> &Compiled {
        self.compiled.get_or_init(|| Compiled::new(&self.schema, &self.trees, &self.depths))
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
        fill_tiles(self.compiled(), table, out, width, workers, task)
    }

    pub(super) fn check_schema(&self, table: &Table) -> Result<()> {
        if !Arc::ptr_eq(table.schema(), &self.schema) && *table.schema() != self.schema {
            return Err(Error::Value("the table was not read with this model's schema".into()));
        }
        Ok(())
    }

    /// Leaves the raw scores of some rows, of shape (rows, outputs), in `scratch.raw`.
    fn score(&self, table: &Table, rows: Range<usize>, scratch: &mut Scratch) {
        let Scratch { tile, totals, raw, .. } = scratch;
        self.start_totals(rows.len(), totals);
        self.compiled().for_each_tree(table, rows, tile, |tree, leaves| {
            self.add_tree(tree, leaves, totals);
        });
        self.combine(totals, self.trees.len(), raw);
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
    compiled: &Compiled,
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
    let tile_rows = compiled.tile_rows();
    let new_scratch = || Scratch {
        tile: compiled.new_tile(tile_rows.min(table.n_rows())),
        totals: Vec::new(),
        raw: Vec::new(),
        probabilities: Vec::new(),
    };
    workers.fill(out, tile_rows * width, new_scratch, |scratch, index, out| {
        let first = index * tile_rows;
        task(first..first + out.len() / width, scratch, out);
    })
}

/// The node at which each row ends in a tree that was just grown on the table's schema.
pub fn find_leaves(tree: &Tree, table: &Table, workers: Workers) -> Result<Vec<u32>> {
    let depth = validate::check_nodes(tree, table.schema()).map_err(Error::Value)?;
    let compiled = Compiled::new(table.schema(), std::slice::from_ref(tree), &[depth]);
    let mut leaves = vec![0; table.n_rows()];
    fill_tiles(&compiled, table, &mut leaves, 1, workers, |rows, scratch, out| {
        let keep = |_, leaves: &[u32]| out.copy_from_slice(leaves);
        compiled.for_each_tree(table, rows, &mut scratch.tile, keep);
    })?;
    Ok(leaves)
}
