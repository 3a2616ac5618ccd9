//! Staged prediction as a Python object.

use numpy::{Element, PyArray2, PyArrayMethods};
use pyo3::prelude::*;

use super::model::{INLINE_STEPS, Matrix, PyModel, run};
use super::table::PyTable;
use crate::model::{Model, Stages};

#[pyclass(name = "Stages", module = "hornbeam._core")]
pub struct PyStages {
    model: Py<PyModel>,
    table: Py<PyTable>,
    stages: Stages,
}

impl PyStages {
    fn model(&self) -> &Model {
        &self.model.get().0
    }

    /// A new array of `width` values for each row, filled in place by `write`.
    fn fill<'py, T: Element>(
        &self,
        py: Python<'py>,
        width: usize,
        write: impl FnOnce(&mut [T]),
    ) -> Matrix<'py, T> {
        let array = PyArray2::zeros(py, [self.table.get().0.n_rows(), width], false);
        write(array.readwrite().as_slice_mut()?);
        Ok(array)
    }
}

#[pymethods]
impl PyStages {
    #[new]
    fn new(model: Py<PyModel>, table: Py<PyTable>) -> PyResult<Self> {
        let stages = Stages::new(&model.get().0, &table.get().0)?;
        Ok(Self { model, table, stages })
    }

    fn advance(&mut self, py: Python<'_>, n_trees: usize, threads: Option<usize>) -> PyResult<()> {
        let (model, table, stages) = (&self.model.get().0, &self.table.get().0, &mut self.stages);
        let cost_of_tree = model.prediction_cost(table) / model.trees().len().max(1);
        let is_small = cost_of_tree.saturating_mul(n_trees) < INLINE_STEPS;
        run(py, is_small, threads, |workers| stages.advance(model, table, n_trees, workers))
    }

    fn predict_raw<'py>(&self, py: Python<'py>) -> Matrix<'py, f64> {
        self.fill(py, self.model().n_outputs(), |out| self.stages.predict_raw(out))
    }

    fn predict<'py>(&self, py: Python<'py>) -> Matrix<'py, f64> {
        self.fill(py, self.model().n_responses(), |out| self.stages.predict(self.model(), out))
    }

    fn predict_class<'py>(&self, py: Python<'py>) -> Matrix<'py, u32> {
        self.fill(py, 1, |out| self.stages.predict_class(self.model(), out))
    }
}
