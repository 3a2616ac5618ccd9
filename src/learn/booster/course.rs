//! The rounds of one fit, after those of the model that it continues.

use std::sync::Arc;

use super::{History, Settings};
use crate::data::{Binning, Schema};
use crate::error::{Error, Result};
use crate::loss::{Link, Loss};
use crate::model::{Combination, Model};
use crate::runtime::{Monitor, Workers};
use crate::store::{RoutedTree, Source, Store};
use crate::tree::Tree;
use crate::tree::histogram::BinSplit;

/// The trees whose routes are held at one time, while a model is added to the scores of shards.
const TREES_IN_PASS: usize = 64;

/// How far a fit has come.
pub struct Progress {
    pub rounds: usize,
    /// Shape (sets, metrics, rounds).
    pub metrics: Vec<Vec<Vec<f64>>>,
    pub best_round: Option<usize>,
}

/// A model to add rounds to. It has the schema of the rows.
pub struct Start<'a> {
    pub model: &'a Model,
    /// In a checkpoint, the last rounds of the model are this fit's own.
    pub progress: Option<Progress>,
}

pub struct Course {
    schema: Arc<Schema>,
    link: Link,
    base_scores: Vec<f64>,
    trees: Vec<Tree>,
    trees_in_round: usize,
    /// This fit's own.
    rounds: usize,
    history: History,
    has_converged: bool,
}

impl Course {
    /// Gives every row of `store` its first scores. `sets` holds the training rows, then the rest.
    pub(super) fn begin(
        store: &mut Store<'_>,
        sets: &[Source<'_>],
        start: Option<Start<'_>>,
        settings: &Settings,
        loss: &dyn Loss,
        monitor: &Monitor,
    ) -> Result<Self> {
        let (base_scores, trees, progress) = match start {
            None => {
                let base_scores = settings.base_scores(loss, store)?;
                store.start(&base_scores)?;
                (base_scores, Vec::new(), None)
            }
            Some(Start { model, progress }) => {
                resume(store, sets, model, monitor)?;
                (model.base_scores().to_vec(), model.trees().to_vec(), progress)
            }
        };
        let (mut rounds, mut history) = (0, History::new(store, settings));
        if let Some(done) = progress {
            (rounds, history.metrics, history.best_round) =
                (done.rounds, done.metrics, done.best_round);
        }
        Ok(Self {
            schema: Arc::clone(sets[0].schema()),
            link: loss.link(),
            base_scores,
            trees,
            trees_in_round: loss.n_outputs() / settings.tree_width(loss),
            rounds,
            history,
            has_converged: false,
        })
    }

    /// Those of the model that is continued included, so that no round repeats another's draws.
    pub fn n_rounds(&self) -> usize {
        self.trees.len() / self.trees_in_round
    }

    pub(super) fn rounds_left(&self, settings: &Settings) -> usize {
        settings.n_estimators.saturating_sub(self.rounds)
    }

    /// Takes in a round's trees, which `store` has added to its scores, and evaluates them.
    pub(super) fn record(
        &mut self,
        trees: Vec<Tree>,
        store: &Store<'_>,
        settings: &Settings,
    ) -> Result<()> {
        self.trees.extend(trees);
        self.rounds += 1;
        self.has_converged = self.history.record(store, settings)?;
        Ok(())
    }

    /// Whether early stopping has ended the fit.
    pub fn has_converged(&self) -> bool {
        self.has_converged
    }

    /// The last round's metrics, of shape (sets, metrics).
    pub fn latest(&self) -> Vec<Vec<f64>> {
        let of_set =
            |curves: &Vec<Vec<f64>>| curves.iter().filter_map(|c| c.last()).copied().collect();
        self.history.metrics.iter().map(of_set).collect()
    }

    pub fn progress(&self) -> Progress {
        let History { metrics, best_round, .. } = &self.history;
        Progress { rounds: self.rounds, metrics: metrics.clone(), best_round: *best_round }
    }

    /// The model of every round so far.
    pub fn snapshot(&self) -> Result<Model> {
        Model::new(
            Arc::clone(&self.schema),
            self.link,
            self.base_scores.clone(),
            self.trees.clone(),
        )
    }

    /// The model up to the best round.
    pub(super) fn finish(mut self) -> Result<(Model, Progress)> {
        let progress = self.progress();
        let surplus = progress.best_round.map_or(0, |best| self.rounds - 1 - best);
        self.trees.truncate(self.trees.len() - surplus * self.trees_in_round);
        Ok((Model::new(self.schema, self.link, self.base_scores, self.trees)?, progress))
    }
}

/// Gives every row the scores that `model` predicts for it.
fn resume(
    store: &mut Store<'_>,
    sets: &[Source<'_>],
    model: &Model,
    monitor: &Monitor,
) -> Result<()> {
    store.start(model.base_scores())?;
    let catalog = Arc::clone(store.catalog());
    for (set, source) in sets.iter().enumerate() {
        if let Some(table) = source.table() {
            let mut raw = vec![0.0; table.n_rows() * model.n_outputs()];
            model.predict_raw(table, &mut raw, Workers::Pool(monitor))?;
            store.set_scores(set, &raw)?;
            continue;
        }
        for trees in model.trees().chunks(TREES_IN_PASS) {
            let routed = trees.iter().map(|tree| routed(tree, &catalog.binning));
            let routed =
                routed.collect::<Option<Vec<_>>>().filter(|_| model.schema() == source.schema());
            store.replay(set, &routed.ok_or_else(|| {
                Error::Value("init_model was fitted on other bins. Beyond memory, a model can only be continued on the rows that it was fitted on.".into())
            })?)?;
        }
    }
    Ok(())
}

fn routed<'a>(tree: &'a Tree, binning: &Binning) -> Option<RoutedTree<'a>> {
    let splits =
        tree.nodes.iter().enumerate().filter_map(|(at, node)| Some((at, node.split.as_ref()?)));
    let routes = splits.map(|(node, split)| {
        Some(BinSplit::from_values(split, binning)?.route(binning, node, split.left as usize))
    });
    Some(RoutedTree { tree, routes: routes.collect::<Option<_>>()? })
}

impl Start<'_> {
    /// Refuses a model that these settings cannot add rounds to.
    pub(super) fn check(&self, settings: &Settings, loss: &dyn Loss) -> Result<()> {
        let model = self.model;
        let refuse = |fault: &str| Err(Error::Value(format!("init_model {fault}")));
        if *model.combination() != Combination::Sum || model.costs().is_some() {
            return refuse("is not a plain sum of trees. Pass a boosted model.");
        }
        if model.n_outputs() != loss.n_outputs() {
            return refuse(&format!(
                "has {} raw scores for each row, but this fit has {}. Give it as many targets or \
             quantiles.",
                model.n_outputs(),
                loss.n_outputs()
            ));
        }
        if model.link() != loss.link() {
            return refuse(
                "has scores on another scale. Give the objective that it was fitted with.",
            );
        }
        if model.trees().iter().any(|tree| tree.width() != settings.tree_width(loss)) {
            return refuse("has another multi_strategy. Give the one that it was fitted with.");
        }
        let first_score = settings.base_score.map(|value| loss.link().score_of(value));
        if first_score.is_some_and(|first| model.base_scores().iter().any(|&score| score != first))
        {
            return refuse("started from another base_score, and keeps it. Leave base_score out.");
        }
        Ok(())
    }
}
