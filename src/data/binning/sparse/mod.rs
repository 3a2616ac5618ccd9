//! Columns that list only some of their rows, as bin codes and as ranks.

pub(in crate::data) mod codes;
mod panels;
pub(in crate::data) mod ranks;
#[cfg(test)]
mod tests;

pub use codes::SparseCodes;
pub use panels::{SparseFeature, SparsePanel, SparseRows};
pub use ranks::SparseColumn;
