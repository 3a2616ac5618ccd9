//! The ensemble members: the boosters that a model averages, most often only one. Each keeps its
//! own scores, and they take the rounds in turn.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::boosting::Booster;
use super::grower::TreeGrower;
use super::views::Views;
use super::{Settings, Start, TrainingState, scores};
use crate::data::Binning;
use crate::error::Result;
use crate::runtime::{Monitor, Workers};
use crate::store::{Purpose, Resources, RowSource, Store};
use crate::tree::Tree;

/// The rounds that each of several members grows before they wait for one another.
const ROUNDS_APART: usize = 16;

pub struct Members<'a> {
    pub boosters: Vec<Booster<'a>>,
    /// The evaluation sets with the scores of the members' mean. A lone booster keeps them itself.
    mean: Option<Store<'a>>,
    /// The training rows, then the evaluation sets.
    sets: Vec<RowSource<'a>>,
    /// The rounds of this fit. The first member takes the first.
    turns: Range<usize>,
    /// The trees of the next rounds, which the members have grown side by side.
    grown_ahead: VecDeque<Vec<Tree>>,
    monitor: &'a Monitor,
}

impl<'a> Members<'a> {
    /// Bins the rows, and gives each its first scores.
    pub fn new(
        settings: &'a Settings,
        views: &'a Views<'a>,
        start: Option<Start<'_>>,
        resources: Resources<'a>,
        monitor: &'a Monitor,
    ) -> Result<(Self, TrainingState)> {
        let each = settings.each_member();
        // The members' stores share the memory. That of their mean needs it for evaluation sets.
        let n_sets = views.of_member(0).len();
        let n_shares = each.len() + usize::from(!settings.members.is_empty() && n_sets > 1);
        let store = |member: usize, sets: &[_], binning: Option<&Binning>| {
            let (own, loss) = (&each[member], settings.loss_of(&each[member])?);
            let skipped = &views.skipped(own);
            let purpose = Purpose { binning, skipped, ..own.purpose(&loss.properties()) };
            let is_idle = !settings.members.is_empty() && binning.is_none() && n_sets == 1;
            let memory_limit = if is_idle { 0 } else { resources.memory_limit / n_shares };
            Store::new(sets, loss, purpose, Resources { memory_limit, ..resources }, monitor)
        };
        let sets = views.of_member(0);
        let mut whole = store(0, &sets, None)?;
        let known = start.as_ref().and_then(|start| start.known);
        let state = TrainingState::new(&mut whole, views, start, settings)?;
        let set_scores = |store: &mut Store<'_>, sets: &[RowSource<'_>], member: Option<usize>| {
            store.start(state.base_scores())?;
            if state.n_rounds() == 0 {
                return Ok(());
            }
            let model = state.seen_from(sets[0].schema(), member.map(|at| [at, each.len()]))?;
            scores::resume(store, sets, &model, known, monitor)
        };
        set_scores(&mut whole, &sets, None)?;

        let (stores, mean) = if settings.members.is_empty() {
            (vec![whole], None)
        } else {
            // With the same bins, any member's splits can route the evaluation sets.
            let binning = Some(&whole.catalog().binning);
            let of_member = |member| {
                let training = &views.of_member(member)[..1];
                let mut store = store(member, training, binning)?;
                set_scores(&mut store, training, Some(member)).map(|()| store)
            };
            let stores = workers_for(sets[0], monitor).map(0..each.len(), of_member)?;
            (stores, Some(whole))
        };
        let booster = |(member, (own, store)): (usize, (&'a Settings, Store<'a>))| {
            // The exact search reads values and not bins, and finds no split in a constant.
            let held = views.skipped(own).into_iter().map(|column| (column, 0.0));
            let table = views.of_member(member)[0].table().map(|table| table.holding(held));
            let constraints = own.constraints(views.schema().features.len(), views.derived());
            let catalog = Arc::clone(store.catalog());
            let grower = TreeGrower::new(own, constraints, catalog, table.as_ref(), monitor)?;
            Ok(Booster { settings: own, store, grower, n_members: each.len() as f64 })
        };
        let boosters = each.iter().zip(stores).enumerate().map(booster).collect::<Result<_>>()?;
        let rounds = state.rounds_left(settings);
        monitor.expect_steps(rounds.len() as u64);
        let turns = rounds.start - state.n_own_rounds()..rounds.end;
        Ok((Self { boosters, mean, sets, turns, grown_ahead: VecDeque::new(), monitor }, state))
    }

    pub fn evaluation_store(&self) -> &Store<'a> {
        self.mean.as_ref().unwrap_or(&self.boosters[0].store)
    }

    /// The trees of the next round, which the evaluation sets' scores then include.
    pub fn trees_of(&mut self, round: usize) -> Result<Vec<Tree>> {
        if self.grown_ahead.is_empty() {
            self.grow_from(round)?;
        }
        let trees = self.grown_ahead.pop_front().expect("this round was grown");
        if let Some(mean) = &mut self.mean {
            let mut evaluation = self.sets.iter().copied().enumerate().skip(1);
            evaluation.try_for_each(|set| scores::add(mean, set, &trees))?;
        }
        Ok(trees)
    }

    fn grow_from(&mut self, first: usize) -> Result<()> {
        let n_members = self.boosters.len();
        let n_rounds = if self.mean.is_some() { ROUNDS_APART * n_members } else { 1 };
        let rounds = (first..self.turns.end).take(n_rounds);
        let whose = |round: usize| (round - self.turns.start) % n_members;
        let of_member = |(member, booster): (usize, &mut Booster<'_>)| {
            let grow = |round| {
                let trees = booster.round(round)?;
                self.monitor.finish_step().map(|()| trees)
            };
            rounds.clone().filter(|&round| whose(round) == member).map(grow).collect()
        };
        let workers = workers_for(self.sets[0], self.monitor);
        let mut grown: Vec<VecDeque<_>> =
            workers.map(self.boosters.iter_mut().enumerate(), of_member)?;
        self.grown_ahead.extend(rounds.filter_map(|round| grown[whose(round)].pop_front()));
        Ok(())
    }
}

/// Members work side by side on a table. On shards they take turns, since every peer must make the
/// same calls in the same order.
fn workers_for<'a>(training: RowSource<'_>, monitor: &'a Monitor) -> Workers<'a> {
    if training.table().is_some() { Workers::Pool(monitor) } else { Workers::Inline }
}
