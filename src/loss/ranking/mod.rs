//! Learning to rank: rows gathered into queries, and what a place in a query's list is worth.

mod lambda;
mod queries;

use std::f64::consts::LN_2;
use std::sync::OnceLock;

use serde::Deserialize;

pub use lambda::Pairs;
pub use queries::Queries;

use super::{Link, Loss, ScoredSet, TargetTotals};
use crate::error::{Error, Result};
use crate::kernels::math::{exp, power_of_two};
use crate::runtime::Monitor;

/// What a row of some relevance is worth at the top of a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gain {
    /// 2^relevance − 1.
    Exponential,
    Linear,
}

impl Gain {
    /// Never −0, so that gains sort as their bits do.
    pub fn of(self, relevance: f64) -> f64 {
        let whole = relevance as i64;
        match self {
            Self::Linear => relevance + 0.0,
            Self::Exponential if whole as f64 == relevance => power_of_two(whole) - 1.0,
            Self::Exponential => exp(relevance * LN_2) - 1.0,
        }
    }
}

/// The ranking loss of one fit.
pub struct LambdaMart {
    pairs: Pairs,
    /// Those of the training rows, gathered in the first round.
    queries: OnceLock<Queries>,
}

impl LambdaMart {
    pub fn new(pairs: Pairs) -> Self {
        Self { pairs, queries: OnceLock::new() }
    }
}

impl Loss for LambdaMart {
    fn link(&self) -> Link {
        Link::Identity
    }

    /// No constant changes an order.
    fn best_constant(&self, _totals: &TargetTotals) -> Vec<f64> {
        vec![0.0]
    }

    /// Many rows are in no pair, or only in settled ones.
    fn negligible(&self) -> f64 {
        1.0 / 256.0
    }

    fn is_row_wise(&self) -> bool {
        false
    }

    fn all_derivatives(
        &self,
        rows: ScoredSet<'_>,
        gradients: &mut [f64],
        hessians: &mut [f64],
        monitor: &Monitor,
    ) -> Result<()> {
        let groups = rows.groups.ok_or_else(|| Error::Value("ranking needs groups.".into()))?;
        let queries = self.queries.get_or_init(|| Queries::new(groups, rows.weights));
        self.pairs.derivatives(
            queries,
            rows.scores[0],
            rows.targets.values(),
            gradients,
            hessians,
            monitor,
        )
    }
}
