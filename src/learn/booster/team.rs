//! The boosters of one fit, which is most often one. Each follows its own scores, they take the
//! rounds in turn, and the model is their mean.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::gradients::prepare;
use super::newton_tree::TreeFitter;
use super::views::Views;
use super::{Course, Settings, Start, Watch, scores};
use crate::data::{Binning, Schema};
use crate::error::Result;
use crate::kernels::cell::Pair;
use crate::loss::Loss;
use crate::runtime::Monitor;
use crate::runtime::random::Key;
use crate::store::{Catalog, Purpose, Resources, RowSource, Store};
use crate::tree::Tree;

/// The rounds that each of several members grows before they wait for one another.
const ROUNDS_APART: usize = 16;

pub struct Team<'a> {
    settings: &'a Settings,
    views: &'a Views<'a>,
    /// Each member's own.
    losses: &'a [Box<dyn Loss>],
    monitor: &'a Monitor,
    /// It holds the evaluation sets, with the scores of the whole model. A lone booster trains on it.
    judge: Store<'a>,
    /// Each of several members' own.
    stores: Vec<Store<'a>>,
}

impl<'a> Team<'a> {
    pub fn new(
        settings: &'a Settings,
        views: &'a Views<'a>,
        losses: &'a [Box<dyn Loss>],
        resources: Resources<'a>,
        monitor: &'a Monitor,
    ) -> Result<Self> {
        let store = |member: usize, sets: &[_], binning: Option<&Binning>| {
            let (own, loss) = (&settings.each_member()[member], &*losses[member]);
            let purpose = Purpose { binning, skipped: &views.skipped(own), ..own.purpose(loss) };
            Store::new(sets, loss, purpose, resources, monitor)
        };
        let judge = store(0, &views.of_member(0), None)?;
        // With the same bins, any member's splits can route the judge's rows.
        let binning = Some(&judge.catalog().binning);
        let of_member = |member| store(member, &views.of_member(member)[..1], binning);
        let stores = (0..settings.members.len()).into_par_iter().map(of_member);
        let stores = stores.collect::<Result<_>>()?;
        Ok(Self { settings, views, losses, monitor, judge, stores })
    }

    /// Gives every row its first scores. `schema` has the user's features.
    pub fn begin(&mut self, start: Option<Start<'_>>, schema: &Arc<Schema>) -> Result<Course> {
        let Self { settings, views, losses, monitor, judge, stores } = self;
        let course = Course::new(judge, (schema, views.derived()), start, settings, &*losses[0])?;
        let catch_up = |store: &mut Store<'_>, sets: &[_], member| {
            store.start(course.base_scores())?;
            if course.n_rounds() == 0 {
                return Ok(());
            }
            let model = course.seen_from(views.of_member(0)[0].schema(), member)?;
            scores::resume(store, sets, &model, monitor)
        };
        catch_up(judge, &judged(settings, views), None)?;
        for (member, store) in stores.iter_mut().enumerate() {
            catch_up(store, &views.of_member(member)[..1], Some([member, settings.members.len()]))?;
        }
        Ok(course)
    }

    pub fn run(&mut self, mut course: Course, watch: Option<Watch<'_>>) -> Result<Course> {
        let catalog_of =
            |member| Arc::clone(self.stores.get(member).unwrap_or(&self.judge).catalog());
        let catalogs = Vec::from_iter((0..self.losses.len()).map(catalog_of));
        let fitters = self.fitters(&catalogs)?;
        let Self { settings, views, losses, monitor, judge, stores } = self;
        let width = settings.tree_width(&*losses[0]);
        let grow = |store: &mut Store<'_>, member: usize, round: usize| {
            let trees =
                store.boost(width, |output, rows| fitters[member].fit(rows, round, output))?;
            monitor.finish_step().map(|()| trees)
        };

        let (first, sets) = (course.n_rounds() - course.n_own_rounds(), judged(settings, views));
        let end = course.n_rounds() + course.rounds_left(settings);
        monitor.expect_steps(course.rounds_left(settings) as u64);
        let mut ahead = VecDeque::new();
        for round in course.n_rounds()..end {
            let trees = if stores.is_empty() {
                grow(judge, 0, round)?
            } else {
                if ahead.is_empty() {
                    ahead = grow_apart(stores, round..end, first, grow)?;
                }
                let trees = ahead.pop_front().expect("this round was grown");
                let mut evaluation = sets.iter().copied().enumerate().skip(1);
                evaluation.try_for_each(|set| scores::add(judge, set, &trees))?;
                trees
            };
            course.record(trees, judge, settings)?;
            if watch.map_or(Ok(false), |watch| watch(&course))? || course.has_converged() {
                break;
            }
        }
        Ok(course)
    }

    /// One for each member, from the catalog of its store.
    fn fitters<'c>(&self, catalogs: &'c [Arc<Catalog>]) -> Result<Vec<TreeFitter<'c>>>
    where
        'a: 'c,
    {
        let Self { settings, views, losses, monitor, .. } = *self;
        let fitter = |(member, own): (usize, &'c Settings)| {
            let terms = (own.constraints(views.n_features(), views.derived()), losses.len());
            // The exact search reads values and not bins, and finds no split in a constant.
            let held = views.skipped(own).into_iter().map(|column| (column, 0.0));
            let table = views.of_member(member)[0].table().map(|table| table.holding(held));
            let (loss, catalog) = (&*losses[member], &catalogs[member]);
            TreeFitter::new(own, terms, loss, catalog, table.as_ref(), monitor)
        };
        settings.each_member().iter().enumerate().map(fitter).collect()
    }

    /// A lone booster's gradients and Hessians on a table, as (outputs, rows).
    pub fn gradients(&mut self) -> Result<Vec<Vec<Pair>>> {
        let (catalog, key) = (Arc::clone(self.judge.catalog()), Key::new(self.settings.seed));
        self.judge.boost(1, |_, rows| {
            prepare(rows, self.settings, &*self.losses[0], &catalog, key)?;
            Ok(rows[0].cells())
        })
    }
}

/// The trees of the next few of `rounds`, in order, which the members grow side by side. The turns
/// began with round `first`.
fn grow_apart(
    stores: &mut [Store<'_>],
    rounds: Range<usize>,
    first: usize,
    grow: impl Fn(&mut Store<'_>, usize, usize) -> Result<Vec<Tree>> + Sync,
) -> Result<VecDeque<Vec<Tree>>> {
    let n_members = stores.len();
    let rounds = rounds.take(ROUNDS_APART * n_members);
    let whose = |round: usize| (round - first) % n_members;
    let of_member = |(member, store): (usize, &mut Store<'_>)| {
        let own = rounds.clone().filter(|&round| whose(round) == member);
        own.map(|round| grow(store, member, round)).collect::<Result<VecDeque<_>>>()
    };
    let grown = stores.par_iter_mut().enumerate().with_max_len(1).map(of_member);
    let mut grown = grown.collect::<Result<Vec<_>>>()?;
    Ok(rounds.filter_map(|round| grown[whose(round)].pop_front()).collect())
}

/// The rows of each of the judge's sets. A holdout is the training rows again, and comes last.
fn judged<'v>(settings: &Settings, views: &'v Views<'_>) -> Vec<RowSource<'v>> {
    let mut sets = views.of_member(0);
    sets.extend(settings.holdout.as_ref().map(|_| sets[0]));
    sets
}
