//! Metrics on the evaluation sets after each round, and the early stopping that they drive.

use super::Settings;
use crate::error::Result;
use crate::store::RowStore;

pub struct History {
    /// Shape (sets, metrics, rounds).
    pub metrics: Vec<Vec<Vec<f64>>>,
    /// With early stopping, the first round at which the last set's last metric was lowest.
    pub best_round: Option<usize>,
}

impl History {
    pub(super) fn new(store: &impl RowStore, settings: &Settings) -> Self {
        let of_set = vec![Vec::new(); settings.metrics.len()];
        Self { metrics: vec![of_set; store.n_evaluation_sets()], best_round: None }
    }

    /// Scores the round just finished. Returns whether training should stop.
    pub(super) fn record(&mut self, store: &impl RowStore, settings: &Settings) -> Result<bool> {
        for (set, curves) in self.metrics.iter_mut().enumerate() {
            for (curve, &metric) in curves.iter_mut().zip(&settings.metrics) {
                curve.push(store.evaluate(set, metric)?);
            }
        }
        let watched = self.metrics.last().and_then(|curves| curves.last());
        let Some((curve, patience)) = watched.zip(settings.early_stopping_rounds) else {
            return Ok(false);
        };
        let round = curve.len() - 1;
        let best = self.best_round.filter(|&best| curve[best] <= curve[round]).unwrap_or(round);
        self.best_round = Some(best);
        Ok(round - best >= patience)
    }
}
