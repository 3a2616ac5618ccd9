//! Both finders against a naive twin, which works out every split's impurity from floats.

use std::sync::Arc;

use super::*;
use crate::data::{Feature, FeatureKind, Labels, RankTable, Schema, Table, Targets};
use crate::runtime::random::Key;
use crate::runtime::{Monitor, pool};

const LEVELS: usize = 6;

struct Case {
    impurity: Impurity,
    n_classes: usize,
    /// The last is a category.
    columns: Vec<Vec<f64>>,
    values: Vec<f64>,
    classes: Vec<u16>,
    weights: Vec<f64>,
    exposure: Vec<f64>,
}

impl Case {
    fn new(impurity: Impurity, n_classes: usize, n_rows: u64, key: Key) -> Self {
        let draws = |index: u64| (0..n_rows).map(move |row| key.child(index).uniform(row));
        let with_gaps = |draw: f64, levels: usize| {
            if draw < 0.2 { f64::NAN } else { ((draw - 0.2) / 0.8 * levels as f64).floor() }
        };
        let columns: Vec<Vec<f64>> = vec![
            draws(0).map(|draw| (draw * 20.0).exp()).collect(),
            draws(1).map(|draw| with_gaps(draw, 9)).collect(),
            draws(2).map(|draw| (draw * 2.0).floor()).collect(),
            draws(3).map(|draw| with_gaps(draw, LEVELS)).collect(),
        ];
        let signal = draws(0).zip(draws(1)).zip(draws(3)).zip(draws(4));
        let values: Vec<f64> = signal
            .map(|(((a, b), c), noise)| (2.0 * a + b + (9.0 * c).sin().abs() + 2.0 * noise).floor())
            .collect();
        let classes =
            values.iter().map(|&value| (value as usize % n_classes.max(1)) as u16).collect();
        let weights = draws(5).map(|draw| if draw < 0.1 { 0.0 } else { draw }).collect();
        Self {
            impurity,
            n_classes,
            columns,
            values,
            classes,
            weights,
            exposure: draws(6).map(|draw| 0.1 + draw).collect(),
        }
    }

    /// Leaves numbers in one row of 25: of both signs or missing among zeros, or among gaps.
    fn thinned(mut self, key: Key) -> Self {
        for (index, column) in self.columns[..3].iter_mut().enumerate() {
            for (row, value) in column.iter_mut().enumerate() {
                *value = match (index, key.child(index as u64).uniform(row as u64)) {
                    (1, 0.04..) => f64::NAN,
                    (_, 0.04..) => 0.0,
                    (0, ..0.01) => f64::NAN,
                    (0, ..0.03) => -*value,
                    _ => *value,
                };
            }
        }
        self
    }

    fn table(&self) -> Table {
        let kind = |index| {
            if index == 3 {
                FeatureKind::Category(Labels::Integers((0..LEVELS as i64).collect()))
            } else {
                FeatureKind::Number
            }
        };
        let features = (0..4).map(|index| Feature::new(index.to_string(), kind(index))).collect();
        Table::from_values(Arc::new(Schema::new(features, true)), self.columns.clone())
    }

