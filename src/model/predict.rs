//! Prediction, a tile of rows at a time. Rows do not affect each other, so neither tiles nor
//! threads can change a result.

use std::ops::Range;
use std::sync::Arc;

use super::Model;
use super::compiled::{Compiled, Tile};
use crate::data::Table;
use crate::error::{Error, Result};
use crate::runtime::Workers;

/// Enough rows to repay fetching a tree, and few enough for their keys to stay in cache.
const TILE_ROWS: usize = 128;

/// One thread's working space.
struct Scratch {
    tile: Tile,
    raw: Vec<f64>,
    probabilities: Vec<f64>,
}

impl Model {
    /// Fills `out`, of shape (rows, outputs), with raw scores.
    pub fn predict_raw(&self, table: &Table, out: &mut [f64], workers: Workers) -> Result<()> {
        self.fill_tiles(table, out, self.n_outputs(), workers, |rows, scratch, out| {
            out.copy_from_slice(self.score(table, rows, &mut scratch.tile, &mut scratch.raw));
        })
    }

    /// The number of values that [`Model::predict`] gives for a row.
    pub fn n_responses(&self) -> usize {
        self.n_classes().unwrap_or(self.n_outputs())
    }

    /// Fills `out` with means, of shape (rows, outputs), or probabilities, (rows, classes).
    pub fn predict(&self, table: &Table, out: &mut [f64], workers: Workers) -> Result<()> {
        self.fill_tiles(table, out, self.n_responses(), workers, |rows, scratch, out| {
            let raw = self.score(table, rows, &mut scratch.tile, &mut scratch.raw);
            self.link.respond(raw, self.n_outputs(), out);
        })
    }

    /// Fills `out` with each row's most probable class. The first wins a tie.
    pub fn predict_class(&self, table: &Table, out: &mut [u32], workers: Workers) -> Result<()> {
        let n_classes = self.n_responses();
        self.fill_tiles(table, out, 1, workers, |rows, scratch, out| {
            let Scratch { tile, raw, probabilities } = scratch;
            probabilities.resize(rows.len() * n_classes, 0.0);
            self.link.respond(self.score(table, rows, tile, raw), self.n_outputs(), probabilities);
            for (class, row) in out.iter_mut().zip(probabilities.chunks_exact(n_classes)) {
                let likelier =
                    |best: usize, next: usize| if row[next] > row[best] { next } else { best };
                *class = (1..n_classes).fold(0, likelier) as u32;
            }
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
    pub fn prediction_cost(&self, rows: usize) -> usize {
        let walking = self.depths.iter().sum::<usize>() + self.trees.len();
        rows.saturating_mul(walking + self.schema.features.len() + self.n_outputs())
    }

    pub(super) fn compiled(&self) -> &Compiled {
        self.compiled.get_or_init(|| Compiled::new(self))
    }

    /// Calls `task` on each tile's rows and their part of `out`, which has `width` values a row.
    fn fill_tiles<T: Send>(
        &self,
        table: &Table,
        out: &mut [T],
        width: usize,
        workers: Workers,
        task: impl Fn(Range<usize>, &mut Scratch, &mut [T]) + Sync,
    ) -> Result<()> {
        if !Arc::ptr_eq(table.schema(), &self.schema) && *table.schema() != self.schema {
            return Err(Error::Value("the table was not read with this model's schema".into()));
        }
        assert_eq!(out.len(), table.n_rows() * width);
        if out.is_empty() {
            return Ok(());
        }
        let compiled = self.compiled();
        let new_scratch = || Scratch {
            tile: compiled.new_tile(TILE_ROWS.min(table.n_rows())),
            raw: Vec::new(),
            probabilities: Vec::new(),
        };
        workers.fill(out, TILE_ROWS * width, new_scratch, |scratch, index, out| {
            let first = index * TILE_ROWS;
            task(first..first + out.len() / width, scratch, out);
        })
    }

    /// The raw scores of some rows, of shape (rows, outputs). Every prediction starts from these.
    fn score<'a>(
        &self,
        table: &Table,
        rows: Range<usize>,
        tile: &mut Tile,
        raw: &'a mut Vec<f64>,
    ) -> &'a [f64] {
        let n_outputs = self.n_outputs();
        raw.clear();
        raw.extend(self.base_scores.iter().cycle().take(rows.len() * n_outputs));
        self.compiled().for_each_tree(table, rows, tile, |tree, leaves| {
            let tree = &self.trees[tree];
            let (values, first) = (tree.values.as_slice(), tree.first_output);
            if n_outputs == 1 {
                for (score, &leaf) in raw.iter_mut().zip(leaves) {
                    *score += values[leaf as usize];
                }
            } else if values.len() == tree.nodes.len() {
                for (row, &leaf) in leaves.iter().enumerate() {
                    raw[row * n_outputs + first] += values[leaf as usize];
                }
            } else {
                let width = tree.width();
                for (row, &leaf) in raw.chunks_exact_mut(n_outputs).zip(leaves) {
                    let leaf = &values[leaf as usize * width..][..width];
                    row[first..].iter_mut().zip(leaf).for_each(|(score, value)| *score += value);
                }
            }
        });
        raw
    }
}
