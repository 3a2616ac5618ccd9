use std::sync::Arc;

use super::*;
use crate::loss::Link;
use crate::model::testing::{Random, branch, leaf, schema};
use crate::tree::{Node, Rule, Tree};

const LEVELS: [Option<usize>; 6] = [None, Some(3), None, Some(5000), None, Some(200)];

fn explain(model: &Model, table: &Table, order: Order) -> Vec<f64> {
    let others = if order == Order::Pairs { table.n_features() } else { 1 };
    let mut out = vec![0.0; table.n_rows() * table.n_features() * others * model.n_outputs()];
    model.explain(table, order, &mut out, Workers::Inline).unwrap();
    out
}

/// One output, when only the features in the bits of `known` are.
fn worth(model: &Model, row: &[f64], known: usize, output: usize) -> f64 {
    fn mean(tree: &Tree, node: usize, row: &[f64], known: usize, column: usize) -> f64 {
        let Some(split) = &tree.nodes[node].split else { return tree.value(node)[column] };
        let (left, feature) = (split.left as usize, split.feature as usize);
        let child = |side: usize| mean(tree, left + side, row, known, column);
        if known >> feature & 1 == 1 {
            return child(usize::from(!split.goes_left(row[feature])));
        }
        match [left, left + 1].map(|node| tree.nodes[node].cover.max(0.0)) {
            [0.0, 0.0] => (child(0) + child(1)) / 2.0,
            [first, second] => (first * child(0) + second * child(1)) / (first + second),
        }
    }
    let of_tree = |tree: &Tree| {
        let column = output.checked_sub(tree.first_output).filter(|&column| column < tree.width());
        column.map_or(0.0, |column| mean(tree, 0, row, known, column))
    };
    model.base_scores[output] + model.trees.iter().map(of_tree).sum::<f64>()
}

/// Shapley's formula for one player, and Grabisch and Roubens's for two, from every set's worth.
fn shapley(worths: &[f64], players: usize) -> f64 {
    let factorial = |n: u32| (1..=n).product::<u32>() as f64;
    let n_others = worths.len().ilog2() - players.count_ones();
    let term = |(set, worth): (usize, &f64)| {
        let size = (set & !players).count_ones();
        let sign = if (players & !set).count_ones() % 2 == 1 { -1.0 } else { 1.0 };
        sign * worth * factorial(size) * factorial(n_others - size) / factorial(n_others + 1)
    };
    worths.iter().enumerate().map(term).sum()
}

#[test]
fn values_and_interactions_are_those_of_every_subset() {
    let (schema, p) = (schema(&LEVELS), LEVELS.len());
    for seed in 0..60 {
        let (mut random, n_outputs) = (Random::new(seed), 1 + seed as usize % 3);
        let mut trees = random.model(&schema, n_outputs, 3, seed as usize % 9).trees;
        // The random covers are as often negative as not, which most seeds should not be.
        for node in trees.iter_mut().flat_map(|tree| &mut tree.nodes).filter(|_| seed % 4 > 0) {
            node.cover = node.cover.abs();
        }
        let model =
            Model::new(Arc::clone(&schema), Link::Identity, vec![0.5; n_outputs], trees).unwrap();
        let table = Table::from_values(Arc::clone(&schema), random.columns(&schema, 5));
        let (singles, pairs) =
            (explain(&model, &table, Order::Single), explain(&model, &table, Order::Pairs));
        let expected = model.expected_values(Workers::Inline).unwrap();
        let close =
            |found: f64, wanted: f64| assert!((found - wanted).abs() < 1e-13, "seed {seed}");
        for (row, output) in (0..5).flat_map(|row| (0..n_outputs).map(move |output| (row, output)))
        {
            let values: Vec<_> = (0..p).map(|feature| table.value(feature, row)).collect();
            let worths: Vec<_> =
                (0..1 << p).map(|known| worth(&model, &values, known, output)).collect();
            close(expected[output], worths[0]);
            for one in 0..p {
                let pair = |other| pairs[((row * p + one) * p + other) * n_outputs + output];
                close(singles[(row * p + one) * n_outputs + output], shapley(&worths, 1 << one));
                close((0..p).map(pair).sum(), shapley(&worths, 1 << one));
                for other in (0..p).filter(|&other| other != one) {
                    close(pair(other), shapley(&worths, 1 << one | 1 << other) / 2.0);
                }
            }
        }
    }
}

#[test]
fn a_row_has_the_same_bits_in_every_size_of_tile() {
    let (schema, mut random) = (schema(&LEVELS), Random::new(1));
    let (model, columns) = (random.model(&schema, 2, 300, 8), random.columns(&schema, 50));
    for order in [Order::Single, Order::Pairs] {
        let cells = SumLayout { order, n_slots: LEVELS.len(), n_outputs: 2 };
        assert!(model.explainer(Workers::Inline).unwrap().groups(cells).len() > 2);
        let of = |rows: Range<usize>| {
            let columns = columns.iter().map(|column| column[rows.clone()].to_vec()).collect();
            explain(&model, &Table::from_values(Arc::clone(&schema), columns), order)
        };
        assert_eq!(of(0..50), [0..1, 1..5, 5..5, 5..15, 15..50].map(of).concat());
    }
}

/// Each split has a leaf on its left, and passes a share of its cover on to the right.
fn chain(depth: u32, n_features: u32, share: f64, random: &mut Random) -> Tree {
    let mut nodes = Vec::new();
    for level in 0..depth {
        let split = branch(level % n_features, Rule::Below(f64::from(level)), 2 * level + 1);
        nodes.extend([Node { cover: share, ..split }, Node { cover: 1.0 - share, ..leaf() }]);
    }
    nodes.push(Node { cover: share, ..leaf() });
    let values = nodes.iter().map(|_| random.below(2001) as f64 / 1000.0 - 1.0).collect();
    Tree { nodes, values, first_output: 0 }
}

#[test]
fn values_add_up_at_any_depth_and_any_ratio_of_covers() {
    let mut random = Random::new(2);
    for (depth, p) in [(30, 30), (30, 4), (200, 200), (5000, 20)] {
        for share in [0.0, 1e-300, 1e-12, 0.01, 0.5, 0.99, 1.0 - 1e-12, 1.0] {
            let trees = vec![chain(depth, p, share, &mut random)];
            let schema = schema(&vec![None; p as usize]);
            let model = Model::new(Arc::clone(&schema), Link::Identity, vec![0.0], trees).unwrap();
            let column = [0, depth / 3, depth - 2, depth].map(f64::from).to_vec();
            let table = Table::from_values(schema, vec![column; p as usize]);
            let (mut raw, expected) = ([0.0; 4], model.expected_values(Workers::Inline).unwrap());
            model.predict_raw(&table, &mut raw, Workers::Inline).unwrap();
            for (row, raw) in explain(&model, &table, Order::Single).chunks(p as usize).zip(raw) {
                let error = row.iter().sum::<f64>() + expected[0] - raw;
                assert!(error.abs() < 1e-11, "depth {depth}, share {share}: {error}");
            }
        }
    }
}
