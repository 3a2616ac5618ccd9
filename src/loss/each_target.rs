//! A loss of one target and one output, applied to each of several target columns.

use super::{Loss, LossSettings, Properties, Residuals, Scored};
use crate::data::{TargetTotals, Targets};
use crate::error::Result;

struct EachTarget<L> {
    loss: L,
    n_targets: usize,
}

impl LossSettings {
    /// `loss`, with an output for each target column. It must prepare nothing.
    pub(super) fn for_each_target(&self, loss: impl Loss + 'static) -> Box<dyn Loss> {
        let n_targets = self.n_targets;
        if n_targets > 1 { Box::new(EachTarget { loss, n_targets }) } else { Box::new(loss) }
    }
}

impl<L: Loss> Loss for EachTarget<L> {
    fn properties(&self) -> Properties {
        Properties { n_outputs: self.n_targets, ..self.loss.properties() }
    }

    fn initial_scores(&self, totals: &TargetTotals) -> Vec<f64> {
        (0..self.n_targets).flat_map(|at| self.loss.initial_scores(&totals.only(at))).collect()
    }

    fn differentiate(&self, rows: Scored<'_>, gradients: &mut [f64], hessians: &mut [f64]) {
        let targets = Targets::numbers(rows.targets.columns().column(rows.output));
        self.loss.differentiate(Scored { output: 0, targets, ..rows }, gradients, hessians);
    }

    fn best_shifts(&self, _: usize, typical: f64, groups: &mut dyn Residuals) -> Result<Vec<f64>> {
        self.loss.best_shifts(0, typical, groups)
    }

    fn dispersion(&self, gradient: f64, hessian: f64) -> f64 {
        self.loss.dispersion(gradient, hessian)
    }
}
