//! Metrics on the evaluation sets after each round, and the early stopping that they drive.

use std::sync::OnceLock;

use super::Settings;
use crate::error::{Error, Result};
use crate::loss::{Measure, Queries, RiskSets, predictions};
use crate::store::Store;

pub struct History {
    /// Shape (sets, metrics, rounds).
    pub metrics: Vec<Vec<Vec<f64>>>,
    /// With early stopping, the first round at which the last set's last metric was at its best.
    pub best_round: Option<usize>,
    /// Each set's, gathered when a metric first needs them.
    queries: Vec<OnceLock<Queries>>,
    /// Likewise, for each set and metric.
    risk_sets: Vec<Vec<OnceLock<RiskSets>>>,
}

impl History {
    pub(super) fn new(store: &Store<'_>, settings: &Settings) -> Self {
        let n_sets = store.n_evaluation_sets();
        let of_metrics = |_| settings.metrics.iter().map(|_| OnceLock::new()).collect();
        Self {
            metrics: vec![vec![Vec::new(); settings.metrics.len()]; n_sets],
            best_round: None,
            queries: (0..n_sets).map(|_| OnceLock::new()).collect(),
            risk_sets: (0..n_sets).map(of_metrics).collect(),
        }
    }

    /// Scores the round just finished. Returns whether training should stop.
    pub(super) fn record(&mut self, store: &Store<'_>, settings: &Settings) -> Result<bool> {
        for set in 0..self.metrics.len() {
            for position in 0..settings.metrics.len() {
                let value = self.score(store, settings, set, position)?;
                self.metrics[set][position].push(value);
            }
        }
        let watched = self.metrics.last().and_then(|curves| curves.last());
        let Some((curve, patience)) = watched.zip(settings.early_stopping_rounds) else {
            return Ok(false);
        };
        let rises = settings.metrics.last().is_some_and(Measure::greater_is_better);
        let round = curve.len() - 1;
        let beaten = |best: usize| {
            if rises { curve[round] > curve[best] } else { curve[round] < curve[best] }
        };
        let best = self.best_round.filter(|&best| !beaten(best)).unwrap_or(round);
        self.best_round = Some(best);
        Ok(round - best >= patience)
    }

    fn score(
        &self,
        store: &Store<'_>,
        settings: &Settings,
        set: usize,
        position: usize,
    ) -> Result<f64> {
        let lacks = |what: &str| Error::Value(format!("eval_metric[{position}] needs {what}."));
        match &settings.metrics[position] {
            Measure::Mean(metric) => store.evaluate(set, metric),
            Measure::Curve(curve) => store.read_scores(set, |rows| {
                Ok(curve.score(rows.link, rows.scores, rows.targets, rows.weights))
            }),
            Measure::List(metric) => store.read_scores(set, |rows| {
                let groups = rows.groups.ok_or_else(|| lacks("groups"))?;
                let (labels, weights) = (rows.targets.values(), rows.weights);
                let queries =
                    self.queries[set].get_or_init(|| Queries::new(groups, labels, weights));
                Ok(metric.mean(queries, rows.scores[0], labels, weights))
            }),
            Measure::Survival(metric) => store
                .read_scores(set, |rows| Ok(metric.score(rows, &self.risk_sets[set][position]))),
            Measure::Custom { .. } => store.read_scores(set, |rows| {
                let function =
                    settings.metric_function.as_ref().ok_or_else(|| lacks("its code"))?;
                function.0(position, set, predictions(rows.link, rows.scores))
            }),
        }
    }
}
