//! Trains every tree learner and prints digests, which `scripts/arm64` compares between processors.

use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};

use super::{adaboost, booster, decision_tree, forest, gradient_boosting};
use crate::data::{Examples, Table, Targets};
use crate::model::{Model, file};
use crate::runtime::random::Key;
use crate::runtime::{Monitor, Workers, pool};
use crate::testing::{schema, uniform};

const N_ROWS: usize = 5000;

/// Made by arithmetic alone, because the system's `sin` and `exp` differ between platforms.
struct Problem {
    table: Table,
    values: Vec<f64>,
    two_classes: Vec<u16>,
    three_classes: Vec<u16>,
    weights: Vec<f64>,
}

impl Problem {
    fn new() -> Self {
        let [a, b, c, d, noise, weights] = [0, 1, 2, 3, 4, 5].map(|seed| uniform(N_ROWS, seed));
        let levels = Vec::from_iter(d.iter().map(|draw| (draw * 12.0).floor()));
        let value = |row: usize| 3.0 * a[row] * b[row] + c[row] + levels[row] % 3.0 + noise[row];
        let values = Vec::from_iter((0..N_ROWS).map(value));
        let gappy = c.iter().map(|&draw| if draw < 0.1 { f64::NAN } else { draw }).collect();
        let schema = schema(&[None, None, None, Some(12)]);
        Self {
            table: Table::from_values(schema, vec![a, b, gappy, levels]),
            two_classes: values.iter().map(|&value| u16::from(value > 2.5)).collect(),
            three_classes: values.iter().map(|&value| value as u16 % 3).collect(),
            values,
            weights: weights.iter().map(|draw| draw + 0.5).collect(),
        }
    }

    fn rows(&self, n_classes: usize) -> Examples<'_> {
        let targets = match n_classes {
            0 => Targets::numbers(&self.values),
            2 => Targets::Classes(&self.two_classes),
            _ => Targets::Classes(&self.three_classes),
        };
        Examples::new(&self.table, targets, Some(self.weights.as_slice()))
    }

    /// Of the model's file, and of its predictions.
    fn digests(&self, model: &Model) -> [u64; 2] {
        let bytes = file::encode(model, "{}", Workers::Inline).unwrap();
        let mut predicted = vec![0.0; N_ROWS * model.n_responses()];
        model.predict(&self.table, &mut predicted, Workers::Inline).unwrap();
        [digest(bytes.into_iter().map(u64::from)), digest(predicted.into_iter().map(f64::to_bits))]
    }

    fn report(&self, name: &str, fit: impl Fn(&Monitor) -> Model + Sync) {
        let [one, three] = [1, 3].map(|threads| {
            self.digests(&pool(threads).unwrap().install(|| fit(&Monitor::default())))
        });
        assert_eq!(one, three, "{name}");
        println!("digest {:016x} {:016x} {name}", one[0], one[1]);
    }
}

fn digest(words: impl Iterator<Item = u64>) -> u64 {
    words.fold(Key::new(0), Key::child).bits(0)
}

fn parse<T: DeserializeOwned>(settings: Value) -> T {
    from_value(settings).unwrap()
}

fn sampling_booster() -> booster::Settings {
    booster::Settings {
        n_estimators: 8,
        subsample: 0.8,
        colsample_bynode: 0.75,
        max_bin: 255,
        base_score: None,
        metrics: Vec::new(),
        ..booster::tests::settings()
    }
}

#[test]
fn booster_losses() {
    let problem = Problem::new();
    for (objective, n_classes) in [
        (json!("squared_error"), 0),
        (json!("absolute_error"), 0),
        (json!({"huber": {"huber_slope": 1.0}}), 0),
        (json!({"quantile": {"quantile_alpha": [0.1, 0.9]}}), 0),
        (json!("poisson"), 0),
        (json!("gamma"), 0),
        (json!({"tweedie": {"tweedie_variance_power": 1.5}}), 0),
        (json!("log_loss"), 2),
        (json!("log_loss"), 3),
    ] {
        let (name, objective) = (format!("booster {objective} {n_classes}"), parse(objective));
        let settings = booster::Settings { objective, n_classes, ..sampling_booster() };
        problem.report(&name, |_| booster::tests::fit(&settings, problem.rows(n_classes), &[]).0);
    }
}

#[test]
fn booster_methods() {
    let problem = Problem::new();
    for (method, policy, sampling) in [
        ("exact", "depthwise", "uniform"),
        ("approx", "lossguide", "uniform"),
        ("hist", "symmetric", "gradient_based"),
    ] {
        let settings = booster::Settings {
            tree_method: parse(json!(method)),
            grow_policy: parse(json!(policy)),
            sampling_method: parse(json!(sampling)),
            ..sampling_booster()
        };
        let name = format!("booster {method} {policy} {sampling}");
        problem.report(&name, |_| booster::tests::fit(&settings, problem.rows(0), &[]).0);
    }
}

#[test]
fn trees_and_forests() {
    let problem = Problem::new();
    for (criterion, n_classes) in [("squared_error", 0), ("gini", 2), ("entropy", 3)] {
        let rows = problem.rows(n_classes);
        let settings: decision_tree::Settings = parse(json!({
            "criterion": criterion, "n_classes": n_classes, "min_samples_split": 20,
            "min_samples_leaf": 7, "min_impurity_decrease": 0.0, "guard_levels": true,
            "cp": 0.001, "standard_errors": 1.0,
        }));
        problem.report(&format!("tree {criterion}"), |monitor| {
            decision_tree::fit(&settings, rows, &[], monitor).unwrap().model
        });
        let settings: forest::Settings = parse(json!({
            "criterion": criterion, "n_classes": n_classes, "n_estimators": 6, "max_features": 2,
            "min_samples_split": 2, "min_samples_leaf": 3, "hard_voting": false,
            "sampling": {"seed": 0, "draws": N_ROWS, "replace": true},
            "tree_weights": "equal", "oob_score": false,
        }));
        problem.report(&format!("forest {criterion}"), |monitor| {
            forest::fit(&settings, rows, None, None, None, monitor).unwrap().model
        });
    }
}

#[test]
fn classic_boosting() {
    let problem = Problem::new();
    for (loss, n_classes) in [("huber", 0), ("log_loss", 2), ("log_loss", 3)] {
        let rows = problem.rows(n_classes);
        let settings: gradient_boosting::Settings = parse(json!({
            "loss": loss, "alpha": 0.9, "n_estimators": 8, "learning_rate": 0.3, "max_depth": 3,
            "min_samples_leaf": 5, "subsample": 0.8, "tol": 0.0, "n_classes": n_classes, "seed": 0,
        }));
        problem.report(&format!("gradient boosting {loss} {n_classes}"), |monitor| {
            gradient_boosting::fit(&settings, rows, &[], monitor).unwrap().0
        });
        let settings: adaboost::Settings = parse(json!({
            "n_estimators": 8, "learning_rate": 1.0, "max_depth": 3, "min_samples_leaf": 1,
            "resample": n_classes == 0, "n_classes": n_classes, "seed": 0,
        }));
        problem.report(&format!("adaboost {n_classes}"), |monitor| {
            adaboost::fit(&settings, rows, monitor).unwrap().0
        });
    }
}
