//! What the sorted finder asks of a criterion: an impurity, or the booster's similarity.

use super::cut::{Cut, NodeSearch};
use super::node_rows::NodeRows;
use crate::data::Entry;
use crate::kernels::cell::Pair;
use crate::tree::{Expansion, NodeId, Site};

/// Scores the splits of one node. Unless it says otherwise, sums are a [`Pair`]'s two integers.
pub trait Scoring: Copy {
    /// Two gains this close are equal but for rounding, and the earlier split wins.
    fn rounding(self, gain: f64, total: &[i64]) -> f64;

    /// The gain of each split whose left sums are a row of `lefts`.
    fn gains(self, lefts: &[i64], total: &[i64], gains: &mut [f64]);

    #[inline(always)]
    fn add(self, cells: impl Iterator<Item = Pair>, sums: &mut [i64]) {
        add_pairs(cells, sums);
    }

    /// Moves the rows to the left one by one, and writes the gain after each. `room` is working
    /// space, as long as `cells`.
    #[inline(always)]
    fn sweep(
        self,
        cells: impl Iterator<Item = Pair>,
        room: &mut [Pair],
        left: &mut [i64],
        total: &[i64],
        gains: &mut [f64],
    ) {
        self.gains(accumulate_pairs(cells, room, left), total, gains);
    }
}

#[inline(always)]
pub fn add_pairs(cells: impl Iterator<Item = Pair>, sums: &mut [i64]) {
    let Pair { hessian, gradient } = cells.sum();
    sums[0] += hessian;
    sums[1] += gradient;
}

/// Adds the cells to `left`, and returns its sums after each, in `room`.
#[inline(always)]
pub fn accumulate_pairs<'a>(
    cells: impl Iterator<Item = Pair>,
    room: &'a mut [Pair],
    left: &mut [i64],
) -> &'a [i64] {
    let mut sum = Pair { hessian: left[0], gradient: left[1] };
    for (after, cell) in room.iter_mut().zip(cells) {
        sum += cell;
        *after = sum;
    }
    left.copy_from_slice(&[sum.hessian, sum.gradient]);
    bytemuck::cast_slice(room)
}

/// Keeps the nodes of a growing tree, and says which splits they may have.
pub trait Criterion: Sync {
    type Scoring<'a>: Scoring + Sync
    where
        Self: 'a;
    /// One thread's working space for categories.
    type Levels;

    /// For every row. Only a row that is left out has no weight.
    fn cells(&self) -> &[Pair];

    fn rows(&self) -> &NodeRows;

    /// The integers in a node's sums.
    fn width(&self) -> usize;

    fn levels(&self) -> Self::Levels;

    /// Whether any node may split on a feature.
    fn uses(&self, _feature: usize) -> bool {
        true
    }

    /// What a search of the node needs, or `None` if it must be a leaf.
    fn scope(&self, site: Site) -> Option<NodeSearch<'_, Self::Scoring<'_>>>;

    /// A node's scope for one feature, or `None` if it may not split on that.
    #[inline(always)]
    fn along<'a>(
        &'a self,
        scope: NodeSearch<'a, Self::Scoring<'a>>,
        _feature: usize,
    ) -> Option<NodeSearch<'a, Self::Scoring<'a>>> {
        Some(scope)
    }

    /// The best division of a category, from a node's sorted entries.
    fn best_subset<'a>(
        &'a self,
        scope: NodeSearch<'a, Self::Scoring<'a>>,
        feature: usize,
        entries: &[Entry],
        levels: &mut Self::Levels,
    ) -> Option<Cut>;

    /// A node's best cut, if it is worth making. `side` gives the sums of one of its children.
    fn accept(&self, node: NodeId, cut: Cut, side: impl FnOnce(&Cut) -> Pair) -> Option<Cut>;

    /// Adds the two children of a node.
    fn split(&mut self, expansion: &Expansion<Cut>, goes_left: impl Fn(u32) -> bool);
}

/// Turns the sums of some of a node's rows into those of the others.
#[inline(always)]
pub fn complement(sums: &mut [i64], total: &[i64]) {
    for (sum, total) in sums.iter_mut().zip(total) {
        *sum = total - *sum;
    }
}
