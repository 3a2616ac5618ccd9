//! Reads the usual forms of new rows in one call.
//!
//! [`usual`] finds no fault with the form of its input: it declines, and Python then converts the
//! input or says what is wrong with it.

use ::numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyException, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDate, PyDateTime, PyDict, PyFloat, PyInt, PyString};

use super::table::{PySchema, PyTable};
use super::{arrow, lists, numpy};
use crate::data::{Feature, FeatureKind, Origin, RawColumn, Row, Scalar, Table, Tick};

/// A plain array of numbers, or a plain dict of Python's numbers, strings and dates.
pub fn usual(schema: &PySchema, rows: &Bound<'_, PyAny>) -> PyResult<Option<Table>> {
    if let Ok(array) = rows.cast_exact::<PyUntypedArray>() {
        let matrix =
            (array.ndim() == 2 && !numpy::holds_times(array)).then(|| numpy::matrix(array));
        let matrix = matrix.and_then(Result::ok);
        return Ok(matrix.and_then(|matrix| Table::from_matrix(matrix, schema.reader.schema())));
    }
    let Ok(record) = rows.cast_exact::<PyDict>() else { return Ok(None) };
    let (names, features) = (schema.keys(rows.py()), &schema.reader.schema().features);
    let mut row = Row::new(&schema.reader);
    for (name, feature) in names.iter().zip(features) {
        let Some(item) = record.get_item(name)? else { return Ok(None) };
        if feature.is_list() {
            let Some(list) = lists::list(feature, &item) else { return Ok(None) };
            row.push_list(list)?;
            continue;
        }
        let scalar = match plain(&item) {
            None if feature.kind == FeatureKind::Datetime => instant(&item).ok().flatten(),
            scalar => scalar,
        };
        let Some(scalar) = scalar else { return Ok(None) };
        if matches!(scalar, Scalar::Text(_)) && is_parsed(feature) {
            return Ok(None);
        }
        row.push(scalar)?;
    }
    Ok(Some(row.into_table()))
}

/// One row, from a plain value or a (kind, count, counts in a second) of time for each feature.
pub fn row(schema: &PySchema, items: &[Bound<'_, PyAny>]) -> PyResult<Table> {
    let features = schema.columns();
    if items.len() != features.len() {
        return Err(PyValueError::new_err("a row must have a value for each feature"));
    }
    let mut row = Row::new(&schema.reader);
    for (item, feature) in items.iter().zip(features) {
        if feature.is_list() {
            let (name, kind) = (&feature.name, feature.type_name());
            let fault =
                || format!("column '{name}' was {kind} in training. Give it a list or None.");
            row.push_list(
                lists::list(feature, item).ok_or_else(|| PyTypeError::new_err(fault()))?,
            )?;
            continue;
        }
        row.push(plain(item).map_or_else(|| temporal(item), Ok)?)?;
    }
    Ok(row.into_table())
}

/// A Polars frame that has every feature, by name and in a type that needs no cast.
pub fn polars(
    schema: &PySchema,
    frame: &Bound<'_, PyAny>,
    threads: Option<usize>,
) -> PyResult<Option<PyTable>> {
    let (py, fitted) = (frame.py(), schema.reader.schema());
    // Polars panics on exporting a name that holds a NUL.
    if !fitted.named || fitted.features.iter().any(|feature| feature.name.contains('\0')) {
        return Ok(None);
    }
    let get_column = frame.getattr(intern!(py, "get_column"))?;
    let sources = schema.keys(py).iter().map(|name| arrow::source(&get_column.call1((name,))?));
    let needs_parsing =
        |(source, feature)| matches!(source, &RawColumn::Text(_)) && is_parsed(feature);
    match sources.collect::<PyResult<Vec<_>>>() {
        Ok(sources) if sources.iter().zip(&fitted.features).any(needs_parsing) => Ok(None),
        Ok(sources) => schema.conform(py, sources, threads).map(Some),
        Err(error) if error.is_instance_of::<PyException>(py) => Ok(None),
        Err(interruption) => Err(interruption),
    }
}

/// Python has Polars parse the text of such a feature.
fn is_parsed(feature: &Feature) -> bool {
    matches!(feature.origin, Origin::Text)
}

fn plain<'a>(item: &'a Bound<'_, PyAny>) -> Option<Scalar<'a>> {
    if let Ok(text) = item.cast::<PyString>() {
        text.to_str().ok().map(Scalar::Text)
    } else if item.is_instance_of::<PyInt>() {
        item.extract().ok().map(Scalar::Integer)
    } else if let Ok(number) = item.cast::<PyFloat>() {
        Some(Scalar::Float(number.value()))
    } else {
        item.is_none().then_some(Scalar::Float(f64::NAN))
    }
}

/// A `date` or a `datetime`, but no subclass: that of pandas has nanoseconds too.
fn instant(item: &Bound<'_, PyAny>) -> PyResult<Option<Scalar<'static>>> {
    /// What `toordinal` gives for 1 January 1970.
    const EPOCH: i64 = 719_163;
    const MICROSECONDS: u32 = 1_000_000;
    let py = item.py();
    let has_time = item.is_exact_instance_of::<PyDateTime>();
    if !has_time && !item.is_exact_instance_of::<PyDate>() {
        return Ok(None);
    }
    let field = |of: &Bound<'_, PyAny>, name: &Bound<'_, PyString>| -> PyResult<i64> {
        of.getattr(name)?.extract()
    };
    let mut days = item.call_method0(intern!(py, "toordinal"))?.extract::<i64>()? - EPOCH;
    let (mut seconds, mut fraction) = (0, 0);
    if has_time {
        let minutes = 60 * field(item, intern!(py, "hour"))? + field(item, intern!(py, "minute"))?;
        seconds = 60 * minutes + field(item, intern!(py, "second"))?;
        fraction = field(item, intern!(py, "microsecond"))?;
        let offset = item.call_method0(intern!(py, "utcoffset"))?;
        if !offset.is_none() {
            days -= field(&offset, intern!(py, "days"))?;
            seconds -= field(&offset, intern!(py, "seconds"))?;
            fraction -= field(&offset, intern!(py, "microseconds"))?;
        }
    }
    let count = (86_400 * days + seconds) * i64::from(MICROSECONDS) + fraction;
    let tick = Tick::PerSecond(MICROSECONDS);
    Ok(Some(Scalar::Temporal { kind: FeatureKind::Datetime, tick, count }))
}

fn temporal(item: &Bound<'_, PyAny>) -> PyResult<Scalar<'static>> {
    let (name, count, rate): (String, i64, std::num::NonZeroU32) = item.extract()?;
    let kinds = [FeatureKind::Datetime, FeatureKind::Duration, FeatureKind::Time];
    let kind = kinds.into_iter().find(|kind| kind.name() == name);
    let kind = kind.ok_or_else(|| PyValueError::new_err(format!("{name} is no kind of time")))?;
    Ok(Scalar::Temporal { kind, tick: Tick::PerSecond(rate.get()), count })
}
