//! Models with derived columns, against plain twins that are given those columns ready made.

use std::sync::Arc;

use super::compiled::Tile;
use super::testing::{Random, branch, leaf, schema, tree};
use super::*;
use crate::data::{
    Axis, Background, Chunk, Element, FeatureKind, KeyPart, KeySpace, Labels, Lookup, Origin,
    SparseMatrix, Statistic, Table, Term,
};
use crate::runtime::{Monitor, Workers, pool};
use crate::tree::Rule;

const INLINE: Workers = Workers::Inline;
/// No derived column reads the last feature.
const LEVELS: [Option<usize>; 7] = [None, Some(5), None, Some(400), None, None, None];
const N_FEATURES: usize = LEVELS.len();

type Columns = Vec<Vec<f64>>;

fn term(feature: usize, weight: f64) -> Term {
    Term { feature, low: -1.5, high: 2.0, centre: 0.25, weight }
}

/// About one key in `one_in` has a row.
fn lookup(parts: Vec<KeyPart>, width: usize, one_in: usize, random: &mut Random) -> Derived {
    let space = KeySpace::new(parts).unwrap();
    let keys: Vec<_> = (0..space.size()).filter(|_| random.below(one_in) == 0).collect();
    let mut rows = |n| Vec::from_iter((0..n * width).map(|_| random.below(17) as f32 / 4.0 - 2.0));
    let (values, default) = (rows(keys.len()), rows(1));
    let statistics = (0..width as u32).map(Statistic::MeanOf).collect();
    Derived::Lookup(Lookup::new(space, statistics, keys, values, &default).unwrap().into())
}

fn items(random: &mut Random) -> Vec<Derived> {
    let few = || KeyPart::Levels { feature: 1, n_levels: 5 };
    let many = KeyPart::Levels { feature: 3, n_levels: 400 };
    let buckets = |feature| KeyPart::Buckets { feature, edges: vec![-1.0, 0.0, 0.5] };
    vec![
        Derived::Ratio(0, 2, Background::default()),
        lookup(vec![few()], 3, 1, random),
        Derived::Product(4, 0, Background::default()),
        Derived::Linear(
            vec![term(5, 0.3), term(0, -0.7), term(4, 0.1), term(5, 1e-3)],
            Background::default(),
        ),
        lookup(vec![buckets(2), few(), buckets(4)], 1, 2, random),
        lookup(vec![many, buckets(0), few()], 2, 40, random),
    ]
}

fn naive_code(part: &KeyPart, value: f64) -> (u64, u64) {
    let (code, missing) = match part {
        KeyPart::Levels { n_levels, .. } => (value as usize, *n_levels as usize),
        KeyPart::Buckets { edges, .. } => {
            (edges.iter().filter(|&&edge| edge <= value).count(), edges.len() + 1)
        }
        KeyPart::Recoded { .. } => unreachable!(),
    };
    (if value.is_nan() { missing } else { code } as u64, missing as u64 + 1)
}

fn naive_key(space: &KeySpace, row: &[f64]) -> u64 {
    let digits = space.parts().iter().map(|part| naive_code(part, row[part.feature()]));
    digits.fold(0, |key, (code, radix)| key * radix + code)
}

fn naive(item: &Derived, place: usize, row: &[f64]) -> f64 {
    match item {
        Derived::Text(_) | Derived::Calendar(..) => unreachable!("these models have no such item"),
        Derived::Difference(a, b, _) => row[*a] - row[*b],
        Derived::Ratio(a, b, _) if row[*b] == 0.0 => row[*a] * f64::INFINITY,
        Derived::Ratio(a, b, _) => row[*a] / row[*b],
        Derived::Product(a, b, _) => row[*a] * row[*b],
        Derived::Linear(terms, _) => terms
            .iter()
            .filter(|term| !row[term.feature].is_nan())
            .fold(0.0, |sum, t| sum + t.weight * (row[t.feature].clamp(t.low, t.high) - t.centre)),
        Derived::Lookup(lookup) => {
            match lookup.keys().binary_search(&naive_key(lookup.space(), row)) {
                Ok(at) => lookup.values()[at * lookup.width() + place].into(),
                Err(_) => lookup.default_row()[place].into(),
            }
        }
    }
}

