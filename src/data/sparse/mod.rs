//! Columns that list only some of their rows: as the user gave them, as bin codes and as ranks.

pub(super) mod codes;
mod matrix;
mod panels;
pub(super) mod ranks;
#[cfg(test)]
mod tests;

pub use codes::SparseCodes;
pub use matrix::{Axis, SparseMatrix, Stored};
pub use panels::{SparseFeature, SparsePanel, SparseRows};
pub use ranks::SparseColumn;
