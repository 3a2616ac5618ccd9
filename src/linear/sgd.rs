//! One pass of gradient descent over batches of rows.

use super::lines::{Line, Lines, add_scaled, short_times};
use crate::error::Result;
use crate::kernels::math::{exp, sigmoid};
use crate::kernels::{prefetch, vectorised};
use crate::runtime::Workers;

/// Shuffled rows are asked for this many ahead, or each step would wait for memory.
const AHEAD: usize = 24;
const SHORT: usize = 64;

#[derive(Clone, Copy)]
pub enum ScoreLoss {
    Squared,
    /// Targets are class numbers. Two classes have one score, and more have one each.
    Log,
}

impl ScoreLoss {
    /// Replaces a row's scores with the loss's derivatives by them.
    #[inline]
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
        let mut slopes = vec![0.0; self.batch_size.min(self.order.len()) * n_scores];
        for first in (0..self.order.len()).step_by(self.batch_size) {
            workers.check()?;
            vectorised!(self.step(first, parameters, n_scores, &mut slopes));
        }
        Ok(())
    }

    /// On the batch that starts at `first` in the order.
    #[inline(always)]
    fn step(&self, first: usize, parameters: &mut [f64], n_scores: usize, slopes: &mut [f64]) {
        let batch = &self.order[first..self.order.len().min(first + self.batch_size)];
        let width = parameters.len() / n_scores;
        for (at, &row) in batch.iter().enumerate() {
            self.look_ahead(first + at);
            let scores = &mut slopes[at * n_scores..][..n_scores];
            for (score, out) in scores.iter_mut().enumerate() {
                let own = &parameters[score * width..][..width];
                *out = own[width - 1]
                    + match self.rows.line(row) {
                        Line::Dense(values) if width <= SHORT => short_times(values, own),
                        line => line.dot(own),
                    };
            }
            self.loss.differentiate(scores, self.targets[row]);
        }
        let rate = self.learning_rate / batch.len() as f64;
        for (at, &row) in batch.iter().enumerate() {
            for score in 0..n_scores {
                let own = &mut parameters[score * width..][..width];
                let step = -rate * self.weights[row] * slopes[at * n_scores + score];
                match self.rows.line(row) {
                    Line::Dense(values) => add_scaled(values, step, own),
                    line => line.add_to(own, step),
                }
                own[width - 1] += step;
            }
        }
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
