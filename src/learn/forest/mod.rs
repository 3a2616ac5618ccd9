//! Random forests (Breiman, 2001): unpruned trees, each on its own draw of the rows, averaged.

mod importance;
mod quantiles;
mod record;
mod row_major;

use std::sync::{Arc, OnceLock};

use serde::Deserialize;

pub use record::Record;

use self::quantiles::LeafRows;
use self::row_major::RowValues;
use super::ensemble::{Ballot, Bootstrap, HeldOut, Sampling, Scores, Truth, Weighting, harden};
use crate::data::{Examples, RankTable};
use crate::error::Result;
use crate::loss::Link;
use crate::model::{Combination, Model};
use crate::runtime::{Monitor, Workers};
use crate::tree::Tree;
use crate::tree::exact::{Grown, Guard, Impurity, Limits, Outcomes, SortedColumns, grow_random};

/// Ranges and defaults are declared and checked in Python.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub criterion: Impurity,
    /// Zero for regression.
    pub n_classes: usize,
    pub n_estimators: usize,
    pub max_features: usize,
    pub max_depth: Option<u32>,
    pub min_samples_split: usize,
    pub min_samples_leaf: usize,
    pub sampling: Sampling,
    pub hard_voting: bool,
    pub tree_weights: Weighting,
    pub oob_score: bool,
}

pub struct Forest {
    pub model: Model,
    pub record: Record,
    pub tree_weights: Vec<f64>,
    pub out_of_bag: Option<Scores>,
}

/// Trees are weighed on `evaluation`, or else out of bag.
pub fn fit(
    settings: &Settings,
    training: Examples<'_>,
    groups: Option<&[u32]>,
    observations: Option<&[f64]>,
    evaluation: Option<Examples<'_>>,
    monitor: &Monitor,
) -> Result<Forest> {
    monitor.expect_steps(settings.n_estimators as u64);
    let mut record = Record::new(settings.sampling, training, groups, observations, monitor)?;
    let bootstrap = record.bootstrap()?;
    let (mut trees, leaf_rows) = grow_trees(settings, training, &bootstrap, monitor)?;
    record.leaf_rows = leaf_rows;

    let in_training = Voters::new(&trees, training, Some(&bootstrap));
    let tree_weights = match evaluation {
        Some(evaluation) => {
            Voters::new(&trees, evaluation, None).weigh(settings.tree_weights, monitor)
        }
        None => in_training.weigh(settings.tree_weights, monitor),
    }?;
    let out_of_bag =
        settings.oob_score.then(|| in_training.score(&tree_weights, monitor)).transpose()?;

    if settings.tree_weights != Weighting::Equal {
        for (tree, weight) in trees.iter_mut().zip(&tree_weights) {
            let factor = weight * settings.n_estimators as f64;
            tree.values.iter_mut().for_each(|value| *value *= factor);
        }
    }
    let link = if settings.n_classes == 0 { Link::Identity } else { Link::Shares };
    let schema = Arc::clone(training.table.schema());
    let model = Model::new(schema, link, vec![0.0; settings.n_classes.max(1)], trees)?
        .combined_by(Combination::Mean)?;
    Ok(Forest { model, record, tree_weights, out_of_bag })
}

enum ForestColumns {
    Sorted(SortedColumns),
    Ranked(RankTable),
}

