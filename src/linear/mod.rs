//! The inner loops of the linear models, which NumPy cannot make fast.

mod active_set;
mod cholesky;
mod descent;
mod lines;
mod quadratic;
mod sgd;

pub use active_set::ActiveSet;
pub use cholesky::Cholesky;
pub use descent::{Coordinate, Limits, descend};
pub use lines::{Line, Lines};
pub use quadratic::{Columns, Gram, Quadratic};
pub use sgd::{Pass, ScoreLoss};
