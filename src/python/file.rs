//! Writing and reading model files. An attachment is `bytes`, a `Schema` or a `Model`.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::model::{PyModel, run};
use super::table::PySchema;
use crate::model::file::{self, Attachment, Borrowed, Opened};

/// The format's version, the metadata and the attachments.
type Contents = (u32, String, Vec<Py<PyAny>>);

fn borrow<'a>(attachment: &'a Bound<'_, PyAny>) -> PyResult<Borrowed<'a>> {
    Ok(if let Ok(model) = attachment.cast::<PyModel>() {
        Attachment::Model(&model.get().0)
    } else if let Ok(schema) = attachment.cast::<PySchema>() {
        Attachment::Schema(schema.get().reader.schema())
    } else {
        Attachment::Bytes(attachment.cast::<PyBytes>()?.as_bytes())
    })
}

fn pack(py: Python<'_>, metadata: &str, attachments: &[Bound<PyAny>]) -> PyResult<Vec<Vec<u8>>> {
    let attachments = attachments.iter().map(borrow).collect::<PyResult<Vec<_>>>()?;
    let is_small = file::is_quick_to_pack(&attachments);
    run(py, is_small, None, |workers| file::pack(metadata, &attachments, workers))
}

#[pyfunction]
pub fn pack_file<'py>(
    py: Python<'py>,
    metadata: &str,
    attachments: Vec<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyBytes>> {
    Ok(PyBytes::new(py, &pack(py, metadata, &attachments)?.concat()))
}

#[pyfunction]
pub fn save_file(
    py: Python<'_>,
    path: PathBuf,
    metadata: &str,
    attachments: Vec<Bound<'_, PyAny>>,
) -> PyResult<()> {
    let pieces = pack(py, metadata, &attachments)?;
    Ok(py.detach(|| file::write(&path, &pieces))?)
}

#[pyfunction]
pub fn unpack_file(py: Python<'_>, bytes: &[u8]) -> PyResult<Contents> {
    let opened = py.detach(|| Opened::new(bytes))?;
    let (version, is_small) = (opened.version, opened.is_quick());
    let (metadata, attachments) = run(py, is_small, None, |workers| opened.unpack(workers))?;
    let attachments = attachments.into_iter().map(|attachment| match attachment {
        Attachment::Bytes(bytes) => PyBytes::new(py, &bytes).into_py_any(py),
        Attachment::Schema(schema) => PySchema::new(&Arc::new(schema)).into_py_any(py),
        Attachment::Model(model) => PyModel(model).into_py_any(py),
    });
    Ok((version, metadata, attachments.collect::<PyResult<_>>()?))
}

#[pyfunction]
pub fn load_file(py: Python<'_>, path: PathBuf) -> PyResult<Contents> {
    unpack_file(py, &py.detach(|| file::read(&path))?)
}
