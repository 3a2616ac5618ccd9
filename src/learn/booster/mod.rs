//! The booster: each round fits a tree to the loss's gradients and Hessians, one for each output.

#[cfg(test)]
mod anywhere_tests;
mod course;
mod gradients;
mod history;
mod newton_tree;
mod settings;
#[cfg(test)]
mod tests;
mod valuation;

use std::path::Path;
use std::sync::Arc;

pub use course::{Course, Progress, Start};
pub use settings::{GrowPolicy, MultiStrategy, Objective, SamplingMethod, Settings, TreeMethod};

use self::history::History;
use self::newton_tree::TreeFitter;
use crate::error::Result;
use crate::model::Model;
use crate::runtime::{Monitor, Peers};
use crate::store::{Examples, Purpose, Resources, Source, Store};

/// Looks at a fit after each round, and says whether to stop it.
pub type Watch<'a> = &'a dyn Fn(&Course) -> Result<bool>;

pub fn fit(
    settings: &Settings,
    training: Examples<'_>,
    evaluation: &[Examples<'_>],
    monitor: &Monitor,
) -> Result<(Model, Progress)> {
    let sets: Vec<_> =
        [&training].into_iter().chain(evaluation).map(|&set| Source::Memory(set)).collect();
    let unused = Resources { memory_limit: 0, spill_directory: Path::new(""), peers: Peers::NONE };
    fit_from(None, settings, &sets, unused, None, monitor)
}

/// As [`fit`], perhaps after the rounds of another model and perhaps watched. `sets` holds the
/// training rows, then the evaluation sets.
pub fn fit_from(
    start: Option<Start<'_>>,
    settings: &Settings,
    sets: &[Source<'_>],
    resources: Resources<'_>,
    watch: Option<Watch<'_>>,
    monitor: &Monitor,
) -> Result<(Model, Progress)> {
    let loss = settings.loss()?;
    start.iter().try_for_each(|start| start.check(settings, &*loss))?;
    if let Source::Shards(shards) = sets[0] {
        settings.check_for_shards(shards)?;
    }
    monitor.expect_steps(settings.n_estimators as u64);
    let width = settings.tree_width(&*loss);
    let (max_bin, thins) = (settings.stored_bins(), settings.samples_by_gradient());
    let purpose = Purpose { loss: &*loss, max_bin, tree_width: width, thins };
    let mut store = Store::new(sets, purpose, resources, monitor)?;
    let mut course = Course::begin(&mut store, sets, start, settings, &*loss, monitor)?;
    let catalog = Arc::clone(store.catalog());
    let fitter = TreeFitter::new(settings, &*loss, &catalog, sets[0].table(), monitor)?;
    let rounds_left = course.rounds_left(settings);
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
