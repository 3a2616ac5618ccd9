use super::compiled::{Engine, Tile};
use super::testing::{Random, branch, leaf, schema, tree};
use super::*;
use crate::data::Table;
use crate::runtime::{Monitor, Workers, pool};
use crate::tree::{Rule, Split};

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
    let expected = plain(model, columns);
    assert!((leaves, raw) == expected);

    let (n_trees, n_outputs) = (model.trees.len(), model.n_outputs());
    Compiled::each_engine(model.trees_in(0..n_trees), |engine| {
        let mut tile = Tile::default();
        for first in (0..table.n_rows()).step_by(engine.tile_rows()) {
            let rows = first..table.n_rows().min(first + engine.tile_rows());
            engine.for_each_tree(&table, rows.clone(), &mut tile, |tree, leaves| {
                let expected = rows.clone().map(|row| expected.0[row * n_trees + tree] as u32);
                assert!(leaves.iter().copied().eq(expected));
            });
            if model.leaves == Leaves::Scalars {
                let by_output = || (0..n_outputs).flat_map(|at| rows.clone().map(move |r| (at, r)));
                let mut totals = Vec::from_iter(by_output().map(|(at, _)| model.base_scores[at]));
                engine.add_scalars(&table, rows.clone(), &mut tile, &mut totals);
                let expected = by_output().map(|(at, row)| expected.1[row * n_outputs + at]);
                assert!(totals.into_iter().eq(expected));
            }
        }
    });
}

/// The same trees with one value in a node and, if symmetric, one question on each level.
fn reshaped(model: &Model, is_symmetric: bool) -> Model {
    let reshape = |tree: &Tree| {
        let values = tree.values.iter().step_by(tree.width()).copied().collect();
        let (mut tree, mut depths) = (Tree { values, ..tree.clone() }, vec![0]);
        let mut questions: Vec<Split> = Vec::new();
        for (index, node) in tree.nodes.iter_mut().enumerate() {
            let Some(split) = node.split.as_mut().filter(|_| is_symmetric) else { continue };
            let depth = depths[index];
            depths.extend([depth + 1; 2]);
            questions.resize(depth + 1, split.clone());
            *split = Split { left: split.left, ..questions[depth].clone() };
        }
        tree
    };
    let trees = model.trees.iter().map(reshape).collect();
    Model::new(model.schema.clone(), model.link, model.base_scores.clone(), trees).unwrap()
}

#[test]
fn many_rows_take_the_bitvector_scorer_and_one_is_walked() {
    let model = Random::new(0).model(&schema(&[None, Some(9)]), 1, 50, 8);
    for (rows, uses_bitvectors) in [(1, false), (1000, true)] {
        let table = Table::from_values(model.schema.clone(), vec![vec![0.0; rows]; 2]);
        let engine = model.compiled.engine(model.trees_in(0..50), &table);
        assert_eq!(matches!(engine, Engine::Bitvector(_)), uses_bitvectors);
    }
}

#[test]
fn the_binned_traversal_matches_the_plain_walk() {
    let mut random = Random::new(0);
    let model = reshaped(&random.model(&schema(&[None; 4]), 2, 3, 22), false);
    let columns = random.columns(&model.schema, 9_001);
    let table = Table::from_values(model.schema.clone(), columns.clone());
    let engine = model.compiled.engine(model.trees_in(0..3), &table);
    assert!(matches!(engine, Engine::Binned(_)) && engine.tile_rows() < table.n_rows());
    assert_matches_plain(&model, &columns, Workers::Inline);
}

#[test]
fn bitvectors_score_a_tile_with_no_missing_value_alike() {
    let mut random = Random::new(1);
    let model = random.model(&schema(&[None, None, Some(9)]), 1, 20, 7);
    let mut columns = random.columns(&model.schema, 600);
    columns.iter_mut().flat_map(|c| &mut c[200..550]).filter(|v| v.is_nan()).for_each(|v| *v = 1.0);
    assert_matches_plain(&model, &columns, Workers::Inline);
}

#[test]
fn every_engine_matches_the_plain_walk() {
    let schemas = [
        schema(&[None; 5]),
        schema(&[Some(4), Some(70)]),
        schema(&[None, Some(1), None, Some(64), Some(20_000)]),
    ];
    for depth in 0..=16 {
        let mut random = Random::new(depth as u64);
        for (schema, n_outputs) in schemas.iter().flat_map(|schema| [(schema, 1), (schema, 3)]) {
            let mixed = random.model(schema, n_outputs, 9, depth);
            for model in [&mixed, &reshaped(&mixed, false), &reshaped(&mixed, true)] {
                for rows in [0, 1, 7, 9, 17, 300] {
                    assert_matches_plain(model, &random.columns(schema, rows), Workers::Inline);
                }
            }
        }
    }
}

#[test]
fn leaves_of_any_width_match_the_plain_walk() {
    for n_outputs in 2..=18 {
        let mut random = Random::new(n_outputs as u64);
        let model = random.model(&schema(&[None, Some(5)]), n_outputs, 30, 3);
        assert_matches_plain(&model, &random.columns(&model.schema, 40), Workers::Inline);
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
    Compiled::each_engine(model.trees_in(0..2_000), |engine| {
        assert!(!matches!(engine, Engine::Walk(walker, _) if walker.sets().n_words() > 101_000));
    });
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
