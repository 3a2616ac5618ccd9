//! A loss that the caller differentiates.

use std::fmt;
use std::sync::Arc;

use super::{Link, Loss, ScoredSet, TargetTotals};
use crate::error::Result;
use crate::kernels::math::power_of_two;
use crate::runtime::Monitor;

type Differentiate = dyn Fn(&[&[f64]], &mut [f64], &mut [f64]) -> Result<()> + Send + Sync;

/// From the training rows' scores, writes finite gradients and Hessians. All are (outputs, rows).
#[derive(Clone)]
pub struct LossFunction(pub Arc<Differentiate>);

impl fmt::Debug for LossFunction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("LossFunction")
    }
}

pub struct Custom {
    pub function: LossFunction,
    pub link: Link,
    pub n_outputs: usize,
}

impl Loss for Custom {
    fn link(&self) -> Link {
        self.link
    }

    fn n_outputs(&self) -> usize {
        self.n_outputs
    }

    fn best_constant(&self, _totals: &TargetTotals) -> Vec<f64> {
        vec![0.0; self.n_outputs]
    }

    fn has_closed_form(&self) -> bool {
        false
    }

    fn is_row_wise(&self) -> bool {
        false
    }

    fn all_derivatives(
        &self,
        rows: ScoredSet<'_>,
        gradients: &mut [f64],
        hessians: &mut [f64],
        _monitor: &Monitor,
    ) -> Result<()> {
        self.function.0(rows.scores, gradients, hessians)?;
        hessians.chunks_mut(rows.scores[0].len()).for_each(make_positive);
        Ok(())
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
