//! The booster's settings. Their ranges and defaults are declared and checked in Python.

use std::sync::Arc;

use serde::Deserialize;

use crate::data::{Derived, Shards};
use crate::error::{Error, Result};
use crate::learn::derivation::{Cache, Derivation, Recipe, TrainingView};
use crate::loss::{
    Loss, LossFunction, LossSettings, Measure, MetricFunction, Objective, Properties,
};
use crate::runtime::Workers;
use crate::runtime::random::Key;
use crate::store::Purpose;
use crate::tree::similarity::Penalties;
use crate::tree::{ColumnShares, Constraints, Order};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TreeMethod {
    Hist,
    Approx,
    Exact,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrowPolicy {
    Depthwise,
    Lossguide,
    Symmetric,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MultiStrategy {
    OneOutputPerTree,
    MultiOutputTree,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SamplingMethod {
    Uniform,
    GradientBased,
}

/// The approximate search stores this many fine bins for each that a tree may use.
const FINE_BINS: usize = 7;
/// The key of the folds' draws under the seed. The rounds take the lowest numbers.
const FOLDS: u64 = u64::MAX - 1;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub objective: Objective,
    /// Zero for regression.
    pub n_classes: usize,
    pub n_targets: usize,
    /// The user's function, for a custom objective.
    #[serde(skip)]
    pub function: Option<LossFunction>,
    pub n_estimators: usize,
    pub learning_rate: f64,
    /// The rate of each round, where it takes the place of `learning_rate`.
    #[serde(default)]
    pub schedule: Vec<f64>,
    /// Zero means no limit.
    pub max_depth: u32,
    /// Zero means no limit. A symmetric tree takes none.
    pub max_leaves: usize,
    pub tree_method: TreeMethod,
    pub grow_policy: GrowPolicy,
    pub multi_strategy: MultiStrategy,
    /// Zero means no limit.
    pub max_delta_step: f64,
    /// For each feature, or empty.
    pub monotone_constraints: Vec<i8>,
    /// Each group increases strictly.
    pub interaction_constraints: Vec<Vec<usize>>,
    /// No tree splits on these.
    #[serde(default)]
    pub unused_features: Vec<usize>,
    pub reg_lambda: f64,
    pub reg_alpha: f64,
    pub gamma: f64,
    pub min_child_weight: f64,
    /// For the search by histogram, of one output at a time.
    #[serde(default)]
    pub min_child_samples: usize,
    pub subsample: f64,
    /// The rounds that share one draw of the rows.
    #[serde(default)]
    pub subsample_freq: Option<usize>,
    /// Each feature's chance in the draws of columns, or empty for equal chances.
    #[serde(default)]
    pub feature_weights: Vec<f64>,
    pub sampling_method: SamplingMethod,
    pub colsample_bytree: f64,
    pub colsample_bylevel: f64,
    pub colsample_bynode: f64,
    /// For symmetric trees.
    pub split_noise: f64,
    /// With vector leaves, the most outputs that a tree draws to choose its splits.
    #[serde(default)]
    pub split_outputs: Option<usize>,
    pub max_bin: usize,
    /// The first prediction: a value, or the probability of the second class.
    pub base_score: Option<f64>,
    pub seed: u64,
    pub metrics: Vec<Measure>,
    #[serde(skip)]
    pub metric_function: Option<MetricFunction>,
    pub early_stopping_rounds: Option<usize>,
    /// A member's are a subset of the whole fit's.
    pub derived_columns: Vec<Recipe>,
    #[serde(skip)]
    pub cache: Option<Arc<Cache>>,
    /// The derived columns, where they were fitted beforehand and every set has them already.
    #[serde(skip)]
    pub derivation: Option<Arc<Derivation>>,
    /// The boosters to average, which take the rounds in turn. They differ from these settings
    /// only in how a tree grows, and on which columns. With none, there is one booster.
    pub members: Vec<Settings>,
}

/// The bins that the approximate search stores, for trees that may use `max_bin`.
pub fn fine_bins(max_bin: usize) -> usize {
    (FINE_BINS * max_bin).clamp(256, u16::MAX.into())
}

impl Settings {
    /// The loss under a member's penalty and step limit. Each member builds its own, because two
    /// that shared a ranking loss could deadlock while it gathers its queries.
    pub(super) fn loss_of(&self, member: &Self) -> Result<Box<dyn Loss>> {
        let settings = LossSettings {
            objective: self.objective.clone(),
            n_classes: self.n_classes,
            n_targets: self.n_targets,
            reg_lambda: member.reg_lambda,
            max_delta_step: member.max_delta_step,
            function: self.function.clone(),
        };
        settings.build()
    }

    pub(super) fn derive(
        &self,
        view: &TrainingView<'_>,
        n_tables: usize,
        cache: &Cache,
        workers: Workers,
    ) -> Result<Derivation> {
        let key = Key::new(self.seed).child(FOLDS);
        Derivation::fit(&self.derived_columns, view, n_tables, key, cache, workers)
    }

    pub(super) fn each_member(&self) -> &[Self] {
        if self.members.is_empty() { std::slice::from_ref(self) } else { &self.members }
    }

    pub(super) fn purpose(&self, loss: &Properties) -> Purpose<'_> {
        Purpose {
            max_bin: self.stored_bins(),
            tree_width: self.tree_width(loss),
            reads_values: self.tree_method == TreeMethod::Exact,
            uses_every_panel: self.tree_method != TreeMethod::Exact && self.colsample_bytree == 1.0,
            samples_by_gradient: self.samples_by_gradient(),
            binning: None,
            skipped: &[],
        }
    }

    pub(super) fn samples_by_gradient(&self) -> bool {
        self.sampling_method == SamplingMethod::GradientBased && self.subsample < 1.0
    }

    /// Refuses what needs all the training rows in memory, or other bins than theirs.
    pub(super) fn check_for_shards(&self, shards: &Shards) -> Result<()> {
        let needs_memory = match self.tree_method {
            TreeMethod::Exact => "tree_method='exact'",
            _ if !self.derived_columns.is_empty() && self.derivation.is_none() => "derived_columns",
            _ if shards.max_bin() == self.stored_bins() => return Ok(()),
            _ => {
                return Err(Error::Value(format!(
                    "the Dataset has max_bin={}, but these settings need one with max_bin={}.",
                    shards.max_bin(),
                    self.stored_bins()
                )));
            }
        };
        Err(Error::Value(format!(
            "{needs_memory} needs a table that fits in memory, on one machine."
        )))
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
    pub(super) fn tree_width(&self, loss: &Properties) -> usize {
        if self.multi_strategy == MultiStrategy::MultiOutputTree { loss.n_outputs } else { 1 }
    }

    pub(super) fn stored_bins(&self) -> usize {
        // The exact search reads only the bins of categories, which have no such limit.
        if self.tree_method == TreeMethod::Exact {
            return 2;
        }
        self.bins_of_each_tree().map_or(self.max_bin, fine_bins)
    }

    /// `None` if every tree uses the stored bins.
    pub(super) fn bins_of_each_tree(&self) -> Option<usize> {
        (self.tree_method == TreeMethod::Approx).then_some(self.max_bin)
    }

    /// A derived column may share a path with whatever all of its sources may.
    pub(super) fn constraints(&self, n_features: usize, derived: &[Derived]) -> Constraints {
        let mut groups = self.interaction_constraints.clone();
        let columns = Derived::columns(derived).zip(n_features..);
        for ((item, _), column) in columns.filter(|_| !self.interaction_constraints.is_empty()) {
            let sources = item.sources();
            let holds = |group: &[usize]| sources.iter().all(|source| group.contains(source));
            if !groups.iter().any(|group| holds(group)) {
                groups.push(sources.clone());
            }
            groups.iter_mut().filter(|group| holds(group)).for_each(|group| group.push(column));
        }
        Constraints {
            monotone: self.monotone_constraints.clone(),
            interactions: groups.into_iter().map(Into::into).collect(),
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
