//! The one tree type, and how it is grown.

mod columns;
mod constraints;
pub mod exact;
pub mod fixed_point;
mod flat;
mod grow;
pub mod histogram;
pub mod similarity;

pub use columns::{ColumnSample, ColumnShares, FeatureSet, weighted_order};
pub use constraints::{Bounds, Constraints};
pub use flat::{Node, Rule, Split, Tree};
pub use grow::{Branch, Expansion, NodeId, Order, ROOT, Shape, Site, SplitFinder, grow};
