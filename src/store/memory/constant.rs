//! The raw scores that minimise the loss when every row gets the same, beside its offset.

use rayon::prelude::*;

use super::MemoryStore;
use crate::error::Result;
use crate::kernels::ExactSum;
use crate::store::RowStore;

const MAX_STEPS: usize = 100;
/// The search ends once the gradients cancel to this share of their sizes.
const TOLERANCE: f64 = 1e-12;

/// Newton's method for one output, held to a radius that doubles until it passes the minimum.
struct Descent {
    radius: f64,
    last_step: f64,
    has_turned: bool,
}

impl Descent {
    fn step(&mut self, newton: f64) -> f64 {
        if newton * self.last_step < 0.0 {
            (self.radius, self.has_turned) = (self.last_step.abs() / 2.0, true);
        } else if self.last_step.abs() == self.radius {
            self.radius *= 2.0;
        }
        self.last_step = newton.max(-self.radius).min(self.radius);
        self.last_step
    }
}

impl MemoryStore<'_> {
    pub(super) fn search_constant(&mut self) -> Result<Vec<f64>> {
        let (loss, set) = (self.shared.loss, self.shared.training());
        let start = loss.best_constant(&set.totals);
        if loss.needs_line_search() {
            let of_output = |output| {
                let weights = (0..set.n_rows()).map(|row| (row, set.weight_of(row)));
                let mut residuals: Vec<_> = weights
                    .filter(|&(_, weight)| weight > 0.0)
                    .map(|(row, weight)| (set.residual(output, row, 0.0), weight))
                    .collect();
                loss.best_shift(output, 0.0, &mut residuals)
            };
            return Ok((0..loss.n_outputs()).map(of_output).collect());
        }
        if loss.has_closed_form() && set.offsets.is_none() {
            return Ok(start);
        }
        let less_offset = |(output, score): (usize, &f64)| {
            let offsets = set.offsets_of(output, 0..set.n_rows()).unwrap_or_default().iter();
            let sum: ExactSum =
                offsets.enumerate().map(|(row, offset)| offset * set.weight_of(row)).collect();
            score - sum.value() / set.totals.weight()
        };
        self.descend(start.iter().enumerate().map(less_offset).collect())
    }

    fn descend(&mut self, start: Vec<f64>) -> Result<Vec<f64>> {
        let descent = |_| Descent { radius: 1.0, last_step: 0.0, has_turned: false };
        let (mut scores, mut descents): (_, Vec<_>) =
            (start.clone(), start.iter().map(descent).collect());
        let mut has_settled = vec![false; start.len()];
        for _ in 0..MAX_STEPS {
            self.start(&scores)?;
            self.begin_round()?;
            for (output, score) in scores.iter_mut().enumerate() {
                let [gradient, size, hessian] = self.derivative_sums(output);
                let newton = -gradient / hessian * self.shared.loss.damping();
                has_settled[output] =
                    gradient.abs() <= TOLERANCE * size || *score + newton == *score;
                if !has_settled[output] {
                    *score += descents[output].step(newton);
                }
            }
            self.shared.monitor.check()?;
            if !has_settled.contains(&false) {
                break;
            }
        }
        // A loss that falls for ever has no best constant.
        let is_found = |output: usize| has_settled[output] || descents[output].has_turned;
        Ok((0..start.len()).map(|at| if is_found(at) { scores[at] } else { start[at] }).collect())
    }

    /// The weighted sums of an output's gradients, their sizes and its Hessians.
    fn derivative_sums(&self, output: usize) -> [f64; 3] {
        let sums = self.shared.training().blocks().map(|rows| -> [ExactSum; 3] {
            let (mut gradients, mut hessians) = (vec![0.0; rows.len()], vec![0.0; rows.len()]);
            let scores = &self.scores[output][0];
            self.shared.differentiate(output, scores, rows, &mut gradients, &mut hessians);
            let sizes = gradients.iter().map(|gradient| gradient.abs()).collect();
            [gradients.into_iter().collect(), sizes, hessians.into_iter().collect()]
        });
        let add = |[a, b, c]: [ExactSum; 3], [x, y, z]: [ExactSum; 3]| [a + x, b + y, c + z];
        sums.reduce(Default::default, add).map(|sum| sum.value())
    }
}
