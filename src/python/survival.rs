//! What turns a survival model's risks into curves.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::examples::{PyTargets, optional};
use super::job;
use super::settings::parse;
use crate::kernels::math::exp;
use crate::loss::{Distribution, RiskSets, Ties};

/// The times of the events, and the logarithm of Cox's cumulative baseline hazard at each. The
/// arrays have the same rows.
#[pyfunction]
pub fn baseline_hazard<'py>(
    py: Python<'py>,
    scores: PyReadonlyArray1<'_, f64>,
    targets: PyTargets<'_>,
    weights: Option<PyReadonlyArray1<'_, f64>>,
) -> PyResult<[Bound<'py, PyArray1<f64>>; 2]> {
    let (scores, targets, weights) = (scores.as_slice()?, targets.borrow()?, optional(&weights)?);
    let (times, hazards) = job::run(py, 1, None, |_| {
        Ok(RiskSets::new(targets, weights, Ties::Efron).baseline(scores, targets, weights))
    })?;
    Ok([times, hazards].map(|values| PyArray1::from_vec(py, values)))
}

/// The chance of a standardised error above each of these. `distribution` is JSON.
#[pyfunction]
pub fn chances_above<'py>(
    distribution: &str,
    errors: PyReadonlyArray1<'py, f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (distribution, py): (Distribution, _) = (parse(distribution)?, errors.py());
    let chance = |&z: &f64| match distribution.ln_above(z.clamp(-1e6, 1e6)) {
        // `exp` never reaches zero.
        ..-700.0 => 0.0,
        logarithm => exp(logarithm),
    };
    let errors = errors.as_slice()?;
    Ok(PyArray1::from_vec(py, py.detach(|| errors.iter().map(chance).collect())))
}
