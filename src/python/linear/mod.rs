//! Coordinate descent and gradient descent. Arrays are contiguous, and their shapes agree.

mod arrays;
pub mod products;

use numpy::{IntoPyArray, PyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;

use self::arrays::{Matrix, Positions, PyLines, Vector};
use super::examples::optional;
use super::model::run;
use crate::error::Result;
use crate::linear::{
    self, ActiveSet, ColumnQuadratic, Coordinate, Gram, Limits, Pass, Quadratic, ScoreLoss,
};
use crate::runtime::Workers;

/// A descent over this many values is short enough to skip watching for Ctrl-C.
const SHORT_DESCENT: usize = 1 << 29;
const SHORT_PASS: usize = 1 << 24;

/// The working set; its values, slopes, L1 and L2 penalties and tolerances, a column each; the most
/// sweeps; and the Gram matrix alone, or the weights, shares and inverse of [`ColumnQuadratic::new`].
type Task<'py> =
    (Positions<'py>, Matrix<'py>, usize, Matrix<'py>, Option<Matrix<'py>>, Option<Matrix<'py>>);

/// The working set's values, the sweeps taken, and the change in the intercepts.
type Solved<'py> = (Bound<'py, PyArray1<f64>>, usize, Vec<f64>);

/// What a least-squares lasso carries from one alpha to the next.
#[pyclass(name = "ActiveSet", module = "hornbeam._core")]
pub struct PyActiveSet(ActiveSet);

#[pymethods]
impl PyActiveSet {
    #[new]
    fn new() -> Self {
        Self(ActiveSet::default())
    }
}

struct Solver<'a> {
    working: &'a [usize],
    coordinates: Vec<Coordinate>,
    max_sweeps: usize,
    active: Option<&'a mut ActiveSet>,
}

impl Solver<'_> {
    fn run(
        mut self,
        quadratic: &impl Quadratic,
        n_intercepts: usize,
        workers: Workers,
    ) -> Result<(Vec<f64>, usize, Vec<f64>)> {
        let limits = Limits { max_sweeps: self.max_sweeps, workers };
        let (sweeps, image) = match self.active {
            Some(active) => active.solve(quadratic, self.working, &mut self.coordinates, limits),
            None => linear::descend(quadratic, &mut self.coordinates, limits),
        }?;
        let values = self.coordinates.iter().map(|each| each.value).collect();
        Ok((values, sweeps, image[..n_intercepts].to_vec()))
    }
}

/// Solves each task on a thread: with its active set if there are any, or by coordinate descent.
#[pyfunction]
pub fn descend<'py>(
    py: Python<'py>,
    columns: Option<PyLines<'py>>,
    tasks: Vec<Task<'py>>,
    mut active_sets: Vec<PyRefMut<'py, PyActiveSet>>,
    threads: Option<usize>,
) -> PyResult<Vec<Solved<'py>>> {
    let is_short = matches!(&tasks[..], [(_, _, max_sweeps, matrix, ..)] if {
        let n_values = columns.as_ref().map_or(0, PyLines::n_values) + matrix.len();
        n_values.saturating_mul(*max_sweeps) < SHORT_DESCENT
    });
    let columns = columns.as_ref().map(PyLines::borrow).transpose()?;
    let mut active_sets = active_sets.iter_mut().map(|each| &mut each.0);
    let mut borrowed = Vec::new();
    for (working, fields, max_sweeps, matrix, shares, inverse) in &tasks {
        let coordinates = (fields.as_slice()?.as_chunks().0.iter())
            .map(|&[value, slope, l1, l2, tolerance]| Coordinate {
                value,
                slope,
                l1,
                l2,
                tolerance,
            })
            .collect();
        let (working, active) = (working.as_slice()?, active_sets.next());
        let solver = Solver { working, coordinates, max_sweeps: *max_sweeps, active };
        borrowed.push((solver, matrix.as_slice()?, optional(shares)?, optional(inverse)?));
    }
    let threads = if tasks.len() == 1 { Some(1) } else { threads };
    let solved = run(py, is_short, threads, |workers| {
        workers.map(borrowed, |(solver, matrix, shares, inverse)| {
            let working = solver.working;
            if let Some(((lines, count), inverse)) = columns.zip(inverse) {
                let quadratic =
                    ColumnQuadratic::new(lines, count, working, matrix, shares, inverse);
                solver.run(&quadratic, inverse.len().isqrt(), workers)
            } else {
                solver.run(&Gram { matrix, size: matrix.len().isqrt(), working }, 0, workers)
            }
        })
    })?;
    Ok(Vec::from_iter(
        solved.into_iter().map(|(values, sweeps, shift)| (values.into_pyarray(py), sweeps, shift)),
    ))
}

/// The parameters, flattened, after one pass over the rows in `order`.
#[pyfunction]
pub fn gradient_pass<'py>(
    py: Python<'py>,
    examples: (PyLines<'py>, Vector<'py>, Vector<'py>),
    classifies: bool,
    parameters: Matrix<'py>,
    order: Positions<'py>,
    batch_size: usize,
    learning_rate: f64,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let pass = Pass {
        rows: examples.0.borrow()?.0,
        targets: examples.1.as_slice()?,
        weights: examples.2.as_slice()?,
        loss: if classifies { ScoreLoss::Log } else { ScoreLoss::Squared },
        order: order.as_slice()?,
        batch_size,
        learning_rate,
    };
    let (n_scores, mut moved) = (parameters.shape()[0], parameters.as_slice()?.to_vec());
    let is_short = pass.order.len().saturating_mul(moved.len()) < SHORT_PASS;
    run(py, is_short, Some(1), |workers| pass.run(&mut moved, n_scores, workers))?;
    Ok(moved.into_pyarray(py))
}
