//! For the losses' tests, which are four rows worked by hand.

use super::{Gathered, Loss, Scored, ScoredSet};
use crate::data::{FloatColumns, Targets};
use crate::runtime::Monitor;

/// One output's gradients and Hessians. `scores` is (outputs, rows).
pub fn derivatives(
    loss: &dyn Loss,
    targets: Targets<'_>,
    scores: &[[f64; 4]],
    output: usize,
) -> [[f64; 4]; 2] {
    let (properties, all) = (loss.properties(), Vec::from_iter(scores.iter().map(|own| &own[..])));
    let mut values = vec![0.0; 4 * properties.n_prepared];
    let set =
        ScoredSet { link: properties.link, targets, scores: &all, weights: None, groups: None };
    loss.prepare(set, &mut Vec::from_iter(values.chunks_mut(4)), &Monitor::default()).unwrap();
    let prepared = (!values.is_empty()).then(|| FloatColumns::new(&values, properties.n_prepared));
    let rows = Scored { output, targets, scores: all[output], prepared, typical_residual: 0.0 };
    let [mut gradients, mut hessians] = [[0.0; 4]; 2];
    loss.differentiate(rows, &mut gradients, &mut hessians);
    [gradients, hessians]
}

/// The line search of one leaf.
pub fn best_shift(loss: &dyn Loss, residuals: [f64; 4]) -> f64 {
    let leaf = residuals.map(|residual| (residual, 1.0));
    loss.best_shifts(0, 0.0, &mut Gathered(&mut [leaf])).unwrap()[0]
}
