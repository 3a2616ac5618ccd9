//! How much each member's vote counts. Weights are non-negative and sum to 1.

use serde::Deserialize;

use super::held_out::{Ballot, HeldOut, Tally, Truth};
use crate::data::Targets;
use crate::error::Result;
use crate::kernels::math::exp;
use crate::runtime::{Monitor, Workers};

const MAX_STEPS: usize = 200;
/// The search ends once a step lowers the loss by less than this share.
const TOLERANCE: f64 = 1e-6;
/// The largest change in a weight's logarithm in one step.
const MAX_STRIDE: f64 = 2.0;
/// No weight falls to zero, or rows would drop out of the loss with their last member.
const LEAST_WEIGHT: f64 = 1e-30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Weighting {
    Equal,
    /// In proportion to accuracy, or to the inverse of the mean squared error.
    Accuracy,
    /// For the least squared error, or Brier score, of the ensemble.
    Optimized,
}

impl HeldOut<'_> {
    pub fn weigh(&self, weighting: Weighting, monitor: &Monitor) -> Result<Vec<f64>> {
        match weighting {
            Weighting::Equal => Ok(normalised(vec![1.0; self.n_members])),
            Weighting::Accuracy => self.accuracies(monitor).map(normalised),
            Weighting::Optimized => {
                let mut ballots = Vec::new();
                self.for_each_ballot(monitor, |_, ballot| ballots.push(ballot))?;
                optimise(&ballots, self.truth, monitor)
            }
        }
    }

    fn accuracies(&self, monitor: &Monitor) -> Result<Vec<f64>> {
        let (truth, mut errors) = (self.truth, Vec::new());
        self.for_each_ballot(monitor, |_, ballot| {
            let votes = ballot.votes(truth.width);
            errors.push(truth.mean(votes.map(|(row, vote)| (row, truth.error(row, vote)))));
        })?;
        let least = errors.iter().copied().fold(f64::INFINITY, f64::min);
        let accuracy = |&error: &f64| match truth.targets {
            Targets::Classes(_) => 1.0 - error,
            Targets::Values(_) if error == least => 1.0,
            Targets::Values(_) => least / error,
        };
        // A member that saw every row has no out-of-bag error, and counts as average.
        let known: Vec<f64> = errors.iter().map(accuracy).filter(|x| !x.is_nan()).collect();
        let average = known.iter().sum::<f64>() / known.len() as f64;
        let or_average = |x: f64| if x.is_nan() { average } else { x };
        Ok(errors
            .iter()
            .map(|error| if average > 0.0 { or_average(accuracy(error)) } else { 1.0 })
            .collect())
    }
}

fn normalised(weights: Vec<f64>) -> Vec<f64> {
    let total: f64 = weights.iter().sum();
    weights.into_iter().map(|weight| weight / total).collect()
}

/// The ensemble's held-out predictions at some weights.
struct Trial {
    weights: Vec<f64>,
    totals: Vec<f64>,
    means: Vec<f64>,
    loss: f64,
}

/// The target, or whether the row is of that class.
fn wanted(truth: Truth<'_>, row: usize, output: usize) -> f64 {
    match truth.targets {
        Targets::Values(values) => values.column(0)[row],
        Targets::Classes(classes) => f64::from(usize::from(classes[row]) == output),
    }
}

impl Trial {
    fn new(
        weights: Vec<f64>,
        ballots: &[Ballot],
        truth: Truth<'_>,
        monitor: &Monitor,
    ) -> Result<Self> {
        let mut tally = Tally::new(truth);
        for (ballot, &weight) in ballots.iter().zip(&weights) {
            monitor.check()?;
            tally.add(ballot, weight);
        }
        let means = tally.means();
        let rows = means.chunks_exact(truth.width).enumerate();
        let loss =
            truth.mean(rows.filter(|&(row, _)| tally.totals[row] > 0.0).map(|(row, mean)| {
                let misses =
                    mean.iter().enumerate().map(|(output, x)| x - wanted(truth, row, output));
                (row, misses.map(|miss| miss * miss).sum())
            }));
        Ok(Self { weights, totals: tally.totals, means, loss })
    }

    /// The loss's derivative in one member's weight, up to a factor that all members share.
    fn slope(&self, ballot: &Ballot, truth: Truth<'_>) -> f64 {
        let mut slope = 0.0;
        for (row, vote) in ballot.votes(truth.width).filter(|&(row, _)| truth.weight(row) > 0.0) {
            let pairs = self.means[row * truth.width..].iter().zip(vote).enumerate();
            let pull =
                pairs.map(|(at, (mean, vote))| (mean - wanted(truth, row, at)) * (vote - mean));
            slope += truth.weight(row) * pull.sum::<f64>() / self.totals[row];
        }
        slope
    }
}

/// Exponentiated gradient descent (Kivinen and Warmuth, 1997) from equal weights. Only a step that
/// lowers the loss is taken.
fn optimise(ballots: &[Ballot], truth: Truth<'_>, monitor: &Monitor) -> Result<Vec<f64>> {
    let mut best = Trial::new(normalised(vec![1.0; ballots.len()]), ballots, truth, monitor)?;
    let mut stride = MAX_STRIDE / 4.0;
    for _ in 0..MAX_STEPS {
        let slopes = Workers::Pool(monitor).map(ballots, |ballot| Ok(best.slope(ballot, truth)))?;
        // Members whose weight is near zero must not limit the step size of the rest.
        let pairs = || best.weights.iter().zip(&slopes);
        let typical = pairs().map(|(weight, slope)| weight * slope * slope).sum::<f64>().sqrt();
        if !(typical > 0.0 && typical.is_finite()) {
            break;
        }
        let step = |(weight, slope): (&f64, &f64)| {
            let change = (-stride * slope / typical).clamp(-MAX_STRIDE, MAX_STRIDE);
            (weight * exp(change)).max(LEAST_WEIGHT)
        };
        let next = Trial::new(normalised(pairs().map(step).collect()), ballots, truth, monitor)?;
        if next.loss < best.loss {
            let has_settled = next.loss > best.loss * (1.0 - TOLERANCE);
            (best, stride) = (next, (stride * 1.25).min(MAX_STRIDE));
            if has_settled {
                break;
            }
        } else {
            stride /= 2.0;
        }
    }
    Ok(best.weights)
}
