//! Coordinate descent and gradient descent. Arrays are contiguous, and their shapes agree.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::job;
use crate::error::Result;
use crate::linear::{
    self, ActiveSet, Columns, Coordinate, Gram, Limits, Lines, Pass, Quadratic, ScoreLoss,
};
use crate::runtime::Workers;

type Vector<'py> = PyReadonlyArray1<'py, f64>;
type Matrix<'py> = PyReadonlyArray2<'py, f64>;
type Positions<'py> = PyReadonlyArray1<'py, usize>;

#[derive(FromPyObject)]
enum PyLines<'py> {
    Dense(Matrix<'py>),
    Sparse(Positions<'py>, PyReadonlyArray1<'py, u32>, Vector<'py>),
}

impl PyLines<'_> {
    /// The lines, and how many there are.
    fn borrow(&self) -> PyResult<(Lines<'_>, usize)> {
        Ok(match self {
            Self::Dense(matrix) => {
                let shape = matrix.shape();
                (Lines::Dense { values: matrix.as_slice()?, len: shape[1] }, shape[0])
            }
            Self::Sparse(starts, positions, values) => {
                let (starts, positions) = (starts.as_slice()?, positions.as_slice()?);
                (Lines::Sparse { starts, positions, values: values.as_slice()? }, starts.len() - 1)
            }
        })
    }
}

/// The working set; its values, slopes, L1 and L2 penalties and tolerances, a column each; the most
/// sweeps; and the Gram matrix alone, or the weights, shares and inverse of [`Columns::new`].
type Task<'py> =
    (Positions<'py>, Matrix<'py>, usize, Matrix<'py>, Option<Matrix<'py>>, Option<Matrix<'py>>);

/// The working set's values, the sweeps taken, and the change in the intercepts.
type Solved<'py> = (Bound<'py, PyArray1<f64>>, usize, Vec<f64>);

fn optional<'a>(matrix: &'a Option<Matrix<'_>>) -> PyResult<Option<&'a [f64]>> {
    Ok(matrix.as_ref().map(|matrix| matrix.as_slice()).transpose()?)
}

/// What a least-squares lasso carries from one alpha to the next.
#[pyclass(name = "ActiveSet", module = "hornbeam._core")]
struct PyActiveSet(ActiveSet);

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
fn descend<'py>(
    py: Python<'py>,
    columns: Option<PyLines<'py>>,
    tasks: Vec<Task<'py>>,
    mut active_sets: Vec<PyRefMut<'py, PyActiveSet>>,
    threads: usize,
) -> PyResult<Vec<Solved<'py>>> {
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
    let solved = job::share(py, Some(threads), |workers| {
        workers.map(borrowed, |(solver, matrix, shares, inverse)| {
            let working = solver.working;
            if let Some(((lines, count), inverse)) = columns.zip(inverse) {
                let quadratic = Columns::new(lines, count, working, matrix, shares, inverse);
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
fn gradient_pass<'py>(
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
    // A short pass is over before a thread could be woken, or Ctrl-C be missed.
    let is_short = pass.order.len().saturating_mul(moved.len()) < 1 << 24;
    if is_short {
        py.detach(|| pass.run(&mut moved, n_scores, Workers::Inline))?;
    } else {
        job::share(py, Some(1), |workers| pass.run(&mut moved, n_scores, workers))?;
    }
    Ok(moved.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyActiveSet>()?;
    module.add_function(wrap_pyfunction!(descend, module)?)?;
    module.add_function(wrap_pyfunction!(gradient_pass, module)?)
}
