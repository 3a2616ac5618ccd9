//! The complexity table: a row for each subtree, from the root alone to the largest.

use super::subtrees::{Subtrees, TIE};
use super::validation::Validation;

/// Without a given cp, the table ends at this one, unless the best cp is near or below it.
const USUAL_FLOOR: f64 = 0.01;

pub struct CpTable {
    /// The least cp that gives the subtree.
    pub cps: Vec<f64>,
    pub n_splits: Vec<usize>,
    pub relative_errors: Vec<f64>,
    pub validation: Option<Validation>,
}

/// The first power of ten, from the usual floor down, that keeps `n_splits`.
fn round_floor(subtrees: &Subtrees, n_splits: usize) -> f64 {
    let inverses = std::iter::successors(Some(1.0 / USUAL_FLOOR), |inverse| Some(inverse * 10.0));
    let mut floors = inverses.map(|inverse| 1.0 / inverse);
    floors.find(|&floor| subtrees.n_splits(floor) >= n_splits).unwrap_or(0.0)
}

impl CpTable {
    /// Without a `floor`, it goes on to the last split that saves anything.
    pub fn new(subtrees: &Subtrees, floor: Option<f64>) -> Self {
        let floor =
            floor.unwrap_or_else(|| round_floor(subtrees, subtrees.n_splits(f64::MIN_POSITIVE)));
        let cps = subtrees.cps(floor);
        let risks = subtrees.sum_leaves(&cps, |node| subtrees.risks[node]);
        let relative = |risk: &f64| if risks[0] > 0.0 { risk / risks[0] } else { 1.0 };
        Self {
            n_splits: cps.iter().map(|&cp| subtrees.n_splits(cp)).collect(),
            relative_errors: risks.iter().map(relative).collect(),
            cps,
            validation: None,
        }
    }

    pub fn floor(&self) -> f64 {
        self.cps[self.cps.len() - 1]
    }

    /// The first row within `standard_errors` of the least held-out error; without any, the last.
    pub fn best(&self, standard_errors: f64) -> usize {
        let Some(Validation { errors, standard_errors: spreads }) = &self.validation else {
            return self.cps.len() - 1;
        };
        let first_within =
            |limit: f64| errors.iter().position(|&error| error <= limit * (1.0 + TIE)).unwrap_or(0);
        let least = first_within(errors.iter().copied().fold(f64::INFINITY, f64::min));
        first_within(errors[least] + standard_errors * spreads[least])
    }

    /// Ends the table at the first power of ten that leaves a row beyond the best.
    pub fn trim(&mut self, subtrees: &Subtrees) {
        let Some(&beyond) = self.n_splits.get(self.best(0.0) + 1) else { return };
        let mut validation = self.validation.take();
        *self = Self::new(subtrees, Some(round_floor(subtrees, beyond)));
        if let Some(Validation { errors, standard_errors }) = &mut validation {
            errors.truncate(self.cps.len());
            standard_errors.truncate(self.cps.len());
        }
        self.validation = validation;
    }
}
