use std::ops::Range;
use std::sync::Arc;

use proptest::prelude::*;

use super::*;
use crate::data::binning::testing::widened;
use crate::data::disk::shards::tests::{finish, read_all};
use crate::data::{
    Binning, BlockOutcomes, Codes, Destination, Feature, FeatureKind, Labels, Schema, Shards,
    Targets,
};
use crate::runtime::random::Key;
use crate::runtime::{Monitor, Peers, among_peers, pool};
use crate::testing::seeded;

const N_SHAPES: usize = 11;
const CLASS_FACTORS: [f64; 3] = [0.3, 0.0, 7.0];
/// The final code of each provisional one.
const CLASS_CODES: [u16; 3] = [2, 0, 1];

/// A feature of each shape that binning or spooling treats apart.
fn value(shape: usize, row: usize, n_rows: usize, draw: f64) -> f64 {
    match shape % N_SHAPES {
        0 => draw - 0.5,
        1 => f64::from(draw as f32),
        2 => (draw * 5.0).floor(),
        3 if row < n_rows / 2 || draw < 0.1 => f64::NAN,
        // Exactly 256 values, so that a missing one takes the codes beyond a byte.
        4 if row == n_rows / 3 => f64::NAN,
        4 => (draw * 256.0).floor(),
        // So thin that a large table needs an exact pass.
        5 if draw > 0.0018 => 0.0,
        6 if row + 5 < n_rows => (draw * 100.0).floor(),
        7 => f64::NAN,
        8 | 9 if draw < 0.05 || row < n_rows / 4 => f64::NAN,
        8 => (draw * 7.0).floor() - (row * 3 / n_rows) as f64,
        9 => (draw.powi(9) * 3000.0).floor(),
        10 => row as f64,
        _ => draw,
    }
}

fn table(kinds_and_values: Vec<(FeatureKind, Vec<f64>)>) -> Table {
    let (kinds, columns): (Vec<_>, Vec<_>) = kinds_and_values.into_iter().unzip();
    let feature = |(at, kind)| Feature::new(format!("f{at}"), kind);
    let features = kinds.into_iter().enumerate().map(feature).collect();
    Table::from_values(Arc::new(Schema::new(features, true)), columns)
}

/// A category of the labels that are present. With none, it has the type that a reader guesses.
fn category(values: &[f64], as_text: bool) -> (FeatureKind, Vec<f64>) {
    let text = |value: f64| format!("level {value}");
    let mut present: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
    present.sort_by(f64::total_cmp);
    present.dedup();
    if as_text {
        present.sort_by_cached_key(|&value| text(value));
    }
    let codes: hashbrown::HashMap<_, _> = present.iter().map(|v| v.to_bits()).zip(0..).collect();
    let code =
        |value: &f64| codes.get(&value.to_bits()).map_or(f64::NAN, |&code: &u32| code.into());
    let kind = match as_text {
        _ if present.is_empty() => FeatureKind::Number,
        true => FeatureKind::Category(Labels::Text(present.iter().map(|&v| text(v)).collect())),
        false => {
            FeatureKind::Category(Labels::Integers(present.iter().map(|&v| v as i64).collect()))
        }
    };
    (kind, values.iter().map(code).collect())
}

#[derive(Clone, Debug)]
struct Case {
    seed: u64,
    n_rows: usize,
    n_features: usize,
    max_bin: usize,
    n_peers: usize,
    n_runs: usize,
    batch_rows: usize,
    memory_bytes: usize,
    /// None, whole, or spread over many octaves.
    weighting: u8,
    /// Two numeric targets with offsets, classes, or weighted classes.
    task: u8,
}

impl Case {
    fn draws(&self, family: usize, rows: Range<usize>) -> impl Iterator<Item = f64> {
        let key = Key::new(self.seed).child(family as u64);
        rows.map(move |row| key.uniform(row as u64))
    }

    /// As it would be learned from these rows alone.
    fn table(&self, rows: Range<usize>) -> Table {
        let column = |at: usize| {
            let draws = rows.clone().zip(self.draws(at, rows.clone()));
            let values: Vec<_> =
                draws.map(|(row, draw)| value(at, row, self.n_rows, draw)).collect();
            match at % N_SHAPES {
                8 => category(&values, false),
                9 => category(&values, true),
                _ => (FeatureKind::Number, values),
            }
        };
        table((0..self.n_features).map(column).collect())
    }

