//! Training the booster from Python.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::blocks::PyDerivation;
use super::examples::PyExamples;
use super::job;
use super::losses::loss_function;
use super::metrics::metric_function;
use super::model::PyModel;
use super::peers::{PyPeers, run_among, with_peers};
use super::settings::parse;
use super::shards::PyShards;
use super::table::PySchema;
use super::watcher::{PyProgress, progress_to_python, watch};
use crate::data::calendar::Zone;
use crate::learn::booster::{self, KnownScores, Progress, Settings, Start, Watch};
use crate::learn::derivation::Cache;
use crate::model::Staircase;
use crate::store::{self, Resources, RowSource};

#[derive(FromPyObject)]
pub enum PyRowSource<'py> {
    Shards(Bound<'py, PyShards>),
    Memory(PyExamples<'py>),
}

impl PyRowSource<'_> {
    pub fn borrow(&self) -> PyResult<RowSource<'_>> {
        Ok(match self {
            Self::Shards(shards) => RowSource::Shards(&shards.get().0),
            Self::Memory(examples) => RowSource::Memory(examples.borrow()?),
        })
    }
}

#[pyclass(frozen, name = "DerivedCache", module = "hornbeam._core")]
pub struct PyCache(Arc<Cache>);

#[pymethods]
impl PyCache {
    #[new]
    fn new() -> Self {
        Self(Arc::default())
    }
}

/// `progress` says how far a fit had come that was saved as `start`.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
#[pyo3(signature = (
    settings, training, evaluation, threads, report, objective=None, metrics=None,
    start=None, progress=None, watcher=None, memory_limit=None, spill_directory=None, peers=None,
    cache=None, derivation=None, known_scores=None
))]
pub fn fit_booster(
    py: Python<'_>,
    settings: &str,
    training: PyRowSource<'_>,
    evaluation: Vec<PyRowSource<'_>>,
    threads: usize,
    report: Option<Py<PyAny>>,
    objective: Option<Py<PyAny>>,
    metrics: Option<Py<PyAny>>,
    start: Option<Py<PyModel>>,
    progress: Option<PyProgress>,
    watcher: Option<Py<PyAny>>,
    memory_limit: Option<usize>,
    spill_directory: Option<PathBuf>,
    peers: Option<&PyPeers>,
    cache: Option<&PyCache>,
    derivation: Option<PyRef<'_, PyDerivation>>,
    known_scores: Option<(usize, Vec<PyReadonlyArray1<'_, f64>>)>,
) -> PyResult<(PyModel, PyProgress)> {
    let mut settings: Settings = parse(settings)?;
    settings.derivation = derivation.map(|own| Arc::clone(&own.fitted.derivation));
    settings.cache = cache.map(|cache| Arc::clone(&cache.0));
    let sets = [&training].into_iter().chain(&evaluation).map(PyRowSource::borrow);
    let sets = sets.collect::<PyResult<Vec<_>>>()?;
    let progress =
        progress.map(|(rounds, metrics, best_round)| Progress { rounds, metrics, best_round });
    let scores = known_scores.iter().flat_map(|(_, sets)| sets).map(|raw| Ok(raw.as_slice()?));
    let scores = scores.collect::<PyResult<Vec<_>>>()?;
    let known = known_scores.as_ref().map(|&(n_trees, _)| KnownScores { n_trees, sets: &scores });
    let start = start.as_ref().map(|model| Start { model: &model.get().0, progress, known });
    let memory_limit = memory_limit.unwrap_or(usize::MAX);
    let spill_directory = &spill_directory.unwrap_or_else(std::env::temp_dir);
    let (model, progress) =
        job::run_with_caller(py, threads, report.as_ref(), |monitor, caller| {
            settings.function = objective.map(|function| loss_function(function, caller));
            settings.metric_function = metrics.map(|function| metric_function(function, caller));
            let watch = watcher.map(|watcher| watch(watcher, caller));
            let watch = watch.as_ref().map(|watch| watch as Watch<'_>);
            with_peers(peers, caller, |peers| {
                let resources = Resources { memory_limit, spill_directory, peers };
                booster::fit_from(start, &settings, &sets, resources, watch, monitor)
            })
        })?;
    Ok((PyModel(model), progress_to_python(progress)))
}

/// The median distance of the targets from their median, among those that are not on it.
#[pyfunction]
pub fn typical_deviation(
    py: Python<'_>,
    rows: PyRowSource<'_>,
    threads: usize,
    peers: Option<&PyPeers>,
) -> PyResult<f64> {
    let source = rows.borrow()?;
    run_among(py, threads, peers, |peers, monitor| store::typical_deviation(source, peers, monitor))
}

#[pyfunction]
pub fn fine_bins(max_bin: usize) -> usize {
    booster::fine_bins(max_bin)
}

#[pyfunction]
pub fn is_time_zone(name: String) -> bool {
    Zone::try_from(name).is_ok()
}

/// `steps` and `link` are JSON.
#[pyfunction]
pub fn staircase(steps: &str, schema: &PySchema, link: &str) -> PyResult<PyModel> {
    let steps: Staircase = parse(steps)?;
    Ok(PyModel(steps.model(Arc::clone(schema.reader.schema()), parse(link)?)?))
}

/// The recipes, as JSON.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn suggest_columns(
    py: Python<'_>,
    settings: &str,
    screening: &str,
    training: PyExamples<'_>,
    threads: usize,
    report: Option<Py<PyAny>>,
    objective: Option<Py<PyAny>>,
    cache: &PyCache,
) -> PyResult<String> {
    let (mut settings, screening): (Settings, _) = (parse(settings)?, parse(screening)?);
    let examples = training.borrow()?;
    settings.cache = Some(Arc::clone(&cache.0));
    let recipes = job::run_with_caller(py, threads, report.as_ref(), |monitor, caller| {
        settings.function = objective.map(|function| loss_function(function, caller));
        booster::suggest_columns(&settings, examples, &screening, monitor)
    })?;
    Ok(serde_json::to_string(&recipes).expect("a recipe is plain data"))
}

/// The last metric for each of several arrays of raw scores.
#[pyfunction]
pub fn evaluate_scores(
    py: Python<'_>,
    settings: &str,
    rows: PyExamples<'_>,
    candidates: Vec<PyReadonlyArray1<'_, f64>>,
    objective: Option<Py<PyAny>>,
    metrics: Py<PyAny>,
) -> PyResult<Vec<f64>> {
    let (mut settings, examples): (Settings, _) = (parse(settings)?, rows.borrow()?);
    let candidates =
        candidates.iter().map(|raw| Ok(raw.as_slice()?)).collect::<PyResult<Vec<_>>>()?;
    job::run_with_caller(py, 1, None, |monitor, caller| {
        settings.function = objective.map(|function| loss_function(function, caller));
        settings.metric_function = Some(metric_function(metrics, caller));
        booster::evaluate(&settings, examples, &candidates, monitor)
    })
}