    fn outcomes(&self) -> Outcomes<'_> {
        Outcomes {
            impurity: self.impurity,
            targets: if self.n_classes > 0 {
                Targets::Classes(&self.classes)
            } else {
                Targets::numbers(&self.values)
            },
            n_classes: self.n_classes,
            weights: Some(&self.weights),
            exposure: (self.impurity == Impurity::Poisson).then_some(&self.exposure),
        }
    }

    /// Weight times impurity.
    fn risk(&self, rows: &[usize]) -> f64 {
        let sum = |term: &dyn Fn(usize) -> f64| {
            rows.iter().map(|&row| self.weights[row] * term(row)).sum::<f64>()
        };
        let (weight, y) = (sum(&|_| 1.0), &self.values);
        let shares = (0..self.n_classes)
            .map(|class| sum(&|row| f64::from(usize::from(self.classes[row]) == class)) / weight);
        match self.impurity {
            Impurity::Gini => weight * (1.0 - shares.map(|share| share * share).sum::<f64>()),
            Impurity::Entropy => {
                -weight
                    * shares
                        .filter(|&share| share > 0.0)
                        .map(|share| share * share.log2())
                        .sum::<f64>()
            }
            Impurity::Error => weight * (1.0 - shares.fold(0.0, f64::max)),
            Impurity::SquaredError => {
                let mean = sum(&|row| y[row]) / weight;
                sum(&|row| (y[row] - mean).powi(2))
            }
            Impurity::Poisson => {
                let rate = sum(&|row| y[row]) / sum(&|row| self.exposure[row]);
                2.0 * sum(&|row| {
                    if y[row] > 0.0 {
                        y[row] * (y[row] / rate / self.exposure[row]).ln()
                    } else {
                        0.0
                    }
                })
            }
        }
    }

    fn gain(&self, rows: &[usize], min_leaf: usize, goes_left: impl Fn(usize) -> bool) -> f64 {
        let (left, right): (Vec<usize>, Vec<usize>) = rows.iter().partition(|&&row| goes_left(row));
        if left.len().min(right.len()) < min_leaf {
            -1.0
        } else {
            self.risk(rows) - self.risk(&left) - self.risk(&right)
        }
    }

    fn best_threshold(&self, rows: &[usize], min_leaf: usize) -> f64 {
        let mut best = -1f64;
        for column in &self.columns[..3] {
            for threshold in rows.iter().map(|&row| column[row]).chain([f64::INFINITY]) {
                best = best.max(self.gain(rows, min_leaf, |row| column[row] < threshold));
                best =
                    best.max(self.gain(rows, min_leaf, |row| {
                        column[row] < threshold || column[row].is_nan()
                    }));
            }
        }
        best
    }

    fn best_subset(&self, rows: &[usize]) -> f64 {
        let level = |row: usize| self.columns[3][row].min(LEVELS as f64) as usize;
        (1..1 << LEVELS)
            .map(|subset| self.gain(rows, 1, |row| subset >> level(row) & 1 == 1))
            .fold(-1.0, f64::max)
    }

    /// Checks each node's facts, and that a node of up to `exact_rows` has the best split. Returns
    /// the gains of all splits, as a share of the best there were.
    fn check(&self, grown: &Grown, limits: Limits<'_>, exact_rows: usize) -> f64 {
        let (mut gained, mut possible) = (0.0, 0.0);
        let mut open = vec![(
            0,
            0,
            (0..self.values.len()).filter(|&row| self.weights[row] > 0.0).collect::<Vec<_>>(),
        )];
        while let Some((id, depth, rows)) = open.pop() {
            let node = &grown.tree.nodes[id];
            assert_eq!(node.rows, rows.len() as u64);
            assert!(
                self.impurity == Impurity::Poisson
                    || (node.cover * node.impurity - self.risk(&rows)).abs() < 1e-9
            );
            // A limit on leaf size can rule out the cuts of the order that holds the best subset.
            let subset = if limits.min_leaf_rows == 1 { self.best_subset(&rows) } else { -1.0 };
            let best = self.best_threshold(&rows, limits.min_leaf_rows).max(subset);
            let Some(split) = &node.split else {
                assert!(depth == limits.max_depth || best < 1e-9, "a leaf could gain {best}");
                assert!(rows.iter().all(|&row| grown.leaves[row] == id as u32));
                continue;
            };
            let goes_left = |row: usize| split.goes_left(self.columns[split.feature as usize][row]);
            let gain = self.gain(&rows, limits.min_leaf_rows, goes_left);
            assert!(
                (gain - split.gain).abs() < 1e-9,
                "{:?} gains {gain}, not {}",
                self.impurity,
                split.gain
            );
            assert!(
                gain > best - 1e-9 || rows.len() > exact_rows,
                "{:?} gains {gain} of {best}",
                self.impurity
            );
            (gained, possible) = (gained + gain, possible + best);
            let (left, right) = rows.iter().partition(|&&row| goes_left(row));
            open.extend([
                (split.left as usize, depth + 1, left),
                (split.left as usize + 1, depth + 1, right),
            ]);
        }
        gained / possible
    }
}

