//! The inner loops of the linear models, which NumPy cannot make fast.

mod active_set;
mod cholesky;
mod descent;
mod gram;
mod lines;
mod product;
mod quadratic;
mod sgd;
mod transpose;

pub use active_set::ActiveSet;
pub use cholesky::Cholesky;
pub use descent::{Coordinate, Limits, descend};
pub use gram::Products;
pub use lines::{Dense, Line, Lines, Sparse};
pub use product::{
    dense_columns_times, dense_rows_times, sparse_columns_times, sparse_rows_times, table_times,
};
pub use quadratic::{ColumnQuadratic, Gram, Quadratic};
pub use sgd::{Pass, ScoreLoss};
pub use transpose::transpose;
