//! Tables and schemas as Python objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use ::numpy::{PyArray1, PyUntypedArray};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyString;

use super::columns::{PySparseMatrix, sources};
use super::revision::{self, PyProfile, PyRevisions};
use super::{job, numpy, reader};
use crate::data::{Feature, FeatureKind, Labels, Origin, RawColumn, Reader, Schema, Table, Zeros};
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

    /// What Python calls the features: the user's columns, without the parts of lists.
    pub fn columns(&self) -> &[Feature] {
        self.reader.schema().columns()
    }

    /// The features' names as Python strings, which remember their hashes.
    pub fn keys(&self, py: Python<'_>) -> &[Py<PyString>] {
        let key = |feature: &Feature| PyString::new(py, &feature.name).unbind();
        self.keys.get_or_init(py, || self.columns().iter().map(key).collect())
    }

    pub fn conform(
        &self,
        py: Python<'_>,
        sources: Vec<RawColumn>,
        threads: Option<usize>,
    ) -> PyResult<PyTable> {
        conform(py, n_categories(self.reader.schema()) * n_rows(&sources), threads, |workers| {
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
        self.columns().iter().map(|feature| feature.name.as_str()).collect()
    }

    #[getter]
    fn named(&self) -> bool {
        self.reader.schema().named
    }

    /// The booster's `missing=` by which rows are read.
    #[getter]
    fn missing(&self) -> Option<f64> {
        self.reader.schema().conventions.zeros.marker()
    }

    /// Whether an underscore in a name may have been a space.
    #[getter]
    fn underscored(&self) -> bool {
        self.reader.schema().conventions.underscored
    }

    /// The categories of an imported model whose file had no labels.
    #[getter]
    fn unlabelled(&self) -> Vec<usize> {
        let codings = self.reader.schema().conventions.codings.iter();
        codings.filter(|coding| !coding.has_labels).map(|coding| coding.feature).collect()
    }

    #[getter]
    fn kinds(&self) -> Vec<&'static str> {
        self.columns().iter().map(Feature::type_name).collect()
    }

    /// `None` for a feature that is not a category.
    #[getter]
    fn n_levels(&self) -> Vec<Option<usize>> {
        self.columns().iter().map(Feature::n_levels).collect()
    }

    /// What each feature's column was in training, for those that are not read as it was typed.
    #[getter]
    fn origins(&self) -> BTreeMap<usize, &'static str> {
        let named = |(at, feature): (usize, &Feature)| match feature.origin {
            Origin::Typed | Origin::Embedding(_) | Origin::Tags(_) | Origin::Part => None,
            Origin::Text => Some((at, "text")),
            Origin::Empty => Some((at, "empty")),
            Origin::Ids => Some((at, "ids")),
            Origin::FreeText => Some((at, "free text")),
            Origin::Trimmed => Some((at, "trimmed")),
            Origin::Ranks(Labels::Text(_)) => Some((at, "ranked text")),
            Origin::Ranks(Labels::Integers(_)) => Some((at, "ranked integers")),
        };
        self.reader.schema().features.iter().enumerate().filter_map(named).collect()
    }

    /// A category's levels in the order of their codes, or `None` for any other feature.
    #[pyo3(signature = (feature, codes=None))]
    fn labels<'py>(
        &self,
        py: Python<'py>,
        feature: usize,
        codes: Option<Vec<usize>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let FeatureKind::Category(all) = &feature_at(self.reader.schema(), feature)?.kind else {
            return Ok(None);
        };
        let some = codes.map(|codes| all.pick(codes.into_iter().filter(|&code| code < all.len())));
        match some.as_ref().unwrap_or(all) {
            Labels::Text(labels) => labels.into_pyobject(py).map(Some),
            Labels::Integers(labels) => labels.into_pyobject(py).map(Some),
        }
    }

    /// The text that a feature knows, be it a category or ranks.
    fn known_texts(&self, feature: usize) -> PyResult<Vec<String>> {
        Ok(match feature_at(self.reader.schema(), feature)?.labels() {
            Some(Labels::Text(texts)) => texts.clone(),
            _ => Vec::new(),
        })
    }

    /// The code of a label that the feature does not know, unless such a label is missing.
    fn other_level(&self, feature: usize) -> PyResult<Option<usize>> {
        Ok(feature_at(self.reader.schema(), feature)?.other_level())
    }

    /// For each embedding and set of tags, where its parts start and end among what trees split on.
    #[getter]
    fn lists(&self) -> BTreeMap<usize, (usize, usize)> {
        let lists = (0..self.columns().len()).filter(|&at| self.columns()[at].is_list());
        let parts = lists.map(|at| (at, self.reader.schema().parts_of(at)));
        parts.map(|(at, parts)| (at, (parts.start, parts.end))).collect()
    }

    /// The number of features and of the parts of lists.
    #[getter]
    fn width(&self) -> usize {
        self.reader.schema().features.len()
    }

    fn __len__(&self) -> usize {
        self.columns().len()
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
    #[pyo3(signature = (columns, names, categorical, threads, missing=None))]
    fn learn(
        columns: &Bound<'_, PyAny>,
        names: Option<Vec<String>>,
        categorical: Vec<usize>,
        threads: usize,
        missing: Option<f64>,
    ) -> PyResult<Self> {
        let zeros = Zeros::of_marker(missing);
        if let Ok(matrix) = columns.cast::<PySparseMatrix>() {
            let matrix = Arc::clone(&matrix.get().0).under(zeros);
            return run(columns.py(), categorical.len() * matrix.n_rows(), threads, |workers| {
                Table::learn_sparse(matrix, &categorical, workers).map(Self)
            });
        }
        let sources = sources(columns)?;
        let n_texts = sources.iter().filter(|source| matches!(source, RawColumn::Text(_))).count();
        let n_categories = n_texts + categorical.len();
        run(columns.py(), n_categories * n_rows(&sources), threads, |workers| {
            Ok(Self(Table::learn(sources, names, &categorical, workers)?.under(zeros)))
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

    fn profile(&self, py: Python<'_>, threads: usize) -> PyResult<PyProfile> {
        let n_labels = n_categories(self.0.schema()) * self.0.n_rows();
        run(py, n_labels, threads, |workers| self.0.profile(workers)).map(PyProfile)
    }

    fn revised(&self, py: Python<'_>, revisions: PyRevisions) -> PyResult<Self> {
        let revisions = revision::cloned(&revisions);
        Ok(Self(py.detach(|| self.0.revised(&revisions))?))
    }

    /// The categories that know all of their 1 to `most_levels` levels, of which no row has one.
    fn without_known_levels(&self, most_levels: usize) -> Vec<usize> {
        let is_small = |feature: &Feature| {
            !matches!(feature.origin, Origin::Ids | Origin::Trimmed | Origin::FreeText)
                && feature.n_levels().is_some_and(|count| (1..=most_levels).contains(&count))
        };
        let features = &self.0.schema().features;
        (0..features.len())
            .filter(|&at| is_small(&features[at]) && !self.0.has_values(at))
            .collect()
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

fn n_categories(schema: &Schema) -> usize {
    schema.features.iter().filter_map(Feature::n_levels).count()
}

fn n_rows(sources: &[RawColumn]) -> usize {
    sources.first().map_or(0, RawColumn::n_rows)
}

/// Only categories take time, so only they can call for a pool.
fn run<T: Send>(
    py: Python<'_>,
    n_labels: usize,
    threads: usize,
    work: impl FnOnce(Workers) -> Result<T> + Send,
) -> PyResult<T> {
    if n_labels < LABELS_WORTH_A_POOL {
        return Ok(work(Workers::Inline)?);
    }
    job::run(py, threads, None, |monitor| work(Workers::Pool(monitor)))
}

/// As [`run`], for rows to be predicted.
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
