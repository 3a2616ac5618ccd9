//! The time to an event, which for some rows is only known to lie in a range.
//!
//! A raw score is a risk: the higher it is, the sooner the event.

mod aft;
mod concordance;
mod cox;
mod distribution;

use std::sync::OnceLock;

use serde::Deserialize;

pub use aft::{AFT, Aft, XGBOOST_AFT};
pub use cox::{COX, RiskSets, Ties, XGBOOST_COX};
pub use distribution::Distribution;

use super::ScoredSet;
use crate::data::Targets;

/// Keeps the Hessian of a row that says nothing positive.
const TINY: f64 = 1e-200;

/// The meaning of up to three target columns.
#[derive(Clone, Copy)]
struct Durations<'a> {
    /// When the event was seen, or else when observation ended.
    times: &'a [f64],
    /// 1 for an event, and 0 for a censored row. Without them every row is an event.
    events: Option<&'a [f64]>,
    /// An event lies between this and its time. Without them every event's time is exact.
    earliest: Option<&'a [f64]>,
}

impl<'a> Durations<'a> {
    fn of(targets: Targets<'a>) -> Self {
        let column = |at| (at < targets.n_columns()).then(|| targets.columns().column(at));
        Self { times: targets.values(), events: column(1), earliest: column(2) }
    }

    #[inline(always)]
    fn is_event(&self, row: usize) -> bool {
        self.events.is_none_or(|events| events[row] != 0.0)
    }

    /// Writes 1 for each event, and 0 for each censored row.
    fn write_events(&self, out: &mut [f64]) {
        match self.events {
            Some(events) => out.copy_from_slice(events),
            None => out.fill(1.0),
        }
    }

    /// Where the range of an event begins, unless its time is exact.
    fn range_start(&self, row: usize) -> Option<f64> {
        let earliest = self.earliest?[row];
        (self.is_event(row) && earliest < self.times[row]).then_some(earliest)
    }
}

/// Metrics that compare each row with others. The rest are means: see [`Aft`].
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SurvivalMetric {
    /// Harrell's C.
    Concordance,
    /// The negative log partial likelihood, for each unit of weight.
    Cox,
    /// The same with Breslow's ties and no weights, for each event.
    XgboostCox,
}

impl SurvivalMetric {
    pub fn greater_is_better(self) -> bool {
        matches!(self, Self::Concordance)
    }

    /// `sorted` keeps the risk sets of these rows for the next call.
    pub fn score(self, rows: ScoredSet<'_>, sorted: &OnceLock<RiskSets>) -> f64 {
        let ScoredSet { targets, weights, .. } = rows;
        let sets = |weights, ties| sorted.get_or_init(|| RiskSets::new(targets, weights, ties));
        match self {
            Self::Concordance => concordance::harrell(rows.scores[0], targets, weights),
            Self::Cox => {
                let total = weights.map_or(targets.n_rows() as f64, |all| all.iter().sum());
                sets(weights, Ties::Efron).loss(rows.scores[0], weights) / total
            }
            Self::XgboostCox => {
                let sets = sets(None, Ties::Breslow);
                sets.loss(rows.scores[0], None) / sets.event_weight().max(1.0)
            }
        }
    }
}
