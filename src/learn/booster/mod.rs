//! The booster: each round fits a tree to the loss's gradients and Hessians, one for each output.

#[cfg(test)]
mod anywhere_tests;
mod boosting;
mod gradients;
mod grower;
mod history;
mod leaf_values;
mod members;
mod scores;
mod settings;
mod splits;
mod start;
mod state;
#[cfg(test)]
pub(super) mod tests;
mod views;

use std::path::Path;

pub use settings::{Settings, fine_bins};
pub use start::{KnownScores, Start};
pub use state::{Progress, TrainingState};

use self::boosting::boost;
use self::history::History;
use self::members::Members;
use self::views::Views;
use super::derivation::{BlockDerivation, Cache, Recipe, Screening, Slots, TrainingView, suggest};
use crate::data::{Examples, Table};
use crate::error::Result;
use crate::model::Model;
use crate::runtime::random::Key;
use crate::runtime::{Monitor, Peers, Workers};
use crate::store::{Resources, RowSource, Store, TreeRows};

/// Looks at a fit after each round, and says whether to stop it.
pub type Watch<'a> = &'a dyn Fn(&TrainingState) -> Result<bool>;

/// Fits, perhaps after the rounds of another model and perhaps watched. `sets` holds the training
/// rows, then the evaluation sets.
pub fn fit_from(
    start: Option<Start<'_>>,
    settings: &Settings,
    sets: &[RowSource<'_>],
    resources: Resources<'_>,
    watch: Option<Watch<'_>>,
    monitor: &Monitor,
) -> Result<(Model, Progress)> {
    let properties = settings.loss_of(settings)?.properties();
    start.iter().try_for_each(|start| start.check(settings, &properties))?;
    if let RowSource::Shards(shards) = sets[0] {
        settings.check_for_shards(shards)?;
    }
    monitor.expect_steps(settings.n_estimators as u64);
    let views = Views::new(settings, sets, properties.link, monitor)?;
    let (mut members, mut state) =
        Members::new(settings, &views, start, watch.is_some(), resources, monitor)?;
    boost(&mut members, &mut state, settings, watch)?;
    state.finish()
}

/// Fits the derived columns on a sample and its rows' numbers. With `slots`, the target statistics
/// are then to be tallied over all the rows.
pub fn derive_on_sample(
    settings: &Settings,
    (sample, sample_rows): (Examples<'_>, Vec<u64>),
    slots: Option<Slots>,
    counts_rows: bool,
    monitor: &Monitor,
) -> Result<BlockDerivation> {
    let link = settings.loss_of(settings)?.properties().link;
    let mut view = TrainingView::new(sample, link);
    view.counts_rows &= counts_rows;
    let n_tables = if slots.is_some() { 1 } else { settings.each_member().len() };
    let derivation = settings.derive(&view, n_tables, &Cache::default(), Workers::Pool(monitor))?;
    Ok(BlockDerivation::new(derivation, &view, link, sample_rows, slots))
}

/// Fits the small model that `settings` describe, and screens derived columns on its gradients.
pub fn suggest_columns(
    settings: &Settings,
    examples: Examples<'_>,
    screening: &Screening,
    monitor: &Monitor,
) -> Result<Vec<Recipe>> {
    let (link, sets) =
        (settings.loss_of(settings)?.properties().link, [RowSource::Memory(examples)]);
    let views = Views::new(settings, &sets, link, monitor)?;
    let (mut members, mut state) =
        Members::new(settings, &views, None, false, no_resources(), monitor)?;
    boost(&mut members, &mut state, settings, None)?;
    let importances = state.finish()?.0.feature_importances();
    let of_trees = members.boosters[0].store.for_each_tree(
        |_, rows| gradients::differentiate(rows, settings, Key::new(settings.seed)),
        |_, rows, _| Ok(Vec::from_iter(rows.iter().map(TreeRows::cells))),
    )?;
    let (view, gradients) =
        (TrainingView::new(examples, link), Vec::from_iter(of_trees.into_iter().flatten()));
    suggest(screening, &view, &gradients, &importances, Workers::Pool(monitor))
}

/// The last metric on some rows, for each of several sets of raw scores of shape (rows, outputs).
pub fn evaluate(
    settings: &Settings,
    examples: Examples<'_>,
    candidates: &[&[f64]],
    monitor: &Monitor,
) -> Result<Vec<f64>> {
    let blank = Table::from_numbers(vec![vec![0.0; examples.table.n_rows()]]);
    let (loss, sets) = (
        settings.loss_of(settings)?,
        [RowSource::Memory(Examples { table: &blank, ..examples }); 2],
    );
    let purpose = settings.purpose(&loss.properties());
    let mut store = Store::new(&sets, loss, purpose, no_resources(), monitor)?;
    let mut history = History::new(&store, settings);
    for raw in candidates {
        store.set_scores(1, raw)?;
        history.record(&store, settings)?;
    }
    Ok(history.metrics.swap_remove(0).pop().unwrap_or_default())
}

/// A fit in memory needs no memory limit, spill directory or peers.
fn no_resources() -> Resources<'static> {
    Resources { memory_limit: 0, spill_directory: Path::new(""), peers: Peers::NONE }
}
