//! Robust losses in the booster. A tree is fitted to their slopes by least squares, and each leaf
//! is then set from its residuals.

use super::{Link, Loss, Residuals, RobustLoss, Scored, TargetTotals};
use crate::error::Result;
use crate::kernels::vectorised;

/// One loss for each output. Several are quantiles of one target, in increasing order.
pub struct LineSearched<L>(pub Vec<L>);

impl<L: RobustLoss> Loss for LineSearched<L> {
    fn link(&self) -> Link {
        if self.0.len() > 1 { Link::Sorted } else { Link::Identity }
    }

    fn n_outputs(&self) -> usize {
        self.0.len()
    }

    fn best_constant(&self, _totals: &TargetTotals) -> Vec<f64> {
        vec![0.0; self.0.len()]
    }

    fn derivatives(&self, rows: Scored<'_>, gradients: &mut [f64], hessians: &mut [f64]) {
        let (loss, inputs) = (&self.0[rows.output], rows.scores.iter().zip(rows.targets.values()));
        // A row on the kink pulls neither way. If it sided with the rows above it, a target that
        // is mostly zero would give every row the same gradient, and no split would gain.
        vectorised!(for (gradient, (score, target)) in gradients.iter_mut().zip(inputs) {
            *gradient = if target == score { 0.0 } else { -loss.slope(target - score) };
        });
        hessians.fill(1.0);
    }

    fn needs_line_search(&self) -> bool {
        true
    }

    fn best_shifts(
        &self,
        output: usize,
        _typical: f64,
        groups: &mut dyn Residuals,
    ) -> Result<Vec<f64>> {
        self.0[output].best_shifts(groups)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loss::testing::derivatives;
    use crate::loss::{Quantile, Targets};

    #[test]
    fn four_rows_by_hand() {
        let loss = LineSearched(vec![Quantile { level: 0.25 }, Quantile { level: 0.75 }]);
        let found =
            derivatives(&loss, Targets::Values(&[-10.0, 7.0, 8.0, -7.0]), &[[7.0; 4]; 2], 1);
        assert_eq!(found, [[0.25, 0.0, -0.75, 0.25], [1.0; 4]]);
    }
}
