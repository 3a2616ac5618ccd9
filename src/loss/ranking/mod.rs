//! Learning to rank: rows gathered into queries, and what a place in a query's list is worth.

mod lambda;
mod order;
mod queries;

use std::f64::consts::LN_2;
use std::sync::OnceLock;

use serde::Deserialize;

use lambda::Pairs;
pub use order::Order;
pub use queries::Queries;

use super::{Link, Loss, LossSettings, Properties, Registration, Scope, Scored, ScoredSet, Task};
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
    pub fn of(self, relevance: f64) -> f64 {
        let whole = relevance as i64;
        match self {
            Self::Linear => relevance,
            Self::Exponential if whole as f64 == relevance => power_of_two(whole) - 1.0,
            Self::Exponential => exp(relevance * LN_2) - 1.0,
        }
    }

    /// The most discounted gain that these places could hold of a query's rows, which come as
    /// [`Queries`] has them.
    pub fn ideal(self, rows: &[u32], labels: &[f64], discounts: &[f64]) -> f64 {
        let best_first = rows.iter().rev().map(|&row| self.of(labels[row as usize]));
        best_first.zip(discounts).map(|(gain, discount)| gain * discount).sum()
    }
}

pub const NDCG: Registration = Registration {
    names: &["ndcg", "rank:ndcg"],
    task: Task::Ranking,
    settings: &["lambdarank_num_pair_per_sample", "ndcg_exp_gain"],
    build: |settings| {
        let is_exponential = settings.own("ndcg_exp_gain", true)?;
        lambda_mart(settings, Some(if is_exponential { Gain::Exponential } else { Gain::Linear }))
    },
};

pub const PAIRWISE: Registration = Registration {
    names: &["pairwise", "rank:pairwise"],
    task: Task::Ranking,
    settings: &["lambdarank_num_pair_per_sample"],
    build: |settings| lambda_mart(settings, None),
};

fn lambda_mart(settings: &LossSettings, ndcg: Option<Gain>) -> Result<Box<dyn Loss>> {
    let truncation = settings.own("lambdarank_num_pair_per_sample", 32)?;
    Ok(Box::new(LambdaMart { pairs: Pairs { ndcg, truncation }, queries: OnceLock::new() }))
}

struct LambdaMart {
    pairs: Pairs,
    /// Those of the training rows, gathered in the first round.
    queries: OnceLock<Queries>,
}

impl Loss for LambdaMart {
    fn properties(&self) -> Properties {
        Properties {
            scope: Scope::WholeSet,
            n_prepared: 2,
            // Many rows are in no pair, or only in pairs that are in order already.
            negligible: 1.0 / 256.0,
            ..Properties::new(Link::Identity, "ndcg")
        }
    }

    fn prepare(
        &self,
        rows: ScoredSet<'_>,
        prepared: &mut [&mut [f64]],
        monitor: &Monitor,
    ) -> Result<()> {
        let groups = rows.groups.ok_or_else(|| Error::Value("ranking needs groups.".into()))?;
        let (scores, labels) = (rows.scores[0], rows.targets.values());
        let queries = self.queries.get_or_init(|| Queries::new(groups, labels, rows.weights));
        let (gradients, hessians) = prepared.split_at_mut(1);
        self.pairs.derivatives(queries, scores, labels, gradients[0], hessians[0], monitor)
    }

    fn differentiate(&self, rows: Scored<'_>, gradients: &mut [f64], hessians: &mut [f64]) {
        gradients.copy_from_slice(rows.prepared(0));
        hessians.copy_from_slice(rows.prepared(1));
    }
}
