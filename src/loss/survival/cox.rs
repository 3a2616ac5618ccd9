//! Cox's partial likelihood. A raw score is the logarithm of a row's hazard ratio.
//!
//! The rows are sorted once. A round then sums them by period, sweeps over the periods, and reads
//! each row's cumulative hazard back. The sums run in the order of the rows, on one thread.

use std::sync::OnceLock;

use super::{Durations, TINY};
use crate::data::Targets;
use crate::error::Result;
use crate::kernels::cell::Real;
use crate::kernels::math::{exp, ln, sort_key};
use crate::kernels::vectorised;
use crate::loss::{
    Link, Loss, Properties, Registration, Scope, Scored, ScoredSet, Task, ValidTargets,
};
use crate::runtime::Monitor;

pub const COX: Registration = Registration {
    names: &["cox", "survival:cox"],
    task: Task::Survival,
    settings: &[],
    build: |_| Ok(Cox::boxed(Ties::Efron, Link::Identity)),
};

pub const XGBOOST_COX: Registration = Registration {
    names: &["xgboost_cox"],
    task: Task::XgboostSurvival,
    settings: &[],
    build: |_| Ok(Cox::boxed(Ties::Breslow, Link::Log)),
};

/// A score counts as no further than this below the highest, so that no sum of reciprocals of
/// hazard ratios overflows.
const WIDEST_GAP: f64 = 400.0;
/// A whole weight stands for that many tied events, up to this. More would change little.
const MOST_REPEATS: f64 = 32.0;

/// How events at one time see each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ties {
    /// They leave the risk set one by one, each taking an equal share of their hazard.
    Efron,
    /// All are at risk until all have happened.
    Breslow,
}

/// The events at one time.
#[derive(Clone, Copy)]
struct Tie {
    /// The weight of the events, over the steps in which they leave the risk set.
    step_weight: f64,
    n_steps: u32,
    period: u32,
}

/// Period p runs from the p-th distinct time of an event to the next. Period 0 is at risk for no
/// event, and also takes the rows of no weight.
pub struct RiskSets {
    /// For each row, twice its period, and one more if it is an event.
    cells: Vec<u32>,
    last_period: u32,
    /// In order. Those of a single event of weight 1 are left out, as they may be nearly all.
    listed: Vec<Tie>,
}

impl RiskSets {
    pub fn new(targets: Targets<'_>, weights: Option<&[f64]>, rule: Ties) -> Self {
        let durations = Durations::of(targets);
        let weight = |row: u32| weights.map_or(1.0, |weights| weights[row as usize]);
        let counted = (0..targets.n_rows() as u32).filter(|&row| weight(row) > 0.0);
        let mut by_time =
            Vec::from_iter(counted.map(|row| (sort_key(durations.times[row as usize]), row)));
        // Not in parallel: a thread that waited here could take up a task that needs the result.
        by_time.sort_unstable();

        let (mut cells, mut listed, mut period) = (vec![0; targets.n_rows()], Vec::new(), 0);
        for together in by_time.chunk_by(|a, b| a.0 == b.0) {
            let rows = together.iter().map(|&(_, row)| row);
            let events = rows.clone().filter(|&row| durations.is_event(row as usize));
            if events.clone().next().is_some() {
                period += 1;
                let weights = events.map(weight);
                let repeats = |own: f64| if own % 1.0 == 0.0 { own.min(MOST_REPEATS) } else { 1.0 };
                let steps =
                    if rule == Ties::Efron { weights.clone().map(repeats).sum() } else { 1.0 };
                let step_weight = weights.sum::<f64>() / steps;
                if (step_weight, steps) != (1.0, 1.0) {
                    listed.push(Tie { step_weight, n_steps: steps as u32, period });
                }
            }
            for row in rows.map(|row| row as usize) {
                cells[row] = 2 * period + u32::from(durations.is_event(row));
            }
        }
        Self { cells, last_period: period, listed }
    }