    /// Before the classes are renumbered and weighed.
    fn given(&self, rows: Range<usize>) -> BlockOutcomes {
        let draws = |family: usize| self.draws(1000 + family, rows.clone());
        let (values, classes) = match self.task {
            0 => (draws(0).chain(draws(1).map(f64::round)).collect(), vec![]),
            _ => (vec![], draws(0).map(|draw| (draw * 3.0) as u16).collect()),
        };
        let weights = match self.weighting {
            0 => None,
            1 => Some(draws(2).map(|draw| (draw * 4.0).floor()).collect()),
            _ => Some(draws(2).map(|draw| 1.0 / (draw + 1e-6).powi(2)).collect()),
        };
        let offsets = (self.task == 0).then(|| draws(3).chain(draws(4)).collect());
        BlockOutcomes { values, classes, weights, offsets }
    }

    fn expected(&self, rows: Range<usize>) -> BlockOutcomes {
        let mut outcomes = self.given(rows);
        if self.task > 0 {
            let classes = &mut outcomes.classes;
            classes.iter_mut().for_each(|class| *class = CLASS_CODES[usize::from(*class)]);
            if self.task == 2 {
                let weights = outcomes.weights.get_or_insert(vec![1.0; classes.len()]);
                for (weight, &class) in weights.iter_mut().zip(&*classes) {
                    *weight *= CLASS_FACTORS[usize::from(class)];
                }
            }
        }
        outcomes
    }

    /// Runs are dealt at random, and pushed last first.
    fn spool(&self, rank: usize) -> Spool {
        let key = Key::new(self.seed).child(u64::MAX);
        let mut cuts: Vec<_> =
            (1..self.n_runs as u64).map(|at| key.below(at, self.n_rows)).collect();
        cuts.extend([0, self.n_rows]);
        cuts.sort_unstable();
        let mut spool = Spool::new(Vec::new(), self.memory_bytes);
        let is_own = |&run: &usize| key.child(0).below(run as u64, self.n_peers) == rank;
        for run in (0..self.n_runs).rev().filter(is_own) {
            spool.start_run(run as u64).unwrap();
            for rows in spans(cuts[run]..cuts[run + 1], self.batch_rows) {
                let (table, outcomes) = (&self.table(rows.clone()), self.given(rows));
                let (targets, weights) =
                    (outcomes.targets(table.n_rows()), outcomes.weights.as_deref());
                let offsets = outcomes.offsets(table.n_rows());
                let batch = Batch { table, targets, weights, offsets };
                spool.push(batch, Workers::Pool(&Monitor::default())).unwrap();
            }
        }
        spool
    }

    fn check(&self) {
        let all = among_peers(self.n_peers, |rank, peers| {
            let finishing = Finishing {
                max_bin: self.max_bin,
                class_codes: (self.task > 0).then_some(&CLASS_CODES),
                class_factors: (self.task == 2).then_some(&CLASS_FACTORS),
                destination: match (self.seed as usize + rank) % 2 {
                    0 => Destination::Memory,
                    _ => Destination::Temporary(vec![std::env::temp_dir(); 2]),
                },
                ..Finishing::default()
            };
            let finish = || self.spool(rank).finish(finishing, peers, &Monitor::default());
            pool(1 + (rank + self.n_runs) % 3).unwrap().install(finish).unwrap()
        });

        let (whole, monitor) = (self.table(0..self.n_rows), &Monitor::default());
        let weights = self.expected(0..self.n_rows).weights;
        let (binning, columns) = pool(2).unwrap().install(|| {
            let binning = Binning::fit(&whole, weights.as_deref(), self.max_bin, monitor).unwrap();
            (binning.clone(), binning.encode(&whole, monitor).unwrap())
        });
        let n_codes = binning.features.iter().zip(&columns);
        let n_codes: Vec<_> =
            n_codes.map(|(b, c)| b.n_bins() + usize::from(c.has_missing)).collect();
        let codes: Vec<_> = columns.iter().map(|c| widened(&c.codes, self.n_rows)).collect();

        let mut times_seen = vec![0; self.n_rows];
        for shards in all {
            assert_eq!(shards.schema(), whole.schema());
            assert_eq!((shards.binning(), shards.n_codes()), (&binning, &n_codes[..]));
            for (span, (found, outcomes)) in shards.spans().iter().zip(read_all(&shards).unwrap()) {
                let rows = span.first_row as usize..span.first_row as usize + span.n_rows;
                for (at, column) in found.iter().enumerate() {
                    assert_eq!(matches!(column.codes, Codes::Byte(_)), n_codes[at] <= 256);
                    assert_eq!(column.has_missing, columns[at].has_missing);
                    assert!(widened(&column.codes, span.n_rows) == codes[at][rows.clone()]);
                }
                assert!(outcomes == self.expected(rows.clone()));
                times_seen[rows].iter_mut().for_each(|times| *times += 1);
            }
        }
        assert!(times_seen.iter().all(|&times| times == 1));
    }
}

