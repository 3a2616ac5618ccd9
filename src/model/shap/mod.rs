//! Exact path-dependent SHAP values and interaction values (Lundberg and others, 2020), and partial
//! dependence.
//!
//! Tiles of rows and groups of trees run in parallel. The groups depend on the model alone and are
//! added in order, so neither threads nor the other rows of a call can change a result.

mod dependence;
mod effects;
mod features;
mod pass;
mod plan;
mod quadrature;
mod sharing;
#[cfg(test)]
mod tests;

use std::ops::Range;

use fearless_simd::{Simd, SimdFloat, f64x4, f64x8};

pub use dependence::{Adjustments, HeldFeature};

use super::{Combination, Model};
use crate::data::{DerivedTile, Table};
use crate::error::{Error, Result};
use crate::kernels::vectorised;
use crate::runtime::Workers;
use features::UsedFeatures;
use pass::Pass;
use plan::TreePlan;
use sharing::{Row, Sharing};

/// The sizes of tile that the pass is compiled for.
const TILE_LANES: [usize; 3] = [4, 16, 32];
/// Where the widest tile would need more floats of working space, the narrowest is used.
const MOST_TILE_FLOATS: usize = 1 << 22;
/// A group has at least this many splits, and this many for each of its sums, so that clearing
/// and adding the sums is a small part of its work.
const GROUP_SPLITS: usize = 2048;
const GROUP_SPLITS_PER_CELL: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// SHAP values, of shape (rows, features, outputs).
    Single,
    /// Interaction values, of shape (rows, features, features, outputs).
    Pairs,
}

/// Where a row's sums are: by slot or by a triangle of pairs of slots, and then by output.
#[derive(Clone, Copy)]
struct SumLayout {
    order: Order,
    n_slots: usize,
    n_outputs: usize,
}

impl SumLayout {
    fn len(self) -> usize {
        match self.order {
            Order::Single => self.single(self.n_slots),
            Order::Pairs => self.pair(self.n_slots, 0),
        }
    }

    #[inline(always)]
    fn single(self, slot: usize) -> usize {
        match self.order {
            Order::Single => slot * self.n_outputs,
            Order::Pairs => self.pair(slot, slot),
        }
    }

    #[inline(always)]
    fn pair(self, one: usize, other: usize) -> usize {
        let (low, high) = (one.min(other), one.max(other));
        (high * (high + 1) / 2 + low) * self.n_outputs
    }
}

/// What a model keeps from its first explanation.
pub(super) struct Explainer {
    used: UsedFeatures,
    sharing: Option<Sharing>,
    trees: Vec<TreePlan>,
}

impl Model {
    /// The raw scores expected when no feature is known, to which SHAP values add.
    pub fn expected_values(&self, workers: Workers) -> Result<Vec<f64>> {
        let explainer = self.explainer(workers)?;
        let mut totals = self.base_scores.clone();
        for tree in &explainer.trees {
            add(&mut totals[tree.first_output..], &tree.expected);
        }
        Ok(totals.into_iter().map(|total| total / self.divisor()).collect())
    }

    /// Writes into `out`, which holds zeros in the shape that `order` names.
    pub fn explain(
        &self,
        table: &Table,
        order: Order,
        out: &mut [f64],
        workers: Workers,
    ) -> Result<()> {
        self.check_schema(table)?;
        let explainer = self.explainer(workers)?;
        let (n_features, n_outputs) = (self.schema.columns().len(), self.n_outputs());
        let width = n_features * n_outputs * if order == Order::Pairs { n_features } else { 1 };
        if Some(out.len()) != table.n_rows().checked_mul(width) {
            return Err(Error::Value("the array for SHAP values has the wrong size".into()));
        }
        let cells = SumLayout { order, n_slots: explainer.used.features.len(), n_outputs };
        let (groups, tile_rows) = (explainer.groups(cells), explainer.tile_rows(cells));
        let divisor = self.divisor();
        workers.map(out.chunks_mut(tile_rows * width).enumerate(), |(index, out)| {
            let rows = index * tile_rows..index * tile_rows + out.len() / width;
            let (mut tile, mut scratch) = Default::default();
            let (sums, lanes) =
                explainer.sum_tile(table, rows, &mut tile, &groups, cells, workers)?;
            for (lane, out) in out.chunks_exact_mut(width).enumerate() {
                let sum = |cell| sums[cell * lanes + lane] / divisor;
                let Some(sharing) = &explainer.sharing else {
                    cells.write(explainer.used.features.iter().copied(), n_features, sum, out);
                    continue;
                };
                let source = |feature| explainer.used.deriver.column(feature, &tile);
                let value_of = |feature| source(feature).expect("a tile has every source")[lane];
                cells.write_shared(sharing, table, value_of, sum, &mut scratch, out);
            }
            Ok(())
        })?;
        Ok(())
    }

    fn explainer(&self, workers: Workers) -> Result<&Explainer> {
        if let Some(explainer) = self.explainer.get() {
            return Ok(explainer);
        }
        if let Combination::WeightedMedian(_) = self.combination {
            return Err(Error::Value(
                "AdaBoostRegressor predicts a weighted median of its trees, which is not a sum, \
                 so it has no exact SHAP values. Use partial_dependence, or fit a booster or a \
                 forest."
                    .into(),
            ));
        }
        // Built outside the lock, so that it can be interrupted and no pool waits on another.
        let used = UsedFeatures::of(self);
        let trees = workers.map(&self.trees, |tree| Ok(TreePlan::new(tree, &used.slots)))?;
        let sharing = Sharing::of(self, &used);
        Ok(self.explainer.get_or_init(|| Explainer { used, sharing, trees }))
    }
}

