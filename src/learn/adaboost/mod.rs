//! AdaBoost: each tree is fitted to rows weighted by how badly the trees before it did on them.
//!
//! Classes follow Freund and Schapire (1997), and SAMME (Zhu, Zou, Rosset and Hastie, 2009) when
//! there are more than two. Numbers follow AdaBoost.R2 (Drucker, 1997).

mod classifier;
mod regressor;
mod weights;

use serde::Deserialize;

use self::regressor::RowLoss;
use self::weights::RowWeights;
use crate::data::{Examples, Targets, workers_for};
use crate::error::Result;
use crate::kernels::math::ln;
use crate::model::{Model, find_leaves};
use crate::runtime::random::Key;
use crate::runtime::{Monitor, Workers};
use crate::tree::Tree;
use crate::tree::exact::{Grown, Guard, Impurity, Limits, Outcomes, SortedColumns};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// At least 1.
    pub n_estimators: usize,
    pub learning_rate: f64,
    pub max_depth: Option<u32>,
    pub min_samples_leaf: usize,
    /// Whether trees see rows drawn by weight, in place of the weights.
    pub resample: bool,
    /// For numbers only.
    #[serde(default)]
    pub loss: RowLoss,
    /// Zero for numbers.
    pub n_classes: usize,
    pub seed: u64,
}

/// An entry for each tree of the model.
#[derive(Default)]
pub struct History {
    pub says: Vec<f64>,
    pub errors: Vec<f64>,
}

pub fn fit(settings: &Settings, rows: Examples<'_>, monitor: &Monitor) -> Result<(Model, History)> {
    monitor.expect_steps(settings.n_estimators as u64);
    let columns = SortedColumns::new(rows.table, monitor)?;
    let guard = Guard::new(rows.table, rows.targets, rows.weights);
    let grower = Grower { columns, guard, settings, rows, monitor };
    let weights = RowWeights::new(rows.weights, rows.table.n_rows(), Workers::Pool(monitor));
    match rows.targets {
        Targets::Classes(classes) => classifier::boost(&grower, classes, weights),
        Targets::Values(columns) => regressor::boost(&grower, columns.column(0), weights),
    }
}

/// ½·ln((1 − e)/e), plus SAMME's ½·ln(K − 1), which makes it zero for a guess among K classes.
fn amount_of_say(error: f64, n_classes: usize) -> f64 {
    let error = error.clamp(f64::EPSILON, 1.0 - f64::EPSILON);
    ln((1.0 - error) / error * (n_classes.max(2) - 1) as f64) / 2.0
}

struct Grower<'a> {
    columns: SortedColumns,
    guard: Guard,
    settings: &'a Settings,
    rows: Examples<'a>,
    monitor: &'a Monitor,
}

impl Grower<'_> {
    /// A round's tree, with a leaf for every row of positive weight.
    fn grow(&self, impurity: Impurity, weights: &RowWeights<'_>, round: usize) -> Result<Grown> {
        let Self { columns, guard, settings, rows, monitor } = self;
        let key = Key::new(settings.seed).child(round as u64);
        let drawn = settings.resample.then(|| weights.draw(key));
        let outcomes = Outcomes {
            impurity,
            targets: rows.targets,
            n_classes: settings.n_classes,
            weights: Some(drawn.as_deref().unwrap_or(weights.as_slice())),
            exposure: None,
        };
        let limits = Limits {
            max_depth: settings.max_depth.unwrap_or(u32::MAX),
            min_leaf_rows: settings.min_samples_leaf,
            guard: Some(guard),
            ..Limits::NONE
        };
        let mut grown = columns.grow(outcomes, limits, monitor)?;
        if settings.resample {
            grown.leaves = find_leaves(&grown.tree, rows.table, workers_for(rows.table, monitor))?;
        }
        Ok(grown)
    }
}

#[derive(Default)]
struct Ensemble {
    trees: Vec<Tree>,
    history: History,
}

impl Ensemble {
    /// Scales the tree's gains to add up to the size of its say, so that importances follow say.
    fn push(&mut self, mut tree: Tree, say: f64, error: f64) {
        let gains: Vec<&mut f64> = tree.splits_mut().map(|split| &mut split.gain).collect();
        let total: f64 = gains.iter().map(|gain| **gain).sum();
        if total > 0.0 && say != 0.0 {
            gains.into_iter().for_each(|gain| *gain = *gain / total * say.abs());
        }
        self.trees.push(tree);
        self.history.says.push(say);
        self.history.errors.push(error);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn say_is_guarded_and_changes_sign_at_chance() {
        assert!((amount_of_say(0.125, 2) - 7f64.ln() / 2.0).abs() < 1e-15);
        assert!((amount_of_say(0.875, 2) + 7f64.ln() / 2.0).abs() < 1e-15);
        assert_eq!((amount_of_say(0.5, 2), amount_of_say(0.75, 4)), (0.0, 0.0));
        assert!((18.0..19.0).contains(&amount_of_say(0.0, 2)));
        assert!((-19.0..-18.0).contains(&amount_of_say(1.0, 2)));
    }
}
