//! Half the squared error, so that the gradient is the residual and the Hessian is 1.

use super::{Link, Loss, Properties, Registration, Scored, Task};
use crate::data::TargetTotals;
use crate::kernels::vectorised;

pub const SQUARED_ERROR: Registration = Registration {
    names: &["squared_error", "reg:squarederror"],
    task: Task::Regression,
    settings: &[],
    build: |settings| Ok(settings.for_each_target(SquaredError)),
};

pub struct SquaredError;

impl Loss for SquaredError {
    fn properties(&self) -> Properties {
        Properties::new(Link::Identity, "rmse")
    }

    fn initial_scores(&self, totals: &TargetTotals) -> Vec<f64> {
        vec![totals.mean(0)]
    }

    fn differentiate(&self, rows: Scored<'_>, gradients: &mut [f64], hessians: &mut [f64]) {
        let inputs = rows.scores.iter().zip(rows.targets.values());
        vectorised!(for (gradient, (score, target)) in gradients.iter_mut().zip(inputs) {
            *gradient = score - target;
        });
        hessians.fill(1.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Targets;
    use crate::loss::testing::derivatives;

    #[test]
    fn four_rows_by_hand() {
        let targets = Targets::numbers(&[-10.0, 7.0, 8.0, -7.0]);
        let totals = TargetTotals::of(targets, Some(&[1.0, 2.0, 0.0, 1.0]));
        assert_eq!(SquaredError.initial_scores(&totals), [-0.75]);

        let found = derivatives(&SquaredError, targets, &[[0.5; 4]], 0);
        assert_eq!(found, [[10.5, -6.5, -7.5, 7.5], [1.0; 4]]);
    }
}