impl Explainer {
    /// There is at least one group.
    fn groups(&self, cells: SumLayout) -> Vec<&[TreePlan]> {
        let least = GROUP_SPLITS.max(GROUP_SPLITS_PER_CELL * cells.len());
        let (mut groups, mut start, mut n_splits) = (Vec::new(), 0, 0);
        for (index, tree) in self.trees.iter().enumerate() {
            if n_splits >= least {
                groups.push(&self.trees[start..index]);
                (start, n_splits) = (index, 0);
            }
            n_splits += tree.steps.len();
        }
        groups.push(&self.trees[start..]);
        groups
    }

    fn tile_rows(&self, cells: SumLayout) -> usize {
        let stacks = |tree: &TreePlan| tree.depth * tree.points.len() * (tree.width() + 2);
        let floats = cells.len() + self.trees.iter().map(stacks).max().unwrap_or(0);
        let [narrowest, .., widest] = TILE_LANES;
        if floats > MOST_TILE_FLOATS / widest { narrowest } else { widest }
    }

    /// A tile's sums, of shape (cells, lanes), and the number of lanes.
    fn sum_tile(
        &self,
        table: &Table,
        rows: Range<usize>,
        tile: &mut DerivedTile,
        groups: &[&[TreePlan]],
        cells: SumLayout,
        workers: Workers,
    ) -> Result<(Vec<f64>, usize)> {
        let size = TILE_LANES.partition_point(|&lanes| lanes < rows.len());
        let lanes = TILE_LANES[size];
        let values = &self.used.read(table, rows, lanes, tile);
        let mut parts = workers.map(groups, |trees| {
            let mut part = bytemuck::try_zeroed_vec(cells.len() * lanes)
                .map_err(|()| Error::Memory("the sums for SHAP values".into()))?;
            let sums = &mut part;
            match size {
                0 => vectorised!(simd => {
                    add_trees(Pass::<_, f64x4<_>, 1>::new(simd, cells, values, sums), trees, workers)
                }),
                1 => vectorised!(simd => {
                    add_trees(Pass::<_, f64x8<_>, 2>::new(simd, cells, values, sums), trees, workers)
                }),
                _ => vectorised!(simd => {
                    add_trees(Pass::<_, f64x8<_>, 4>::new(simd, cells, values, sums), trees, workers)
                }),
            }?;
            Ok(part)
        })?;
        let mut values = parts.remove(0);
        parts.iter().for_each(|part| add(&mut values, part));
        Ok((values, lanes))
    }
}

impl SumLayout {
    /// Writes one row's values, where `features` gives each slot's place among `n_features`.
    ///
    /// Each side of the diagonal gets half of a pair, and the diagonal the rest of a SHAP value.
    fn write(
        self,
        features: impl Iterator<Item = usize> + Clone,
        n_features: usize,
        sum: impl Fn(usize) -> f64,
        out: &mut [f64],
    ) {
        let used = || features.clone().enumerate();
        for (slot, feature) in used() {
            for output in 0..self.n_outputs {
                let mut rest = sum(self.single(slot) + output);
                if self.order == Order::Single {
                    out[feature * self.n_outputs + output] = rest;
                    continue;
                }
                let out = &mut out[feature * n_features * self.n_outputs..];
                for (other_slot, other) in used().filter(|&(other_slot, _)| other_slot != slot) {
                    let half = sum(self.pair(slot, other_slot) + output) / 2.0;
                    out[other * self.n_outputs + output] = half;
                    rest -= half;
                }
                out[feature * self.n_outputs + output] = rest;
            }
        }
    }

    /// Writes one row's values by slot, and then shares them among the features.
    fn write_shared(
        self,
        sharing: &Sharing,
        table: &Table,
        value_of: impl Fn(usize) -> f64,
        sum: impl Fn(usize) -> f64,
        (row, by_slot): &mut (Row, Vec<f64>),
        out: &mut [f64],
    ) {
        let n_rows = if self.order == Order::Pairs { self.n_slots } else { 1 };
        by_slot.resize(n_rows * self.n_slots * self.n_outputs, 0.0);
        self.write(0..self.n_slots, self.n_slots, sum, by_slot);
        sharing.find_shares(&value_of, &mut row.shares);
        sharing.move_main_effects(table, value_of, self.order, row, out);
        match self.order {
            Order::Single => sharing.add_singles(&row.shares, by_slot, out),
            Order::Pairs => sharing.add_pairs(&row.shares, by_slot, out),
        }
    }
}

#[inline(always)]
fn add_trees<S: Simd, V: SimdFloat<S, Element = f64>, const N: usize>(
    mut pass: Pass<'_, S, V, N>,
    trees: &[TreePlan],
    workers: Workers,
) -> Result<()> {
    for tree in trees {
        workers.check()?;
        pass.add_tree(tree)?;
    }
    Ok(())
}

fn add(totals: &mut [f64], values: &[f64]) {
    totals.iter_mut().zip(values).for_each(|(total, value)| *total += value);
}
