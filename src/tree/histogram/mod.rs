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
    fn split(&mut self, routes: &[Route]) -> Result<()>;

    /// How many rows a node has, to tell which of two children is cheaper to visit.
    fn n_rows(&self, node: NodeId) -> u64;

    /// Builds each histogram and passes it to `finish` at once, while it is still in cache.
    fn histograms<'a, C: Cell, T: Send, U: Send>(
        &self,
        layout: &'a Layout<'_>,
        requests: Vec<Request<T>>,
        finish: impl Fn(T, Histogram<'a, C>) -> U + Sync,
    ) -> Result<Vec<U>>;
}
