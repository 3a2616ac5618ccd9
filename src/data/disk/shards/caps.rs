//! Reads stored targets and weights with their outliers capped.

use std::sync::Arc;

use serde::Deserialize;

use super::{BlockOutcomes, Shards};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Caps {
    /// The least and the greatest value of each numeric target, or of none.
    pub targets: Vec<[f64; 2]>,
    pub weight: Option<f64>,
}

impl Shards {
    /// The same blocks, read within these caps.
    pub fn capped(&self, caps: Caps) -> Self {
        Self { caps: Arc::new(caps), ..self.clone() }
    }
}

impl Caps {
    pub(super) fn apply(&self, outcomes: &mut BlockOutcomes, n_rows: usize) {
        for (column, &[low, high]) in outcomes.values.chunks_mut(n_rows).zip(&self.targets) {
            column.iter_mut().for_each(|value| *value = value.max(low).min(high));
        }
        if let (Some(weights), Some(most)) = (&mut outcomes.weights, self.weight) {
            weights.iter_mut().for_each(|weight| *weight = weight.min(most));
        }
    }
}
