//! Callbacks and checkpoints between the booster's rounds.

use std::sync::Arc;

use pyo3::prelude::*;

use super::job::Caller;
use super::model::PyModel;
use crate::error::Result;
use crate::learn::booster::{Progress, TrainingState};

pub type PyProgress = (usize, Vec<Vec<Vec<f64>>>, Option<usize>);

pub fn progress_to_python(Progress { rounds, metrics, best_round }: Progress) -> PyProgress {
    (rounds, metrics, best_round)
}

/// `watcher.after_round(round, metrics)` says whether to stop, and whether it wants a call of
/// `watcher.save(model, progress)`. The last round is never saved.
pub fn watch(watcher: Py<PyAny>, caller: &Caller) -> impl Fn(&TrainingState) -> Result<bool> {
    let watcher = Arc::new(watcher);
    move |state| {
        let (asked, arguments) = (Arc::clone(&watcher), (state.n_rounds() - 1, state.latest()));
        let (stops, saves): (bool, bool) =
            caller.call(move |py| asked.call_method1(py, "after_round", arguments)?.extract(py))?;
        if saves && !stops && !state.has_converged() {
            let saved = (PyModel(state.snapshot()?), progress_to_python(state.progress()));
            let watcher = Arc::clone(&watcher);
            caller.call(move |py| watcher.call_method1(py, "save", saved).map(drop))?;
        }
        Ok(stops)
    }
}