fn row_of(columns: &Columns, row: usize) -> Vec<f64> {
    columns.iter().map(|column| column[row]).collect()
}

/// The features, then the derived columns.
fn spelled_out(derived: &[Derived], columns: &Columns) -> Columns {
    let rows = || (0..columns[0].len()).map(|row| row_of(columns, row));
    let column = |(item, place)| rows().map(|row| naive(item, place, &row)).collect();
    columns.iter().cloned().chain(Derived::columns(derived).map(column)).collect()
}

struct Twins {
    model: Model,
    plain: Model,
    columns: Columns,
}

impl Twins {
    fn new(seed: u64, n_outputs: usize, n_trees: usize, n_rows: usize) -> Self {
        let (schema, mut random) = (schema(&LEVELS), Random::new(seed));
        let derived = items(&mut random);
        let extended = Arc::new(schema.extended(Derived::total_width(&derived)));
        let Model { link, base_scores, mut trees, .. } =
            random.model(&extended, n_outputs, n_trees, 4);
        let mut columns = random.columns(&schema, n_rows);
        let mut quarter = |value: &mut f64| {
            if random.below(4) > 0 {
                *value = random.below(21) as f64 / 4.0 - 2.5;
            }
        };
        let numbers = columns.iter_mut().zip(LEVELS).filter(|(_, levels)| levels.is_none());
        numbers.flat_map(|(column, _)| column).for_each(&mut quarter);
        for node in trees.iter_mut().flat_map(|tree| &mut tree.nodes) {
            node.cover += 0.6;
            if let Some(Rule::Below(threshold)) = node.split.as_mut().map(|split| &mut split.rule) {
                quarter(threshold);
            }
        }
        let plain = Model::new(extended, link, base_scores.clone(), trees.clone()).unwrap();
        let model = Model::with_derived(schema, derived, link, base_scores, trees).unwrap();
        Self { model, plain, columns }
    }

    fn table(&self) -> Table {
        Table::from_values(self.model.schema.clone(), self.columns.clone())
    }

    fn plain_table(&self) -> Table {
        Table::from_values(
            self.plain.schema.clone(),
            spelled_out(&self.model.derived, &self.columns),
        )
    }

    fn sparse_table(&self, axis: Axis) -> Table {
        let n_rows = self.columns[0].len();
        let rows: Columns = (0..n_rows).map(|row| row_of(&self.columns, row)).collect();
        let (mut starts, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for line in if axis == Axis::Rows { &rows } else { &self.columns } {
            for (index, &value) in (0..).zip(line).filter(|(_, value)| **value != 0.0) {
                indices.push(index);
                values.push(value);
            }
            starts.push(indices.len() as u64);
        }
        let integers = |values: Vec<u64>| {
            let bits = values.into_iter().map(f64::from_bits).collect();
            Chunk { element: Element::U64, ..Chunk::owning(bits) }
        };
        let (starts, values) = (integers(starts), Chunk::owning(values));
        let matrix =
            SparseMatrix::new([n_rows, N_FEATURES], axis, &starts, integers(indices), values);
        let schema = &self.model.schema;
        Table::conform_sparse(matrix.unwrap().into(), schema.clone(), &schema.non_numeric(), INLINE)
            .unwrap()
    }
}

fn raw(model: &Model, table: &Table) -> Vec<f64> {
    let mut raw = vec![0.0; table.n_rows() * model.n_outputs()];
    model.predict_raw(table, &mut raw, INLINE).unwrap();
    raw
}

fn explained(model: &Model, table: &Table, order: Order) -> Vec<f64> {
    let cells = table.n_features().pow(if order == Order::Pairs { 2 } else { 1 });
    let mut values = vec![0.0; table.n_rows() * cells * model.n_outputs()];
    model.explain(table, order, &mut values, INLINE).unwrap();
    values
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() < 1e-11, "{found} is not {expected}");
    }
}

