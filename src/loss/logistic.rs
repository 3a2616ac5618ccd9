//! Log loss for a target that is a share from 0 to 1, and not a class.

use super::log_loss::FITTED;
use super::{Link, Logistic, Loss, Properties, Registration, Scored, Task, ValidTargets};
use crate::data::TargetTotals;
use crate::kernels::vectorised;

pub const LOGISTIC: Registration = Registration {
    names: &["logistic", "reg:logistic"],
    task: Task::Regression,
    settings: &[],
    build: |settings| Ok(settings.for_each_target(ShareLoss)),
};

pub(super) struct ShareLoss;

impl Loss for ShareLoss {
    fn properties(&self) -> Properties {
        let usual = Properties::new(Link::Logit, "rmse");
        Properties { valid_targets: ValidTargets::Share, negligible: FITTED, ..usual }
    }

    fn initial_scores(&self, totals: &TargetTotals) -> Vec<f64> {
        vec![Logistic::log_odds(totals.mean(0))]
    }

    fn differentiate(&self, rows: Scored<'_>, gradients: &mut [f64], hessians: &mut [f64]) {
        let inputs = rows.scores.iter().zip(rows.targets.values());
        vectorised!(for ((gradient, hessian), (&score, &share)) in
            gradients.iter_mut().zip(hessians).zip(inputs)
        {
            (*gradient, *hessian) = Logistic::derivatives(score, share);
        });
    }
}
