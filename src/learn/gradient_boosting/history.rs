//! The loss after each round, and stopping when it stalls.

use super::Settings;
use super::scored_rows::ScoredRows;
use super::step::Step;

#[derive(Default)]
pub struct Curves {
    /// On the rows that each kept round was fitted to.
    pub training: Vec<f64>,
    /// Shape (sets, rounds), for every round that was run.
    pub evaluation: Vec<Vec<f64>>,
}

pub struct History {
    curves: Curves,
    /// The first round's loss scores every round, or Huber's would fall with its threshold alone.
    first_step: Step,
    stall: Option<Stall>,
}

impl History {
    pub fn new(settings: &Settings, first_step: Step, n_sets: usize) -> Self {
        Self {
            curves: Curves { training: Vec::new(), evaluation: vec![Vec::new(); n_sets] },
            first_step,
            stall: settings.n_iter_no_change.map(|patience| Stall::new(patience, settings.tol)),
        }
    }

    /// Returns whether the loss has stalled: on the last set or, with none, on the training rows.
    pub fn record(&mut self, loss: f64, rows: &ScoredRows<'_>, held: &[ScoredRows<'_>]) -> bool {
        let score = |rows: &ScoredRows<'_>| self.first_step.mean_loss(rows, rows.examples.weights);
        self.curves.training.push(loss);
        let mut watched = None;
        for (curve, set) in self.curves.evaluation.iter_mut().zip(held) {
            curve.push(*watched.insert(score(set)));
        }
        let Some(stall) = &mut self.stall else { return false };
        stall.observe(watched.unwrap_or_else(|| score(rows)))
    }

    /// The curves, with that of training cut to the rounds to keep.
    pub fn finish(mut self) -> Curves {
        if let Some(stall) = self.stall {
            self.curves.training.truncate(stall.best_round + 1);
        }
        self.curves
    }
}

struct Stall {
    patience: usize,
    tolerance: f64,
    round: usize,
    best_round: usize,
    best_loss: f64,
    /// The last round that beat the one marked before it by the tolerance, and its loss.
    mark: (usize, f64),
}

impl Stall {
    fn new(patience: usize, tolerance: f64) -> Self {
        let best_loss = f64::INFINITY;
        Self { patience, tolerance, round: 0, best_round: 0, best_loss, mark: (0, best_loss) }
    }

    fn observe(&mut self, loss: f64) -> bool {
        let round = self.round;
        self.round += 1;
        if loss < self.best_loss {
            (self.best_round, self.best_loss) = (round, loss);
        }
        if round == 0 || loss < self.mark.1 * (1.0 - self.tolerance) {
            self.mark = (round, loss);
        }
        round - self.mark.0 >= self.patience
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_gains_add_up_and_the_lowest_round_is_kept() {
        let mut stall = Stall::new(2, 0.1);
        let stops = [100.0, 95.0, 89.0, 88.0, 90.0].map(|loss| stall.observe(loss));
        assert_eq!((stops, stall.best_round), ([false, false, false, false, true], 3));
    }
}
