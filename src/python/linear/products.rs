//! Products of matrices. NumPy allocates the results, because it asks for huge pages.

use numpy::{Ix1, Ix2, PyArray1, PyArray2, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::arrays::{Floats, PySparse, Vector, dense, either_width, sparse};
use crate::linear::{self, Products};
use crate::python::examples::optional;
use crate::python::model::run;
use crate::python::table::PyTable;

/// Fewer values than these take less time than sharing them among threads.
const FEW_ENTRIES: usize = 1 << 18;
const FEW_DENSE_VALUES: usize = 1 << 22;

type Array<'py, T> = Bound<'py, PyArray1<T>>;
type Square<'py> = Bound<'py, PyArray2<f64>>;

#[pyfunction]
pub fn dense_products<'py>(
    py: Python<'py>,
    matrix: Floats<'py, Ix2>,
    centres: Vector<'py>,
    targets: Option<Vector<'py>>,
    weights: Option<Vector<'py>>,
) -> PyResult<Square<'py>> {
    let (centres, targets, weights) =
        (centres.as_slice()?, optional(&targets)?, optional(&weights)?);
    either_width!(&matrix, matrix => {
        let (n_rows, n_columns) = (matrix.shape()[0], matrix.shape()[1]);
        let products = Products { n_rows, n_columns, targets, weights };
        let (lines, by_row) = (dense(matrix)?, matrix.is_c_contiguous());
        let square = PyArray2::zeros(py, [products.side(); 2], false);
        let mut sums = square.readwrite();
        let sums = sums.as_slice_mut()?;
        py.detach(|| products.of_dense(lines, by_row, centres, sums));
        Ok(square)
    })
}

#[pyfunction]
pub fn sparse_products<'py>(
    py: Python<'py>,
    rows: PySparse<'py, Vector<'py>>,
    n_columns: usize,
    targets: Option<Vector<'py>>,
    weights: Option<Vector<'py>>,
    threads: Option<usize>,
) -> PyResult<Square<'py>> {
    let rows = sparse(&rows.0, &rows.1, &rows.2)?;
    let (n_rows, targets, weights) =
        (rows.starts.len() - 1, optional(&targets)?, optional(&weights)?);
    let products = Products { n_rows, n_columns, targets, weights };
    let square = PyArray2::zeros(py, [products.side(); 2], false);
    let mut sums = square.readwrite();
    let sums = sums.as_slice_mut()?;
    let is_short = rows.values.len() < FEW_ENTRIES;
    run(py, is_short, threads, |workers| products.of_sparse(rows, sums, workers))?;
    Ok(square)
}

/// The rows of a matrix whose columns have increasing positions.
#[pyfunction]
pub fn sparse_rows<'py>(
    py: Python<'py>,
    columns: PySparse<'py, Vector<'py>>,
    n_rows: usize,
) -> PyResult<(Array<'py, usize>, Array<'py, u32>, Array<'py, f64>)> {
    let columns = sparse(&columns.0, &columns.1, &columns.2)?;
    let n_entries = columns.starts.last().copied().unwrap_or(0);
    let rows = (
        PyArray1::zeros(py, n_rows + 1, false),
        PyArray1::zeros(py, n_entries, false),
        PyArray1::zeros(py, n_entries, false),
    );
    let mut parts = (rows.0.readwrite(), rows.1.readwrite(), rows.2.readwrite());
    let out = (parts.0.as_slice_mut()?, parts.1.as_slice_mut()?, parts.2.as_slice_mut()?);
    py.detach(|| linear::transpose(columns, out.0, out.1, out.2));
    Ok(rows)
}

/// Some features' products with their coefficients, added to `out`.
#[pyfunction]
pub fn add_table_times(
    py: Python<'_>,
    table: &PyTable,
    features: Option<Vec<usize>>,
    coefficients: Vector<'_>,
    out: &Array<'_, f64>,
    threads: Option<usize>,
) -> PyResult<()> {
    let (coefficients, mut out) = (coefficients.as_slice()?, out.readwrite());
    let (out, features) =
        (out.as_slice_mut()?, features.unwrap_or_else(|| (0..coefficients.len()).collect()));
    run(py, out.len() * features.len() < FEW_DENSE_VALUES, threads, |workers| {
        linear::table_times(&table.0, &features, coefficients, out, workers)
    })
}

/// As [`add_table_times`], for a matrix in C or Fortran order.
#[pyfunction]
pub fn add_dense_times(
    py: Python<'_>,
    matrix: Floats<'_, Ix2>,
    coefficients: Vector<'_>,
    out: &Array<'_, f64>,
    threads: Option<usize>,
) -> PyResult<()> {
    let (coefficients, mut out) = (coefficients.as_slice()?, out.readwrite());
    let out = out.as_slice_mut()?;
    either_width!(&matrix, matrix => {
        let (lines, by_row) = (dense(matrix)?, matrix.is_c_contiguous());
        let times = if by_row { linear::dense_rows_times } else { linear::dense_columns_times };
        run(py, lines.values.len() < FEW_DENSE_VALUES, threads, |workers| {
            times(lines, coefficients, out, workers)
        })
    })
}

/// As [`add_table_times`], for a matrix that has not been checked. Returns whether it is sound.
#[pyfunction]
pub fn add_sparse_times(
    py: Python<'_>,
    lines: PySparse<'_, Floats<'_, Ix1>>,
    by_row: bool,
    coefficients: Vector<'_>,
    out: &Array<'_, f64>,
    threads: Option<usize>,
) -> PyResult<bool> {
    let (coefficients, mut out) = (coefficients.as_slice()?, out.readwrite());
    let out = out.as_slice_mut()?;
    either_width!(&lines.2, values => {
        let lines = sparse(&lines.0, &lines.1, values)?;
        if !by_row {
            return Ok(py.detach(|| linear::sparse_columns_times(lines, coefficients, out)));
        }
        run(py, lines.values.len() < FEW_ENTRIES, threads, |workers| {
            linear::sparse_rows_times(lines, coefficients, out, workers)
        })
    })
}
