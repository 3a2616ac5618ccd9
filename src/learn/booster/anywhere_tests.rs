//! The same rows give the same trees in a table, in shards at any memory limit, and among peers.

use serde_json::json;

use super::settings::{GrowPolicy, MultiStrategy, SamplingMethod, TreeMethod};
use super::tests::{fit, objective, problem, settings};
use super::*;
use crate::data::{Batch, Finishing, Shards, Spool, Table, Targets};
use crate::loss::{Curve, Measure, Metric};
use crate::runtime::random::Key;
use crate::runtime::{Workers, among_peers, pool};
use crate::tree::Tree;

const N_ROWS: usize = 3000;
const RUN_ROWS: usize = 700;

struct Case {
    settings: Settings,
    columns: Vec<Vec<f64>>,
    values: Vec<f64>,
    classes: Vec<u16>,
    weights: Option<Vec<f64>>,
    offsets: Option<Vec<f64>>,
}

type Outcome = (Vec<f64>, Vec<Tree>, Vec<Vec<Vec<f64>>>);

fn outcome((model, progress): (Model, Progress)) -> Outcome {
    (model.base_scores().to_vec(), model.trees().to_vec(), progress.metrics)
}

impl Case {
    /// The rows are their own evaluation set.
    fn in_memory(&self) -> Outcome {
        let table = Table::from_numbers(self.columns.clone());
        let targets = match self.settings.n_classes {
            0 => Targets::numbers(&self.values),
            _ => Targets::Classes(&self.classes),
        };
        let rows = Examples::new(&table, targets, self.weights.as_deref());
        let rows = Examples { offsets: self.offsets.as_deref().map(Into::into), ..rows };
        outcome(pool(2).unwrap().install(|| fit(&self.settings, rows, &[rows])))
    }

    fn shards(&self, is_own: impl Fn(usize) -> bool, peers: Peers<'_>) -> Shards {
        let mut spool = Spool::new(Vec::new(), usize::MAX);
        for run in (0..N_ROWS.div_ceil(RUN_ROWS)).filter(|&run| is_own(run)) {
            let rows = run * RUN_ROWS..N_ROWS.min((run + 1) * RUN_ROWS);
            let columns = self.columns.iter().map(|column| column[rows.clone()].to_vec());
            let batch = Batch {
                table: &Table::from_numbers(columns.collect()),
                targets: match self.settings.n_classes {
                    0 => Targets::numbers(&self.values[rows.clone()]),
                    _ => Targets::Classes(&self.classes[rows.clone()]),
                },
                weights: self.weights.as_ref().map(|weights| &weights[rows.clone()]),
                offsets: self.offsets.as_ref().map(|offsets| offsets[rows.clone()].into()),
            };
            spool.start_run(run as u64).unwrap();
            spool.push(batch, Workers::Inline).unwrap();
        }
        let finishing = Finishing { max_bin: self.settings.stored_bins(), ..Finishing::default() };
        spool.finish(finishing, peers, &Monitor::default()).unwrap()
    }

    fn in_shards(
        &self,
        shards: &Shards,
        start: Option<Start<'_>>,
        n_estimators: usize,
        memory_limit: usize,
        peers: Peers<'_>,
    ) -> (Model, Progress) {
        let resources = Resources { memory_limit, spill_directory: &std::env::temp_dir(), peers };
        let (settings, sets) =
            (Settings { n_estimators, ..self.settings.clone() }, [RowSource::Shards(shards); 2]);
        fit_from(start, &settings, &sets, resources, None, &Monitor::default()).unwrap()
    }

    /// Each peer's fit that stops after a round and goes on, under its two memory `limits`. Only
    /// the first two peers have rows.
    fn resumed(&self, n_peers: usize, limits: fn(usize) -> [usize; 2]) -> Vec<Outcome> {
        among_peers(n_peers, |rank, peers| {
            pool(1).unwrap().install(|| {
                let (shards, [before, after]) =
                    (self.shards(|run| run % 2 == rank, peers), limits(rank));
                let (model, progress) = self.in_shards(&shards, None, 1, before, peers);
                let start = Start { model: &model, progress: Some(progress), known: None };
                outcome(self.in_shards(&shards, Some(start), 3, after, peers))
            })
        })
    }
}

