//! The booster against a naive twin that sums floats and tries every threshold.

use serde_json::{Value, json};

use super::settings::{GrowPolicy, MultiStrategy, SamplingMethod, TreeMethod};
use super::*;
use crate::data::Targets;
use crate::loss::{Link, Measure, Metric, Objective};
use crate::runtime::{Workers, pool};
use crate::testing::schema;
use crate::tree::Tree;

pub(super) fn objective(json: Value) -> Objective {
    json.try_into().unwrap()
}

pub(in crate::learn) fn settings() -> Settings {
    Settings {
        objective: objective(json!("squared_error")),
        n_classes: 0,
        n_targets: 1,
        function: None,
        sampling_method: SamplingMethod::Uniform,
        n_estimators: 1,
        learning_rate: 0.5,
        max_depth: 5,
        max_leaves: 0,
        tree_method: TreeMethod::Hist,
        grow_policy: GrowPolicy::Depthwise,
        multi_strategy: MultiStrategy::OneOutputPerTree,
        max_delta_step: 0.0,
        monotone_constraints: Vec::new(),
        interaction_constraints: Vec::new(),
        reg_lambda: 1.0,
        reg_alpha: 0.0,
        gamma: 0.0,
        min_child_weight: 1.0,
        min_child_samples: 0,
        schedule: Vec::new(),
        subsample_freq: None,
        feature_weights: Vec::new(),
        subsample: 1.0,
        colsample_bytree: 1.0,
        colsample_bylevel: 1.0,
        colsample_bynode: 1.0,
        max_bin: 1000,
        base_score: Some(0.0),
        seed: 0,
        metrics: vec![Measure::Mean(Metric::Rmse)],
        metric_function: None,
        early_stopping_rounds: None,
        split_noise: 0.0,
        split_outputs: None,
        derived_columns: Vec::new(),
        cache: None,
        derivation: None,
        members: Vec::new(),
        unused_features: Vec::new(),
    }
}

