//! The one tree type, and how it is grown.

mod columns;
pub mod exact;
pub mod fixed_point;
mod flat;
mod grow;
pub mod histogram;
pub mod similarity;

pub use columns::{ColumnSample, ColumnShares, FeatureSet};
pub use flat::{Node, Rule, Split, Tree};
pub use grow::{Branch, Expansion, NodeId, ROOT, Shape, Site, SplitFinder, grow};