#[test]
fn columns_and_keys_match_their_definitions() {
    let twins = Twins::new(0, 1, 0, 1300);
    let table = twins.table();
    let bits =
        |values: &[f64]| Vec::from_iter(values.iter().map(|x| (!x.is_nan()).then(|| x.to_bits())));
    for item in twins.model.derived() {
        let expected = spelled_out(std::slice::from_ref(item), &twins.columns);
        let expected = expected[N_FEATURES..].iter().flat_map(|column| bits(&column[7..]));
        let mut found = vec![0.0; 1293 * item.width()];
        item.compute(&table, 7, &mut found);
        assert!(expected.eq(bits(&found)));
        let Derived::Lookup(lookup) = item else { continue };
        let mut keys = vec![9; 1293];
        lookup.space().keys(&table, 7, &mut keys);
        let expected = (7..1300).map(|row| naive_key(lookup.space(), &row_of(&twins.columns, row)));
        assert!(expected.eq(keys));
    }
}

#[test]
fn both_engines_reach_the_leaves_of_the_twin() {
    for (seed, n_rows) in (0..).zip([1, 2, 15, 17, 513, 1100]) {
        let twins = Twins::new(seed, 1 + seed as usize % 3, 40, n_rows);
        let (table, plain_table) = (twins.table(), twins.plain_table());
        let (mut found, expected) = (raw(&twins.model, &table), raw(&twins.plain, &plain_table));
        assert_eq!(found, expected);
        pool(3).unwrap().install(|| {
            twins
                .model
                .predict_raw(&table, &mut found, Workers::Pool(&Monitor::default()))
                .unwrap();
        });
        assert_eq!(found, expected);
        Compiled::each_engine(twins.model.trees_in(0..40), |engine| {
            let mut tile = Tile::default();
            for first in (0..n_rows).step_by(engine.tile_rows()) {
                let rows = first..n_rows.min(first + engine.tile_rows());
                engine.for_each_tree(&table, rows.clone(), &mut tile, |at, leaves| {
                    let leaf = |row| twins.plain.trees[at].leaf(|f| plain_table.value(f, row));
                    assert!(rows.clone().map(leaf).eq(leaves.iter().map(|&leaf| leaf as usize)));
                });
            }
        });
    }
}

#[test]
fn sparse_and_extended_tables_predict_as_dense_ones() {
    for (axis, n_rows) in [(Axis::Rows, 1), (Axis::Rows, 900), (Axis::Columns, 900)] {
        let twins = Twins::new(1, 2, 30, n_rows);
        let (model, plain) = (&twins.model, &twins.plain);
        let expected = raw(plain, &twins.plain_table());
        assert_eq!(raw(model, &twins.sparse_table(axis)), expected);
        for base in [twins.table(), twins.sparse_table(axis)] {
            let extended = base.with_derived(model.derived(), INLINE).unwrap();
            assert_eq!(raw(plain, &extended), expected);
            assert!(extended.stored(0).map(|s| s.rows) == base.stored(0).map(|s| s.rows));
            assert!(extended.stored(N_FEATURES).is_none());
        }
        let shap = |table: &Table| explained(model, table, Order::Single);
        assert_eq!(shap(&twins.sparse_table(axis)), shap(&twins.table()));
    }
}

#[test]
fn a_sparse_matrix_holds_the_labels_of_ranks() {
    let (mut twins, order) = (Twins::new(7, 1, 30, 40), [2, 0, 1]);
    let mut schema = Schema::clone(&twins.model.schema);
    for at in [0, 6] {
        schema.features[at].origin = Origin::Ranks(Labels::Integers(order.into()));
        twins.columns[at] = (0..40).map(|row| f64::from(row % 3)).collect();
    }
    let model = &twins.model;
    twins.model = model.rebuilt(schema.into(), model.derived.clone(), model.trees.clone()).unwrap();
    let expected = raw(&twins.model, &twins.table());
    for at in [0, 6] {
        twins.columns[at].iter_mut().for_each(|rank| *rank = order[*rank as usize] as f64);
    }
    assert_eq!(raw(&twins.model, &twins.sparse_table(Axis::Rows)), expected);
}

