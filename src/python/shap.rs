//! SHAP values and partial dependence.

use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1, PyReadwriteArray1};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;

use super::examples::optional;
use super::model::{INLINE_STEPS, PyModel, run};
use super::table::{PySchema, PyTable};
use crate::data::Schema;
use crate::model::{Adjustments, HeldFeature, Order};

/// A node takes about this many of prediction's steps, for a few rows.
const STEPS_PER_NODE: usize = 8;

#[pyfunction]
pub fn expected_values(
    py: Python<'_>,
    model: &PyModel,
    threads: Option<usize>,
) -> PyResult<Vec<f64>> {
    let is_small = model.0.n_nodes() * STEPS_PER_NODE < INLINE_STEPS;
    run(py, is_small, threads, |workers| model.0.expected_values(workers))
}

/// `out` holds zeros. NumPy allocates it, so that one too large is a `MemoryError`.
#[pyfunction]
pub fn explain(
    model: &PyModel,
    table: &PyTable,
    pairs: bool,
    mut out: PyReadwriteArray1<'_, f64>,
    threads: Option<usize>,
) -> PyResult<()> {
    let (py, model, table, out) = (out.py(), &model.0, &table.0, out.as_slice_mut()?);
    let order = if pairs { Order::Pairs } else { Order::Single };
    let steps = table.n_rows().max(STEPS_PER_NODE).saturating_mul(model.n_nodes());
    let is_small = steps.max(out.len()) < INLINE_STEPS;
    run(py, is_small, threads, |workers| model.explain(table, order, out, workers))
}

#[pyfunction]
pub fn partial_dependence<'py>(
    py: Python<'py>,
    model: &PyModel,
    table: &PyTable,
    held: Vec<(usize, Vec<f64>)>,
    offsets: Option<PyReadonlyArray1<'py, f64>>,
    exposure: Option<PyReadonlyArray1<'py, f64>>,
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (model, table) = (&model.0, &table.0);
    let held: Vec<_> =
        held.into_iter().map(|(feature, values)| HeldFeature { feature, values }).collect();
    let adjustments = Adjustments { offsets: optional(&offsets)?, exposure: optional(&exposure)? };
    let means = run(py, false, threads, |workers| {
        model.partial_dependence(table, &held, adjustments, workers)
    })?;
    Ok(PyArray1::from_vec(py, means))
}

/// The schema of one feature alone, for reading a grid as that feature's column is read.
#[pyfunction]
pub fn feature_schema(schema: &PySchema, feature: usize) -> PyResult<PySchema> {
    let mut schema = Schema::clone(schema.reader.schema());
    let only = schema.features.get(feature).ok_or_else(|| PyIndexError::new_err(feature))?;
    schema.features = vec![only.clone()];
    schema.conventions.codings.retain(|coding| coding.feature == feature);
    schema.conventions.codings.iter_mut().for_each(|coding| coding.feature = 0);
    Ok(PySchema::new(&Arc::new(schema)))
}
