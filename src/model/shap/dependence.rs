//! Partial dependence: the mean prediction of some rows, with a few features held at each point of
//! a grid. A row walks a tree once for 64 points, which part only at splits on a held feature.
//! Where a held feature moves a derived column, each point is predicted on its own.

use std::ops::Range;

use super::add;
use super::features::UsedFeatures;
use crate::data::{DerivedTile, Table, spans};
use crate::error::{Error, Result};
use crate::model::Model;
use crate::runtime::Workers;
use crate::tree::Tree;

/// A bit for each point of a block.
type Points = u64;
const BLOCK_POINTS: usize = Points::BITS as usize;
const TILE_ROWS: usize = 32;

/// A feature, and its value at each point, as [`Table::read`] would give it.
pub struct HeldFeature {
    pub feature: usize,
    pub values: Vec<f64>,
}

#[derive(Clone, Copy, Default)]
pub struct Adjustments<'a> {
    /// Added to the raw scores. Of shape (rows, outputs).
    pub offsets: Option<&'a [f64]>,
    /// Multiplies each row's predictions.
    pub exposure: Option<&'a [f64]>,
}

struct Block {
    n_points: usize,
    /// For each tree and each split on a held feature, the points that go left.
    lefts: Vec<Vec<Option<Points>>>,
}

impl Model {
    /// The mean predictions, of shape (points, responses).
    pub fn partial_dependence(
        &self,
        table: &Table,
        held: &[HeldFeature],
        adjustments: Adjustments,
        workers: Workers,
    ) -> Result<Vec<f64>> {
        self.check_schema(table)?;
        let (n_rows, n_points) = (table.n_rows(), held.first().map_or(0, |held| held.values.len()));
        if held.iter().any(|held| held.values.len() != n_points)
            || adjustments.offsets.is_some_and(|all| all.len() != n_rows * self.n_outputs())
            || adjustments.exposure.is_some_and(|all| all.len() != n_rows)
        {
            return Err(Error::Value("the arrays for partial dependence differ in size".into()));
        }
        if held.iter().any(|held| held.feature >= table.n_features()) {
            return Err(Error::Value("a held feature is not among the model's".into()));
        }
        let used = UsedFeatures::of(self);
        let means = |sums: Vec<f64>| sums.into_iter().map(|sum| sum / n_rows as f64).collect();
        if held.iter().any(|held| used.deriver.sources().contains(&held.feature)) {
            let sums_at = |point: usize| {
                let values = held.iter().map(|held| (held.feature, held.values[point]));
                let mut raw = vec![0.0; n_rows * self.n_outputs()];
                self.predict_raw(&table.holding(values), &mut raw, workers)?;
                let by_row = raw.chunks_exact_mut(self.n_outputs()).enumerate();
                Ok(self.sum_responses(by_row, 1, adjustments))
            };
            return Ok(means(workers.map(0..n_points, sums_at)?.concat()));
        }
        let mut sums = vec![0.0; n_points * self.n_responses()];
        let blocks = sums.chunks_mut(BLOCK_POINTS * self.n_responses());
        for (points, sums) in spans(0..n_points, BLOCK_POINTS).zip(blocks) {
            let lefts = workers.map(&self.trees, |tree| Ok(lefts(tree, held, points.clone())))?;
            let block = Block { n_points: points.len(), lefts };
            let parts = workers.map(spans(0..n_rows, TILE_ROWS), |rows| {
                let values = used.read(table, rows.clone(), TILE_ROWS, &mut DerivedTile::default());
                let value_of = |feature: usize, lane: usize| {
                    values[used.slots[feature] as usize * TILE_ROWS + lane]
                };
                let mut totals = self.total_block(&block, rows.len(), value_of);
                let raw = totals.iter_mut().map(|totals| self.combine(totals, self.trees.len()));
                Ok(self.sum_responses(rows.zip(raw), block.n_points, adjustments))
            })?;
            parts.iter().for_each(|part| add(sums, part));
        }
        Ok(means(sums))
    }

    /// For each row, the totals at every point of a block.
    fn total_block(
        &self,
        block: &Block,
        n_rows: usize,
        value_of: impl Fn(usize, usize) -> f64,
    ) -> Vec<Vec<f64>> {
        let mut start = vec![0.0; block.n_points * self.n_totals()];
        self.start_totals(&mut start);
        let mut totals = vec![start; n_rows];
        let (mut leaves, mut waiting) = (vec![0; block.n_points], Vec::new());
        for (index, (tree, lefts)) in self.trees.iter().zip(&block.lefts).enumerate() {
            for (lane, totals) in totals.iter_mut().enumerate() {
                waiting.push((0, Points::MAX >> (BLOCK_POINTS - block.n_points)));
                while let Some((mut node, mut points)) = waiting.pop() {
                    while let Some(split) = &tree.nodes[node].split {
                        let goes_left = match lefts[node] {
                            None => split.goes_left(value_of(split.feature as usize, lane)),
                            Some(left) if points & left == 0 => false,
                            Some(left) => {
                                if points & !left != 0 {
                                    waiting.push((split.left as usize + 1, points & !left));
                                }
                                points &= left;
                                true
                            }
                        };
                        node = split.left as usize + usize::from(!goes_left);
                    }
                    fill_runs(&mut leaves, points, node as u32);
                }
                self.add_tree(index, &leaves, totals);
            }
        }
        totals
    }

    /// Sums the predictions of numbered rows, from their raw scores at each of some points.
    fn sum_responses<'a>(
        &self,
        rows: impl Iterator<Item = (usize, &'a mut [f64])>,
        n_points: usize,
        Adjustments { offsets, exposure }: Adjustments,
    ) -> Vec<f64> {
        let (n_outputs, mut sums) = (self.n_outputs(), vec![0.0; n_points * self.n_responses()]);
        let mut responses = sums.clone();
        for (row, raw) in rows {
            if let Some(offsets) = offsets.map(|offsets| &offsets[row * n_outputs..]) {
                raw.chunks_exact_mut(n_outputs).for_each(|raw| add(raw, offsets));
            }
            self.link.respond(raw, n_outputs, &mut responses);
            let exposure = exposure.map_or(1.0, |exposure| exposure[row]);
            sums.iter_mut().zip(&responses).for_each(|(sum, response)| *sum += exposure * response);
        }
        sums
    }
}

fn lefts(tree: &Tree, held: &[HeldFeature], points: Range<usize>) -> Vec<Option<Points>> {
    let of_node = |node: usize| {
        let split = tree.nodes[node].split.as_ref()?;
        let held = held.iter().find(|held| held.feature == split.feature as usize)?;
        let values = held.values[points.clone()].iter().rev();
        Some(values.fold(0, |left, &value| left << 1 | Points::from(split.goes_left(value))))
    };
    (0..tree.nodes.len()).map(of_node).collect()
}

fn fill_runs(leaves: &mut [u32], mut points: Points, leaf: u32) {
    while points != 0 {
        let start = points.trailing_zeros();
        let end = start + (points >> start).trailing_ones();
        leaves[start as usize..end as usize].fill(leaf);
        points &= Points::MAX.unbounded_shl(end);
    }
}
