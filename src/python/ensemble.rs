//! The forest's sampling, weighting and out-of-bag scores, for members that are trained in Python.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::examples::optional;
use super::job;
use super::settings::parse;
use crate::data::Targets;
use crate::error::Result;
use crate::learn::ensemble::{Ballot, Bootstrap, HeldOut, Scores, Truth};
use crate::runtime::Monitor;

/// The predictions, flattened, and the curve.
pub type PyScores<'py> = (Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<f64>>);

pub fn scores_to_python(py: Python<'_>, scores: Scores) -> PyScores<'_> {
    (PyArray1::from_vec(py, scores.predictions), PyArray1::from_vec(py, scores.curve))
}

#[pyclass(frozen, name = "Bootstrap", module = "hornbeam._core")]
pub struct PyBootstrap(Bootstrap);

#[pymethods]
impl PyBootstrap {
    #[new]
    fn new(
        sampling: &str,
        n_rows: usize,
        weights: Option<PyReadonlyArray1<'_, f64>>,
        groups: Option<PyReadonlyArray1<'_, u32>>,
        observations: Option<PyReadonlyArray1<'_, f64>>,
    ) -> PyResult<Self> {
        let (weights, groups) = (optional(&weights)?, optional(&groups)?);
        Ok(Self(Bootstrap::new(
            parse(sampling)?,
            n_rows,
            weights,
            groups,
            optional(&observations)?,
        )?))
    }

    fn weights<'py>(&self, py: Python<'py>, member: usize) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_vec(py, self.0.weights(member))
    }

    fn out_of_bag<'py>(&self, py: Python<'py>, member: usize) -> Bound<'py, PyArray1<u32>> {
        PyArray1::from_vec(py, self.0.out_of_bag(member))
    }

    #[getter]
    fn draw_weight(&self) -> f64 {
        self.0.draw_weight()
    }

    /// Below 2³¹, which every library takes.
    fn seed(&self, member: usize) -> usize {
        self.0.member_key(member).below(0, i32::MAX as usize)
    }
}

/// Each member's rows and flattened predictions; then the targets, their weights, and the
/// number of classes or 0.
#[derive(FromPyObject)]
pub struct PyHeldOut<'py>(
    Vec<(PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, f64>)>,
    PyReadonlyArray1<'py, f64>,
    Option<PyReadonlyArray1<'py, f64>>,
    usize,
);

impl PyHeldOut<'_> {
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        threads: usize,
        task: impl FnOnce(HeldOut<'_>, &Monitor) -> Result<T> + Send,
    ) -> PyResult<T> {
        let Self(ballots, targets, weights, n_classes) = self;
        let (targets, weights) = (targets.as_slice()?, optional(weights)?);
        let classes = (*n_classes > 0).then(|| Vec::from_iter(targets.iter().map(|&x| x as u16)));
        let targets = classes.as_deref().map_or(Targets::numbers(targets), Targets::Classes);
        let truth = Truth { targets, weights, width: (*n_classes).max(1) };
        let ballots =
            ballots.iter().map(|(rows, values)| Ok((rows.as_slice()?, values.as_slice()?)));
        let ballots = ballots.collect::<PyResult<Vec<_>>>()?;
        let ballot =
            &|at: usize| Ballot { rows: ballots[at].0.to_vec(), values: ballots[at].1.to_vec() };
        let held_out = HeldOut { truth, n_members: ballots.len(), ballot };
        job::run(py, threads, None, |monitor| task(held_out, monitor))
    }
}

#[pyfunction]
pub fn weigh_members<'py>(
    py: Python<'py>,
    held_out: PyHeldOut<'py>,
    weighting: &str,
    threads: usize,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let weighting = parse(weighting)?;
    let weights =
        held_out.run(py, threads, |held_out, monitor| held_out.weigh(weighting, monitor))?;
    Ok(PyArray1::from_vec(py, weights))
}

#[pyfunction]
pub fn score_members<'py>(
    py: Python<'py>,
    held_out: PyHeldOut<'py>,
    weights: Vec<f64>,
    threads: usize,
) -> PyResult<PyScores<'py>> {
    let scores =
        held_out.run(py, threads, |held_out, monitor| held_out.score(&weights, monitor))?;
    Ok(scores_to_python(py, scores))
}
