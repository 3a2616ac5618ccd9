//! Tables and schemas as Python objects.

use std::sync::Arc;

use ::numpy::{PyArray1, PyUntypedArray};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyString;

use super::columns::{PySparseMatrix, sources};
use super::{job, numpy, reader};
use crate::data::{Feature, FeatureKind, Labels, Reader, Schema, Source, Table};
use crate::error::Result;
use crate::runtime::Workers;

/// Fewer labels than this are coded sooner than a pool wakes.
const LABELS_WORTH_A_POOL: usize = 1 << 16;

#[pyclass(frozen, name = "Schema", module = "hornbeam._core")]
pub struct PySchema {
    pub reader: Reader,
    keys: PyOnceLock<Vec<Py<PyString>>>,
}

impl PySchema {
    pub fn new(schema: &Arc<Schema>) -> Self {
        Self { reader: Reader::new(Arc::clone(schema)), keys: PyOnceLock::new() }
    }

    /// The features' names as Python strings, which remember their hashes.
    pub fn keys(&self, py: Python<'_>) -> &[Py<PyString>] {
        let key = |feature: &Feature| PyString::new(py, &feature.name).unbind();
        self.keys.get_or_init(py, || self.reader.schema().features.iter().map(key).collect())
    }

    pub fn conform(
        &self,
        py: Python<'_>,
        sources: Vec<Source>,
        threads: Option<usize>,
    ) -> PyResult<PyTable> {
        let n_categories =
            self.reader.schema().features.iter().filter_map(Feature::n_levels).count();
        conform(py, n_categories * n_rows(&sources), threads, |workers| {
            Table::conform(sources, &self.reader, workers)
        })
    }
}

#[pymethods]
impl PySchema {
    fn read_usual(&self, rows: &Bound<'_, PyAny>) -> PyResult<Option<PyTable>> {
        Ok(reader::usual(self, rows)?.map(PyTable))
    }

    fn read_polars(
        &self,
        frame: &Bound<'_, PyAny>,
        threads: Option<usize>,
    ) -> PyResult<Option<PyTable>> {
        reader::polars(self, frame, threads)
    }

    fn read_row(&self, values: Vec<Bound<'_, PyAny>>) -> PyResult<PyTable> {
        reader::row(self, &values).map(PyTable)
    }

    #[getter]
    fn names(&self) -> Vec<&str> {
        self.reader.schema().features.iter().map(|feature| feature.name.as_str()).collect()
    }

    #[getter]
    fn named(&self) -> bool {
        self.reader.schema().named
    }

    /// Whether an underscore in a name may have been a space.
    #[getter]
    fn underscored(&self) -> bool {
        self.reader.schema().conventions.underscored
    }

    #[getter]
    fn kinds(&self) -> Vec<&'static str> {
        self.reader.schema().features.iter().map(|feature| feature.kind.name()).collect()
    }

    /// `None` for a feature that is not a category.
    #[getter]
    fn n_levels(&self) -> Vec<Option<usize>> {
        self.reader.schema().features.iter().map(Feature::n_levels).collect()
    }

    /// A category's levels in the order of their codes, or `None` for any other feature.
    fn labels<'py>(&self, py: Python<'py>, feature: usize) -> PyResult<Option<Bound<'py, PyAny>>> {
        match &feature_at(self.reader.schema(), feature)?.kind {
            FeatureKind::Category(Labels::Text(labels)) => labels.into_pyobject(py).map(Some),
            FeatureKind::Category(Labels::Integers(labels)) => labels.into_pyobject(py).map(Some),
            _ => Ok(None),
        }
    }

    fn __len__(&self) -> usize {
        self.reader.schema().features.len()
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.reader.schema() == other.reader.schema()
    }
}

fn feature_at(schema: &Schema, position: usize) -> PyResult<&Feature> {
    let feature = schema.features.get(position);
    feature.ok_or_else(|| PyIndexError::new_err(format!("there is no feature {position}")))
}