    /// The events that begin each period after the first.
    fn ties(&self) -> impl Iterator<Item = Tie> {
        let mut listed = self.listed.iter().copied().peekable();
        (1..=self.last_period).map(move |period| {
            let single = Tie { step_weight: 1.0, n_steps: 1, period };
            listed.next_if(|tie| tie.period == period).unwrap_or(single)
        })
    }

    pub fn event_weight(&self) -> f64 {
        self.ties().map(|tie| tie.step_weight * f64::from(tie.n_steps)).sum()
    }

    /// Writes each row's hazard ratio, relative to the highest score. Returns that score and, for
    /// each period, the weighted ratios of the rows that outlive its events and of those events.
    fn at_risk(
        &self,
        scores: &[f64],
        weights: Option<&[f64]>,
        ratios: &mut [f64],
    ) -> (f64, Vec<[f64; 2]>) {
        let key = |(&score, &cell): (&f64, &u32)| if cell > 0 { sort_key(score) } else { i64::MIN };
        let highest = vectorised!(scores.iter().zip(&self.cells).map(key).fold(i64::MIN, i64::max));
        // `sort_key` is its own inverse.
        let highest = f64::from_bits((highest ^ ((highest >> 63) & i64::MAX)) as u64);
        vectorised!(for (ratio, &score) in ratios.iter_mut().zip(scores) {
            *ratio = exp((score - highest).greater(-WIDEST_GAP));
        });
        let mut sums = vec![[0.0; 2]; self.last_period as usize + 1];
        let of_cells = sums.as_flattened_mut();
        for (row, (&cell, ratio)) in self.cells.iter().zip(&*ratios).enumerate() {
            of_cells[cell as usize] += weights.map_or(1.0, |weights| weights[row]) * ratio;
        }
        let mut later = 0.0;
        for [survivors, events] in sums[1..].iter_mut().rev() {
            *survivors += later;
            later = *survivors + *events;
        }
        (highest, sums)
    }

    /// Turns the sums of [`Self::at_risk`] into the cumulative hazard that a row of ratio 1 has met
    /// in each cell. An event has met only its share of its own tie's.
    fn accumulate(&self, sums: &mut [[f64; 2]]) {
        let mut hazard = 0.0;
        sums[0] = [0.0; 2];
        for (period, tie) in sums[1..].iter_mut().zip(self.ties()) {
            let mut of_event = hazard;
            for (share, at_risk) in tie.steps(*period) {
                let step = tie.step_weight / at_risk;
                hazard += step;
                of_event += share * step;
            }
            *period = [hazard, of_event];
        }
    }

    /// Writes the number of events that each row was expected to have.
    fn expect(&self, scores: &[f64], weights: Option<&[f64]>, expected: &mut [f64]) {
        let (_, mut sums) = self.at_risk(scores, weights, expected);
        self.accumulate(&mut sums);
        let hazards = sums.as_flattened();
        for (ratio, &cell) in expected.iter_mut().zip(&self.cells) {
            *ratio *= hazards[cell as usize];
        }
    }

    /// The negative log partial likelihood.
    pub fn loss(&self, scores: &[f64], weights: Option<&[f64]>) -> f64 {
        let (highest, sums) = self.at_risk(scores, weights, &mut vec![0.0; scores.len()]);
        let of_tie = |(tie, &sums): (Tie, _)| {
            tie.step_weight * tie.steps(sums).map(|(_, at_risk)| ln(at_risk)).sum::<f64>()
        };
        let of_event = |row: usize| {
            weights.map_or(1.0, |all| all[row]) * (scores[row] - highest).greater(-WIDEST_GAP)
        };
        let events = (0..scores.len()).filter(|&row| self.cells[row] % 2 == 1);
        self.ties().zip(&sums[1..]).map(of_tie).sum::<f64>() - events.map(of_event).sum::<f64>()
    }

