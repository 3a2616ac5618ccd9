//! The Python exception for each core error.

use pyo3::exceptions::{
    PyKeyboardInterrupt, PyMemoryError, PyOSError, PyRuntimeError, PyTypeError, PyValueError,
};
use pyo3::panic::PanicException;
use pyo3::prelude::*;

use crate::error::Error;

pyo3::create_exception!(hornbeam._core, OtherBinsError, PyValueError);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Value(message) => PyValueError::new_err(message),
            Error::Type(message) => PyTypeError::new_err(message),
            // Given an error number, OSError picks the subclass, such as FileNotFoundError.
            // Windows has numbers of its own, which Python reads there from the fourth argument.
            Error::Io { path, source } => PyOSError::new_err((
                source.raw_os_error(),
                source.to_string(),
                path.into_os_string(),
                source.raw_os_error(),
            )),
            Error::Memory(_) => PyMemoryError::new_err(error.to_string()),
            Error::OtherBins => OtherBinsError::new_err(error.to_string()),
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        }
    }
}

/// Makes a panic an ordinary exception that can be pickled. PyO3 derives it from `BaseException`,
/// which passes `except Exception` and ends a server. Each extension has a class of its own.
pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    let panic = py.get_type::<PanicException>();
    panic.setattr("__bases__", (py.get_type::<PyRuntimeError>(),))?;
    panic.setattr("__module__", "hornbeam._core")?;
    module.add("OtherBinsError", py.get_type::<OtherBinsError>())?;
    module.add("PanicException", panic)
}
