//! Losses, their links and the metrics that judge them.

mod absolute_error;
mod huber;
mod link;
mod log_loss;
mod metric;
mod quantile;
mod robust;
mod squared_error;
mod targets;
mod weighted_quantile;

use std::f64::consts::FRAC_PI_2;

pub use absolute_error::AbsoluteError;
pub use huber::Huber;
pub use link::Link;
pub use log_loss::{Logistic, Softmax};
pub use metric::Metric;
pub use quantile::Quantile;
pub use robust::RobustLoss;
pub use squared_error::SquaredError;
pub use targets::{TargetTotals, Targets};
pub use weighted_quantile::{interpolated_quantile, weighted_quantile};

/// A run of rows, as a loss sees them for one output.
#[derive(Clone, Copy)]
pub struct Scored<'a> {
    pub output: usize,
    pub targets: Targets<'a>,
    pub scores: &'a [f64],
    /// What [`Loss::couple`] wrote at the start of the round. Empty if there is one output.
    pub coupling: &'a [f64],
}

pub trait Loss: Sync {
    fn link(&self) -> Link;

    fn n_outputs(&self) -> usize {
        1
    }

    /// The raw scores that minimise the loss when every row gets the same.
    fn best_constant(&self, totals: &TargetTotals) -> Vec<f64>;

    /// Sums up, in one number for each row, all that an output's gradient needs from the other
    /// outputs. The trees of a round can then grow independently. `scores` is (outputs, rows).
    fn couple(&self, _scores: &[&[f64]], _coupling: &mut [f64]) {}

    /// Writes unweighted gradients and Hessians. Every Hessian is positive.
    fn derivatives(&self, rows: Scored<'_>, gradients: &mut [f64], hessians: &mut [f64]);

    /// A gradient's variance for each unit of Hessian, judged from the mean sizes of the two. The
    /// default takes the gradients to be normal.
    fn dispersion(&self, gradient: f64, hessian: f64) -> f64 {
        FRAC_PI_2 * gradient * (gradient / hessian)
    }

    /// The size below which a row's gradient or Hessian means that the row is already fitted, and
    /// so needs no resolving. Zero for a loss with no natural scale.
    fn negligible(&self) -> f64 {
        0.0
    }
}
