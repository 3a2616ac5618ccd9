//! What reports and plots read of a model's trees.

use std::sync::Arc;

use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::model::PyModel;
use super::table::PySchema;
use crate::data::{Derived, Feature, FeatureKind, Origin, Schema};
use crate::loss::Link;

/// The nodes of the trees from `start` to `stop`, as a NumPy array for each column.
#[pyfunction]
pub fn node_table<'py>(
    py: Python<'py>,
    model: &PyModel,
    start: usize,
    stop: usize,
) -> PyResult<Bound<'py, PyDict>> {
    if stop > model.0.trees().len() {
        return Err(PyValueError::new_err("the model has fewer trees"));
    }
    let table = py.detach(|| model.0.node_table(start..stop));
    let columns = PyDict::new(py);
    macro_rules! set {
        ($($name:ident)*) => {
            $(columns.set_item(stringify!($name), PyArray1::from_vec(py, table.$name))?;)*
        };
    }
    set!(tree output node depth left feature threshold missing_left rows cover impurity gain);
    set!(values n_values levels n_levels);
    Ok(columns)
}

/// What the splits refer to: the features, the parts of lists, and then the derived columns, named
/// with the classes' labels.
#[pyfunction]
pub fn split_schema(model: &PyModel, labels: Vec<String>) -> PySchema {
    let (schema, derived) = (model.0.schema(), model.0.derived());
    if derived.is_empty() && schema.columns().len() == schema.features.len() {
        return PySchema::new(schema);
    }
    let names = Derived::names(derived, schema, &labels);
    let mut schema = Schema::clone(schema);
    let parts = schema.features.iter_mut().filter(|feature| feature.origin == Origin::Part);
    parts.for_each(|part| part.origin = Origin::Typed);
    schema.features.extend(names.into_iter().map(|name| Feature::new(name, FeatureKind::Number)));
    PySchema::new(&Arc::new(schema))
}

/// The features that derived columns are computed from. One may be listed several times.
#[pyfunction]
pub fn derived_sources(model: &PyModel) -> Vec<usize> {
    model.0.derived().iter().flat_map(Derived::sources).collect()
}

/// Each word's feature, spelling, importance, score and output.
#[pyfunction]
pub fn word_importances(model: &PyModel) -> Vec<(usize, String, f64, f64, Option<u32>)> {
    let words = model.0.word_importances().into_iter();
    words.map(|each| (each.feature, each.word, each.importance, each.score, each.output)).collect()
}

/// The name of the link's variant, such as "Logistic".
#[pyfunction]
pub fn link_name(model: &PyModel) -> String {
    format!("{:?}", model.0.link())
}

/// Every link's name, found by decoding each variant's number in turn.
#[pyfunction]
pub fn link_names() -> Vec<String> {
    let links = (0..).map_while(|index| postcard::from_bytes::<Link>(&[index]).ok());
    links.map(|link| format!("{link:?}")).collect()
}

#[pyfunction]
pub fn trees_predict_alone(model: &PyModel) -> bool {
    model.0.trees_predict_alone()
}