#[test]
fn stages_match_those_of_the_twin() {
    let twins = Twins::new(2, 1, 6, 70);
    let [found, expected] = [(&twins.model, twins.table()), (&twins.plain, twins.plain_table())]
        .map(|(model, table)| {
            let mut stages = Stages::new(model, &table).unwrap();
            [(); 3].map(|()| {
                let mut raw = [0.0; 70];
                stages.advance(model, &table, 2, INLINE).unwrap();
                stages.predict_raw(&mut raw);
                raw
            })
        });
    assert_eq!(found, expected);
}

/// Each column's shares among the features, in one row.
fn naive_shares(derived: &[Derived], row: &[f64]) -> Columns {
    let equal = |among: &[usize]| {
        Vec::from_iter(
            (0..N_FEATURES).map(|at| f64::from(among.contains(&at)) / among.len() as f64),
        )
    };
    let of_column = |(item, _): (&Derived, usize)| {
        let Derived::Linear(terms, _) = item else { return equal(&item.sources()) };
        let parts = terms
            .iter()
            .map(|&term| naive(&Derived::Linear(vec![term], Background::default()), 0, row));
        let (sum, size) = (parts.clone().sum::<f64>(), parts.clone().map(f64::abs).sum::<f64>());
        let mut shares = vec![0.0; N_FEATURES];
        for (term, part) in terms.iter().zip(parts) {
            let share = (part * sum + part.abs() * size / 8.0) / (sum * sum + size * size / 8.0);
            shares[term.feature] += if size == 0.0 { 1.0 / terms.len() as f64 } else { share };
        }
        shares
    };
    (0..N_FEATURES).map(|at| equal(&[at])).chain(Derived::columns(derived).map(of_column)).collect()
}

#[test]
fn shap_values_are_the_twins_shared_among_the_sources() {
    let mut twins = Twins::new(3, 2, 30, 75);
    [0, 4, 5].into_iter().for_each(|feature| twins.columns[feature][0] = f64::NAN);
    let (model, table, wide) = (&twins.model, twins.table(), twins.plain.n_columns());
    let [singles, pairs] =
        [Order::Single, Order::Pairs].map(|order| explained(model, &table, order));
    let [plain_singles, plain_pairs] = [Order::Single, Order::Pairs]
        .map(|order| explained(&twins.plain, &twins.plain_table(), order));
    let (expected, raw) = (model.expected_values(INLINE).unwrap(), raw(model, &table));
    let linear = N_FEATURES + 5;
    for (row, output) in (0..75).flat_map(|row| [(row, 0), (row, 1)]) {
        let shares = naive_shares(model.derived(), &row_of(&twins.columns, row));
        let single = |a| singles[(row * N_FEATURES + a) * 2 + output];
        let pair = |a, b| pairs[((row * N_FEATURES + a) * N_FEATURES + b) * 2 + output];
        let total = expected[output] + (0..N_FEATURES).map(single).sum::<f64>();
        assert_close(&[total], &[raw[row * 2 + output]]);
        for a in 0..N_FEATURES {
            let shared =
                (0..wide).map(|i| shares[i][a] * plain_singles[(row * wide + i) * 2 + output]);
            let row_sum = (0..N_FEATURES).map(|b| pair(a, b)).sum();
            assert_close(&[shared.sum(), row_sum], &[single(a); 2]);
            for b in 0..N_FEATURES {
                let shared = (0..wide * wide).map(|cell| {
                    let (i, j) = (cell / wide, cell % wide);
                    let other =
                        if (i, j) == (linear, linear) { f64::from(a == b) } else { shares[j][b] };
                    shares[i][a] * other * plain_pairs[(row * wide * wide + cell) * 2 + output]
                });
                assert_close(&[shared.sum()], &[pair(a, b)]);
                assert_eq!(pair(a, b), pair(b, a));
            }
        }
    }
}

