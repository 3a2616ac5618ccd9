//! The inner loops of the linear models, which NumPy cannot make fast.

mod descent;
mod lines;
mod quadratic;
mod sgd;

pub use descent::{Coordinate, Limits, descend};
pub use lines::Lines;
pub use quadratic::{Columns, Gram};
pub use sgd::{Pass, ScoreLoss};