prop_compose! {
    fn small_cases()(
        seed in 0..1000u64,
        (n_rows, batch_rows) in prop_oneof![(1..60usize, 1..4usize), (1..6000usize, 100..7000usize)],
        n_features in N_SHAPES..40,
        max_bin in proptest::sample::select(vec![2, 16, 255, 256, 257, 1000]),
        (n_peers, n_runs) in (1..6usize, 1..7usize),
        memory_bytes in proptest::sample::select(vec![0, 50_000, usize::MAX]),
        (weighting, task) in (0..3u8, 0..3u8),
    ) -> Case {
        Case {
            seed, n_rows, n_features, max_bin, n_peers, n_runs, batch_rows, memory_bytes, weighting,
            task,
        }
    }
}

proptest! {
    #![proptest_config(seeded(80))]

    #[test]
    fn shards_hold_what_binning_the_whole_table_gives(case in small_cases()) {
        case.check();
    }
}

const LARGE: Case = Case {
    seed: 0,
    n_rows: 300_000,
    n_features: N_SHAPES,
    max_bin: 512,
    n_peers: 1,
    n_runs: 1,
    batch_rows: 300_000,
    memory_bytes: 6 << 20,
    weighting: 0,
    task: 1,
};

#[test]
fn sampling_and_the_exact_pass_agree_with_the_whole_table() {
    LARGE.check();
    Case { n_peers: 3, n_runs: 7, batch_rows: 50_001, ..LARGE }.check();
    Case { seed: 1, n_peers: 2, n_runs: 4, weighting: 2, task: 2, ..LARGE }.check();
}

#[test]
fn a_wide_table_has_short_blocks() {
    Case { n_rows: 4500, n_features: 600, max_bin: 16, batch_rows: 3000, ..LARGE }.check();
    let layout = OutcomeLayout { has_classes: true, n_targets: 1, has_weights: true, n_offsets: 0 };
    assert_eq!([1, 28, 600, 1 << 20].map(|n| layout.block_rows(n)), [1 << 17, 1 << 17, 4096, 4096]);
}

fn spool_of(tables: &[Table]) -> Result<Spool> {
    let mut spool = Spool::new(Vec::new(), 0);
    for table in tables {
        let zeros = vec![0.0; table.n_rows()];
        let targets = Targets::numbers(&zeros);
        spool.push(Batch { table, targets, weights: None, offsets: None }, Workers::Inline)?;
    }
    Ok(spool)
}

fn column(kind: FeatureKind, values: &[f64]) -> Table {
    table(vec![(kind, values.to_vec())])
}

fn text(values: &[f64]) -> Table {
    table(vec![category(values, true)])
}

/// What each peer makes of its one table, as a run of the same key if `is_clash`.
fn across_peers(tables: &[Table], is_clash: bool) -> Vec<Result<Shards>> {
    among_peers(tables.len(), |rank, peers: Peers<'_>| {
        let mut spool = spool_of(&tables[rank..=rank])?;
        spool.run = if is_clash { 0 } else { rank as u64 };
        let finishing = Finishing { max_bin: 256, ..Finishing::default() };
        pool(1)?.install(|| spool.finish(finishing, peers, &Monitor::default()))
    })
}

fn message<T>(result: Result<T>) -> String {
    result.err().expect("an error").to_string()
}

#[test]
fn the_type_of_a_column_with_no_values_gives_way() {
    let empty = |kind| column(kind, &[f64::NAN]);
    let no_text = || empty(FeatureKind::Category(Labels::Text(Vec::new())));
    let cases = [
        ([no_text(), column(FeatureKind::Number, &[1.0]), no_text()], "numeric"),
        ([empty(FeatureKind::Datetime), text(&[1.0]), empty(FeatureKind::Number)], "text"),
        ([empty(FeatureKind::Number), no_text(), column(FeatureKind::Number, &[])], "text"),
    ];
    for (tables, expected) in cases {
        let alone = finish(spool_of(&tables).unwrap(), Finishing::default());
        for shards in across_peers(&tables, false).into_iter().chain([alone]) {
            assert_eq!(shards.unwrap().schema().features[0].kind.name(), expected);
        }
    }
}

