//! Where the booster's rows live.
//!
//! The booster never sees a row. It tells a store which splits it chose, and asks only for
//! reductions that do not depend on the order or the grouping of rows. Any store that holds the
//! same rows therefore gives the same model.

mod memory;

pub use memory::MemoryStore;

use crate::data::{Binning, Panels, Table};
use crate::error::Result;
use crate::kernels::cell::Pair;
use crate::loss::{Metric, TargetTotals, Targets};
use crate::runtime::random::Key;
use crate::tree::NodeId;
use crate::tree::fixed_point::{Scale, Sizes, Totals};
use crate::tree::histogram::{BinnedRows, Route};

/// Rows with their targets. A row of weight 0 counts for nothing.
#[derive(Clone, Copy)]
pub struct Examples<'a> {
    pub table: &'a Table,
    pub targets: Targets<'a>,
    pub weights: Option<&'a [f64]>,
}

/// What is known of the training rows once they are binned.
pub struct Catalog {
    pub binning: Binning,
    /// For each feature: its bins, and one more if any value is missing.
    pub n_codes: Vec<usize>,
    pub panels: Panels,
    pub totals: TargetTotals,
    /// How many observations the rows stand for: their total weight if the weights are counts, and
    /// otherwise the rows of positive weight.
    pub observations: f64,
}

/// The rows that one round trains on: each with chance `share`, by its global row number.
#[derive(Clone, Copy)]
pub struct RowSample {
    pub share: f64,
    pub key: Key,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct NodeSums {
    pub sums: Pair,
    pub rows: u64,
}

/// The rows as one tree sees them. The methods are called in the order given here, with those of
/// [`BinnedRows`] after `round`.
pub trait TreeRows: BinnedRows + Send {
    /// Draws the sample and computes its weighted gradients and Hessians. Returns their peaks.
    fn differentiate(&mut self, sample: RowSample) -> Result<[f64; 2]>;

    fn measure(&self, peaks: [f64; 2]) -> Result<[Sizes; 2]>;

    fn round(&mut self, scale: Scale) -> Result<Totals>;

    /// Every row's fine sums, for the exact search, which alone needs all rows at hand.
    fn cells(&self) -> Vec<Pair>;

    /// The fine sums of each leaf.
    fn leaf_sums(&self, leaves: &[NodeId]) -> Result<Vec<NodeSums>>;

    /// Each leaf's best output, for a loss that Newton's step does not suit.
    fn line_search(&self, _leaves: &[NodeId]) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }

    /// Adds the finished tree to the scores of all rows, in the sample or not, and of the
    /// evaluation sets. Parents come before their children in `routes`.
    fn add_tree(&mut self, routes: &[Route], leaves: &[(NodeId, f64)]) -> Result<()>;
}

pub trait RowStore {
    type Rows<'a>: TreeRows
    where
        Self: 'a;

    /// Gives every row these raw scores.
    fn start(&mut self, scores: &[f64]) -> Result<()>;

    /// Calls `grow` once for each run of `width` outputs, with the first of them, perhaps for
    /// several runs at the same time.
    fn boost<'a, T: Send>(
        &'a mut self,
        width: usize,
        grow: impl Fn(usize, &mut [Self::Rows<'a>]) -> Result<T> + Sync,
    ) -> Result<Vec<T>>;

    fn n_evaluation_sets(&self) -> usize;

    fn evaluate(&self, set: usize, metric: Metric) -> Result<f64>;
}
