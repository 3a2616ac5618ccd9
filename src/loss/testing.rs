//! For the losses' tests, which are four rows worked by hand.

use super::{Loss, Scored, Targets};

/// One output's gradients and Hessians. `scores` is (outputs, rows).
pub fn derivatives(
    loss: &dyn Loss,
    targets: Targets<'_>,
    scores: &[[f64; 4]],
    output: usize,
) -> [[f64; 4]; 2] {
    let [mut coupling, mut gradients, mut hessians] = [[0.0; 4]; 3];
    loss.couple(&Vec::from_iter(scores.iter().map(|own| &own[..])), &mut coupling);
    let rows = Scored { output, targets, scores: &scores[output], coupling: &coupling };
    loss.derivatives(rows, &mut gradients, &mut hessians);
    [gradients, hessians]
}
