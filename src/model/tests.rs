use super::testing::{Random, branch, leaf, schema, tree};
use super::*;
use crate::data::Table;
use crate::runtime::{Monitor, Workers, pool};
use crate::tree::Rule;

/// Leaves of shape (rows, trees) and raw scores of shape (rows, outputs), by the plain walk.
fn plain(model: &Model, columns: &[Vec<f64>]) -> (Vec<i64>, Vec<f64>) {
    let (mut leaves, mut raw) = (Vec::new(), Vec::new());
    for row in 0..columns[0].len() {
        let values: Vec<_> = columns.iter().map(|column| column[row]).collect();
        let mut scores = model.base_scores.clone();
        for tree in &model.trees {
            let leaf = tree.leaf(|feature| values[feature]);
            leaves.push(leaf as i64);
            for (output, value) in tree.value(leaf).iter().enumerate() {
                scores[tree.first_output + output] += value;
            }
        }
        raw.extend(scores);
    }
    (leaves, raw)
}

fn assert_matches_plain(model: &Model, columns: &[Vec<f64>], workers: Workers) {
    let table = Table::from_values(Arc::clone(&model.schema), columns.to_vec());
    let mut leaves = vec![-1; table.n_rows() * model.trees.len()];
    let mut raw = vec![f64::NAN; table.n_rows() * model.n_outputs()];
    model.apply(&table, &mut leaves, workers).unwrap();
    model.predict_raw(&table, &mut raw, workers).unwrap();
    assert!((leaves, raw) == plain(model, columns));
}

#[test]
fn the_fast_walk_matches_the_plain_walk() {
    let schemas = [
        schema(&[None; 5]),
        schema(&[Some(4), Some(70)]),
        schema(&[None, Some(1), None, Some(64), Some(20_000)]),
    ];
    for depth in 0..=16 {
        let mut random = Random::new(depth as u64);
        for (schema, n_outputs) in schemas.iter().flat_map(|schema| [(schema, 1), (schema, 3)]) {
            let model = random.model(schema, n_outputs, 4, depth);
            for rows in [0, 1, 7, 8, 9, 300] {
                assert_matches_plain(&model, &random.columns(schema, rows), Workers::Inline);
            }
        }
    }
}

#[test]
fn threads_change_nothing() {
    let mut random = Random::new(0);
    let model = random.model(&schema(&[None, None, Some(30)]), 3, 20, 6);
    let columns = random.columns(&model.schema, 5_003);
    for threads in [1, 2, 7] {
        let run = || assert_matches_plain(&model, &columns, Workers::Pool(&Monitor::default()));
        pool(threads).unwrap().install(run);
    }
}

#[test]
fn a_cancelled_prediction_stops() {
    let model = Random::new(0).model(&schema(&[None]), 1, 2, 2);
    let table = Table::from_numbers(vec![vec![0.0; 1000]]);
    let monitor = Monitor::default();
    monitor.cancel();
    let run = || model.predict_raw(&table, &mut [0.0; 1000], Workers::Pool(&monitor));
    assert!(matches!(pool(2).unwrap().install(run), Err(Error::Interrupted)));
}

#[test]
fn a_table_of_another_schema_is_refused() {
    let model = Random::new(0).model(&schema(&[None, None]), 1, 2, 2);
    let table = Table::from_numbers(vec![vec![0.0]]);
    assert!(model.predict_raw(&table, &mut [0.0], Workers::Inline).is_err());
}

#[test]
fn classes_and_probabilities_follow_the_raw_score() {
    let mut stump = tree(vec![branch(0, Rule::Below(0.5), 1), leaf(), leaf()]);
    stump.values = vec![0.0, 0.0, 3f64.ln()];
    let model = Model::new(schema(&[None]), Link::Logistic, vec![0.0], vec![stump]).unwrap();
    let table = Table::from_numbers(vec![vec![0.0, 1.0]]);
    let (mut classes, mut probabilities) = ([9; 2], [0.0; 4]);
    model.predict_class(&table, &mut classes, Workers::Inline).unwrap();
    model.predict(&table, &mut probabilities, Workers::Inline).unwrap();
    assert_eq!(classes, [0, 1]);
    assert_eq!(probabilities.map(|share| (share * 1e12).round() / 1e12), [0.5, 0.5, 0.25, 0.75]);
}

#[test]
fn a_model_without_trees_predicts_its_base_scores() {
    let model = Model::new(schema(&[None]), Link::Identity, vec![2.0, 3.0], vec![]).unwrap();
    assert_matches_plain(&model, &[vec![0.0; 3]], Workers::Inline);
    assert_eq!(model.feature_importances(), [0.0]);
}

