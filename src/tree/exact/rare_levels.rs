//! The guard against a category's rare levels.
//!
//! The best division of many levels of a few rows each fits noise so well that it beats every real
//! split. So each node first asks whether the rows of a level agree with one another more than
//! chance would make them. If so, it pools the levels whose own means are too noisy to use, divides
//! the others, and competes with only the share of its gain that is not chance.
//!
//! Agreement is the sum of the products of two different rows' residuals within a level. Under
//! chance its mean is zero whatever the weights and the shape of the noise, and a level of one row
//! adds nothing to it.

use super::buckets::Buckets;
use super::criterion::Scoring;
use super::cut::{Cut, NodeSearch};
use super::impurity::ImpurityScoring;
use super::observations::observations_by_row;
use super::sample::Sample;
use super::{Outcomes, subsets};
use crate::data::{Entry, RankTable, Table, Targets};
use crate::error::Result;
use crate::kernels::cell::Pair;
use crate::runtime::Workers;

/// A category of no more levels than this is divided as in CART.
const MAX_UNGUARDED_LEVELS: usize = 32;
/// The agreement that a node needs, in standard errors. Pooling catches most of what slips through.
const NEEDED_IN_A_NODE: f64 = 2.0;
/// The same, for a column to go unguarded in a whole forest.
const NEEDED_IN_A_FOREST: f64 = 3.0;
/// A level is rare if the variance of its mean is more than this many times that between levels.
const MAX_NOISE: f64 = 3.0;

pub struct Guard {
    /// By feature.
    is_guarded: Vec<bool>,
    /// By row: how many independent observations it is, if not one each.
    observations: Option<Vec<f64>>,
}

impl Guard {
    /// `weights` are the training rows' own, before any sampling or boosting.
    pub fn new(table: &Table, targets: Targets<'_>, weights: Option<&[f64]>) -> Self {
        let levels = table.schema().features.iter().map(|feature| feature.n_levels());
        let is_guarded = Vec::from_iter(levels.map(|count| count > Some(MAX_UNGUARDED_LEVELS)));
        let observations = match is_guarded.contains(&true) {
            true => observations_by_row(table, &is_guarded, targets, weights),
            false => None,
        };
        Self { is_guarded, observations }
    }

