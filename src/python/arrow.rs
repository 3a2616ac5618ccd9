//! Borrows a column through the Arrow PyCapsule interface, in the types that Polars exports.
//!
//! The buffers are taken straight from the C structures: for a short column, building Arrow's own
//! arrays first would take longer than predicting.

use std::sync::Arc;

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_schema::{ArrowError, DataType, TimeUnit};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::span;
use crate::data::{
    Bytes, Chunk, Element, FeatureKind, Items, ListChunk, Lists, RawColumn, Strings, TextChunk,
    Tick, Validity,
};

const SECONDS_PER_DAY: u32 = 86_400;

pub fn source(column: &Bound<'_, PyAny>) -> PyResult<RawColumn> {
    let capsule = column.call_method0(intern!(column.py(), "__arrow_c_stream__"))?;
    let capsule = capsule.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: a capsule of this name holds a stream. Moving it out leaves a released one behind.
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) };
    let (data_type, arrays) = drain(stream)
        .map_err(|cause| PyValueError::new_err(format!("cannot read an Arrow column: {cause}")))?;
    raw_column(&data_type, arrays.iter().map(|array| Part { array, owner: array }))
}

fn raw_column<'a>(
    data_type: &DataType,
    parts: impl Iterator<Item = Part<'a>> + Clone,
) -> PyResult<RawColumn> {
    let parts = || parts.clone();
    let lists = |item: &DataType, length| {
        let chunks = parts().map(|part| part.lists(item, length)).collect::<PyResult<_>>()?;
        Ok(RawColumn::Lists(Arc::new(Lists { chunks, length })))
    };
    let chunks = || {
        let element = element(data_type)?;
        PyResult::Ok(parts().map(|part| part.chunk(element, data_type)).collect())
    };
    let (kind, tick) = match *data_type {
        DataType::LargeList(ref item) => return lists(item.data_type(), None),
        DataType::FixedSizeList(ref item, length) => {
            return lists(item.data_type(), Some(length as usize));
        }
        DataType::Utf8View => {
            let text = |part: Part| TextChunk { strings: part.strings(), keys: None };
            return Ok(RawColumn::Text(parts().map(text).collect()));
        }
        DataType::Dictionary(ref key, ref label) if **label == DataType::Utf8View => {
            let element = element(key)?;
            let text = |part: Part| {
                let array = part.array.dictionary().ok_or_else(|| unsupported(data_type))?;
                let strings = Part { array, ..part }.strings();
                Ok(TextChunk { strings, keys: Some(part.chunk(element, key)) })
            };
            return parts().map(text).collect::<PyResult<_>>().map(RawColumn::Text);
        }
        DataType::Date32 => (FeatureKind::Datetime, Tick::Seconds(SECONDS_PER_DAY)),
        DataType::Timestamp(unit, _) => (FeatureKind::Datetime, tick(unit)),
        DataType::Duration(unit) => (FeatureKind::Duration, tick(unit)),
        DataType::Time64(unit) => (FeatureKind::Time, tick(unit)),
        _ => return chunks().map(RawColumn::Numbers),
    };
    Ok(RawColumn::Temporal { kind, tick, chunks: chunks()? })
}

/// Arrow's own reader takes only streams of record batches, and this is one of plain arrays.
fn drain(
    mut stream: FFI_ArrowArrayStream,
) -> Result<(DataType, Vec<Arc<FFI_ArrowArray>>), ArrowError> {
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
            arrays.push(Arc::new(array));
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

fn element(data_type: &DataType) -> PyResult<Element> {
    use DataType::*;
    Ok(match data_type {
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
        _ => return Err(unsupported(data_type)),
    })
}

/// An array or its dictionary, with the array whose release frees both.
#[derive(Clone, Copy)]
struct Part<'a> {
    array: &'a FFI_ArrowArray,
    owner: &'a Arc<FFI_ArrowArray>,
}

impl Part<'_> {
    fn chunk(self, element: Element, data_type: &DataType) -> Chunk {
        let (width, offset) = (data_type.primitive_width(), self.array.offset());
        let end = offset + self.array.len();
        let stride = width.unwrap_or(1);
        Chunk {
            bytes: self.buffer(1, 0..width.map_or(end.div_ceil(8), |width| end * width)),
            element,
            swapped: false,
            start: offset * stride,
            stride: stride as isize,
            n_rows: self.array.len(),
            validity: self.validity(),
        }
    }

    /// Lists of a fixed length, or else with 64-bit offsets.
    fn lists(self, item: &DataType, length: Option<usize>) -> PyResult<ListChunk> {
        let array = self.array.child(0);
        let items = if array.is_empty() || item.is_null() {
            Items::Untyped
        } else {
            match raw_column(item, std::iter::once(Part { array, ..self }))? {
                RawColumn::Numbers(mut only) => Items::Numbers(only.remove(0)),
                RawColumn::Text(mut only) => Items::Text(only.remove(0)),
                _ => return Err(unsupported(item)),
            }
        };
        let rows = self.array.offset()..self.array.offset() + self.array.len();
        if let Some(length) = length {
            let spans = rows.map(|row| row * length..(row + 1) * length);
            return Ok(ListChunk::new(spans, self.validity(), items));
        }
        let offsets = self.buffer(1, 0..(rows.end + 1) * size_of::<i64>());
        let offset = |row: usize| i64::from_ne_bytes(offsets.as_chunks().0[row]) as usize;
        Ok(ListChunk::new(rows.map(|row| offset(row)..offset(row + 1)), self.validity(), items))
    }

    /// The buffers are the validity, the views, those of long strings, and the lengths of those.
    fn strings(self) -> Strings {
        const VIEW_BYTES: usize = 16;
        let (offset, last) = (self.array.offset(), self.array.num_buffers() - 1);
        let lengths = self.array.buffer(last).cast::<i64>();
        let long = (2..last).map(|index| {
            // SAFETY: the last buffer has a length for each buffer of long strings.
            let length = unsafe { lengths.add(index - 2).read_unaligned() };
            self.buffer(index, 0..length as usize)
        });
        Strings {
            views: self.buffer(1, offset * VIEW_BYTES..(offset + self.array.len()) * VIEW_BYTES),
            buffers: long.collect(),
            validity: self.validity(),
        }
    }

    fn validity(self) -> Option<Validity> {
        let has_nulls = self.array.null_count_opt() != Some(0) && !self.array.buffer(0).is_null();
        let (first_bit, n_rows) = (self.array.offset(), self.array.len());
        let bits = || self.buffer(0, 0..(first_bit + n_rows).div_ceil(8));
        has_nulls.then(|| Validity { bits: bits(), first_bit })
    }

    /// `bytes` must lie within the size that Arrow's layout gives this buffer.
    fn buffer(self, index: usize, bytes: std::ops::Range<usize>) -> Bytes {
        let start = self.array.buffer(index).wrapping_add(bytes.start);
        // SAFETY: a buffer is neither changed nor freed until its owner is released.
        unsafe { span::borrow(start, bytes.len(), Arc::clone(self.owner)) }
    }
}

fn unsupported(data_type: &DataType) -> PyErr {
    PyTypeError::new_err(format!("cannot read an Arrow column of {data_type}"))
}
