//! A loss that the caller differentiates.

use std::fmt;
use std::sync::Arc;

use super::{Loss, Properties, Registration, Scope, Scored, ScoredSet, SquaredError, Task};
use crate::error::{Error, Result};
use crate::kernels::math::power_of_two;
use crate::runtime::Monitor;

pub const CUSTOM: Registration = Registration {
    names: &["custom"],
    task: Task::Custom,
    settings: &[],
    build: |settings| {
        let usual = match settings.n_classes {
            0 => settings.for_each_target(SquaredError),
            _ => settings.log_loss(),
        };
        Ok(Box::new(Custom { function: settings.function.clone(), usual: usual.properties() }))
    },
};

type Differentiate = dyn Fn(&[&[f64]], &mut [&mut [f64]]) -> Result<()> + Send + Sync;

/// From each output's scores, writes each output's gradients and then each one's Hessians. All are
/// finite.
#[derive(Clone)]
pub struct LossFunction(pub Arc<Differentiate>);

impl fmt::Debug for LossFunction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("LossFunction")
    }
}

struct Custom {
    function: Option<LossFunction>,
    /// The properties of the default loss, which give the link, the outputs and the metric.
    usual: Properties,
}

impl Loss for Custom {
    fn properties(&self) -> Properties {
        let Properties { link, n_outputs, metric, .. } = self.usual;
        Properties {
            n_outputs,
            scope: Scope::WholeSet,
            n_prepared: 2 * n_outputs,
            has_closed_form: false,
            ..Properties::new(link, metric)
        }
    }

    fn prepare(&self, rows: ScoredSet<'_>, prepared: &mut [&mut [f64]], _: &Monitor) -> Result<()> {
        let missing = || Error::Value("a custom objective needs its function".into());
        self.function.as_ref().ok_or_else(missing)?.0(rows.scores, prepared)?;
        prepared[self.usual.n_outputs..].iter_mut().for_each(|hessians| make_positive(hessians));
        Ok(())
    }

    fn differentiate(&self, rows: Scored<'_>, gradients: &mut [f64], hessians: &mut [f64]) {
        gradients.copy_from_slice(rows.prepared(rows.output));
        hessians.copy_from_slice(rows.prepared(self.usual.n_outputs + rows.output));
    }
}

/// Where the loss is concave, Newton's step would climb, so the curvature's size is used. With no
/// curvature in any row, the step is that of gradient descent.
fn make_positive(hessians: &mut [f64]) {
    let peak = hessians.iter().fold(0.0, |peak, hessian| hessian.abs().max(peak));
    let least = if peak > 0.0 { (peak * power_of_two(-52)).max(f64::MIN_POSITIVE) } else { 1.0 };
    hessians.iter_mut().for_each(|hessian| *hessian = hessian.abs().max(least));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hessians_become_positive() {
        let (mut mixed, mut flat) = ([2.0, -4.0, 0.0], [0.0; 2]);
        make_positive(&mut mixed);
        make_positive(&mut flat);
        assert_eq!((mixed, flat), ([2.0, 4.0, power_of_two(-50)], [1.0; 2]));
    }
}
