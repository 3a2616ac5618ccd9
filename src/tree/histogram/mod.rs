//! Finding splits from histograms of binned features.

mod finder;
mod joint;
mod layout;
mod listed;
mod recut;
mod rule;
mod search;
mod subset;
mod threshold;

pub use finder::{HistogramFinder, Proposal};
pub use joint::JointFinder;
pub use layout::{Cells, Histogram, Layout, Part, Spares};
pub use listed::Listed;
pub use recut::Recut;
pub use rule::{BinSplit, Route, RouteTest};
pub use search::Search;
pub use subset::{Levels, Noise, best as best_subset};

use super::NodeId;
use crate::error::Result;
use crate::kernels::cell::Cell;

/// One part of one node's histogram, to be built.
pub struct Request<T> {
    pub node: NodeId,
    pub part: usize,
    /// Handed back with the histogram.
    pub context: T,
}

/// The rows of one tree, wherever they are kept. They all start in the root.
pub trait BinnedRows {
    /// Sends each node's rows to its children.
    fn split(&mut self, routes: Vec<Route>);

    /// Whether the rows are one table in memory. If not, each request is a pass over shards that
    /// peers may have to join, and so requests must come one at a time.
    fn is_in_memory(&self) -> bool;

    /// Counts the rows of the latest splits' children, whose parents must have been counted.
    fn count_rows(&mut self) -> Result<()>;

    /// How many rows a node has, if it is the root or has been counted.
    fn n_rows(&self, node: NodeId) -> usize;

    /// The memory for the parents' histograms in one batch.
    fn batch_bytes(&self) -> usize;

    /// Builds each histogram and passes it to `finish` at once, while it is still in cache. The
    /// requests for one node must follow one another.
    fn histograms<'a, C: Cell, T: Send, U: Send>(
        &self,
        layout: &'a Layout<'_>,
        requests: Vec<Request<T>>,
        finish: impl Fn(T, Histogram<'a, C>) -> U + Sync,
    ) -> Result<Vec<U>>;
}
