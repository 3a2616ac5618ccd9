//! A Python function as a loss, and the logarithm that turns an exposure into an offset.

use std::sync::Arc;

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use super::job::Caller;
use crate::kernels::math::ln;
use crate::loss::LossFunction;

/// `function` takes the scores and gives gradients and Hessians, all flat, of (outputs, rows).
pub fn loss_function(function: Py<PyAny>, caller: &Caller) -> LossFunction {
    let (function, caller) = (Arc::new(function), caller.clone());
    LossFunction(Arc::new(move |scores, gradients, hessians| {
        let (function, scores) = (Arc::clone(&function), scores.concat());
        let parts = caller.call(move |py| {
            let [gradients, hessians]: [Bound<'_, PyArray1<f64>>; 2] =
                function.bind(py).call1((PyArray1::from_vec(py, scores),))?.extract()?;
            Ok([gradients.to_vec()?, hessians.to_vec()?])
        })?;
        gradients.copy_from_slice(&parts[0]);
        hessians.copy_from_slice(&parts[1]);
        Ok(())
    }))
}

/// Of positive numbers. NumPy's last bits depend on the processor, and these do not.
#[pyfunction]
fn logarithms<'py>(values: PyReadonlyArray1<'py, f64>) -> Bound<'py, PyArray1<f64>> {
    let logarithm = |value: &f64| ln(value.max(f64::MIN_POSITIVE));
    PyArray1::from_iter(values.py(), values.as_array().iter().map(logarithm))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(logarithms, module)?)
}