fn cases() -> Vec<Case> {
    let plain =
        || Settings { n_estimators: 3, max_depth: 4, max_bin: 300, base_score: None, ..settings() };
    let classes = |n_classes| Settings {
        objective: objective(json!("log_loss")),
        n_classes,
        metrics: vec![Measure::Mean(Metric::LogLoss), Measure::Curve(Curve::Auc)],
        ..plain()
    };
    let by_gradient = SamplingMethod::GradientBased;
    let vectors = MultiStrategy::MultiOutputTree;
    let all = [
        plain(),
        Settings { subsample: 0.6, colsample_bytree: 0.7, gamma: 30.0, ..plain() },
        Settings { tree_method: TreeMethod::Approx, max_bin: 9, ..classes(2) },
        Settings { subsample: 0.5, sampling_method: by_gradient, ..classes(3) },
        Settings {
            subsample: 0.5,
            sampling_method: by_gradient,
            multi_strategy: vectors,
            ..classes(3)
        },
        Settings {
            grow_policy: GrowPolicy::Symmetric,
            objective: objective(json!("tweedie")),
            ..plain()
        },
        Settings {
            grow_policy: GrowPolicy::Lossguide,
            max_leaves: 7,
            objective: objective(json!("huber")),
            ..plain()
        },
        Settings { objective: objective(json!("absolute_error")), subsample: 0.7, ..plain() },
        Settings {
            objective: objective(json!({"quantile": {"quantile_alpha": [0.3]}})),
            ..plain()
        },
    ];
    let case = |(index, settings): (usize, Settings)| {
        let key = Key::new(index as u64);
        let (columns, values) = problem(N_ROWS as u64, 6, key);
        let values: Vec<f64> = values.iter().map(|value| value + 2.0).collect();
        let draws = |each: fn(f64) -> f64| {
            Vec::from_iter((0..N_ROWS).map(|row| each(key.child(9).uniform(row as u64))))
        };
        Case {
            classes: values
                .iter()
                .map(|&value| (value / 4.0) as u16 % settings.n_classes.max(1) as u16)
                .collect(),
            weights: [None, Some(draws(|draw| (3.0 * draw).floor())), Some(draws(|draw| draw))]
                [index % 3]
                .clone(),
            offsets: (index % 2 == 1 && settings.n_classes == 0).then(|| draws(|draw| draw * draw)),
            settings,
            columns,
            values,
        }
    };
    all.into_iter().enumerate().map(case).collect()
}

#[test]
fn no_memory_limit_changes_the_trees() {
    // Steps that are smaller than anything that a segment can keep, from nothing to everything.
    let limits = ((4 << 20)..(5 << 20)).step_by(15_000).chain([0, usize::MAX]);
    for (index, case) in cases().iter().enumerate() {
        let expected = case.in_memory();
        pool(2).unwrap().install(|| {
            let shards = case.shards(|_| true, Peers::NONE);
            for limit in limits.clone() {
                let fitted = case.in_shards(&shards, None, 3, limit, Peers::NONE);
                assert!(outcome(fitted) == expected, "case {index} at {limit} bytes");
            }
        });
    }
}

#[test]
fn peers_that_stop_and_go_on_grow_the_same_trees() {
    for (index, case) in cases().iter().enumerate() {
        let found = case.resumed(3, |rank| [rank << 30; 2]);
        assert!(found == vec![case.in_memory(); 3], "case {index}");
    }
}

#[test]
fn members_are_the_same_in_memory_and_among_peers_that_resume() {
    for (index, mut case) in cases().into_iter().enumerate() {
        let shallow = Settings { max_depth: 2, ..case.settings.clone() };
        case.settings.members = vec![case.settings.clone(), shallow];
        let found = case.resumed(2, |_| [0, usize::MAX]);
        assert!(found == vec![case.in_memory(); 2], "case {index}");
    }
}