    /// Each distinct time of an event, with the logarithm of the cumulative hazard up to and
    /// including it, for a row whose score is zero.
    pub fn baseline(
        &self,
        scores: &[f64],
        targets: Targets<'_>,
        weights: Option<&[f64]>,
    ) -> (Vec<f64>, Vec<f64>) {
        let (highest, mut sums) = self.at_risk(scores, weights, &mut vec![0.0; scores.len()]);
        self.accumulate(&mut sums);
        let mut times = vec![0.0; self.last_period as usize];
        for (&cell, &time) in self.cells.iter().zip(targets.values()) {
            if cell % 2 == 1 {
                times[cell as usize / 2 - 1] = time;
            }
        }
        let level = |[hazard, _]: &[f64; 2]| ln(hazard.max(f64::MIN_POSITIVE)) - highest;
        (times, sums[1..].iter().map(level).collect())
    }
}

impl Tie {
    /// For each step, the share of the events that is still at risk, and the whole risk set's sum.
    #[inline(always)]
    fn steps(&self, [survivors, events]: [f64; 2]) -> impl Iterator<Item = (f64, f64)> {
        let unit = if self.n_steps == 1 { 1.0 } else { 1.0 / f64::from(self.n_steps) };
        let shares = (0..self.n_steps).map(move |step| f64::from(step + 1) * unit);
        shares.map(move |share| (share, (survivors + share * events).greater(f64::MIN_POSITIVE)))
    }
}

struct Cox {
    ties: Ties,
    link: Link,
    /// Those of the training rows, sorted in the first round.
    sets: OnceLock<RiskSets>,
}

impl Cox {
    fn boxed(ties: Ties, link: Link) -> Box<dyn Loss> {
        Box::new(Self { ties, link, sets: OnceLock::new() })
    }
}

impl Loss for Cox {
    fn properties(&self) -> Properties {
        Properties {
            scope: Scope::WholeSet,
            n_prepared: 1,
            valid_targets: ValidTargets::Durations,
            // An early event has next to no Hessian, so Newton's step would overshoot.
            max_delta_step: 2.0,
            negligible: 1.0 / 256.0,
            ..Properties::new(self.link, "cox")
        }
    }

    fn prepare(&self, rows: ScoredSet<'_>, prepared: &mut [&mut [f64]], _: &Monitor) -> Result<()> {
        let sets = self.sets.get_or_init(|| RiskSets::new(rows.targets, rows.weights, self.ties));
        sets.expect(rows.scores[0], rows.weights, prepared[0]);
        Ok(())
    }

    /// The Hessian leaves out the row's own effect on its risk sets. That is slight, and the rows
    /// of a leaf move together, so the exact diagonal would be no better a guide.
    fn differentiate(&self, rows: Scored<'_>, gradients: &mut [f64], hessians: &mut [f64]) {
        Durations::of(rows.targets).write_events(gradients);
        let expected = rows.prepared(0);
        vectorised!(for ((gradient, hessian), &expected) in
            gradients.iter_mut().zip(hessians).zip(expected)
        {
            (*gradient, *hessian) = (expected - *gradient, expected.greater(TINY));
        });
    }

    /// As with any count of events, the variance is the expected number.
    fn dispersion(&self, _gradient: f64, _hessian: f64) -> f64 {
        1.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::FloatColumns;
    use crate::loss::testing::derivatives;
    use crate::testing::assert_close;

    #[test]
    fn four_rows_with_a_tie_by_hand() {
        let columns = [[1.0, 1.0, 2.0, 3.0], [1.0, 1.0, 0.0, 1.0]];
        let targets = Targets::Values(FloatColumns::new(columns.as_flattened(), 2));
        let expected =
            |ties| derivatives(&*Cox::boxed(ties, Link::Identity), targets, &[[0.0; 4]], 0)[1];
        let (tied, after) = (1.0 / 4.0 + 0.5 / 3.0, 1.0 / 4.0 + 1.0 / 3.0);
        assert_close(&expected(Ties::Efron), &[tied, tied, after, after + 1.0], 1e-14);
        assert_close(&expected(Ties::Breslow), &[0.5, 0.5, 0.5, 1.5], 1e-14);
    }
}
