//! The settings, as Python has checked them.

use serde::Deserialize;

use crate::tree::exact::{Guard, Limits};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LossName {
    SquaredError,
    AbsoluteError,
    Huber,
    Quantile,
    LogLoss,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub loss: LossName,
    /// The quantile to predict, or that of the errors at which Huber's loss turns straight.
    pub alpha: f64,
    pub n_estimators: usize,
    pub learning_rate: f64,
    pub max_leaf_nodes: Option<usize>,
    pub max_depth: Option<u32>,
    pub min_samples_leaf: usize,
    pub subsample: f64,
    pub n_iter_no_change: Option<usize>,
    /// The share by which the loss must fall to count as a change.
    pub tol: f64,
    /// Zero for numbers.
    pub n_classes: usize,
    pub seed: u64,
}

impl Settings {
    pub(super) fn limits<'a>(&self, guard: &'a Guard) -> Limits<'a> {
        Limits {
            max_depth: self.max_depth.unwrap_or(u32::MAX),
            max_leaves: self.max_leaf_nodes,
            min_leaf_rows: self.min_samples_leaf,
            guard: Some(guard),
            ..Limits::NONE
        }
    }
}