fn cases(n_rows: u64) -> impl Iterator<Item = Case> {
    let of_classes = [Impurity::Gini, Impurity::Entropy, Impurity::Error]
        .into_iter()
        .flat_map(|impurity| [(impurity, 2), (impurity, 4)]);
    let kinds = of_classes.chain([(Impurity::SquaredError, 0), (Impurity::Poisson, 0)]);
    kinds.zip(0..).map(move |((impurity, n_classes), seed)| {
        Case::new(impurity, n_classes, n_rows, Key::new(seed))
    })
}

#[test]
fn each_split_is_the_best_there_is() {
    let monitor = &Monitor::default();
    for (case, min_leaf_rows) in
        cases(700).map(|case| (case, 1)).chain(cases(300).map(|case| (case, 9)))
    {
        let (table, limits) =
            (case.table(), Limits { max_depth: 6, min_leaf_rows, ..Limits::NONE });
        let sorted = SortedColumns::new(&table, monitor).unwrap();
        case.check(&sorted.grow(case.outcomes(), limits, monitor).unwrap(), limits, usize::MAX);
        if case.impurity != Impurity::Error {
            let ranked = RankTable::new(&table, monitor).unwrap();
            let grown =
                grow_random(&ranked, case.outcomes(), limits, 4, Key::new(0), monitor).unwrap();
            let share = case.check(&grown, limits, 48);
            assert!(share > 0.95, "{:?} gains {share} of the best", case.impurity);
        }
    }
}

#[test]
fn each_split_of_a_sparse_column_is_the_best_there_is() {
    let monitor = &Monitor::default();
    for (case, min_leaf_rows) in
        cases(600).map(|case| (case, 1)).chain(cases(600).map(|case| (case, 4)))
    {
        let case = case.thinned(Key::new(5));
        let (table, limits) =
            (case.table(), Limits { max_depth: 9, min_leaf_rows, ..Limits::NONE });
        let sorted = SortedColumns::new(&table, monitor).unwrap();
        case.check(&sorted.grow(case.outcomes(), limits, monitor).unwrap(), limits, usize::MAX);
        let ranked = RankTable::new(&table, monitor).unwrap();
        assert_eq!(ranked.by_column.sparse.columns.len(), 3);
        let grown = grow_random(&ranked, case.outcomes(), limits, 4, Key::new(0), monitor).unwrap();
        case.check(&grown, limits, usize::MAX);
    }
}

#[test]
fn columns_held_as_sparse_give_the_tree_of_dense_ones() {
    let monitor = &Monitor::default();
    for case in cases(12_000).chain(cases(3000).map(|case| case.thinned(Key::new(1)))) {
        let limits = Limits { max_depth: 8, min_leaf_rows: 3, ..Limits::NONE };
        let [dense, sparse] = [usize::MAX, 1].map(|sparsity| {
            let sorted = SortedColumns::with_sparsity(&case.table(), sparsity, monitor).unwrap();
            let mut tree = sorted.grow(case.outcomes(), limits, monitor).unwrap().tree;
            // With many classes, a gain's last digits depend on where its sweep began.
            for split in tree.nodes.iter_mut().flat_map(|node| &mut node.split) {
                split.gain *= f64::from(case.n_classes <= 2);
            }
            tree
        });
        assert!(dense == sparse, "{:?} of {} classes", case.impurity, case.n_classes);
    }
}

#[test]
fn every_live_feature_is_drawn_once_and_as_early_as_any_other() {
    // Feature f has entries in the rows that are f modulo 40. The last is dense.
    let entries = |feature| (0..400).map(|row| f64::from(row % 40 == feature)).collect();
    let columns = (0..40).map(entries).chain([(0..400).map(f64::from).collect()]).collect();
    let ranked = RankTable::new(&Table::from_numbers(columns), &Monitor::default()).unwrap();
    let (mut sampler, mut out) = (feature_sampler::FeatureSampler::new(&ranked, 400), Vec::new());
    let rows: Vec<u32> = (0..400).filter(|row| row % 40 < 4).collect();
    let mut firsts = [0; 41];
    for seed in 0..5000 {
        sampler.start(rows.len());
        let mut live = Vec::new();
        while let Some(feature) = sampler.draw(Key::new(seed)) {
            if let Some(column) = ranked.by_column.sparse.columns.get(feature) {
                sampler.gather(column, &rows, &mut out);
                assert_eq!(out.len(), if feature < 4 { 10 } else { 0 });
            }
            live.extend((feature < 4 || feature == 40).then_some(feature));
        }
        firsts[live[0]] += 1;
        live.sort_unstable();
        assert_eq!(live, [0, 1, 2, 3, 40]);
    }
    assert!([0, 1, 2, 3, 40].iter().all(|&at| (900..1100).contains(&firsts[at])), "{firsts:?}");
}

