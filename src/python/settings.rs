//! Settings reach the core as JSON, which Python has checked.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::de::DeserializeOwned;

pub fn parse<T: DeserializeOwned>(json: &str) -> PyResult<T> {
    serde_json::from_str(json)
        .map_err(|cause| PyValueError::new_err(format!("bad setting: {cause}")))
}
