//! Scores the evaluation sets.

use std::ops::Add;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::segment_rows::Rows;
use super::set::Visit;
use super::{RowSource, Store};
use crate::data::{FloatColumns, Targets};
use crate::error::Result;
use crate::kernels::ExactSum;
use crate::loss::{Metric, Properties, ScoredSet};

/// Copies of what a metric reads from some rows. Each list has a column for each output or target.
#[derive(Default, Serialize, Deserialize)]
struct Copied {
    first_row: u64,
    scores: Vec<Vec<f64>>,
    values: Vec<Vec<f64>>,
    classes: Vec<u16>,
    weights: Vec<f64>,
}

impl Copied {
    fn new(rows: &Rows<'_>, scores: &[&[f64]]) -> Self {
        let (values, classes) = match rows.targets {
            Targets::Values(values) => (values.iter().map(Vec::from).collect(), vec![]),
            Targets::Classes(classes) => (vec![], classes.to_vec()),
        };
        let scores = scores.iter().map(|&scores| scores.into()).collect();
        let weights = rows.weights.unwrap_or_default().into();
        Self { first_row: rows.first_row, scores, values, classes, weights }
    }

    fn followed_by(mut self, next: Self) -> Self {
        let ours = self.scores.iter_mut().chain(&mut self.values);
        ours.zip(next.scores.into_iter().chain(next.values))
            .for_each(|(ours, more)| ours.extend(more));
        self.classes.extend(next.classes);
        self.weights.extend(next.weights);
        self
    }
}

impl Store<'_> {
    pub fn n_evaluation_sets(&self) -> usize {
        self.sets.len() - 1
    }

    pub fn evaluate(&self, set: usize, metric: &Metric) -> Result<f64> {
        let (Properties { link, n_outputs, .. }, summary) =
            (self.properties, &self.summaries[set + 1]);
        let of_segment = |Visit { segment, rows, .. }: Visit<'_>| {
            segment.with_floats(0..n_outputs, |scores| {
                let sums = rows.blocks().map(|block| {
                    let targets = rows.targets.slice(block.clone());
                    let weights = rows.weights_of(block.clone());
                    rows.with_shifted(scores, block, |all| metric.sum(link, all, targets, weights))
                });
                sums.reduce(ExactSum::default, Add::add)
            })
        };
        let sum = self.reduce(set + 1, &of_segment, &Add::add)?;
        Ok(metric.finish(&sum, summary.totals.weight(), summary.n_targets))
    }

    /// Calls `read` with a whole evaluation set, for a metric that is not a sum over rows. Its
    /// scores and targets are gathered into memory, on every peer.
    pub fn read_scores<T>(
        &self,
        set: usize,
        read: impl FnOnce(ScoredSet<'_>) -> Result<T>,
    ) -> Result<T> {
        let set = set + 1;
        let (link, outputs) = (self.properties.link, 0..self.properties.n_outputs);
        if let RowSource::Memory(examples) = self.sets[set].source
            && let Some((segment, rows)) =
                self.sets[set].whole_table().filter(|_| self.peers.is_alone())
        {
            let (targets, weights, groups) = (rows.targets, rows.weights, examples.groups);
            return segment.with_floats(outputs, |scores| {
                rows.with_shifted(scores, 0..rows.n_rows, |scores| {
                    read(ScoredSet { link, targets, scores, weights, groups })
                })
            })?;
        }
        let copy = |Visit { segment, rows, .. }: Visit<'_>| {
            segment.with_floats(outputs.clone(), |scores| {
                rows.with_shifted(scores, 0..rows.n_rows, |scores| vec![Copied::new(&rows, scores)])
            })
        };
        let join = |mut a: Vec<Copied>, b| {
            a.extend(b);
            a
        };
        let mut parts = self.reduce(set, &copy, &join)?;
        parts.sort_unstable_by_key(|part| part.first_row);
        let whole = parts.into_iter().reduce(Copied::followed_by).unwrap_or_default();
        let values = whole.values.concat();
        read(ScoredSet {
            link,
            targets: if values.is_empty() {
                Targets::Classes(&whole.classes)
            } else {
                Targets::Values(FloatColumns::new(&values, whole.values.len()))
            },
            scores: &whole.scores.iter().map(Vec::as_slice).collect::<Vec<_>>(),
            weights: Some(&whole.weights[..]).filter(|weights| !weights.is_empty()),
            groups: None,
        })
    }
}
