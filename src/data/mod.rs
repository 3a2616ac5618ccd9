//! From the user's columns to bins.

mod binned;
mod bins;
mod schema;
mod sketch;
mod table;
mod tiles;

pub use binned::{BinnedColumn, Codes};
pub use bins::{Binning, FeatureBins};
pub use schema::{Feature, FeatureKind, Labels, Schema};
pub use table::Table;