fn grow_trees(
    settings: &Settings,
    training: Examples<'_>,
    bootstrap: &Bootstrap,
    monitor: &Monitor,
) -> Result<(Vec<Tree>, Option<LeafRows>)> {
    // With no sampling of rows or features, each tree is the one exact tree.
    let columns =
        match bootstrap.takes_all() && settings.max_features >= training.table.n_features() {
            true => ForestColumns::Sorted(SortedColumns::new(training.table, monitor)?),
            false => ForestColumns::Ranked(RankTable::new(training.table, monitor)?),
        };
    let all_rows = Outcomes {
        impurity: settings.criterion,
        targets: training.targets,
        n_classes: settings.n_classes,
        weights: training.weights,
        exposure: training.exposure,
    };
    let mut guard = Guard::new(training.table, training.targets, training.weights);
    if let ForestColumns::Ranked(ranked) = &columns {
        guard.lift_where_levels_differ(ranked, all_rows)?;
    }
    let limits = Limits {
        max_depth: settings.max_depth.unwrap_or(u32::MAX),
        min_split_rows: settings.min_samples_split,
        min_leaf_rows: settings.min_samples_leaf,
        guard: Some(&guard),
        ..Limits::NONE
    };
    let has_quantiles = settings.n_classes == 0 && training.exposure.is_none();
    let order = has_quantiles.then(|| quantiles::rows_by_target(training.targets.values()));
    let grown = Workers::Pool(monitor).map(0..settings.n_estimators, |index| {
        let mut weights = bootstrap.weights(index);
        if settings.criterion == Impurity::Poisson {
            // A rate is shrunk by one event, so here the scale of the weights matters.
            weights.iter_mut().for_each(|weight| *weight *= bootstrap.draw_weight());
        }
        let outcomes = Outcomes { weights: Some(&weights), ..all_rows };
        let key = bootstrap.member_key(index);
        let Grown { mut tree, leaves } = match &columns {
            ForestColumns::Sorted(sorted) => sorted.grow(outcomes, limits, monitor),
            ForestColumns::Ranked(ranked) => {
                grow_random(ranked, outcomes, limits, settings.max_features, key, monitor)
            }
        }?;
        shorten_statistics(&mut tree);
        if settings.hard_voting {
            tree.values.chunks_exact_mut(settings.n_classes).for_each(harden);
        }
        let gaps = order.as_ref().map(|order| quantiles::gaps(&tree, &leaves, order));
        monitor.finish_step()?;
        Ok((tree, gaps))
    })?;
    let (trees, gaps): (_, Vec<_>) = grown.into_iter().unzip();
    let gaps = gaps.into_iter().flatten().collect();
    Ok((trees, has_quantiles.then(|| LeafRows::new(training.targets.values(), gaps))))
}

/// Keeps six digits of each gain and impurity. They shape no prediction, and at full length are
/// two fifths of a saved forest.
fn shorten_statistics(tree: &mut Tree) {
    let shorten = |x: &mut f64| *x = f64::from_bits((x.to_bits() + (1 << 31)) >> 32 << 32);
    for node in &mut tree.nodes {
        shorten(&mut node.impurity);
        node.split.iter_mut().for_each(|split| shorten(&mut split.gain));
    }
}

/// The trees, as members of an ensemble that vote on some rows.
struct Voters<'a> {
    trees: &'a [Tree],
    examples: Examples<'a>,
    /// With it, a tree votes only on the rows that it did not draw.
    bootstrap: Option<&'a Bootstrap>,
    /// Copied only if some tree does vote.
    rows: OnceLock<RowValues<'a>>,
}

impl<'a> Voters<'a> {
    fn new(trees: &'a [Tree], examples: Examples<'a>, bootstrap: Option<&'a Bootstrap>) -> Self {
        Self { trees, examples, bootstrap, rows: OnceLock::new() }
    }

    fn weigh(&self, weighting: Weighting, monitor: &Monitor) -> Result<Vec<f64>> {
        self.held_out(&|tree| self.ballot(tree)).weigh(weighting, monitor)
    }

    fn score(&self, weights: &[f64], monitor: &Monitor) -> Result<Scores> {
        self.held_out(&|tree| self.ballot(tree)).score(weights, monitor)
    }

    fn held_out<'b>(&'b self, ballot: &'b (dyn Fn(usize) -> Ballot + Sync)) -> HeldOut<'b> {
        let Examples { targets, weights, .. } = self.examples;
        let truth = Truth { targets, weights, width: self.trees[0].width() };
        HeldOut { truth, n_members: self.trees.len(), ballot }
    }

    fn ballot(&self, index: usize) -> Ballot {
        let (tree, Examples { table, exposure, .. }) = (&self.trees[index], self.examples);
        let features = self.rows.get_or_init(|| RowValues::read(table));
        let rows = match self.bootstrap {
            Some(bootstrap) => bootstrap.out_of_bag(index),
            None => (0..table.n_rows() as u32).collect(),
        };
        let mut values = Vec::with_capacity(rows.len() * tree.width());
        let mut leaves = vec![0; rows.len()];
        tree.descend(&mut leaves, |walk, split| {
            split.goes_left(features.get(rows[walk] as usize, split.feature as usize))
        });
        for (&row, leaf) in rows.iter().zip(leaves) {
            let exposure = exposure.map_or(1.0, |all| all[row as usize]);
            values.extend(tree.value(leaf as usize).iter().map(|value| value * exposure));
        }
        Ballot { rows, values }
    }
}
