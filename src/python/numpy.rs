//! Borrows the columns of NumPy arrays.

use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use super::span;
use crate::data::{Chunk, Element, FeatureKind, Matrix, RawColumn, Tick};

/// A matrix of numbers or of counts of time. A vector is taken as one column.
pub fn matrix(array: &Bound<'_, PyUntypedArray>) -> PyResult<Matrix> {
    let dtype = array.dtype();
    let element = element(&dtype)?;
    let swapped = dtype.is_native_byteorder() == Some(false);
    let (n_rows, n_columns, stride, column_stride) = match (array.shape(), array.strides()) {
        (&[n_rows], &[stride]) => (n_rows, 1, stride, 0),
        (&[n_rows, n_columns], &[stride, across]) => (n_rows, n_columns, stride, across),
        _ => return Err(PyValueError::new_err("expected an array of one or two dimensions")),
    };
    let reaches = [(n_rows, stride), (n_columns, column_stride)]
        .map(|(count, stride)| count.saturating_sub(1) as isize * stride);
    let before: usize = reaches.iter().map(|&reach| reach.min(0).unsigned_abs()).sum();
    let extent: usize = reaches.iter().map(|reach| reach.unsigned_abs()).sum();
    // SAFETY: the pointer is to a live array object, held by `array`.
    let first = unsafe { (*array.as_array_ptr()).fields.data };
    let lowest = first.cast::<u8>().wrapping_sub(before);
    let len = if array.is_empty() { 0 } else { extent + dtype.itemsize() };
    // SAFETY: an array's elements lie in one allocation, which NumPy neither frees nor resizes
    // while the array is referred to. As with NumPy's own routines that release the GIL, the
    // caller must not write to the array meanwhile.
    let bytes = unsafe { span::borrow(lowest, len, array.clone().unbind()) };
    let first_column =
        Chunk { bytes, element, swapped, start: before, stride, n_rows, validity: None };
    Ok(Matrix { first_column, n_columns, column_stride })
}

pub fn holds_times(array: &Bound<'_, PyUntypedArray>) -> bool {
    matches!(array.dtype().kind(), b'M' | b'm')
}

/// Gives `chunk` the meaning that its array's type has.
pub fn source(dtype: &Bound<'_, PyArrayDescr>, chunk: Chunk) -> PyResult<RawColumn> {
    let chunks = vec![chunk];
    let kind = match dtype.kind() {
        b'M' => FeatureKind::Datetime,
        b'm' => FeatureKind::Duration,
        _ => return Ok(RawColumn::Numbers(chunks)),
    };
    let unit = dtype.py().import("numpy")?.call_method1("datetime_data", (dtype,))?;
    let (unit, multiple): (String, u32) = unit.extract()?;
    let tick = match (unit.as_str(), multiple) {
        ("s", 1) => Tick::Seconds(1),
        ("ms", 1) => Tick::PerSecond(1_000),
        ("us", 1) => Tick::PerSecond(1_000_000),
        ("ns", 1) => Tick::PerSecond(1_000_000_000),
        _ => return Err(unsupported(dtype)),
    };
    Ok(RawColumn::Temporal { kind, tick, chunks })
}

fn element(dtype: &Bound<'_, PyArrayDescr>) -> PyResult<Element> {
    Ok(match (dtype.kind(), dtype.itemsize()) {
        (b'b', 1) => Element::Bool,
        (b'i', 1) => Element::I8,
        (b'i', 2) => Element::I16,
        (b'i', 4) => Element::I32,
        (b'i' | b'M' | b'm', 8) => Element::I64,
        (b'u', 1) => Element::U8,
        (b'u', 2) => Element::U16,
        (b'u', 4) => Element::U32,
        (b'u', 8) => Element::U64,
        (b'f', 2) => Element::F16,
        (b'f', 4) => Element::F32,
        (b'f', 8) => Element::F64,
        _ => return Err(unsupported(dtype)),
    })
}

fn unsupported(dtype: &Bound<'_, PyArrayDescr>) -> PyErr {
    PyTypeError::new_err(format!("cannot read an array of {dtype}"))
}
