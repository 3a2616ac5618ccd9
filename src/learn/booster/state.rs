//! The trees and metrics of a fit so far, after those of any model that it continues.

use std::ops::Range;
use std::sync::Arc;

use super::views::Views;
use super::{History, Settings, Start};
use crate::data::{Derived, Schema};
use crate::error::Result;
use crate::loss::Link;
use crate::model::Model;
use crate::store::Store;
use crate::tree::Tree;

pub struct Progress {
    pub rounds: usize,
    /// Shape (sets, metrics, rounds).
    pub metrics: Vec<Vec<Vec<f64>>>,
    pub best_round: Option<usize>,
}

pub struct TrainingState {
    schema: Arc<Schema>,
    /// This fit's own, then those of the model that it continues.
    derived: Vec<Derived>,
    n_own_derived: usize,
    link: Link,
    base_scores: Vec<f64>,
    trees: Vec<Tree>,
    trees_in_round: usize,
    /// The rounds of this fit, without the continued model's.
    rounds: usize,
    history: History,
    has_converged: bool,
}

impl TrainingState {
    /// `store` has the training rows and the evaluation sets.
    pub(super) fn new(
        store: &mut Store<'_>,
        views: &Views<'_>,
        start: Option<Start<'_>>,
        settings: &Settings,
    ) -> Result<Self> {
        let (loss, own) = (store.loss().properties(), views.derived());
        let (base_scores, derived, trees, progress) = match start {
            None => {
                let given = |value| Ok(vec![loss.link.score_of(value); loss.n_outputs]);
                let base_scores =
                    settings.base_score.map_or_else(|| store.best_constant(), given)?;
                (base_scores, own.to_vec(), Vec::new(), None)
            }
            Some(start) => {
                let (derived, trees) = start.beside(own);
                (start.model.base_scores().to_vec(), derived, trees, start.progress)
            }
        };
        let (mut rounds, mut history) = (0, History::new(store, settings));
        if let Some(done) = progress {
            (rounds, history.metrics, history.best_round) =
                (done.rounds, done.metrics, done.best_round);
        }
        Ok(Self {
            schema: Arc::clone(views.schema()),
            derived,
            n_own_derived: own.len(),
            link: loss.link,
            base_scores,
            trees,
            trees_in_round: loss.n_outputs / settings.tree_width(&loss),
            rounds,
            history,
            has_converged: false,
        })
    }

    /// Counts the continued model's rounds too, so that no round repeats another's random draws.
    pub fn n_rounds(&self) -> usize {
        self.trees.len() / self.trees_in_round
    }

    pub(super) fn n_own_rounds(&self) -> usize {
        self.rounds
    }

    pub(super) fn base_scores(&self) -> &[f64] {
        &self.base_scores
    }

    /// The model so far, for tables that hold this fit's derived columns among their features.
    /// Given `[member, n_members]`, it is that one booster, at full weight.
    pub(super) fn seen_from(
        &self,
        schema: &Arc<Schema>,
        member: Option<[usize; 2]>,
    ) -> Result<Model> {
        let [own, n_members] = member.unwrap_or([0, 1]);
        let (earlier, later) =
            self.trees.split_at(self.trees.len() - self.rounds * self.trees_in_round);
        let whole = |tree: &Tree| Tree {
            values: tree.values.iter().map(|value| value * n_members as f64).collect(),
            ..tree.clone()
        };
        let later = later.chunks(self.trees_in_round).skip(own).step_by(n_members).flatten();
        let trees = earlier.iter().cloned().chain(later.map(whole)).collect();
        let derived = self.derived.get(self.n_own_derived..).unwrap_or_default().to_vec();
        Model::with_derived(Arc::clone(schema), derived, self.link, self.base_scores.clone(), trees)
    }

    pub(super) fn rounds_left(&self, settings: &Settings) -> Range<usize> {
        self.n_rounds()..self.n_rounds() + settings.n_estimators.saturating_sub(self.rounds)
    }

    pub(super) fn push(&mut self, trees: Vec<Tree>) {
        self.trees.extend(trees);
        self.rounds += 1;
    }

    /// Records the metrics of the evaluation sets, whose scores in `store` are up to date.
    pub(super) fn evaluate(&mut self, store: &Store<'_>, settings: &Settings) -> Result<()> {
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
        Model::with_derived(
            Arc::clone(&self.schema),
            self.derived.clone(),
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
        let Self { schema, derived, link, base_scores, trees, .. } = self;
        let model = Model::with_derived(schema, derived, link, base_scores, trees)?;
        Ok((model.without_unused_derived()?, progress))
    }
}