pub(in crate::learn) fn fit(
    settings: &Settings,
    training: Examples<'_>,
    evaluation: &[Examples<'_>],
) -> (Model, Progress) {
    let sets =
        Vec::from_iter([&training].into_iter().chain(evaluation).copied().map(RowSource::Memory));
    fit_from(None, settings, &sets, no_resources(), None, &Monitor::default()).unwrap()
}

fn exact(settings: Settings) -> Settings {
    Settings { tree_method: TreeMethod::Exact, ..settings }
}

/// Columns of whole numbers with from 2 to 600 values, some missing, and a target that uses them.
pub(super) fn problem(n_rows: u64, n_features: u64, key: Key) -> (Vec<Vec<f64>>, Vec<f64>) {
    let value = |feature: u64, row: u64| match key.child(feature).uniform(row) {
        draw if feature % 3 == 1 && draw < 0.2 => f64::NAN,
        _ => key.child(feature + 1000).below(row, [2, 9, 600, 40][feature as usize % 4]) as f64,
    };
    let columns = (0..n_features)
        .map(|feature| (0..n_rows).map(|row| value(feature, row)).collect())
        .collect();
    let target = |row| {
        3.0 * value(0, row)
            + value(1, row).min(5.0)
            + (value(2, row) / 50.0).sin()
            + 4.0 * key.uniform(row)
    };
    (columns, (0..n_rows).map(target).collect())
}

/// Checks every node of a first squared-error tree: its sums, and that no split beats its own.
fn check_tree(tree: &Tree, columns: &[Vec<f64>], y: &[f64], weights: &[f64], settings: &Settings) {
    let terms = |rows: &[usize]| {
        let g: f64 = rows.iter().map(|&row| -y[row] * weights[row]).sum();
        let h: f64 = rows.iter().map(|&row| weights[row]).sum();
        (g.signum() * (g.abs() - settings.reg_alpha).max(0.0), h)
    };
    let similarity = |(g, h): (f64, f64)| g * g / (h + settings.reg_lambda);
    let mut open = vec![(0, 0, (0..y.len()).filter(|&row| weights[row] > 0.0).collect::<Vec<_>>())];
    while let Some((id, depth, rows)) = open.pop() {
        let (node, (g, h)) = (&tree.nodes[id], terms(&rows));
        assert_eq!(node.rows, rows.len() as u64);
        assert!((node.cover / h - 1.0).abs() < 1e-5);
        assert!(
            (tree.values[id] + settings.learning_rate * g / (h + settings.reg_lambda)).abs() < 1e-4
        );
        let gain = |goes_left: &dyn Fn(usize) -> bool| {
            let (left, right): (Vec<usize>, Vec<usize>) =
                rows.iter().partition(|&&row| goes_left(row));
            let (left, right) = (terms(&left), terms(&right));
            let allowed = left.1.min(right.1) >= settings.min_child_weight.max(1e-9);
            if allowed { similarity(left) + similarity(right) - similarity((g, h)) } else { 0.0 }
        };
        let mut best = 0f64;
        for column in columns {
            for threshold in rows.iter().map(|&row| column[row]).chain([f64::INFINITY]) {
                best = best.max(gain(&|row| column[row] < threshold));
                best = best.max(gain(&|row| column[row] < threshold || column[row].is_nan()));
            }
        }
        let tolerance = 1e-3 + 1e-5 * best + 1e-14 * similarity((g, h));
        let Some(split) = &node.split else {
            assert!(depth == settings.max_depth || best < tolerance, "a leaf could gain {best}");
            continue;
        };
        let goes_left = |row: usize| split.goes_left(columns[split.feature as usize][row]);
        for found in [gain(&goes_left), split.gain] {
            assert!(
                (found - best).abs() < tolerance,
                "{found} is not {best} with {settings:?}, cover {h}"
            );
        }
        let (left, right) = rows.iter().partition(|&&row| goes_left(row));
        open.extend([
            (split.left as usize, depth + 1, left),
            (split.left as usize + 1, depth + 1, right),
        ]);
    }
}

#[test]
fn each_split_is_the_best_there_is() {
    for seed in 0..24 {
        let key = Key::new(seed);
        let (columns, y) = problem(400, 3 + seed % 4, key);
        let mut weights: Vec<f64> = match seed % 3 {
            0 => vec![1.0; y.len()],
            1 => (0..400).map(|row| key.child(99).below(row, 4) as f64).collect(),
            _ => (0..400).map(|row| 0.1 + key.child(99).uniform(row)).collect(),
        };
        // One heavy row calls for wide cells.
        weights[0] *= if seed >= 18 { 1e7 } else { 1.0 };
        let settings = Settings {
            reg_lambda: [0.0, 1.0, 20.0, 1.0][seed as usize / 2 % 4],
            reg_alpha: [0.0, 3.0][seed as usize % 2],
            min_child_weight: [0.0, 1.0, 12.5][seed as usize / 3 % 3],
            ..settings()
        };
        let table = Table::from_numbers(columns.clone());
        let rows = Examples::new(&table, Targets::numbers(&y), Some(&weights));
        for settings in [exact(settings.clone()), settings] {
            let (model, _) = fit(&settings, rows, &[]);
            check_tree(&model.trees()[0], &columns, &y, &weights, &settings);
        }
    }
}

/// Several panels of both code widths, with categories, on enough rows for several blocks.
fn mixed_table() -> (Table, Vec<f64>) {
    let (columns, y) = problem(30_000, 50, Key::new(7));
    let levels = Vec::from_iter((0..50).map(|feature| [1, 2, 7].contains(&feature).then_some(600)));
    (Table::from_values(schema(&levels), columns), y)
}

fn sampled() -> Settings {
    Settings {
        n_estimators: 4,
        max_depth: 9,
        subsample: 0.7,
        colsample_bytree: 0.8,
        colsample_bynode: 0.6,
        ..settings()
    }
}

#[test]
fn threads_and_blocks_change_nothing() {
    let (table, y) = mixed_table();
    let classes: Vec<u16> = y.iter().map(|value| (value.abs() as u16) % 3).collect();
    let three_classes = Settings {
        objective: objective(json!("log_loss")),
        n_classes: 3,
        metrics: Vec::new(),
        ..sampled()
    };
    let by_gradient = Settings {
        subsample: 0.3,
        sampling_method: SamplingMethod::GradientBased,
        ..three_classes.clone()
    };
    for (settings, targets) in [
        (sampled(), Targets::numbers(&y)),
        (exact(sampled()), Targets::numbers(&y)),
        (three_classes, Targets::Classes(&classes)),
        (by_gradient, Targets::Classes(&classes)),
    ] {
        let rows = Examples::new(&table, targets, None);
        let on = |threads| pool(threads).unwrap().install(|| fit(&settings, rows, &[]).0);
        assert!(on(1).trees() == on(5).trees());
    }
}

#[test]
fn scores_kept_in_training_are_the_models_predictions() {
    let (table, y) = mixed_table();
    let rows = Examples::new(&table, Targets::numbers(&y), None);
    for settings in [sampled(), exact(sampled())] {
        let (model, history) = fit(&settings, rows, &[rows]);
        let mut predicted = vec![0.0; y.len()];
        model.predict_raw(&table, &mut predicted, Workers::Inline).unwrap();
        let sum = Metric::Rmse.sum(Link::Identity, &[&predicted], rows.targets, None).value();
        assert_eq!(history.metrics[0][0][3], (sum / y.len() as f64).sqrt());
    }
}