#[test]
fn batches_that_disagree_are_refused_by_every_peer() {
    let number = || column(FeatureKind::Number, &[1.0]);
    let two = table(vec![(FeatureKind::Number, vec![1.0]); 2]);
    let cases = [
        ([number(), number(), text(&[1.0])], "column 'f0' is"),
        ([number(), Table::from_numbers(vec![vec![1.0]]), number()], "'x0'"),
        ([two, number(), number()], " columns and "),
    ];
    for (tables, expected) in cases {
        assert!(message(spool_of(&tables)).contains(expected));
        across_peers(&tables, false)
            .into_iter()
            .for_each(|r| assert!(message(r).contains(expected)));
    }
    for result in across_peers(&[number(), number()], true) {
        assert_eq!(message(result), "partition 0 is given twice");
    }
}

#[test]
fn answers_and_runs_are_checked() {
    let table = &column(FeatureKind::Number, &[1.0, 2.0]);
    let plain = Batch { table, targets: Targets::Classes(&[0, 1]), weights: None, offsets: None };
    let spool = |batches: &[Batch<'_>]| {
        let mut spool = Spool::new(Vec::new(), 1000);
        for (run, &batch) in (0..).zip(batches) {
            spool.start_run(run)?;
            spool.push(batch, Workers::Inline)?;
        }
        Result::Ok(spool)
    };
    let weighted = |weights| Batch { weights: Some(weights), ..plain };
    assert_eq!(message(spool(&[weighted(&[1.0])])), "a batch has 2 rows, but 1 weights");
    assert!(message(spool(&[plain, weighted(&[1.0; 2])])).contains("columns of weights"));
    assert!(message(spool(&[plain]).unwrap().start_run(0)).contains("given twice"));

    let refusal = |batches: &[Batch<'_>], how| message(finish(spool(batches).unwrap(), how));
    let usual = Finishing::default;
    assert!(refusal(&[], usual()).contains("no rows"));
    let codes = Finishing { class_codes: Some(&[0]), ..usual() };
    assert!(refusal(&[plain], codes).contains("no final code"));
    let factors = |factors| Finishing { class_factors: Some(factors), ..usual() };
    assert!(refusal(&[plain], factors(&[1.0])).contains("each class needs a weight"));
    assert!(refusal(&[weighted(&[1e300; 2])], factors(&[1e300; 2])).contains("infinite"));
}

#[test]
fn an_evaluation_set_takes_the_schema_and_the_bins_of_its_reference() {
    let numbers = |values: &[f64]| (FeatureKind::Number, values.to_vec());
    let training = [5.0, 7.0, 9.0];
    let columns = vec![category(&training, true), category(&training, false), numbers(&training)];
    let reference = finish(spool_of(&[table(columns)]).unwrap(), Finishing::default()).unwrap();
    let conform = |columns| {
        let finishing = Finishing { reference: Some(&reference), ..Finishing::default() };
        finish(spool_of(&[table(columns)])?, finishing)
    };

    let new = [9.0, 1.0, f64::NAN, 7.0];
    let (text, integers) = (category(&new, true), category(&new, false));
    for (second, third) in [(integers.clone(), numbers(&new)), (numbers(&new), integers)] {
        let shards = conform(vec![text.clone(), second, third]).unwrap();
        assert!(shards.has_bins_of(&reference));
        assert_eq!(shards.n_codes(), [4, 4, 4]);
        let (columns, _) = read_all(&shards).unwrap().remove(0);
        let codes: Vec<_> = columns.iter().map(|column| widened(&column.codes, 4)).collect();
        assert_eq!(codes, [[2, 3, 3, 1], [2, 3, 3, 1], [2, 0, 3, 1]]);
    }
    assert!(conform(vec![(FeatureKind::Datetime, vec![f64::NAN]); 3]).is_ok());
    assert!(message(conform(vec![numbers(&new); 3])).contains("'f0' was text in training"));
    assert!(message(conform(vec![text])).contains("1 columns and the training set has 3"));
}