    /// Lifts the guard from the columns whose levels clearly differ over all the rows. A forest
    /// gains from even weak splits of those, since it averages their noise away.
    pub fn lift_where_levels_differ(
        &mut self,
        ranked: &RankTable,
        outcomes: Outcomes<'_>,
    ) -> Result<()> {
        if !self.is_guarded.contains(&true) {
            return Ok(());
        }
        let Sample { scoring, cells, .. } = Sample::new(outcomes, Workers::Inline)?;
        let (mut total, mut buckets) = (vec![0; scoring.width], Buckets::new(scoring));
        scoring.add(cells.iter().copied(), &mut total);
        let residuals = Residuals::about(scoring, &total);
        for column in &ranked.by_column.dense {
            if self.covers(column.feature) {
                let rows =
                    column.ranks.iter().enumerate().filter(|(row, _)| cells[*row].hessian > 0);
                let mut entries = Vec::from_iter(rows.map(|(row, &rank)| Entry::new(rank, row)));
                entries.sort_unstable();
                let levels = self.measure(&residuals, &entries, &cells, &mut buckets);
                self.is_guarded[column.feature] = !residuals.agree(&levels, NEEDED_IN_A_FOREST);
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn covers(&self, feature: usize) -> bool {
        self.is_guarded[feature]
    }

    /// The best division of a node's levels, if they differ beyond chance, with its gain
    /// discounted. `None` also if they explain less than this `share` of the node's variance.
    pub(super) fn best(
        &self,
        share: f64,
        scope: NodeSearch<'_>,
        feature: usize,
        entries: &[Entry],
        cells: &[Pair],
        buckets: &mut Buckets,
    ) -> Option<Cut> {
        let residuals = Residuals::about(scope.scoring, scope.total);
        let levels = self.measure(&residuals, entries, cells, buckets);
        if !residuals.agree(&levels, NEEDED_IN_A_NODE) {
            return None;
        }
        let (between, within) = variances(&levels);
        if between < share * (between + within) {
            return None;
        }
        let is_rare = |level: &Level| within > MAX_NOISE * between * level.effective_rows();
        let common = || levels.iter().filter(|level| !is_rare(level));
        let real_share = common().map(Level::agreement).sum::<f64>()
            / common().map(|level| level.spread).sum::<f64>();
        buckets.pool(|bucket| is_rare(&levels[bucket]));
        let cut = subsets::best(scope, feature, buckets).filter(|_| real_share > 0.0)?;
        Some(Cut { gain: cut.gain * real_share, ..cut })
    }

    /// Fills a bucket for each level, and returns their statistics in the same order.
    fn measure(
        &self,
        residuals: &Residuals,
        mut entries: &[Entry],
        cells: &[Pair],
        buckets: &mut Buckets,
    ) -> Vec<Level> {
        buckets.fill_from_runs(entries, cells);
        let of_bucket = |bucket: usize| {
            let own;
            (own, entries) = entries.split_at(buckets.rows[bucket] as usize);
            let mut level = residuals.level(buckets.sums(bucket));
            for row in own.iter().map(|entry| entry.row()) {
                let share = self.observations.as_ref().map_or(1.0, |all| 1.0 / all[row]);
                let (weight, square) = (cells[row].hessian as f64, residuals.square(cells[row]));
                level.squared_weights += share * weight * weight;
                level.squares += share * square;
                level.fourth_powers += (share * share * share) * (square * square);
            }
            level
        };
        (0..buckets.len()).map(of_bucket).collect()
    }
}

/// Sums over one level's observations, whose residuals are weighted.
#[derive(Default)]
struct Level {
    weight: f64,
    squared_weights: f64,
    /// The square of the sum of the residuals, over the weight: the level's sum of squares.
    spread: f64,
    squares: f64,
    fourth_powers: f64,
}

impl Level {
    /// The part of the spread that comes from pairs of different observations.
    fn agreement(&self) -> f64 {
        self.spread - self.squares / self.weight
    }

    /// The rows of equal weight whose mean would be as precise.
    fn effective_rows(&self) -> f64 {
        self.weight * self.weight / self.squared_weights
    }
}

/// The variance between the levels' true means, and that of a row about its level's.
fn variances(levels: &[Level]) -> (f64, f64) {
    let ratio = |terms: &dyn Fn(&Level) -> [f64; 2]| {
        let sums = levels.iter().map(terms).fold([0.0; 2], |[a, b], [c, d]| [a + c, b + d]);
        sums[0] / sums[1]
    };
    let paired_share = |level: &Level| 1.0 - 1.0 / level.effective_rows();
    // Weighted by rows, one huge level would hide the others. Weighted equally, many tiny ones
    // would hide the large.
    let by_rows = ratio(&|level| [level.agreement(), paired_share(level) * level.weight]);
    let alike = ratio(&|level| [level.agreement() / level.weight, paired_share(level)]);
    let between = by_rows.max(alike);
    (between, ratio(&|level| [level.squares, level.squared_weights]) - between)
}

/// How rows differ from their node's mean. With many classes a residual has a part for each.
struct Residuals {
    scoring: ImpurityScoring,
    /// The node's sums, over its weight.
    means: Vec<f64>,
    squared_means: f64,
}

impl Residuals {
    fn about(scoring: ImpurityScoring, total: &[i64]) -> Self {
        let weight = scoring.weight(total) as f64;
        let means = Vec::from_iter(total.iter().map(|&sum| sum as f64 / weight));
        Self { scoring, squared_means: means.iter().map(|mean| mean * mean).sum(), means }
    }

    #[inline(always)]
    fn square(&self, cell: Pair) -> f64 {
        let weight = cell.hessian as f64;
        if self.scoring.sums_pairs() {
            let residual = cell.gradient as f64 - self.means[1] * weight;
            residual * residual
        } else {
            weight * weight * (1.0 - 2.0 * self.means[cell.gradient as usize] + self.squared_means)
        }
    }

    /// A level with its weight and spread.
    #[inline(always)]
    fn level(&self, sums: &[i64]) -> Level {
        let weight = self.scoring.weight(sums) as f64;
        let parts = sums.iter().zip(&self.means).map(|(&sum, mean)| sum as f64 - mean * weight);
        let spread = parts.map(|part| part * part).sum::<f64>() / weight;
        Level { weight, spread, ..Level::default() }
    }

    /// The mean squared cosine between two rows' residuals.
    fn alignment(&self) -> f64 {
        if self.scoring.sums_pairs() {
            return 1.0;
        }
        let (squares, gini) = (self.squared_means, 1.0 - self.squared_means);
        let cubes: f64 = self.means.iter().map(|share| share * share * share).sum();
        (squares - 2.0 * cubes + squares * squares) / (gini * gini)
    }

    /// Whether the agreement within levels is more than this many standard errors.
    fn agree(&self, levels: &[Level], standard_errors: f64) -> bool {
        let (mut agreement, mut variance, mut spread) = (0.0, 0.0, 0.0);
        for level in levels {
            let pairs = level.squares * level.squares - level.fourth_powers;
            agreement += level.agreement();
            variance += 2.0 * pairs / (level.weight * level.weight);
            spread += level.spread;
        }
        // Without any pairs, both sides of the comparison are rounding.
        agreement > 1e-6 * spread
            && agreement > standard_errors * (self.alignment() * variance).max(0.0).sqrt()
    }
}
