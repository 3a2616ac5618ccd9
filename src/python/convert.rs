//! Import from other libraries, and export to them.

use std::path::PathBuf;

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};

use super::model::PyModel;
use crate::data::{Derived, KeyPart, Term};
use crate::error::Error;
use crate::model::export::{self, Encoding, Ensemble};
use crate::model::import::{self, LabelTypes};
use crate::model::{Combination, file};

#[pyfunction]
pub fn from_xgboost(
    py: Python<'_>,
    bytes: &[u8],
    all_rounds: Option<bool>,
    is_regressor: bool,
) -> PyResult<(PyModel, LabelTypes)> {
    let read = py.detach(|| import::from_xgboost(bytes, all_rounds, is_regressor));
    let (model, types) = read.map_err(Error::Value)?;
    Ok((PyModel(model), types))
}

#[pyfunction]
pub fn from_lightgbm(
    py: Python<'_>,
    bytes: &[u8],
    columns: Option<Vec<String>>,
    is_regressor: bool,
) -> PyResult<(PyModel, Option<String>)> {
    let read = py.detach(|| import::from_lightgbm(bytes, columns.as_deref(), is_regressor));
    let (model, doubt) = read.map_err(Error::Value)?;
    Ok((PyModel(model), doubt))
}

/// XGBoost tells the encoding from the file's extension, and so does this.
#[pyfunction]
pub fn to_xgboost(
    py: Python<'_>,
    model: &PyModel,
    types: LabelTypes,
    path: PathBuf,
    rounding: bool,
) -> PyResult<()> {
    let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    let encoding = if is_json { Encoding::Json } else { Encoding::Ubjson };
    Ok(py.detach(|| {
        file::write(&path, &[export::to_xgboost(&model.0, &types, encoding, rounding)?])
    })?)
}

/// An item of derived columns as a tuple, of which the first field is its kind.
fn derived_parts<'py>(py: Python<'py>, item: &Derived) -> PyResult<Bound<'py, PyTuple>> {
    match item {
        Derived::Ratio(a, b, _) => ("ratio", a, b).into_pyobject(py),
        Derived::Product(a, b, _) => ("product", a, b).into_pyobject(py),
        Derived::Difference(a, b, _) => ("difference", a, b).into_pyobject(py),
        Derived::Text(text) => ("text", text.feature).into_pyobject(py),
        Derived::Calendar(feature, part, zone) => {
            ("calendar", feature, part.name(), zone.offsets()).into_pyobject(py)
        }
        Derived::Linear(terms, _) => {
            let fields =
                |term: &Term| (term.feature, term.low, term.high, term.centre, term.weight);
            ("linear", Vec::from_iter(terms.iter().map(fields))).into_pyobject(py)
        }
        Derived::Lookup(lookup) => {
            let digit = |part: &KeyPart| {
                let (edges, codes) = match part {
                    KeyPart::Buckets { edges, .. } => (Some(edges.clone()), Vec::new()),
                    KeyPart::Levels { n_levels, .. } => (None, Vec::from_iter(0..*n_levels)),
                    KeyPart::Recoded { codes, .. } => (None, codes.clone()),
                };
                (part.feature(), part.n_codes(), edges, codes)
            };
            let digits = Vec::from_iter(lookup.space().parts().iter().map(digit));
            let keys = PyArray1::from_slice(py, lookup.keys());
            let values = PyArray1::from_slice(py, lookup.values());
            ("lookup", digits, keys, values, lookup.default_row().to_vec()).into_pyobject(py)
        }
    }
}

/// What ONNX and SQL need of a model, besides its schema.
#[pyfunction]
pub fn export_parts<'py>(py: Python<'py>, model: &PyModel) -> PyResult<Bound<'py, PyDict>> {
    let (model, trees, parts) = (&model.0, PyDict::new(py), PyDict::new(py));
    let ensemble = py.detach(|| Ensemble::of(model));
    macro_rules! set {
        ($($name:ident)*) => {
            $(trees.set_item(stringify!($name), PyArray1::from_vec(py, ensemble.$name))?;)*
        };
    }
    set!(tree_roots nodes_featureids nodes_modes nodes_splits nodes_missing_value_tracks_true);
    set!(nodes_truenodeids nodes_trueleafs nodes_falsenodeids nodes_falseleafs);
    set!(membership_values leaf_targetids leaf_weights);
    let median_weights = match model.combination() {
        Combination::Sum | Combination::Mean => None,
        Combination::WeightedMedian(weights) => Some(weights),
    };
    let conventions = &model.schema().conventions;
    let bare = conventions.codings.iter().filter(|coding| !coding.has_labels);
    let others = bare.map(|coding| (coding.feature, coding.other.map_or(-1, i64::from)));
    let derived = model.derived().iter().map(|item| Ok((item.width(), derived_parts(py, item)?)));
    parts.set_item("derived", derived.collect::<PyResult<Vec<_>>>()?)?;
    parts.set_item("trees", trees)?;
    parts.set_item("divisor", model.divisor())?;
    parts.set_item("median_weights", median_weights)?;
    parts.set_item("base_scores", model.base_scores())?;
    parts.set_item("costs", model.costs())?;
    parts.set_item("bare_codes", others.into_py_dict(py)?)?;
    parts.set_item(
        "missing_within",
        conventions.zeros.missing_range().map(|all| all.into_inner()),
    )?;
    Ok(parts)
}

#[pyfunction]
pub fn write_file(py: Python<'_>, path: PathBuf, bytes: &[u8]) -> PyResult<()> {
    Ok(py.detach(|| file::write(&path, &[bytes]))?)
}
