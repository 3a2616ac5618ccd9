//! What Python learns of the training rows before it divides them: their repeats and their extremes.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::booster::PyRowSource;
use super::examples::PyExamples;
use super::job;
use super::peers::{PyPeers, run_among};
use super::settings::parse;
use super::table::PyTable;
use crate::learn::repeats::{self, Grain, Repeats};
use crate::runtime::Workers;
use crate::store::{self, Sample};

/// Fewer rows than this are compared sooner than a pool wakes.
const ROWS_WORTH_A_POOL: usize = 1 << 13;

type Array<'py, T> = Bound<'py, PyArray1<T>>;
type PyRepeats<'py> = (&'static str, Vec<usize>, Option<Array<'py, u32>>, Option<Array<'py, f64>>);
type PySample<'py> = (PyTable, Array<'py, u64>, [Array<'py, f64>; 3], Vec<f64>);

/// The grain, the ids, the units and the counts. Without `ids`, they are found in the table.
#[pyfunction]
pub fn find_repeats<'py>(
    py: Python<'py>,
    rows: PyExamples<'py>,
    ids: Option<Vec<usize>>,
    threads: Option<usize>,
) -> PyResult<PyRepeats<'py>> {
    let examples = rows.borrow()?;
    let find = |workers: Workers| {
        let ids = ids.map_or_else(|| repeats::numeric_ids(examples.table, workers), Ok)?;
        repeats::find(examples, &ids, workers)
    };
    let Repeats { grain, ids, units, counts } = match threads {
        _ if examples.table.n_rows() < ROWS_WORTH_A_POOL => py.detach(|| find(Workers::Inline))?,
        // In the pool that the fit goes on to use.
        Some(threads) => job::run(py, threads, None, |monitor| find(Workers::Pool(monitor)))?,
        None => job::share(py, None, find)?,
    };
    let grain = match grain {
        Grain::Cell => "cell",
        Grain::Record => "record",
        Grain::Row => "row",
    };
    let (units, counts) = (units.map(|u| u.into_pyarray(py)), counts.map(|c| c.into_pyarray(py)));
    Ok((grain, ids, units, counts))
}

#[pyfunction]
pub fn count_weighted(
    py: Python<'_>,
    rows: PyRowSource<'_>,
    threads: usize,
    peers: Option<&PyPeers>,
) -> PyResult<usize> {
    let source = rows.borrow()?;
    run_among(py, threads, peers, |peers, monitor| store::count_weighted(source, peers, monitor))
}

/// Lists of (value, rows): the greatest weights, then each target's greatest and its negation's.
#[pyfunction]
pub fn extremes(
    py: Python<'_>,
    rows: PyRowSource<'_>,
    most: usize,
    threads: usize,
    peers: Option<&PyPeers>,
) -> PyResult<Vec<Vec<(f64, u64)>>> {
    let source = rows.borrow()?;
    let found = run_among(py, threads, peers, |peers, monitor| {
        store::extremes(source, most, peers, monitor)
    })?;
    Ok(found.into_iter().map(|greatest| greatest.0).collect())
}

/// The table, the rows' numbers, their targets, offsets and weights, and the whole ranges.
#[pyfunction]
pub fn sample_rows<'py>(
    py: Python<'py>,
    rows: PyRowSource<'py>,
    selection: &str,
    threads: usize,
    peers: Option<&PyPeers>,
) -> PyResult<PySample<'py>> {
    let (source, selection) = (rows.borrow()?, parse(selection)?);
    let Sample { table, rows, targets, offsets, weights, whole_ranges } =
        run_among(py, threads, peers, |peers, monitor| {
            store::sample(source, &selection, peers, monitor)
        })?;
    let outcomes = [targets, offsets, weights].map(|values| values.into_pyarray(py));
    Ok((PyTable(table), rows.into_pyarray(py), outcomes, whole_ranges))
}
