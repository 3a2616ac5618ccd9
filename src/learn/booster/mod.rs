//! The booster: each round fits a tree to the loss's gradients and Hessians, one for each output.

#[cfg(test)]
mod anywhere_tests;
mod course;
mod found;
mod gradients;
mod history;
mod newton_tree;
mod objective;
mod scores;
mod settings;
mod start;
mod team;
#[cfg(test)]
pub(super) mod tests;
mod valuation;
mod views;

use std::path::Path;

pub use course::{Course, Progress};
pub use objective::Objective;
pub use settings::{Settings, fine_bins};
pub use start::Start;

use self::history::History;
use self::team::Team;
use self::views::Views;
use super::derivation::{Recipe, Screening, TrainingView, suggest};
use crate::data::Table;
use crate::error::Result;
use crate::model::Model;
use crate::runtime::{Monitor, Peers, Workers};
use crate::store::{Examples, Resources, RowSource, Store};

/// Looks at a fit after each round, and says whether to stop it.
pub type Watch<'a> = &'a dyn Fn(&Course) -> Result<bool>;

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
    let losses = settings.losses()?;
    start.iter().try_for_each(|start| start.check(settings, &*losses[0]))?;
    if let RowSource::Shards(shards) = sets[0] {
        settings.check_for_shards(shards)?;
    }
    monitor.expect_steps(settings.n_estimators as u64);
    let views = Views::new(settings, sets, &*losses[0], monitor)?;
    let mut team = Team::new(settings, &views, &losses, resources, monitor)?;
    let course = team.begin(start, sets[0].schema())?;
    team.run(course, watch)?.finish()
}

/// The derived columns that promise most, beside those of the small model that `settings` describe.
pub fn suggest_columns(
    settings: &Settings,
    examples: Examples<'_>,
    screening: &Screening,
    monitor: &Monitor,
) -> Result<Vec<Recipe>> {
    let (losses, sets) = (settings.losses()?, [RowSource::Memory(examples)]);
    let views = Views::new(settings, &sets, &*losses[0], monitor)?;
    let mut team = Team::new(settings, &views, &losses, no_resources(), monitor)?;
    let course = team.begin(None, examples.table.schema())?;
    let importances = team.run(course, None)?.finish()?.0.feature_importances();
    let (view, gradients) = (TrainingView::new(examples, losses[0].link()), team.gradients()?);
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
    let (loss, sets) =
        (settings.loss()?, [RowSource::Memory(Examples { table: &blank, ..examples }); 2]);
    let mut store = Store::new(&sets, &*loss, settings.purpose(&*loss), no_resources(), monitor)?;
    let mut history = History::new(&store, settings);
    for raw in candidates {
        store.set_scores(1, raw)?;
        history.record(&store, settings)?;
    }
    Ok(history.metrics.swap_remove(0).pop().unwrap_or_default())
}

/// A table in memory uses none.
fn no_resources() -> Resources<'static> {
    Resources { memory_limit: 0, spill_directory: Path::new(""), peers: Peers::NONE }
}
