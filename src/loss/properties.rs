//! What a loss declares about itself. The booster, the store and Python go by these, never by name.

use serde::Serialize;

use super::Link;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// A row's gradients depend on that row alone, so the rows may be in shards or on a cluster.
    RowWise,
    /// They depend on other rows, so all must be in one table in memory.
    WholeSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LeafRule {
    /// The sum of the gradients over that of the Hessians.
    Newton,
    /// Every Hessian is 1, and leaves come from [`best_shifts`](super::Loss::best_shifts).
    LineSearch,
    /// The same, for a loss that is told the size of a typical residual in each round.
    SmoothedLineSearch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ValidTargets {
    Any,
    NonNegative,
    Positive,
    /// From 0 to 1.
    Share,
    /// A time, then perhaps whether an event ended it, and the earliest that it may have.
    Durations,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Properties {
    pub link: Link,
    /// The raw scores of a row. They need not match its target columns.
    pub n_outputs: usize,
    pub scope: Scope,
    /// The columns that [`prepare`](super::Loss::prepare) writes.
    pub n_prepared: usize,
    pub leaf_rule: LeafRule,
    pub valid_targets: ValidTargets,
    /// The default `eval_metric`.
    pub metric: &'static str,
    /// The default limit on a leaf's step, or zero for none.
    pub max_delta_step: f64,
    /// How many times too large the Hessians are made, to shorten each step.
    pub damping: f64,
    /// A row whose gradient and Hessian are below this is fitted already, so rounding may lose
    /// them. Zero for a loss with no natural scale.
    pub negligible: f64,
    /// Whether [`initial_scores`](super::Loss::initial_scores) is the exact minimum.
    pub has_closed_form: bool,
}

impl Properties {
    /// Those of a smooth, row-wise loss with one output.
    pub fn new(link: Link, metric: &'static str) -> Self {
        Self {
            link,
            n_outputs: 1,
            scope: Scope::RowWise,
            n_prepared: 0,
            leaf_rule: LeafRule::Newton,
            valid_targets: ValidTargets::Any,
            metric,
            max_delta_step: 0.0,
            damping: 1.0,
            negligible: 0.0,
            has_closed_form: true,
        }
    }
}
