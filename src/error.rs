//! The one error type. Each message names the thing, the cause and, if there is one, the way out.

use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Bad data, a bad setting or a damaged file.
    #[error("{0}")]
    Value(String),
    /// Input of the wrong type.
    #[error("{0}")]
    Type(String),
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: std::io::Error },
    /// What could not be allocated.
    #[error("there is not enough memory for {0}")]
    Memory(String),
    #[error(
        "init_model was fitted on other bins, or has derived columns. Beyond memory, a model can \
         only be continued on the rows that it was fitted on."
    )]
    OtherBins,
    #[error("interrupted")]
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Names the file in an error of the system's.
pub fn at(path: &Path) -> impl Fn(std::io::Error) -> Error + Copy {
    move |source| Error::Io { path: path.into(), source }
}
