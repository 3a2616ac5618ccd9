//! One pass of gradient descent over batches of rows.

use super::lines::Lines;
use crate::error::Result;
use crate::kernels::math::{exp, sigmoid};
use crate::kernels::prefetch;
use crate::runtime::Workers;

/// Shuffled rows are asked for this many ahead, or each step would wait for memory.
const AHEAD: usize = 12;

#[derive(Clone, Copy)]
pub enum ScoreLoss {
    Squared,
    /// Targets are class numbers. Two classes have one score, and more have one each.
    Log,
}

impl ScoreLoss {
    /// Replaces a row's scores with the loss's derivatives by them.
    fn differentiate(self, scores: &mut [f64], target: f64) {
        match (self, scores) {
            (Self::Squared, scores) => scores[0] = 2.0 * (scores[0] - target),
            (Self::Log, [score]) => *score = sigmoid(*score) - target,
            (Self::Log, scores) => {
                let largest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
                scores.iter_mut().for_each(|score| *score = exp(*score - largest));
                let total: f64 = scores.iter().sum();
                scores.iter_mut().for_each(|score| *score /= total);
                scores[target as usize] -= 1.0;
            }
        }
    }
}

pub struct Pass<'a> {
    pub rows: Lines<'a>,
    pub targets: &'a [f64],
    /// Their mean is one, so that a batch's gradient is on average the whole table's.
    pub weights: &'a [f64],
    pub loss: ScoreLoss,
    pub order: &'a [usize],
    pub batch_size: usize,
    pub learning_rate: f64,
}

impl Pass<'_> {
    /// `parameters` has, for each score, its coefficients and then its intercept.
    pub fn run(&self, parameters: &mut [f64], n_scores: usize, workers: Workers) -> Result<()> {
        let width = parameters.len() / n_scores;
        let mut slopes = vec![0.0; self.batch_size.min(self.order.len()) * n_scores];
        let mut visited = 0;
        for batch in self.order.chunks(self.batch_size) {
            workers.check()?;
            for (&row, scores) in batch.iter().zip(slopes.chunks_mut(n_scores)) {
                self.look_ahead(visited);
                visited += 1;
                for (score, own) in scores.iter_mut().zip(parameters.chunks(width)) {
                    *score = self.rows.line(row).dot(own) + own[width - 1];
                }
                self.loss.differentiate(scores, self.targets[row]);
            }
            let rate = self.learning_rate / batch.len() as f64;
            for (&row, slopes) in batch.iter().zip(slopes.chunks(n_scores)) {
                for (slope, own) in slopes.iter().zip(parameters.chunks_mut(width)) {
                    let step = -rate * self.weights[row] * slope;
                    self.rows.line(row).add_to(own, step);
                    own[width - 1] += step;
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn look_ahead(&self, visited: usize) {
        let Some(&later) = self.order.get(visited + 2 * AHEAD) else { return };
        prefetch(self.targets, later);
        prefetch(self.weights, later);
        if let Lines::Sparse(rows) = self.rows {
            prefetch(rows.starts, later);
        }
        self.rows.line(self.order[visited + AHEAD]).prefetch();
    }
}