/// A stump on each of some columns.
fn stumps(derived: Vec<Derived>, columns: &[u32]) -> Result<Model> {
    let stump = |&column| tree(vec![branch(column, Rule::Below(0.0), 1), leaf(), leaf()]);
    let trees = columns.iter().map(stump).collect();
    Model::with_derived(schema(&LEVELS), derived, Link::Identity, vec![0.0], trees)
}

#[test]
fn a_linear_columns_credit_follows_the_signs_of_its_terms() {
    let terms = vec![term(0, 3.0), term(2, -1.0), term(4, 4.0)];
    let model = stumps(vec![Derived::Linear(terms, Background::default())], &[7]).unwrap();
    let row = vec![1.25, 0.0, 1.25, 0.0, f64::NAN, 0.0, 0.0];
    // The terms are 3, -1 and 0, and the stump is 0.5 above its mean.
    let values = explained(&model, &Table::from_row(model.schema(), row), Order::Single);
    assert_close(&values, &[0.625, 0.0, -0.125, 0.0, 0.0, 0.0, 0.0]);
}

#[test]
fn importances_go_to_the_sources() {
    let linear = Derived::Linear(vec![term(0, 3.0), term(4, -1.0)], Background::default());
    let counts =
        lookup(vec![KeyPart::Levels { feature: 1, n_levels: 5 }], 2, 1, &mut Random::new(0));
    let model =
        stumps(vec![counts, linear, Derived::Ratio(0, 2, Background::default())], &[6, 8, 9, 10])
            .unwrap();
    let expected = [1.25, 1.0, 0.5, 0.0, 0.25, 0.0, 1.0].map(|gain| gain / 4.0);
    assert_close(&model.feature_importances(), &expected);
}

#[test]
fn partial_dependence_is_a_mean_of_the_twins_predictions() {
    let mut twins = Twins::new(4, 1, 30, 90);
    let (columns, tables) =
        (twins.columns.clone(), [twins.table(), twins.sparse_table(Axis::Rows)]);
    let (offsets, exposure) = (&[0.5, -1.0, 0.0].repeat(30)[..], &[1.0, 2.0].repeat(45)[..]);
    let adjustments = Adjustments { offsets: Some(offsets), exposure: Some(exposure) };
    let points = [0.0, 1.0, 2.0, f64::NAN];
    for features in [&[0][..], &[6], &[6, 1], &[2, 5]] {
        let expected = points.map(|point| {
            twins.columns = columns.clone();
            features.iter().for_each(|&feature| twins.columns[feature].fill(point));
            let raw = raw(&twins.plain, &twins.plain_table());
            let response = |row: usize| exposure[row] / (1.0 + (-raw[row] - offsets[row]).exp());
            (0..90).map(response).sum::<f64>() / 90.0
        });
        let hold = |&feature| HeldFeature { feature, values: points.into() };
        let held: Vec<_> = features.iter().map(hold).collect();
        for table in &tables {
            let means = twins.model.partial_dependence(table, &held, adjustments, INLINE).unwrap();
            assert_close(&Vec::from_iter(means.into_iter().skip(1).step_by(2)), &expected);
        }
    }
}

#[test]
fn unused_columns_are_dropped_without_changing_a_score() {
    for seed in 0..20 {
        let twins = Twins::new(seed, 1, 2, 200);
        let (table, is_used) = (twins.table(), twins.model.columns_in_use());
        let expected = raw(&twins.model, &table);
        let pruned = twins.model.without_unused_derived().unwrap();
        let n_used = is_used[N_FEATURES..].iter().filter(|&&is_used| is_used).count();
        assert_eq!(Derived::total_width(pruned.derived()), n_used);
        assert_eq!(raw(&pruned, &table), expected);
    }
}

