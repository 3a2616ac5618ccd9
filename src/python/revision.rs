//! A profile of some rows, and the revisions that Python decides on from it.

use ::numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::table::PySchema;
use crate::data::text::{FEWEST_ROWS, TextEvidence};
use crate::data::{FeatureKind, Labels, Profile, Revision};

#[pyclass(frozen, name = "Profile", module = "hornbeam._core")]
pub struct PyProfile(pub Profile);

#[pymethods]
impl PyProfile {
    #[getter]
    fn schema(&self) -> PySchema {
        PySchema::new(&self.0.schema)
    }

    #[getter]
    fn n_rows(&self) -> usize {
        self.0.n_rows
    }

    #[getter]
    fn counts<'py>(&self, py: Python<'py>) -> Vec<(usize, Bound<'py, PyArray1<u64>>)> {
        self.0.counts.iter().map(|(at, counts)| (*at, PyArray1::from_slice(py, counts))).collect()
    }

    #[getter]
    fn empty(&self) -> &[usize] {
        &self.0.empty
    }
}

#[derive(Default)]
#[pyclass(name = "TextEvidence", module = "hornbeam._core")]
pub struct PyTextEvidence(TextEvidence);

#[pymethods]
impl PyTextEvidence {
    #[classattr]
    const FEWEST_ROWS: u64 = FEWEST_ROWS;

    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn add(&mut self, profile: &PyProfile, feature: usize) {
        self.0.add(&profile.0, feature);
    }

    #[getter]
    fn is_of_text(&self) -> bool {
        self.0.is_of_text()
    }
}

#[pyclass(frozen, name = "Revision", module = "hornbeam._core")]
pub struct PyRevision(Revision);

#[pymethods]
impl PyRevision {
    /// Datetimes are in seconds since 1970.
    #[staticmethod]
    fn parsed(values: PyReadonlyArray1<'_, f64>, is_datetime: bool) -> Self {
        let kind = if is_datetime { FeatureKind::Datetime } else { FeatureKind::Number };
        Self(Revision::Parsed { kind, values: values.as_array().to_vec() })
    }

    #[staticmethod]
    fn ids(kept: Vec<usize>, has_other: bool) -> Self {
        Self(Revision::Ids { kept, has_other })
    }

    #[staticmethod]
    fn free_text(kept: Vec<usize>) -> Self {
        Self(Revision::FreeText { kept })
    }

    #[staticmethod]
    fn ranked(order: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(Revision::Ranked(labels(order)?)))
    }

    #[staticmethod]
    fn empty() -> Self {
        Self(Revision::Empty)
    }
}

/// From a list of strings or of integers.
pub fn labels(list: &Bound<'_, PyAny>) -> PyResult<Labels> {
    list.extract().map(Labels::Text).or_else(|_| list.extract().map(Labels::Integers))
}

/// Each with the position of its feature.
pub type PyRevisions = Vec<(usize, Py<PyRevision>)>;

pub fn cloned(revisions: &PyRevisions) -> Vec<(usize, Revision)> {
    revisions.iter().map(|(at, revision)| (*at, revision.get().0.clone())).collect()
}