#[test]
fn a_tree_may_be_very_deep() {
    let depth = 50_000;
    let link = |level: u32| [branch(0, Rule::Below(level.into()), 2 * level + 1), leaf()];
    let nodes = (0..depth).flat_map(link).chain([leaf()]).collect();
    let model = Model::new(schema(&[None]), Link::Identity, vec![0.0], vec![tree(nodes)]).unwrap();
    let bytes = file::encode(&model, "", Workers::Inline).unwrap();
    let (model, _) = file::decode(&bytes, Workers::Inline).unwrap();
    let column = (0..20).map(|row| f64::from(row * 3_000 - 1)).collect();
    assert_matches_plain(&model, &[column], Workers::Inline);
    assert_eq!(model.node_table(0..1).depth.last(), Some(&i64::from(depth)));
}

#[test]
fn small_sets_of_many_levels_stay_small() {
    let stump = |set: u32| {
        let levels = (0..50).map(|member| member * 2_000 + set).collect();
        tree(vec![branch(0, Rule::OneOf(levels), 1), leaf(), leaf()])
    };
    let trees = (0..2_000).map(stump).collect();
    let model = Model::new(schema(&[Some(100_000)]), Link::Identity, vec![0.0], trees).unwrap();
    assert_matches_plain(&model, &Random::new(0).columns(&model.schema, 100), Workers::Inline);
    assert!(model.compiled().sets().n_words() < 101_000);
}

#[test]
fn summaries_describe_the_tree() {
    let mut nodes = vec![branch(0, Rule::Below(0.5), 1), branch(2, Rule::OneOf([1, 2].into()), 3)];
    nodes[1].split.as_mut().unwrap().gain = 3.0;
    nodes.resize(5, leaf());
    let schema = schema(&[None, None, Some(3)]);
    let model = Model::new(schema, Link::Identity, vec![0.0], vec![tree(nodes)]).unwrap();
    assert_eq!(model.feature_importances(), [0.25, 0.0, 0.75]);
    let table = model.node_table(0..1);
    assert_eq!(table.depth, [0, 1, 1, 2, 2]);
    assert_eq!(table.left, [1, 3, -1, -1, -1]);
    assert!(table.threshold[0] == 0.5 && table.threshold[1..].iter().all(|rest| rest.is_nan()));
    assert_eq!((table.levels, table.n_levels), (vec![1, 2], vec![0, 2, 0, 0, 0]));
}

#[test]
fn each_fault_is_named() {
    let below = |left| branch(0, Rule::Below(0.0), left);
    let stump = |feature, rule| tree(vec![branch(feature, rule, 1), leaf(), leaf()]);
    let cases = [
        (tree(vec![]), "no nodes"),
        (tree(vec![leaf(), leaf()]), "node 1 has no parent"),
        (tree(vec![below(1), below(0), leaf()]), "node 1 has a child that points back"),
        (tree(vec![below(1), leaf()]), "beyond the last node"),
        (tree(vec![below(u32::MAX)]), "beyond the last node"),
        (tree(vec![below(1), below(2), leaf(), leaf()]), "shares a child"),
        (stump(2, Rule::Below(0.0)), "feature that the model lacks"),
        (stump(0, Rule::Below(f64::NAN)), "NaN threshold"),
        (stump(1, Rule::Below(0.0)), "wrong kind of rule"),
        (stump(0, Rule::OneOf([0].into())), "wrong kind of rule"),
        (stump(1, Rule::OneOf([1, 1].into())), "out of order"),
        (stump(1, Rule::OneOf([3].into())), "level that its feature lacks"),
        (Tree { values: vec![], ..tree(vec![leaf()]) }, "values do not match"),
        (Tree { values: vec![f64::INFINITY], ..tree(vec![leaf()]) }, "not finite"),
        (Tree { values: vec![0.0; 2], ..tree(vec![leaf()]) }, "output that the model lacks"),
        (Tree { first_output: usize::MAX, ..tree(vec![leaf()]) }, "output that the model lacks"),
    ];
    let assert_refused = |link, base_scores, trees, fault: &str| {
        let error = Model::new(schema(&[None, Some(3)]), link, base_scores, trees).err().unwrap();
        assert!(error.to_string().contains(fault), "'{error}' does not say '{fault}'");
    };
    for (tree, fault) in cases {
        assert_refused(Link::Identity, vec![0.0], vec![tree], fault);
    }
    assert_refused(Link::Softmax, vec![], vec![], "no outputs");
    assert_refused(Link::Identity, vec![f64::NAN], vec![], "not finite");
    assert_refused(Link::Logistic, vec![0.0; 2], vec![], "one output");
}