#[pyclass(frozen, name = "Table", module = "hornbeam._core")]
pub struct PyTable(pub Table);

#[pymethods]
impl PyTable {
    #[staticmethod]
    fn learn(
        columns: &Bound<'_, PyAny>,
        names: Option<Vec<String>>,
        categorical: Vec<usize>,
        threads: usize,
    ) -> PyResult<Self> {
        if let Ok(matrix) = columns.cast::<PySparseMatrix>() {
            let matrix = Arc::clone(&matrix.get().0);
            return learn(columns.py(), categorical.len() * matrix.n_rows(), threads, |workers| {
                Table::learn_sparse(matrix, &categorical, workers)
            });
        }
        let sources = sources(columns)?;
        let n_texts = sources.iter().filter(|source| matches!(source, Source::Text(_))).count();
        let n_categories = n_texts + categorical.len();
        learn(columns.py(), n_categories * n_rows(&sources), threads, |workers| {
            Table::learn(sources, names, &categorical, workers)
        })
    }

    #[staticmethod]
    fn conform(
        columns: &Bound<'_, PyAny>,
        schema: &PySchema,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let (py, fitted) = (columns.py(), schema.reader.schema());
        if let Ok(array) = columns.cast::<PyUntypedArray>()
            && !numpy::holds_times(array)
            && let Some(table) = Table::from_matrix(numpy::matrix(array)?, fitted)
        {
            return Ok(Self(table));
        }
        if let Ok(matrix) = columns.cast::<PySparseMatrix>() {
            let (matrix, others) = (Arc::clone(&matrix.get().0), schema.reader.non_numeric());
            return conform(py, others.len() * matrix.n_rows(), threads, |workers| {
                Table::conform_sparse(matrix, Arc::clone(fitted), others, workers)
            });
        }
        schema.conform(py, sources(columns)?, threads)
    }

    #[getter]
    fn schema(&self) -> PySchema {
        PySchema::new(self.0.schema())
    }

    #[getter]
    fn n_rows(&self) -> usize {
        self.0.n_rows()
    }

    /// Without the absent zeros of a sparse table.
    #[getter]
    fn n_values(&self) -> usize {
        self.0.n_values()
    }

    fn digest(&self, py: Python<'_>, threads: usize) -> PyResult<u64> {
        job::run(py, threads, None, |monitor| self.0.digest(Workers::Pool(monitor)))
    }

    /// One feature's values in the rows from `start` to `stop`, as learners see them.
    #[pyo3(signature = (feature, start=0, stop=usize::MAX))]
    fn values<'py>(
        &self,
        py: Python<'py>,
        feature: usize,
        start: usize,
        stop: usize,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        feature_at(self.0.schema(), feature)?;
        let stop = stop.min(self.0.n_rows());
        let start = start.min(stop);
        let mut values = vec![0.0; stop - start];
        self.0.read(feature, start, &mut values);
        Ok(PyArray1::from_vec(py, values))
    }
}

fn n_rows(sources: &[Source]) -> usize {
    sources.first().map_or(0, Source::n_rows)
}

/// Only categories take time, so only they can call for a pool.
fn learn(
    py: Python<'_>,
    n_labels: usize,
    threads: usize,
    table: impl FnOnce(Workers) -> Result<Table> + Send,
) -> PyResult<PyTable> {
    if n_labels < LABELS_WORTH_A_POOL {
        return Ok(PyTable(table(Workers::Inline)?));
    }
    job::run(py, threads, None, |monitor| table(Workers::Pool(monitor))).map(PyTable)
}

/// As [`learn`], for rows to be predicted.
fn conform(
    py: Python<'_>,
    n_labels: usize,
    threads: Option<usize>,
    table: impl FnOnce(Workers) -> Result<Table> + Send,
) -> PyResult<PyTable> {
    if n_labels < LABELS_WORTH_A_POOL {
        return Ok(PyTable(table(Workers::Inline)?));
    }
    job::share(py, threads, table).map(PyTable)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PySchema>()?;
    module.add_class::<PyTable>()
}
