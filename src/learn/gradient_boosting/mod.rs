//! Gradient boosting (Friedman, 2001 and 2002): each round fits a least-squares tree to the
//! pseudo-residuals, one for each output, and sets its leaves by line search.

mod history;
mod scored_rows;
mod settings;
mod step;

use std::sync::Arc;

pub use history::Curves;
pub use settings::Settings;

use self::history::History;
use self::scored_rows::ScoredRows;
use self::step::{Step, initial_scores};
use crate::data::{Examples, Targets};
use crate::error::Result;
use crate::model::Model;
use crate::runtime::Monitor;
use crate::runtime::random::Key;
use crate::tree::Tree;
use crate::tree::exact::{Grown, Guard, Impurity, Outcomes, SortedColumns};

pub fn fit(
    settings: &Settings,
    training: Examples<'_>,
    evaluation: &[Examples<'_>],
    monitor: &Monitor,
) -> Result<(Model, Curves)> {
    monitor.expect_steps(settings.n_estimators as u64);
    let columns = SortedColumns::new(training.table, monitor)?;
    let guard = Guard::new(training.table, training.targets, training.weights);
    let limits = settings.limits(&guard);
    let base_scores = initial_scores(settings, training);
    let mut rows = ScoredRows::new(training, &base_scores, monitor);
    let mut held: Vec<_> =
        evaluation.iter().map(|&set| ScoredRows::new(set, &base_scores, monitor)).collect();
    let first = Step::new(settings, &rows, monitor)?;
    let (link, mut history) =
        (first.loss.properties().link, History::new(settings, first, held.len()));
    let mut residuals = vec![0.0; training.table.n_rows()];
    let mut trees = Vec::new();

    for round in 0..settings.n_estimators {
        let sample = (settings.subsample < 1.0).then(|| {
            draw(training, settings.subsample, Key::new(settings.seed).child(round as u64))
        });
        let weights = sample.as_deref().or(training.weights);
        let mut step = Step::new(settings, &rows, monitor)?;
        for output in 0..base_scores.len() {
            step.pseudo_residuals(&rows, output, &mut residuals);
            let mut grown = columns.grow(least_squares(&residuals, weights), limits, monitor)?;
            step.line_search(&mut grown, &rows, &residuals, weights)?;
            let Grown { mut tree, leaves } = grown;
            shrink(&mut tree, settings.learning_rate);
            tree.first_output = output;
            match sample {
                None => rows.add_at(&tree, &leaves),
                Some(_) => rows.add(&tree)?,
            }
            held.iter_mut().try_for_each(|set| set.add(&tree))?;
            trees.push(tree);
        }
        monitor.finish_step()?;
        if history.record(step.mean_loss(&rows, weights), &rows, &held) {
            break;
        }
    }
    let curves = history.finish();
    trees.truncate(curves.training.len() * base_scores.len());
    let schema = Arc::clone(training.table.schema());
    Ok((Model::new(schema, link, base_scores, trees)?, curves))
}

fn least_squares<'a>(residuals: &'a [f64], weights: Option<&'a [f64]>) -> Outcomes<'a> {
    let (impurity, targets) = (Impurity::SquaredError, Targets::numbers(residuals));
    Outcomes { impurity, targets, n_classes: 0, weights, exposure: None }
}

/// The weights of a sample that takes each row with chance `share`, and always at least one.
fn draw(rows: Examples<'_>, share: f64, key: Key) -> Vec<f64> {
    let weight = |row: usize| rows.weights.map_or(1.0, |weights| weights[row]);
    let (all, uniform) = (0..rows.table.n_rows(), |row: usize| key.uniform(row as u64));
    let least = all.clone().filter(|&row| weight(row) > 0.0).map(uniform).fold(1.0, f64::min);
    let cutoff = share.max(least);
    all.map(|row| weight(row) * f64::from(uniform(row) <= cutoff)).collect()
}

/// Scales the leaves, and gives each inner node the weighted mean of the leaves below it.
fn shrink(tree: &mut Tree, learning_rate: f64) {
    let Tree { nodes, values, .. } = tree;
    for (index, node) in nodes.iter().enumerate().rev() {
        values[index] = match &node.split {
            None => values[index] * learning_rate,
            Some(split) => {
                let (left, right) = (split.left as usize, split.left as usize + 1);
                let share = nodes[left].cover / (nodes[left].cover + nodes[right].cover);
                share * values[left] + (1.0 - share) * values[right]
            }
        };
    }
}
