//! One row's embedding or tags, from a Python object.

use ::numpy::PyUntypedArray;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::data::{Feature, List, Origin};

/// `None` unless it is `None`, or a list or an array of numbers or of strings.
pub fn list(feature: &Feature, item: &Bound<'_, PyAny>) -> Option<List> {
    if item.is_none() {
        return Some(List::Missing);
    }
    if item.is_instance_of::<PyUntypedArray>() {
        return list(feature, &item.call_method0(intern!(item.py(), "tolist")).ok()?);
    }
    let items = item.cast::<PyList>().ok()?;
    let numbers = || {
        let values: Vec<Option<f64>> = items.extract().ok()?;
        Some(List::Numbers(values.into_iter().map(|value| value.unwrap_or(f64::NAN)).collect()))
    };
    let tags = || {
        let tags: Vec<Option<String>> = items.extract().ok()?;
        Some(List::Tags(tags.into_iter().flatten().collect()))
    };
    // An empty list reads as either, so the feature's own type is tried first.
    match feature.origin {
        Origin::Tags(_) => tags().or_else(numbers),
        _ => numbers().or_else(tags),
    }
}
