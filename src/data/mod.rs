//! From the user's columns to bins.

mod schema;
mod table;

pub use schema::{Feature, FeatureKind, Labels, Schema};
pub use table::Table;
