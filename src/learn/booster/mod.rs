//! The booster: each round fits a tree to the loss's gradients and Hessians, one for each output.

mod gradients;
mod history;
mod newton_tree;
mod settings;
#[cfg(test)]
mod tests;
mod valuation;

use std::sync::Arc;

pub use history::History;
pub use settings::{GrowPolicy, MultiStrategy, Objective, SamplingMethod, Settings, TreeMethod};

use self::newton_tree::TreeFitter;
use crate::error::Result;
use crate::model::Model;
use crate::runtime::Monitor;
use crate::store::{Examples, MemoryStore, RowStore};
use crate::tree::Tree;

pub fn fit(
    settings: &Settings,
    training: Examples<'_>,
    evaluation: &[Examples<'_>],
    monitor: &Monitor,
) -> Result<(Model, History)> {
    let loss = settings.loss()?;
    monitor.expect_steps(settings.n_estimators as u64);
    let (mut store, catalog) =
        MemoryStore::new(training, evaluation, &*loss, settings.stored_bins(), monitor)?;
    let base_scores = settings.base_scores(&*loss, &mut store)?;
    store.start(&base_scores)?;
    let fitter = TreeFitter::new(settings, &*loss, &catalog, training.table, monitor)?;
    let (trees, history) =
        boost(&mut store, &fitter, settings, settings.tree_width(&*loss), monitor)?;
    Ok((Model::new(Arc::clone(training.table.schema()), loss.link(), base_scores, trees)?, history))
}

fn boost(
    store: &mut impl RowStore,
    fitter: &TreeFitter<'_>,
    settings: &Settings,
    width: usize,
    monitor: &Monitor,
) -> Result<(Vec<Tree>, History)> {
    let mut history = History::new(store, settings);
    let mut rounds = Vec::new();
    for round in 0..settings.n_estimators {
        rounds.push(store.boost(width, |output, rows| fitter.fit(rows, round, output))?);
        monitor.finish_step()?;
        if history.record(store, settings)? {
            break;
        }
    }
    rounds.truncate(history.best_round.map_or(rounds.len(), |best| best + 1));
    Ok((rounds.into_iter().flatten().collect(), history))
}
