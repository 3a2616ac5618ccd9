//! Uses a model that a parser accepted. Any of this may be refused, but none of it may panic.

use std::sync::Arc;

use hornbeam::data::{Derived, Feature, FreeText, Origin, Table};
use hornbeam::model::export::{Encoding, Ensemble, to_xgboost};
use hornbeam::model::{Adjustments, HeldFeature, Model, Order, Stages, file};
use hornbeam::runtime::Workers::Inline;
use hornbeam::runtime::random::Key;
use libfuzzer_sys::Corpus;

/// The first two take the walker's two forms. The others may take the other two engines.
const ROW_COUNTS: [usize; 4] = [3, 17, 200, 1024];
const NUMBERS: [f64; 9] =
    [f64::NEG_INFINITY, -1.0, -0.3, 0.0, 0.4, 1.0, 30.0, f64::INFINITY, f64::NAN];
const TEXTS: [Option<&str>; 4] = [Some("red door"), Some("Blue 好 12.5 kg"), Some(""), None];
/// Beyond this many features times outputs, honest answers are too large to ask for quickly.
const MOST_CELLS: usize = 2000;
const MOST_FEATURES_IN_PAIRS: usize = 16;
/// XGBoost gets a tree for each output in each round, however few the model has.
const MOST_EXPORTED_OUTPUTS: usize = 4;

pub fn exercise(model: &Model) -> Corpus {
    if model.schema().features.len() * model.n_outputs() > MOST_CELLS {
        return Corpus::Reject;
    }
    ROW_COUNTS.into_iter().for_each(|n_rows| predict(model, &rows_for(model, n_rows)));
    let table = rows_for(model, ROW_COUNTS[0]);
    predict_in_stages(model, &table);
    explain(model, &table);
    model.feature_importances();
    model.word_importances();
    drop(model.trimmed());
    model.node_table(0..model.trees().len());
    Derived::names(model.derived(), model.schema(), &[]);
    drop(model.widened(model.schema()));
    save(model);
    export(model);
    Corpus::Keep
}

pub fn rows_for(model: &Model, n_rows: usize) -> Table {
    let column = |(position, feature): (u64, &Feature)| {
        let key = Key::new(position);
        let value = |row| match feature.n_levels() {
            None => NUMBERS[key.below(row, NUMBERS.len())],
            Some(n_levels) => match key.below(row, n_levels + 1) {
                level if level < n_levels => level as f64,
                _ => f64::NAN,
            },
        };
        (0..n_rows as u64).map(value).collect()
    };
    let features = &model.schema().features;
    let columns = (0..).zip(features).map(column).collect();
    let texts = TEXTS.iter().cycle().take(n_rows).map(|text| text.map(Box::from));
    let texts = FreeText::Owned(texts.collect());
    let with_text = (0..features.len()).filter(|&at| features[at].origin == Origin::FreeText);
    Table::from_values(Arc::clone(model.schema()), columns)
        .with_strings(with_text.map(|at| (at, texts.clone())).collect())
}

/// Each engine must reach the leaves of the plain walk.
fn predict(model: &Model, table: &Table) {
    let (n_rows, trees) = (table.n_rows(), model.trees());
    model.predict_class(table, &mut vec![0; n_rows], Inline).unwrap();
    let mut leaves = vec![0; n_rows * trees.len()];
    model.apply(table, &mut leaves, Inline).unwrap();
    let extended = table.with_derived(model.derived(), Inline).unwrap();
    for (row, leaves) in leaves.chunks(trees.len().max(1)).enumerate().take(ROW_COUNTS[1]) {
        for (tree, &leaf) in trees.iter().zip(leaves) {
            assert_eq!(tree.leaf(|feature| extended.value(feature, row)), leaf as usize);
        }
    }
}

fn predict_in_stages(model: &Model, table: &Table) {
    let mut stages = Stages::new(model, table).unwrap();
    for n_trees in [model.trees_in_round(), usize::MAX] {
        stages.advance(model, table, n_trees, Inline).unwrap();
        stages.predict(model, &mut vec![0.0; table.n_rows() * model.n_responses()]);
    }
}

fn explain(model: &Model, table: &Table) {
    let n_features = table.n_features();
    let n_values = table.n_rows() * n_features * model.n_outputs();
    drop(model.expected_values(Inline));
    drop(model.explain(table, Order::Single, &mut vec![0.0; n_values], Inline));
    if n_features <= MOST_FEATURES_IN_PAIRS {
        drop(model.explain(table, Order::Pairs, &mut vec![0.0; n_values * n_features], Inline));
    }
    let held = HeldFeature { feature: 0, values: vec![table.value(0, 0), f64::NAN] };
    model.partial_dependence(table, &[held], Adjustments::default(), Inline).unwrap();
}

/// What was saved must open, and give the same bytes again.
fn save(model: &Model) {
    let bytes = file::encode(model, "", Inline).unwrap();
    let (copy, _) = file::decode(&bytes, Inline).unwrap();
    assert!(file::encode(&copy, "", Inline).unwrap() == bytes);
}

fn export(model: &Model) {
    drop(Ensemble::of(model));
    if model.n_outputs() <= MOST_EXPORTED_OUTPUTS {
        drop(to_xgboost(model, &Default::default(), Encoding::Ubjson, true));
    }
}
