//! Where the booster's rows live.
//!
//! The booster never sees a row. It tells a store which splits it chose, and asks only for
//! reductions that do not depend on the order or the grouping of rows. Any store that holds the
//! same rows therefore gives the same model.

mod importance;
mod memory;

pub use importance::Importances;
pub use memory::MemoryStore;

use crate::data::{Binning, Panels, Table};
use crate::error::Result;
use crate::kernels::cell::Pair;
use crate::loss::{Metric, ScoredSet, TargetTotals, Targets};
use crate::runtime::random::Key;
use crate::tree::NodeId;
use crate::tree::fixed_point::{Scale, Sizes, Totals};
use crate::tree::histogram::{BinnedRows, Route};

/// Rows with their targets. A row of weight 0 counts for nothing.
#[derive(Clone, Copy)]
pub struct Examples<'a> {
    pub table: &'a Table,
    /// Several numeric targets follow one another.
    pub targets: Targets<'a>,
    pub weights: Option<&'a [f64]>,
    /// Multiplies a Poisson tree's rate. The booster gets its logarithm among the offsets instead.
    pub exposure: Option<&'a [f64]>,
    /// Added to the raw scores: one for each row, or a column of them for each output.
    pub offsets: Option<&'a [f64]>,
    /// The number of each row's query.
    pub groups: Option<&'a [u32]>,
}

impl<'a> Examples<'a> {
    pub fn new(table: &'a Table, targets: Targets<'a>, weights: Option<&'a [f64]>) -> Self {
        Self { table, targets, weights, exposure: None, offsets: None, groups: None }
    }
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

    /// Counts the rows by their importance to all the outputs of one tree. `totals` holds, for each
    /// output, the summed sizes of its gradients and of its Hessians.
    fn importances(outputs: &[Self], totals: &[[f64; 2]]) -> Result<Importances>
    where
        Self: Sized;

    /// Keeps each row with chance importance / `threshold`, and divides its gradients and Hessians
    /// by that chance. Returns each output's new peaks, which are then measured again.
    fn thin(
        outputs: &mut [Self],
        totals: &[[f64; 2]],
        threshold: f64,
        key: Key,
    ) -> Result<Vec<[f64; 2]>>
    where
        Self: Sized;

    fn round(&mut self, scale: Scale) -> Result<Totals>;

    /// Every row's fine sums, for the exact search, which alone needs all rows at hand.
    fn cells(&self) -> Vec<Pair>;

    /// The fine sums of each leaf.
    fn leaf_sums(&self, leaves: &[NodeId]) -> Result<Vec<NodeSums>>;

    /// Each leaf's best output, for a loss that Newton's step does not suit.
    fn line_search(&self, leaves: &[NodeId]) -> Result<Option<Vec<f64>>>;

    /// Adds the finished tree to the scores of all rows, in the sample or not, and of the
    /// evaluation sets. Parents come before their children in `routes`.
    fn add_tree(&mut self, routes: &[Route], leaves: &[(NodeId, f64)]) -> Result<()>;
}

pub trait RowStore {
    type Rows<'a>: TreeRows
    where
        Self: 'a;

    /// The raw scores that minimise the loss when every row gets the same, beside its offset.
    /// Every row's scores must be set afterwards.
    fn best_constant(&mut self) -> Result<Vec<f64>>;

    /// Gives each row raw scores of its own, without offsets. `sets` holds those of the training
    /// rows and then of each evaluation set, as a model predicts them: (rows, outputs).
    fn resume(&mut self, sets: &[Vec<f64>]) -> Result<()>;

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

    fn evaluate(&self, set: usize, metric: &Metric) -> Result<f64>;

    /// Shows `read` a whole evaluation set, for a metric that is no sum over rows.
    fn read_scores<T>(
        &self,
        set: usize,
        read: impl FnOnce(ScoredSet<'_>) -> Result<T>,
    ) -> Result<T>;
}
