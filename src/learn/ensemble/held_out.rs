//! Scores an ensemble on rows that its members did not see.
//!
//! Members predict in parallel, a few at a time, and are added in their own order. So the bits do
//! not depend on the threads, and the memory does not depend on the number of members.

use rayon::prelude::*;

use crate::data::Targets;
use crate::error::Result;
use crate::runtime::Monitor;

const MEMBERS_PER_THREAD: usize = 4;

/// One member's predictions for the rows that it did not see.
#[derive(Clone)]
pub struct Ballot {
    pub rows: Vec<u32>,
    /// Of shape (rows, width): a mean, or a share for each class.
    pub values: Vec<f64>,
}

impl Ballot {
    pub(super) fn votes(&self, width: usize) -> impl Iterator<Item = (usize, &[f64])> {
        self.rows.iter().map(|&row| row as usize).zip(self.values.chunks_exact(width))
    }
}

/// The targets and weights that predictions are scored against.
#[derive(Clone, Copy)]
pub struct Truth<'a> {
    pub targets: Targets<'a>,
    pub weights: Option<&'a [f64]>,
    /// The number of classes, or 1.
    pub width: usize,
}

/// The first of the largest.
pub fn likeliest(shares: &[f64]) -> usize {
    (1..shares.len()).fold(0, |best, next| if shares[next] > shares[best] { next } else { best })
}

/// Turns class shares into one vote.
pub fn harden(shares: &mut [f64]) {
    let winner = likeliest(shares);
    shares.fill(0.0);
    shares[winner] = 1.0;
}

impl Truth<'_> {
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// The squared error, or whether the class is wrong.
    pub fn error(&self, row: usize, prediction: &[f64]) -> f64 {
        match self.targets {
            Targets::Values(values) => {
                (prediction[0] - values.column(0)[row]) * (prediction[0] - values.column(0)[row])
            }
            Targets::Classes(classes) => {
                f64::from(likeliest(prediction) != usize::from(classes[row]))
            }
        }
    }

    /// The weighted mean of the errors of some rows. NaN if they have no weight.
    pub(super) fn mean(&self, errors: impl Iterator<Item = (usize, f64)>) -> f64 {
        let (mut sum, mut total) = (0.0, 0.0);
        for (row, error) in errors.filter(|&(row, _)| self.weight(row) > 0.0) {
            sum += self.weight(row) * error;
            total += self.weight(row);
        }
        sum / total
    }
}

/// The weighted votes for each row so far.
pub(super) struct Tally {
    width: usize,
    sums: Vec<f64>,
    pub totals: Vec<f64>,
}

impl Tally {
    pub fn new(truth: Truth<'_>) -> Self {
        let (n_rows, width) = (truth.targets.n_rows(), truth.width);
        Self { width, sums: vec![0.0; n_rows * width], totals: vec![0.0; n_rows] }
    }

    pub fn add(&mut self, ballot: &Ballot, weight: f64) {
        for (row, values) in ballot.votes(self.width) {
            self.totals[row] += weight;
            for (sum, value) in self.sums[row * self.width..].iter_mut().zip(values) {
                *sum += weight * value;
            }
        }
    }

    /// NaN for a row with no votes.
    pub fn mean(&self, row: usize) -> impl Iterator<Item = f64> {
        let total = self.totals[row];
        let sums = self.sums[row * self.width..][..self.width].iter();
        sums.map(move |sum| if total > 0.0 { sum / total } else { f64::NAN })
    }

    pub fn means(&self) -> Vec<f64> {
        (0..self.totals.len()).flat_map(|row| self.mean(row)).collect()
    }
}

pub struct Scores {
    /// Of shape (rows, width), and NaN for a row that every member saw.
    pub predictions: Vec<f64>,
    /// The error of the first member, the first two, and so on, over the rows that they predict.
    pub curve: Vec<f64>,
}

pub struct HeldOut<'a> {
    pub truth: Truth<'a>,
    pub n_members: usize,
    pub ballot: &'a (dyn Fn(usize) -> Ballot + Sync),
}

impl HeldOut<'_> {
    pub(super) fn for_each_ballot(
        &self,
        monitor: &Monitor,
        mut visit: impl FnMut(usize, Ballot),
    ) -> Result<()> {
        let members: Vec<usize> = (0..self.n_members).collect();
        for batch in members.chunks(MEMBERS_PER_THREAD * rayon::current_num_threads()) {
            let cast = |&member| monitor.check().map(|()| (member, (self.ballot)(member)));
            for (member, ballot) in batch.par_iter().map(cast).collect::<Result<Vec<_>>>()? {
                visit(member, ballot);
            }
        }
        Ok(())
    }

    pub fn score(&self, weights: &[f64], monitor: &Monitor) -> Result<Scores> {
        // With equal weights each is then 1, and ties between votes stay exact.
        let heaviest = weights.iter().copied().fold(0.0, f64::max);
        let mut tally = Tally::new(self.truth);
        let mut errors = vec![0.0; tally.totals.len()];
        let (mut curve, mut mean) = (Vec::new(), Vec::new());
        self.for_each_ballot(monitor, |member, ballot| {
            tally.add(&ballot, weights[member] / heaviest);
            for row in ballot.rows.iter().map(|&row| row as usize) {
                mean.clear();
                mean.extend(tally.mean(row));
                errors[row] = self.truth.error(row, &mean);
            }
            let errors = errors.iter().copied().enumerate();
            curve.push(self.truth.mean(errors.filter(|&(row, _)| tally.totals[row] > 0.0)));
        })?;
        Ok(Scores { predictions: tally.means(), curve })
    }
}
