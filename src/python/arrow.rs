//! Borrows a column through the Arrow PyCapsule interface, in the types that Polars exports.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_schema::{ArrowError, DataType, TimeUnit};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::data::{Bytes, Chunk, Element, FeatureKind, Source, Strings, TextChunk, Tick, Validity};

const SECONDS_PER_DAY: u32 = 86_400;

pub fn source(column: &Bound<'_, PyAny>) -> PyResult<Source> {
    let capsule = column.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: a capsule of this name holds a stream. Moving it out leaves a released one behind.
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) };
    let (data_type, arrays) = drain(stream)
        .map_err(|cause| PyValueError::new_err(format!("cannot read an Arrow column: {cause}")))?;
    let chunks = || arrays.iter().map(|array| chunk(array)).collect::<PyResult<Vec<_>>>();
    let (kind, tick) = match data_type {
        DataType::Utf8View | DataType::Dictionary(..) => {
            return arrays
                .iter()
                .map(|array| text(array))
                .collect::<PyResult<_>>()
                .map(Source::Text);
        }
        DataType::Date32 => (FeatureKind::Datetime, Tick::Seconds(SECONDS_PER_DAY)),
        DataType::Timestamp(unit, _) => (FeatureKind::Datetime, tick(unit)),
        DataType::Duration(unit) => (FeatureKind::Duration, tick(unit)),
        DataType::Time64(unit) => (FeatureKind::Time, tick(unit)),
        _ => return chunks().map(Source::Numbers),
    };
    Ok(Source::Temporal { kind, tick, chunks: chunks()? })
}

/// Arrow's own reader takes only streams of record batches, and this is one of plain arrays.
fn drain(mut stream: FFI_ArrowArrayStream) -> Result<(DataType, Vec<ArrayRef>), ArrowError> {
    let failure = |what: &str| ArrowError::CDataInterface(what.to_owned());
    let (Some(_), Some(get_schema), Some(get_next)) =
        (stream.release(), stream.get_schema(), stream.get_next())
    else {
        return Err(failure("the stream was already released"));
    };
    let mut schema = FFI_ArrowSchema::empty();
    // SAFETY: the callback is this live stream's own, and `schema` is there to be written.
    if unsafe { get_schema(&mut stream, &mut schema) } != 0 {
        return Err(failure("the stream gave no type"));
    }
    let data_type = DataType::try_from(&schema)?;
    let mut arrays = Vec::new();
    loop {
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: as for `get_schema`.
        if unsafe { get_next(&mut stream, &mut array) } != 0 {
            return Err(failure("the stream broke off"));
        }
        if array.is_released() {
            return Ok((data_type, arrays));
        }
        if !array.is_empty() {
            // SAFETY: every array of a stream has the stream's type.
            arrays.push(make_array(unsafe { from_ffi_and_data_type(array, data_type.clone()) }?));
        }
    }
}

fn tick(unit: TimeUnit) -> Tick {
    Tick::PerSecond(match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    })
}

fn chunk(array: &dyn Array) -> PyResult<Chunk> {
    use DataType::*;
    let element = match array.data_type() {
        Boolean => Element::Bit,
        Int8 => Element::I8,
        Int16 => Element::I16,
        Int32 | Date32 => Element::I32,
        Int64 | Timestamp(..) | Duration(_) | Time64(_) => Element::I64,
        UInt8 => Element::U8,
        UInt16 => Element::U16,
        UInt32 => Element::U32,
        UInt64 => Element::U64,
        Float16 => Element::F16,
        Float32 => Element::F32,
        Float64 => Element::F64,
        _ => return Err(unsupported(array)),
    };
    let data = array.to_data();
    let stride = array.data_type().primitive_width().unwrap_or(1);
    Ok(Chunk {
        bytes: Arc::new(data.buffers()[0].clone()),
        element,
        swapped: false,
        start: data.offset() * stride,
        stride: stride as isize,
        n_rows: array.len(),
        validity: validity(array),
    })
}

fn text(array: &dyn Array) -> PyResult<TextChunk> {
    Ok(match array.as_any_dictionary_opt() {
        Some(coded) => {
            TextChunk { strings: strings(coded.values())?, keys: Some(chunk(coded.keys())?) }
        }
        None => TextChunk { strings: strings(array)?, keys: None },
    })
}

fn strings(array: &dyn Array) -> PyResult<Strings> {
    let strings = array.as_string_view_opt().ok_or_else(|| unsupported(array))?;
    let buffers = strings.data_buffers().iter();
    Ok(Strings {
        views: Arc::new(strings.views().inner().clone()),
        buffers: buffers.map(|buffer| Arc::new(buffer.clone()) as Bytes).collect(),
        validity: validity(array),
    })
}

fn validity(array: &dyn Array) -> Option<Validity> {
    let nulls = array.nulls()?;
    Some(Validity { bits: Arc::new(nulls.buffer().clone()), first_bit: nulls.offset() })
}

fn unsupported(array: &dyn Array) -> PyErr {
    PyTypeError::new_err(format!("cannot read an Arrow column of {}", array.data_type()))
}
