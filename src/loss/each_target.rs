//! One loss of one output, applied to each of several targets.

use super::{Link, Loss, Residuals, Scored, TargetTotals};
use crate::error::Result;

pub struct EachTarget {
    pub loss: Box<dyn Loss>,
    pub n_targets: usize,
}

impl Loss for EachTarget {
    fn link(&self) -> Link {
        self.loss.link()
    }

    fn n_outputs(&self) -> usize {
        self.n_targets
    }

    fn best_constant(&self, totals: &TargetTotals) -> Vec<f64> {
        (0..self.n_targets)
            .flat_map(|target| self.loss.best_constant(&totals.only(target)))
            .collect()
    }

    fn derivatives(&self, rows: Scored<'_>, gradients: &mut [f64], hessians: &mut [f64]) {
        self.loss.derivatives(Scored { output: 0, ..rows }, gradients, hessians);
    }

    fn damping(&self) -> f64 {
        self.loss.damping()
    }

    fn needs_line_search(&self) -> bool {
        self.loss.needs_line_search()
    }

    fn is_smoothed(&self) -> bool {
        self.loss.is_smoothed()
    }

    fn smoothed_gradients(&self, rows: Scored<'_>, typical: f64, gradients: &mut [f64]) {
        self.loss.smoothed_gradients(Scored { output: 0, ..rows }, typical, gradients);
    }

    fn best_shifts(
        &self,
        _output: usize,
        typical: f64,
        groups: &mut dyn Residuals,
    ) -> Result<Vec<f64>> {
        self.loss.best_shifts(0, typical, groups)
    }
}
