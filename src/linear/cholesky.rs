//! A Cholesky factor that gains and loses a row and column at a time.

use super::lines::Line;

/// Added to the diagonal, as a share of it, so that collinear columns leave the factor finite.
const JITTER: f64 = 1e-11;

/// The rows of the lower triangle.
#[derive(Default)]
pub struct Cholesky(Vec<Vec<f64>>);

impl Cholesky {
    /// Extends the matrix by a row, given as its entries left of the diagonal and the one on it.
    pub fn push(&mut self, mut row: Vec<f64>, diagonal: f64) {
        self.forward(&mut row);
        let left = diagonal - Line::Dense(&row).dot(&row);
        row.push((left.max(0.0) + JITTER * diagonal).sqrt());
        self.0.push(row);
    }

    /// Each later row then has one entry too many, which a Givens rotation clears.
    pub fn remove(&mut self, index: usize) {
        self.0.remove(index);
        for at in index..self.0.len() {
            let (a, b) = (self.0[at][at], self.0[at][at + 1]);
            let length = (a * a + b * b).sqrt();
            let (cos, sin) = (a / length, b / length);
            for row in &mut self.0[at..] {
                let (a, b) = (row[at], row[at + 1]);
                (row[at], row[at + 1]) = (cos * a + sin * b, cos * b - sin * a);
            }
            self.0[at].pop();
        }
    }

    pub fn solve(&self, right: &mut [f64]) {
        self.forward(right);
        for (at, row) in self.0.iter().enumerate().rev() {
            right[at] /= row[at];
            let found = right[at];
            Line::Dense(&row[..at]).add_to(right, -found);
        }
    }

    fn forward(&self, right: &mut [f64]) {
        for (at, row) in self.0.iter().enumerate() {
            right[at] = (right[at] - Line::Dense(&row[..at]).dot(right)) / row[at];
        }
    }
}
