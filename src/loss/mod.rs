//! Losses, their links and the metrics that score them.
//!
//! A loss is one file that implements [`Loss`], and one entry in [`REGISTRY`].

mod absolute_error;
mod custom;
mod each_target;
mod geometric_mean;
mod huber;
mod link;
mod log_loss;
mod logistic;
mod metric;
mod properties;
mod quantile;
mod ranking;
mod registry;
mod residuals;
mod squared_error;
mod survival;
#[cfg(test)]
mod testing;
mod tweedie;
mod weighted_quantile;

use std::f64::consts::FRAC_PI_2;

pub use absolute_error::AbsoluteError;
pub use custom::LossFunction;
pub use geometric_mean::GeometricMean;
pub use huber::Huber;
pub use link::Link;
pub use log_loss::{Logistic, log_loss};
pub use metric::{Curve, ListMetric, Measure, Metric, MetricFunction, predictions};
pub use properties::{LeafRule, Properties, Scope, ValidTargets};
pub use quantile::Quantiles;
pub use ranking::{Gain, Queries};
pub use registry::{LossSettings, Objective, REGISTRY, Registration, Task};
pub use residuals::{Gathered, Residuals, Sums, Terms};
pub use squared_error::SquaredError;
pub use survival::{Aft, Distribution, RiskSets, SurvivalMetric, Ties};
pub use weighted_quantile::{WholeWeights, interpolated_quantile, weighted_quantile};

use crate::data::{FloatColumns, TargetTotals, Targets};
use crate::error::Result;
use crate::runtime::Monitor;

/// Some rows with all their targets and scores, as [`Loss::prepare`] and the metrics see them.
#[derive(Clone, Copy)]
pub struct ScoredSet<'a> {
    pub link: Link,
    pub targets: Targets<'a>,
    /// Shape (outputs, rows), offsets included.
    pub scores: &'a [&'a [f64]],
    pub weights: Option<&'a [f64]>,
    /// Each row's query. Only a whole set has them.
    pub groups: Option<&'a [u32]>,
}

/// Consecutive rows, as [`Loss::differentiate`] sees them for one output.
#[derive(Clone, Copy)]
pub struct Scored<'a> {
    pub output: usize,
    pub targets: Targets<'a>,
    /// The output's own, offsets included.
    pub scores: &'a [f64],
    /// What [`Loss::prepare`] wrote for these rows, if it writes anything.
    pub prepared: Option<FloatColumns<'a>>,
    /// The size of a typical residual under [`LeafRule::SmoothedLineSearch`], and otherwise zero.
    pub typical_residual: f64,
}

impl<'a> Scored<'a> {
    pub fn prepared(&self, column: usize) -> &'a [f64] {
        self.prepared.expect("the loss declares its prepared columns").column(column)
    }

    /// Each row's first numeric target less its score.
    #[inline(always)]
    pub fn residuals(&self) -> impl Iterator<Item = f64> + use<'a> {
        self.targets.values().iter().zip(self.scores).map(|(target, score)| target - score)
    }
}

pub trait Loss: Send + Sync {
    fn properties(&self) -> Properties;

    /// The best constant raw scores when there are no offsets. With offsets, a line search or no
    /// closed form, the search for them starts here.
    fn initial_scores(&self, _totals: &TargetTotals) -> Vec<f64> {
        vec![0.0; self.properties().n_outputs]
    }

    /// At the start of a round, writes whatever an output's gradients need from the other outputs
    /// or from other rows: [`Properties::n_prepared`] columns. The round's trees then change their
    /// own scores independently. [`Properties::scope`] decides which rows come together.
    fn prepare(
        &self,
        _rows: ScoredSet<'_>,
        _prepared: &mut [&mut [f64]],
        _monitor: &Monitor,
    ) -> Result<()> {
        Ok(())
    }

    /// Writes one output's unweighted gradients and Hessians. Every Hessian is positive.
    fn differentiate(&self, rows: Scored<'_>, gradients: &mut [f64], hessians: &mut [f64]);

    /// Under a line search, what to add to the scores of each group of residuals: by default its
    /// median. An empty group gets zero.
    fn best_shifts(
        &self,
        _output: usize,
        _typical_residual: f64,
        groups: &mut dyn Residuals,
    ) -> Result<Vec<f64>> {
        groups.quantiles_at(0.5)
    }

    /// A gradient's variance for each unit of Hessian, estimated from the mean sizes of the two.
    /// The default takes the gradients to be normal.
    fn dispersion(&self, gradient: f64, hessian: f64) -> f64 {
        FRAC_PI_2 * gradient * (gradient / hessian)
    }
}
