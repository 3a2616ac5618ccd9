//! What the workers must agree on before they bin: the columns, and the numbering of the rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Spool;
use super::kinds::{Seen, SpooledFeature, check_names};
use crate::data::{OutcomeLayout, Schema, Zeros};
use crate::error::{Error, Result};
use crate::runtime::Peers;

/// The columns and row counts of one worker, or of several once merged.
#[derive(Default, Serialize, Deserialize)]
pub struct Outline {
    /// Empty if there was no batch.
    pub features: Vec<Seen>,
    pub named: bool,
    pub zeros: Zeros,
    /// `None` if there is no row.
    pub layout: Option<OutcomeLayout>,
    /// The key and the length of each run, in order.
    pub runs: Vec<(u64, usize)>,
}

/// An error that is sent to every worker, so that none is left waiting.
#[derive(Serialize, Deserialize)]
struct Refusal {
    is_of_type: bool,
    message: String,
}

impl Outline {
    pub fn of_all(spool: &Spool, peers: Peers<'_>) -> Result<Self> {
        let runs = spool.runs.iter().map(|(&key, run)| (key, run.iter().map(|p| p.n_rows).sum()));
        let own = Self {
            features: spool.features.iter().map(SpooledFeature::seen).collect(),
            named: spool.named,
            zeros: spool.zeros,
            layout: spool.layout,
            runs: runs.collect(),
        };
        own.among(peers)
    }

    /// Merged with that of every other worker.
    pub fn among(self, peers: Peers<'_>) -> Result<Self> {
        let refusal = |error: Error| Refusal {
            is_of_type: matches!(error, Error::Type(_)),
            message: error.to_string(),
        };
        let all = peers.merge(Ok(self), |ours, theirs| ours?.merged(theirs?).map_err(refusal))?;
        all.map_err(|Refusal { is_of_type, message }| match is_of_type {
            true => Error::Type(message),
            false => Error::Value(message),
        })
    }

    fn merged(mut self, other: Self) -> Result<Self> {
        if self.features.is_empty() {
            return Ok(other);
        }
        if !other.features.is_empty() {
            let [ours, theirs] = [&self, &other].map(|o| o.features.iter().map(|s| &s.feature));
            check_names(ours, theirs, ["one partition", "another"])?;
        }
        if let Some((ours, theirs)) = self.layout.zip(other.layout) {
            check_layouts(ours, theirs)?;
        }
        for (ours, theirs) in self.features.iter_mut().zip(other.features) {
            ours.merge(theirs)?;
        }
        self.named |= other.named;
        self.layout = self.layout.or(other.layout);
        self.runs.extend(other.runs);
        self.runs.sort_unstable();
        Ok(self)
    }

    pub fn schema(&self) -> Arc<Schema> {
        let features = self.features.iter().map(|seen| seen.feature.clone()).collect();
        let mut schema = Schema::new(features, self.named);
        schema.conventions.zeros = self.zeros;
        Arc::new(schema)
    }

    pub fn n_rows(&self) -> usize {
        self.runs.iter().map(|&(_, n_rows)| n_rows).sum()
    }

    /// The first row of each run. They follow one another in order of key.
    pub fn first_rows(&self) -> Result<BTreeMap<u64, u64>> {
        let (mut first_rows, mut end) = (BTreeMap::new(), 0);
        for &(key, n_rows) in &self.runs {
            if first_rows.insert(key, end).is_some() {
                return Err(Error::Value(format!("partition {key} is given twice")));
            }
            end += n_rows as u64;
        }
        Ok(first_rows)
    }
}

pub fn check_layouts(ours: OutcomeLayout, theirs: OutcomeLayout) -> Result<()> {
    let what = if (ours.has_classes, ours.n_targets) != (theirs.has_classes, theirs.n_targets) {
        "targets"
    } else if ours.has_weights != theirs.has_weights {
        "weights"
    } else if ours.n_offsets != theirs.n_offsets {
        "offsets"
    } else {
        return Ok(());
    };
    Err(Error::Value(format!(
        "the batches differ in their columns of {what}. Give every batch the same ones."
    )))
}
