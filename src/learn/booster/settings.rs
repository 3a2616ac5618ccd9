//! The booster's settings. Their ranges and defaults are declared and checked in Python.

use serde::Deserialize;

use crate::loss::{Logistic, Loss, Metric, Softmax, SquaredError};
use crate::tree::ColumnShares;
use crate::tree::similarity::Penalties;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Objective {
    SquaredError,
    LogLoss,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub objective: Objective,
    /// Zero for regression.
    pub n_classes: usize,
    pub n_estimators: usize,
    pub learning_rate: f64,
    /// Zero means no limit.
    pub max_depth: u32,
    pub reg_lambda: f64,
    pub reg_alpha: f64,
    pub gamma: f64,
    pub min_child_weight: f64,
    pub subsample: f64,
    pub colsample_bytree: f64,
    pub colsample_bylevel: f64,
    pub colsample_bynode: f64,
    pub max_bin: usize,
    /// The first prediction: a value, or the probability of the second class.
    pub base_score: Option<f64>,
    pub seed: u64,
    pub metrics: Vec<Metric>,
    pub early_stopping_rounds: Option<usize>,
}

impl Settings {
    pub(super) fn loss(&self) -> Box<dyn Loss> {
        match (self.objective, self.n_classes) {
            (Objective::SquaredError, _) => Box::new(SquaredError),
            (Objective::LogLoss, 2) => Box::new(Logistic),
            (Objective::LogLoss, n_classes) => Box::new(Softmax { n_classes }),
        }
    }

    pub(super) fn depth_limit(&self) -> u32 {
        if self.max_depth == 0 { u32::MAX } else { self.max_depth }
    }

    pub(super) fn penalties(&self) -> Penalties {
        Penalties {
            lambda: self.reg_lambda,
            alpha: self.reg_alpha,
            min_child_weight: self.min_child_weight,
        }
    }

    pub(super) fn column_shares(&self) -> ColumnShares {
        ColumnShares {
            tree: self.colsample_bytree,
            level: self.colsample_bylevel,
            node: self.colsample_bynode,
        }
    }
}
