//! The Python exception for each core error.

use pyo3::PyErr;
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyOSError, PyTypeError, PyValueError};

use crate::error::Error;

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
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        }
    }
}
