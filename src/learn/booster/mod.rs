//! The booster: each round fits a tree to the loss's gradients and Hessians, one for each output.

mod course;
mod gradients;
mod history;
mod newton_tree;
mod settings;
#[cfg(test)]
mod tests;
mod valuation;

pub use course::{Course, Progress, Start};
pub use settings::{GrowPolicy, MultiStrategy, Objective, SamplingMethod, Settings, TreeMethod};

use self::history::History;
use self::newton_tree::TreeFitter;
use crate::error::Result;
use crate::model::Model;
use crate::runtime::Monitor;
use crate::store::{Examples, MemoryStore, RowStore};

/// Looks at a fit after each round, and says whether to stop it.
pub type Watch<'a> = &'a dyn Fn(&Course) -> Result<bool>;

pub fn fit(
    settings: &Settings,
    training: Examples<'_>,
    evaluation: &[Examples<'_>],
    monitor: &Monitor,
) -> Result<(Model, Progress)> {
    fit_from(None, settings, training, evaluation, None, monitor)
}

/// As [`fit`], perhaps after the rounds of another model and perhaps watched.
pub fn fit_from(
    start: Option<Start<'_>>,
    settings: &Settings,
    training: Examples<'_>,
    evaluation: &[Examples<'_>],
    watch: Option<Watch<'_>>,
    monitor: &Monitor,
) -> Result<(Model, Progress)> {
    let loss = settings.loss()?;
    start.iter().try_for_each(|start| start.check(settings, &*loss))?;
    monitor.expect_steps(settings.n_estimators as u64);
    let (mut store, catalog) =
        MemoryStore::new(training, evaluation, &*loss, settings.stored_bins(), monitor)?;
    let tables: Vec<_> = [&training].into_iter().chain(evaluation).map(|set| set.table).collect();
    let mut course = Course::begin(&mut store, &tables, start, settings, &*loss, monitor)?;
    let fitter = TreeFitter::new(settings, &*loss, &catalog, training.table, monitor)?;
    let (width, rounds_left) = (settings.tree_width(&*loss), course.rounds_left(settings));
    monitor.expect_steps(rounds_left as u64);
    for round in (course.n_rounds()..).take(rounds_left) {
        let trees = store.boost(width, |output, rows| fitter.fit(rows, round, output))?;
        monitor.finish_step()?;
        course.record(trees, &store, settings)?;
        if watch.map_or(Ok(false), |watch| watch(&course))? || course.has_converged() {
            break;
        }
    }
    course.finish()
}
