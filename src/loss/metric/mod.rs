//! Metrics. Each is weighted, ignores rows of weight 0, and gives the same bits for the same rows
//! in any order and on any number of threads.

mod curves;
mod lists;
mod mean;
mod predicted;

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;

pub use curves::Curve;
pub use lists::ListMetric;
pub use mean::Metric;

use super::{Link, SurvivalMetric};
use crate::error::Result;

/// Anything that can score an evaluation set.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Mean(Metric),
    Curve(Curve),
    List(ListMetric),
    Survival(SurvivalMetric),
    /// A function of the caller's.
    Custom {
        greater_is_better: bool,
    },
}

impl Measure {
    pub fn greater_is_better(&self) -> bool {
        match *self {
            Self::Mean(ref metric) => *metric == Metric::InRange,
            Self::Survival(metric) => metric.greater_is_better(),
            Self::Curve(_) | Self::List(_) => true,
            Self::Custom { greater_is_better } => greater_is_better,
        }
    }
}

type Score = dyn Fn(usize, usize, Vec<f64>) -> Result<f64> + Send + Sync;

/// Computes every [`Measure::Custom`] of a fit, from its position among the metrics, the position
/// of the evaluation set, and that set's [`predictions`].
#[derive(Clone)]
pub struct MetricFunction(pub Arc<Score>);

impl fmt::Debug for MetricFunction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("MetricFunction")
    }
}

/// What a model would predict from `scores`, of shape (outputs, rows): means of shape
/// (rows, outputs), or probabilities of shape (rows, classes).
pub fn predictions(link: Link, scores: &[&[f64]]) -> Vec<f64> {
    let (n_outputs, n_rows) = (scores.len(), scores[0].len());
    let mut predicted = vec![0.0; n_rows * link.n_classes(n_outputs).unwrap_or(n_outputs)];
    if let [only] = scores {
        link.respond(only, 1, &mut predicted);
    } else {
        let by_row = (0..n_rows).flat_map(|row| scores.iter().map(move |output| output[row]));
        link.respond(&by_row.collect::<Vec<_>>(), n_outputs, &mut predicted);
    }
    predicted
}
