//! The pinball loss, which a quantile minimises.

use super::{LeafRule, Link, Loss, Properties, Registration, Residuals, Scored, Task};
use crate::error::Result;
use crate::kernels::vectorised;

pub const QUANTILE: Registration = Registration {
    names: &["quantile", "reg:quantileerror"],
    task: Task::Regression,
    settings: &["quantile_alpha"],
    build: |settings| {
        Ok(settings.for_each_target(Quantiles(settings.own("quantile_alpha", vec![0.5])?)))
    },
};

/// An output for each level. The levels lie between 0 and 1, and increase.
pub struct Quantiles(pub Vec<f64>);

/// The derivative of the pinball loss by the residual.
#[inline(always)]
pub(super) fn slope(level: f64, residual: f64) -> f64 {
    if residual >= 0.0 { level } else { level - 1.0 }
}

impl Loss for Quantiles {
    fn properties(&self) -> Properties {
        let link = if self.0.len() > 1 { Link::Sorted } else { Link::Identity };
        Properties {
            n_outputs: self.0.len(),
            leaf_rule: LeafRule::LineSearch,
            ..Properties::new(link, "quantile")
        }
    }

    fn differentiate(&self, rows: Scored<'_>, gradients: &mut [f64], hessians: &mut [f64]) {
        let level = self.0[rows.output];
        // A row on the kink pulls neither way. If it sided with the rows above it, a target that
        // is mostly zero would give every row the same gradient, and no split would gain.
        vectorised!(for (gradient, residual) in gradients.iter_mut().zip(rows.residuals()) {
            *gradient = if residual == 0.0 { 0.0 } else { -slope(level, residual) };
        });
        hessians.fill(1.0);
    }

    fn best_shifts(&self, output: usize, _: f64, groups: &mut dyn Residuals) -> Result<Vec<f64>> {
        groups.quantiles_at(self.0[output])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Targets;
    use crate::loss::testing::{best_shift, derivatives};

    #[test]
    fn four_rows_by_hand() {
        let (loss, targets) = (Quantiles(vec![0.25, 0.75]), [-10.0, 7.0, 8.0, -7.0]);
        let found = derivatives(&loss, Targets::numbers(&targets), &[[7.0; 4]; 2], 1);
        assert_eq!(found, [[0.25, 0.0, -0.75, 0.25], [1.0; 4]]);
        assert_eq!(best_shift(&Quantiles(vec![0.75]), [-10.0, 0.0, 8.0, -7.0]), 0.0);
    }
}