#[test]
fn threads_and_reuse_change_nothing() {
    let monitor = &Monitor::default();
    for case in cases(20_000) {
        let sorted = SortedColumns::new(&case.table(), monitor).unwrap();
        let limits = Limits { max_depth: 8, ..Limits::NONE };
        let on = |threads| {
            pool(threads)
                .unwrap()
                .install(|| sorted.grow(case.outcomes(), limits, monitor).unwrap().tree)
        };
        assert!(on(1) == on(3));
    }
}

#[test]
fn a_small_node_is_split_as_if_its_rows_were_sorted() {
    let monitor = &Monitor::default();
    for (mut case, min_leaf_rows) in (8..=48).flat_map(cases).zip([1, 1, 3].into_iter().cycle()) {
        // One column of ties is left, so that the finders cannot differ in the feature they try first.
        case.columns[0].iter_mut().for_each(|value| *value = value.ln().floor());
        case.columns[1..].iter_mut().for_each(|column| column.fill(1.0));
        let (table, limits) = (case.table(), Limits { min_leaf_rows, ..Limits::NONE });
        let sorted = SortedColumns::new(&table, monitor).unwrap();
        let ranked = RankTable::new(&table, monitor).unwrap();
        let random = grow_random(&ranked, case.outcomes(), limits, 4, Key::new(0), monitor);
        assert!(
            random.unwrap().tree == sorted.grow(case.outcomes(), limits, monitor).unwrap().tree
        );
    }
}

#[test]
fn a_leaf_limit_takes_the_best_split_first() {
    let (monitor, case) =
        (&Monitor::default(), Case::new(Impurity::SquaredError, 0, 500, Key::new(0)));
    let sorted = SortedColumns::new(&case.table(), monitor).unwrap();
    let grow = |max_leaves| {
        sorted.grow(case.outcomes(), Limits { max_leaves, ..Limits::NONE }, monitor).unwrap().tree
    };
    let whole = grow(None);
    let (mut open, mut expected) = (vec![0], 0.0);
    for n_leaves in 1..20 {
        let tree = grow(Some(n_leaves));
        assert_eq!(tree.nodes.len(), 2 * n_leaves - 1);
        assert!(
            (tree.nodes.iter().flat_map(|node| &node.split).map(|split| split.gain).sum::<f64>()
                - expected)
                .abs()
                < 1e-9
        );
        let gain = |node: &usize| whole.nodes[*node].split.as_ref().map_or(0.0, |split| split.gain);
        open.sort_by(|a, b| gain(a).total_cmp(&gain(b)));
        let split = whole.nodes[open.pop().unwrap()].split.as_ref().unwrap();
        expected += split.gain;
        open.extend([split.left as usize, split.left as usize + 1]);
    }
}

#[test]
fn a_step_in_a_large_node_is_found_exactly() {
    let monitor = &Monitor::default();
    let x: Vec<f64> = (0..50_000).map(|row| f64::from(row * 7919 % 50_000)).collect();
    let y: Vec<f64> = x.iter().map(|&x| f64::from(x > 31_415.0)).collect();
    let ranked = RankTable::new(&Table::from_numbers(vec![x]), monitor).unwrap();
    let outcomes = Outcomes {
        impurity: Impurity::SquaredError,
        targets: Targets::numbers(&y),
        n_classes: 0,
        weights: None,
        exposure: None,
    };
    let tree = grow_random(&ranked, outcomes, Limits::NONE, 1, Key::new(0), monitor).unwrap().tree;
    assert_eq!(tree.nodes.len(), 3);
    assert_eq!(tree.nodes[0].split.as_ref().unwrap().rule, crate::tree::Rule::Below(31_415.5));
}