#[test]
fn widening_treats_added_levels_as_unseen() {
    let twins = Twins::new(5, 1, 60, 600);
    let with_levels = |labels: std::ops::Range<i64>| {
        let mut wider = Schema::clone(twins.model.schema());
        wider.features[1].kind = FeatureKind::Category(Labels::Integers(labels.collect()));
        wider
    };
    let wider = twins.model.widened(&with_levels(-2..5)).unwrap();
    let wider = wider.widened(&with_levels(-3..7)).unwrap();
    let bytes = file::encode(&wider, "", INLINE).unwrap();
    let (mut columns, added) = (twins.columns.clone(), [0.0, 1.0, 2.0, 8.0, 9.0, f64::NAN]);
    for (row, level) in columns[1].iter_mut().enumerate() {
        *level = if level.is_nan() { added[row % 6] } else { *level + 3.0 };
    }
    let table = Table::from_values(wider.schema.clone(), columns);
    for model in [file::decode(&bytes, INLINE).unwrap().0, wider] {
        assert_eq!(raw(&model, &table), raw(&twins.model, &twins.table()));
    }
}

#[test]
fn a_key_survives_its_empty_category_becoming_a_number() {
    let item = lookup(vec![KeyPart::Levels { feature: 0, n_levels: 0 }], 1, 1, &mut Random::new(0));
    let trees = vec![tree(vec![branch(1, Rule::Below(0.0), 1), leaf(), leaf()])];
    let model =
        Model::with_derived(schema(&[Some(0)]), vec![item], Link::Identity, vec![0.0], trees);
    let model = model.unwrap();
    let wider = model.widened(&schema(&[None])).unwrap();
    let score = |model: &Model, x| raw(model, &Table::from_row(model.schema(), vec![x]));
    assert_eq!(score(&wider, 0.0), score(&model, f64::NAN));
}

#[test]
fn the_file_keeps_them_and_damage_never_panics() {
    let model = Twins::new(6, 2, 3, 0).model;
    let bytes = file::encode(&model, "", INLINE).unwrap();
    let (copy, _) = file::decode(&bytes, INLINE).unwrap();
    assert!(copy.derived == model.derived && copy.trees == model.trees);
    file::tests::assert_survives_mutations(&bytes, 15_000);
}

#[test]
fn faulty_items_are_refused() {
    let linear = |term| Derived::Linear(vec![term], Background::default());
    let keyed = |part| lookup(vec![part], 1, 1, &mut Random::new(0));
    let faults = [
        (Derived::Ratio(0, 7, Background::default()), "a feature that the model lacks"),
        (Derived::Product(0, 1, Background::default()), "arithmetic on a category"),
        (Derived::Linear(vec![], Background::default()), "no terms"),
        (linear(term(0, f64::NAN)), "not finite"),
        (linear(Term { low: 3.0, ..term(0, 1.0) }), "out of order"),
        (keyed(KeyPart::Levels { feature: 1, n_levels: 4 }), "does not match"),
        (keyed(KeyPart::Buckets { feature: 1, edges: vec![] }), "does not match"),
        (keyed(KeyPart::Recoded { feature: 1, n_levels: 1, codes: vec![0] }), "does not match"),
    ];
    for (item, fault) in faults {
        let error = stumps(vec![item], &[]).err().unwrap().to_string();
        assert!(error.contains(fault), "'{error}' does not say '{fault}'");
    }
    assert!(stumps(vec![Derived::Ratio(0, 2, Background::default())], &[8]).is_err());
}

#[test]
fn export_names_a_derived_column_in_use() {
    let derived = || {
        vec![
            Derived::Product(0, 2, Background::default()),
            Derived::Ratio(4, 5, Background::default()),
        ]
    };
    let model = stumps(derived(), &[0, 8]).unwrap();
    let export = |model: &Model| {
        export::to_xgboost(model, &Default::default(), export::Encoding::Json, false)
    };
    let error = export(&model).unwrap_err().to_string();
    assert!(error.contains("'x4 / x5'") && error.contains("derived_columns=[]"), "{error}");
    assert!(!export::Ensemble::of(&model).tree_roots.is_empty());
}
