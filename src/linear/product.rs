//! Adds a matrix times a vector to `out`, in 64 bits and without a copy of the matrix. Every value
//! is multiplied, so one that is not finite shows in the result.

use std::sync::atomic::{AtomicBool, Ordering};

use super::lines::{Dense, Line, Number, Sparse, short_times};
use crate::data::Table;
use crate::error::Result;
use crate::kernels::vectorised;
use crate::runtime::Workers;

/// The scores of so many rows, and one feature's values, stay in the first-level cache.
const TILE: usize = 2048;
/// So many scores stay in the second-level cache.
const LONG_TILE: usize = 1 << 14;

pub fn table_times(
    table: &Table,
    features: &[usize],
    coefficients: &[f64],
    out: &mut [f64],
    workers: Workers,
) -> Result<()> {
    let size = TILE.min(out.len());
    let add = |values: &mut Vec<f64>, tile, out: &mut [f64]| {
        for (&feature, &coefficient) in features.iter().zip(coefficients) {
            table.read(feature, tile * TILE, &mut values[..out.len()]);
            Line::Dense(values).add_to(out, coefficient);
        }
    };
    workers.fill(out, TILE, || vec![0.0; size], add)
}

pub fn dense_rows_times<T: Number>(
    rows: Dense<T>,
    coefficients: &[f64],
    out: &mut [f64],
    workers: Workers,
) -> Result<()> {
    let add = |(): &mut (), tile, out: &mut [f64]| {
        vectorised!(for (row, out) in (tile * TILE..).zip(out) {
            *out += short_times(rows.line(row), coefficients);
        })
    };
    workers.fill(out, TILE, || (), add)
}

/// Four columns at a time, because memory serves several streams far sooner than one.
pub fn dense_columns_times<T: Number>(
    columns: Dense<T>,
    coefficients: &[f64],
    out: &mut [f64],
    workers: Workers,
) -> Result<()> {
    let (fours, rest) = coefficients.as_chunks::<4>();
    let add = |(): &mut (), tile, out: &mut [f64]| {
        let len = out.len();
        let part = |column| &columns.line(column)[tile * LONG_TILE..][..len];
        vectorised!({
            for (group, factors) in fours.iter().enumerate() {
                add_columns([0, 1, 2, 3].map(|at| part(4 * group + at)), *factors, out);
            }
            for (at, &factor) in rest.iter().enumerate() {
                add_columns([part(4 * fours.len() + at)], [factor], out);
            }
        })
    };
    workers.fill(out, LONG_TILE, || (), add)
}

#[inline(always)]
fn add_columns<T: Number, const N: usize>(columns: [&[T]; N], factors: [f64; N], out: &mut [f64]) {
    assert!(columns.iter().all(|column| column.len() == out.len()));
    for (row, out) in out.iter_mut().enumerate() {
        for (column, factor) in columns.iter().zip(factors) {
            *out += column[row].into() * factor;
        }
    }
}

/// Returns whether the matrix is well formed. To check that first would take longer than this.
pub fn sparse_rows_times<T: Number>(
    rows: Sparse<T>,
    coefficients: &[f64],
    out: &mut [f64],
    workers: Workers,
) -> Result<bool> {
    if !has_lines(rows, out.len()) {
        return Ok(false);
    }
    let is_sound = AtomicBool::new(true);
    let add = |(): &mut (), tile, out: &mut [f64]| {
        if add_rows(rows, tile * TILE, coefficients, out).is_none() {
            is_sound.store(false, Ordering::Relaxed);
        }
    };
    workers.fill(out, TILE, || (), add)?;
    Ok(is_sound.into_inner())
}

#[inline(never)]
fn add_rows<T: Number>(
    rows: Sparse<T>,
    first: usize,
    coefficients: &[f64],
    out: &mut [f64],
) -> Option<()> {
    for (row, out) in (first..).zip(out) {
        let ((positions, values), mut sum) = (rows.entries(row), 0.0);
        for (&column, &value) in positions.iter().zip(values) {
            sum += value.into() * coefficients.get(column as usize)?;
        }
        *out += sum;
    }
    Some(())
}

/// As [`sparse_rows_times`].
pub fn sparse_columns_times<T: Number>(
    columns: Sparse<T>,
    coefficients: &[f64],
    out: &mut [f64],
) -> bool {
    has_lines(columns, coefficients.len())
        && coefficients.iter().enumerate().all(|(column, coefficient)| {
            let (positions, values) = columns.entries(column);
            positions.iter().zip(values).all(|(&row, &value)| {
                out.get_mut(row as usize).map(|out| *out += value.into() * coefficient).is_some()
            })
        })
}

fn has_lines<T>(Sparse { starts, positions, values }: Sparse<T>, count: usize) -> bool {
    starts.len() == count + 1
        && starts[0] == 0
        && starts[count] <= positions.len().min(values.len())
        && starts.is_sorted()
}
