//! Losses, their links and the metrics that judge them.

mod absolute_error;
mod custom;
mod each_target;
mod geometric_mean;
mod huber;
mod line_searched;
mod link;
mod log_loss;
mod metric;
mod quantile;
mod ranking;
mod residuals;
mod robust;
mod smoothed_absolute;
mod squared_error;
mod targets;
#[cfg(test)]
mod testing;
mod tweedie;
mod weighted_quantile;

use std::f64::consts::FRAC_PI_2;

pub use absolute_error::AbsoluteError;
pub use custom::{Custom, LossFunction};
pub use each_target::EachTarget;
pub use geometric_mean::GeometricMean;
pub use huber::Huber;
pub use line_searched::LineSearched;
pub use link::Link;
pub use log_loss::{Logistic, Softmax};
pub use metric::{Curve, ListMetric, Measure, Metric, MetricFunction, predictions};
pub use quantile::Quantile;
pub use ranking::{Gain, LambdaMart, Pairs, Queries};
pub use residuals::{Gathered, Residuals, Sums, Terms};
pub use robust::RobustLoss;
pub use smoothed_absolute::SmoothedAbsolute;
pub use squared_error::SquaredError;
pub use targets::{TargetTotals, Targets};
pub use tweedie::Tweedie;
pub use weighted_quantile::{WholeWeights, interpolated_quantile, weighted_quantile};

use crate::error::Result;
use crate::runtime::Monitor;

/// A run of rows, as a loss sees them for one output.
#[derive(Clone, Copy)]
pub struct Scored<'a> {
    pub output: usize,
    /// The output's own, if there are several.
    pub targets: Targets<'a>,
    /// With their offsets.
    pub scores: &'a [f64],
    /// What [`Loss::couple`] wrote at the start of the round. Empty unless the link is the softmax.
    pub coupling: &'a [f64],
}

/// All the rows of the training set or of an evaluation set.
#[derive(Clone, Copy)]
pub struct ScoredSet<'a> {
    pub link: Link,
    /// Several numeric targets follow one another.
    pub targets: Targets<'a>,
    /// Shape (outputs, rows), with their offsets. Those of a row of weight 0 are not kept up.
    pub scores: &'a [&'a [f64]],
    pub weights: Option<&'a [f64]>,
    pub groups: Option<&'a [u32]>,
}

pub trait Loss: Sync {
    fn link(&self) -> Link;

    fn n_outputs(&self) -> usize {
        1
    }

    /// The raw scores that minimise the loss when every row gets the same and has no offset. With
    /// offsets, a line search or no closed form, the store goes on from these.
    fn best_constant(&self, totals: &TargetTotals) -> Vec<f64>;

    fn has_closed_form(&self) -> bool {
        true
    }

    /// Sums up, in one number for each row, all that an output's gradient needs from the other
    /// outputs. The trees of a round can then grow independently. `scores` is (outputs, rows).
    fn couple(&self, _scores: &[&[f64]], _coupling: &mut [f64]) {}

    /// Writes unweighted gradients and Hessians. Every Hessian is positive.
    fn derivatives(&self, _rows: Scored<'_>, _gradients: &mut [f64], _hessians: &mut [f64]) {
        unreachable!("a row-wise loss has derivatives");
    }

    /// If not, [`Loss::all_derivatives`] is called in place of [`Loss::derivatives`].
    fn is_row_wise(&self) -> bool {
        true
    }

    /// Writes the same for every training row at the start of a round, as (outputs, rows).
    fn all_derivatives(
        &self,
        _rows: ScoredSet<'_>,
        _gradients: &mut [f64],
        _hessians: &mut [f64],
        _monitor: &Monitor,
    ) -> Result<()> {
        unreachable!("a loss that is not row-wise has all its derivatives at once");
    }

    /// How many times too large the Hessians are, to shorten each step.
    fn damping(&self) -> f64 {
        1.0
    }

    /// If so, every Hessian is 1, and leaves come from [`Loss::best_shifts`].
    fn needs_line_search(&self) -> bool {
        false
    }

    /// If so, [`Loss::smoothed_gradients`] is called in place of [`Loss::derivatives`].
    fn is_smoothed(&self) -> bool {
        false
    }

    /// Writes gradients whose kink is rounded on the scale of the round's `typical` residual.
    fn smoothed_gradients(&self, _rows: Scored<'_>, _typical: f64, _gradients: &mut [f64]) {
        unreachable!("a smoothed loss has gradients");
    }

    /// What to add to the scores of each group, which is zero if it is empty. With a `typical`
    /// residual of zero, nothing is smoothed.
    fn best_shifts(
        &self,
        _output: usize,
        _typical: f64,
        _groups: &mut dyn Residuals,
    ) -> Result<Vec<f64>> {
        unreachable!("a loss that needs a line search has one");
    }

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
