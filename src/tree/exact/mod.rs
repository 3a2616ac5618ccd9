//! Classification and regression trees (Breiman, Friedman, Olshen and Stone, 1984), found without
//! fixed bins.
//!
//! There are two finders. [`SortedColumns`] tries every midpoint of every feature, on columns
//! sorted once, and uses all threads for one tree. [`grow_random`] draws a few features at each
//! node and uses one thread, as a forest wants. The first also grows the booster's exact trees.

mod buckets;
mod criterion;
mod cut;
mod feature_sampler;
mod few_rows;
mod impurity;
mod newton;
mod node_rows;
mod nodes;
mod observations;
mod random;
mod ranges;
mod rare_levels;
mod sample;
mod sorted;
mod subsets;
mod sweep;
#[cfg(test)]
mod tests;

pub use impurity::Impurity;
pub use newton::NewtonSearch;
pub use random::grow_random;
pub use rare_levels::Guard;
pub use sample::{Facts, Outcomes};
pub use sorted::SortedColumns;

use super::{Order, Tree};

/// Says, from a node's facts and the root's, that no split of the node could be worth keeping.
pub type IsSettled<'a> = dyn Fn(Facts<'_>, Facts<'_>) -> bool + Sync + 'a;

/// When to stop splitting. A pure node always stops. Sizes count the rows of positive weight.
#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub max_depth: u32,
    pub min_split_rows: usize,
    pub min_leaf_rows: usize,
    /// With a limit, the split of the largest gain is made first.
    pub max_leaves: Option<usize>,
    /// The least gain, as a share of the root's cover.
    pub min_decrease: f64,
    pub is_settled: Option<&'a IsSettled<'a>>,
    /// Without one, a category is divided as best fits the node's rows, however few each level has.
    pub guard: Option<&'a Guard>,
}

impl<'a> Limits<'a> {
    pub const NONE: Self = Self {
        max_depth: u32::MAX,
        min_split_rows: 2,
        min_leaf_rows: 1,
        max_leaves: None,
        min_decrease: 0.0,
        is_settled: None,
        guard: None,
    };

    fn guard_of(&self, feature: usize) -> Option<&'a Guard> {
        self.guard.filter(|guard| guard.covers(feature))
    }

    fn order(&self) -> Order {
        self.max_leaves.map_or(Order::All, Order::Best)
    }
}

/// The leaf of a row of weight 0, which growth never sees.
pub const NO_LEAF: u32 = u32::MAX;

pub struct Grown {
    /// Its nodes hold their [`Facts`]. A gain is the fall in cover times impurity.
    pub tree: Tree,
    /// For each row, its node in `tree`.
    pub leaves: Vec<u32>,
}
