//! The booster's settings. Their ranges and defaults are declared and checked in Python.

use serde::Deserialize;

use crate::loss::{Logistic, Loss, Metric, Softmax, SquaredError};
use crate::tree::similarity::Penalties;
use crate::tree::{ColumnShares, Constraints, Order};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Objective {
    SquaredError,
    LogLoss,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TreeMethod {
    #[default]
    Hist,
    Approx,
    Exact,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrowPolicy {
    #[default]
    Depthwise,
    Lossguide,
    Symmetric,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MultiStrategy {
    #[default]
    OneOutputPerTree,
    MultiOutputTree,
}

/// The approximate search stores this many fine bins for each that a tree may use.
const FINE_BINS: usize = 7;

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
    /// Zero means no limit. A symmetric tree takes none.
    #[serde(default)]
    pub max_leaves: usize,
    #[serde(default)]
    pub tree_method: TreeMethod,
    #[serde(default)]
    pub grow_policy: GrowPolicy,
    #[serde(default)]
    pub multi_strategy: MultiStrategy,
    /// Zero means no limit.
    #[serde(default)]
    pub max_delta_step: f64,
    /// For each feature, or empty.
    #[serde(default)]
    pub monotone_constraints: Vec<i8>,
    #[serde(default)]
    pub interaction_constraints: Vec<Vec<usize>>,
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

    pub(super) fn order(&self) -> Order {
        match (self.grow_policy, self.max_leaves) {
            (GrowPolicy::Symmetric, _) | (_, 0) => Order::All,
            (GrowPolicy::Depthwise, leaves) => Order::Shallowest(leaves),
            (GrowPolicy::Lossguide, leaves) => Order::Best(leaves),
        }
    }

    /// The outputs that one tree adds to.
    pub(super) fn tree_width(&self, loss: &dyn Loss) -> usize {
        if self.multi_strategy == MultiStrategy::MultiOutputTree { loss.n_outputs() } else { 1 }
    }

    pub(super) fn stored_bins(&self) -> usize {
        // The exact search reads only the bins of categories, which have no such limit.
        if self.tree_method == TreeMethod::Exact {
            return 2;
        }
        self.bins_of_each_tree()
            .map_or(self.max_bin, |bins| (FINE_BINS * bins).clamp(256, u16::MAX.into()))
    }

    /// `None` if every tree uses the stored bins.
    pub(super) fn bins_of_each_tree(&self) -> Option<usize> {
        (self.tree_method == TreeMethod::Approx).then_some(self.max_bin)
    }

    pub(super) fn constraints(&self) -> Constraints {
        Constraints {
            monotone: self.monotone_constraints.clone(),
            interactions: self.interaction_constraints.clone(),
            max_output: (self.max_delta_step > 0.0).then_some(self.max_delta_step),
        }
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
