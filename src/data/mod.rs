//! From the user's columns to bins.

mod binned;
mod bins;
mod panels;
mod schema;
mod sketch;
mod table;
mod tiles;

pub use binned::{BinnedColumn, Codes};
pub use bins::{Binning, FeatureBins};
pub use panels::{CELL_GROUP, Panel, PanelCodes};
pub use schema::{Feature, FeatureKind, Labels, Schema};
pub use table::Table;
