//! What Python asks about losses, a Python function as a loss, and a reproducible logarithm.

use std::sync::Arc;

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use super::job::Caller;
use super::settings::parse;
use crate::kernels::math::ln;
use crate::loss::{LossFunction, LossSettings, REGISTRY};

/// `function` takes the scores and gives gradients and Hessians, all flat, of (outputs, rows).
pub fn loss_function(function: Py<PyAny>, caller: &Caller) -> LossFunction {
    let (function, caller) = (Arc::new(function), caller.clone());
    LossFunction(Arc::new(move |scores, derivatives| {
        let (function, n_rows, scores) = (Arc::clone(&function), scores[0].len(), scores.concat());
        let parts = caller.call(move |py| {
            let [gradients, hessians]: [Bound<'_, PyArray1<f64>>; 2] =
                function.bind(py).call1((PyArray1::from_vec(py, scores),))?.extract()?;
            Ok([gradients.to_vec()?, hessians.to_vec()?])
        })?;
        let columns = parts.iter().flat_map(|part| part.chunks(n_rows));
        derivatives.iter_mut().zip(columns).for_each(|(out, column)| out.copy_from_slice(column));
        Ok(())
    }))
}

/// Every objective's names, task and settings, as JSON.
#[pyfunction]
pub fn objectives() -> String {
    serde_json::to_string(REGISTRY).expect("a registration is plain data")
}

/// What the loss of these settings declares. Both are JSON.
#[pyfunction]
pub fn loss_properties(settings: &str) -> PyResult<String> {
    let properties = parse::<LossSettings>(settings)?.build()?.properties();
    Ok(serde_json::to_string(&properties).expect("properties are plain data"))
}

/// Of positive numbers. NumPy's last bits depend on the processor, and these do not.
#[pyfunction]
pub fn logarithms<'py>(values: PyReadonlyArray1<'py, f64>) -> Bound<'py, PyArray1<f64>> {
    let logarithm = |value: &f64| ln(value.max(f64::MIN_POSITIVE));
    PyArray1::from_iter(values.py(), values.as_array().iter().map(logarithm))
}
