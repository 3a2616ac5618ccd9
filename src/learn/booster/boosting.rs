//! The boosting loop: differentiate, grow, shrink, add, evaluate.

use super::gradients::differentiate;
use super::grower::TreeGrower;
use super::members::Members;
use super::{Settings, TrainingState, Watch};
use crate::error::Result;
use crate::runtime::random::Key;
use crate::store::Store;
use crate::tree::Tree;

/// Adds rounds until there are `n_estimators`, or early stopping or `watch` ends the fit.
pub fn boost(
    members: &mut Members<'_>,
    state: &mut TrainingState,
    settings: &Settings,
    watch: Option<Watch<'_>>,
) -> Result<()> {
    for round in state.rounds_left(settings) {
        state.push(members.trees_of(round)?);
        if let Some(store) = members.evaluation_store() {
            state.evaluate(store, settings)?;
        }
        if watch.map_or(Ok(false), |watch| watch(state))? || state.has_converged() {
            break;
        }
    }
    Ok(())
}

/// One sequence of trees, and the scores that they give its rows.
pub struct Booster<'a> {
    pub settings: &'a Settings,
    pub store: Store<'a>,
    pub grower: TreeGrower<'a>,
    /// The model is the mean of this many boosters.
    pub n_members: f64,
}

impl Booster<'_> {
    /// Adds a tree for each output, or one for them all, and returns their share of the model.
    pub fn round(&mut self, round: usize) -> Result<Vec<Tree>> {
        let Self { settings, store, grower, n_members } = self;
        let rate = settings.schedule.get(round).copied().unwrap_or(settings.learning_rate);
        let drawn_in = round - round % settings.subsample_freq.unwrap_or(1);
        let key = |round: usize, output: usize| {
            Key::new(settings.seed).child(round as u64).child(output as u64)
        };
        store.for_each_tree(
            |first_output, rows| {
                differentiate(rows, settings, key(drawn_in, first_output).child(ROWS))
            },
            |first_output, rows, gradients| {
                let mut tree =
                    grower.grow(rows, &gradients, first_output, key(round, first_output))?;
                tree.shrink(rate / *n_members)?;
                tree.add_to_scores(rows, *n_members)
            },
        )
    }
}

/// A tree's random draws are keyed by what they choose.
const ROWS: u64 = 0;
pub const COLUMNS: u64 = 1;
pub const NODES: u64 = 2;
pub const OUTPUTS: u64 = 3;
