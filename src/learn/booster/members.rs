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
    turns: Turns,
    /// The round after the last.
    end: usize,
    /// The trees of the next rounds, which the members have grown side by side.
    grown_ahead: Rounds,
    monitor: &'a Monitor,
}

impl<'a> Members<'a> {
    /// Bins the rows, and gives each its first scores.
    pub fn new(
        settings: &'a Settings,
        views: &'a Views<'a>,
        start: Option<Start<'_>>,
        is_watched: bool,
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

        let booster = |member: usize, store: Store<'a>| -> Result<Booster<'a>> {
            let own = &each[member];
            // The exact search reads values and not bins, and finds no split in a constant.
            let held = views.skipped(own).into_iter().map(|column| (column, 0.0));
            let table = views.of_member(member)[0].table().map(|table| table.holding(held));
            let constraints = own.constraints(views.schema().features.len(), views.derived());
            let catalog = Arc::clone(store.catalog());
            let grower = TreeGrower::new(own, constraints, catalog, table.as_ref(), monitor)?;
            Ok(Booster { settings: own, store, grower, n_members: each.len() as f64 })
        };
        // With the same bins, any member's splits can route the evaluation sets.
        let catalog = Arc::clone(whole.catalog());
        let of_member = |member| {
            let training = &views.of_member(member)[..1];
            let mut store = store(member, training, Some(&catalog.binning))?;
            set_scores(&mut store, training, Some(member))?;
            booster(member, store)
        };
        let rounds = state.rounds_left(settings);
        monitor.expect_steps(rounds.len() as u64);
        let turns = Turns { first: rounds.start - state.n_own_rounds(), n_members: each.len() };
        let (workers, mut grown_ahead) = (workers_for(sets[0], monitor), VecDeque::new());
        let (boosters, mean) = if settings.members.is_empty() {
            (vec![booster(0, whole)?], None)
        } else if is_watched || sets.len() > 1 {
            (workers.map(0..each.len(), of_member)?, Some(whole))
        } else {
            // Nothing can stop the fit early, so each member grows all of its trees at once. Only
            // those that have a thread then hold their rows.
            drop(whole);
            let grow =
                |member| turns.take(member, &mut of_member(member)?, rounds.clone(), monitor);
            grown_ahead = turns.in_order(workers.map(0..each.len(), grow)?, rounds.clone());
            (Vec::new(), None)
        };
        Ok((Self { boosters, mean, sets, turns, end: rounds.end, grown_ahead, monitor }, state))
    }

    /// `None` if the members have finished already.
    pub fn evaluation_store(&self) -> Option<&Store<'a>> {
        self.mean.as_ref().or(self.boosters.first().map(|booster| &booster.store))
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
        let Self { turns, end, monitor, .. } = *self;
        let n_rounds = if self.mean.is_some() { ROUNDS_APART * turns.n_members } else { 1 };
        let rounds = first..end.min(first + n_rounds);
        let grow = |(member, booster)| turns.take(member, booster, rounds.clone(), monitor);
        let grown =
            workers_for(self.sets[0], monitor).map(self.boosters.iter_mut().enumerate(), grow)?;
        self.grown_ahead = turns.in_order(grown, rounds);
        Ok(())
    }
}

/// The trees of some rounds, the earliest first.
type Rounds = VecDeque<Vec<Tree>>;

/// Which member takes which round.
#[derive(Clone, Copy)]
struct Turns {
    /// The first round of this fit, which the first member takes.
    first: usize,
    n_members: usize,
}

impl Turns {
    fn whose(self, round: usize) -> usize {
        (round - self.first) % self.n_members
    }

    /// Grows a member's share of `rounds`.
    fn take(
        self,
        member: usize,
        booster: &mut Booster<'_>,
        rounds: Range<usize>,
        monitor: &Monitor,
    ) -> Result<Rounds> {
        let grow = |round| {
            let trees = booster.round(round)?;
            monitor.finish_step().map(|()| trees)
        };
        rounds.filter(|&round| self.whose(round) == member).map(grow).collect()
    }

    fn in_order(self, mut by_member: Vec<Rounds>, rounds: Range<usize>) -> Rounds {
        rounds.filter_map(|round| by_member[self.whose(round)].pop_front()).collect()
    }
}

/// Members work side by side on a table. On shards they take turns, since every peer must make the
/// same calls in the same order.
fn workers_for<'a>(training: RowSource<'_>, monitor: &'a Monitor) -> Workers<'a> {
    if training.table().is_some() { Workers::Pool(monitor) } else { Workers::Inline }
}
