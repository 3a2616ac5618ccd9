//! The exact finder. Each column is sorted once; a split then divides every column stably, so each
//! node's rows stay in order and no node sorts again.
//!
//! Sparse columns are divided many at a time, as one list, so a node meets only those in which it
//! has an entry.
//!
//! A task is one list's part for a few neighbouring nodes. So threads share even a single column,
//! and a thread takes the same nodes through list after list while their cells are in cache.

use std::ops::Range;
use std::sync::Mutex;

use rayon::prelude::*;

use super::criterion::Criterion;
use super::cut::{Cut, NodeSearch};
use super::newton::{NewtonNodes, NewtonSearch};
use super::nodes::Nodes;
use super::sample::Sample;
use super::sweep::Sweeper;
use super::{Grown, Limits, Outcomes};
use crate::data::{Entry, Home, Ranked, Ranking, Table};
use crate::error::Result;
use crate::kernels::cell::Pair;
use crate::kernels::partition::{SCRATCH_SLACK, partition};
use crate::runtime::random::Key;
use crate::runtime::{Monitor, Workers, lock};
use crate::tree::{Branch, Expansion, NodeId, Order, ROOT, Shape, Site, Split, SplitFinder, grow};

/// Fewer entries than this are searched sooner than a thread wakes.
const MIN_TASK_ENTRIES: usize = 1 << 13;
/// A column is sparse if at most one row in this many needs an entry.
const SPARSITY: usize = 8;
/// Every node keeps a span in each list of sparse columns, so there are few.
const MAX_SPARSE_LISTS: usize = 32;

/// A table's columns in order, for any number of trees, which may grow at the same time.
pub struct SortedColumns {
    ranked: Ranked<Entry>,
    /// The sparse entries, cut between columns. These lists come after the dense columns.
    sparse_lists: Vec<Range<usize>>,
    /// Copies of the lists that earlier trees divided, kept for their memory.
    spares: Mutex<Vec<Vec<List>>>,
}

/// One tree's copy of a dense column, or of many sparse ones.
#[derive(Default)]
struct List {
    /// The sample's entries, grouped by node. It is empty while the sorted ones will do, so a stump
    /// on all rows copies nothing.
    entries: Vec<Entry>,
    /// By node, if the columns are sparse. A dense column's spans are those of the rows.
    spans: Vec<Range<usize>>,
}

impl SortedColumns {
    pub fn new(table: &Table, monitor: &Monitor) -> Result<Self> {
        Self::with_sparsity(table, SPARSITY, monitor)
    }

    pub(super) fn with_sparsity(table: &Table, sparsity: usize, monitor: &Monitor) -> Result<Self> {
        let ranked = Ranked::sorted(table, sparsity, monitor)?;
        let size = ranked.sparse.entries.len().div_ceil(MAX_SPARSE_LISTS).max(MIN_TASK_ENTRIES);
        let mut sparse_lists: Vec<Range<usize>> = Vec::new();
        for column in &ranked.sparse.columns {
            match sparse_lists.last_mut() {
                Some(list) if list.len() < size => list.end = column.entries.end,
                _ => sparse_lists.push(column.entries.clone()),
            }
        }
        Ok(Self { ranked, sparse_lists, spares: Mutex::default() })
    }

    pub fn grow(
        &self,
        outcomes: Outcomes<'_>,
        limits: Limits<'_>,
        monitor: &Monitor,
    ) -> Result<Grown> {
        let sample = Sample::new(outcomes, Workers::Pool(monitor))?;
        let mut nodes = Nodes::new(&sample, limits);
        let shape = self.grow_by(&mut nodes, limits.order(), Key::new(0), monitor)?;
        Ok(nodes.finish(&shape, &self.ranked.rankings))
    }

    /// The booster's tree, from every row's fine sums. Its splits have no gains or children yet.
    pub fn grow_newton(
        &self,
        search: NewtonSearch<'_>,
        cells: &[Pair],
        order: Order,
        key: Key,
        monitor: &Monitor,
    ) -> Result<Shape<Split>> {
        let mut nodes = NewtonNodes::new(search, cells, key);
        let branches = self.grow_by(&mut nodes, order, key, monitor)?.branches.into_iter();
        let branches = branches.map(|branch| {
            let Branch { split: cut, left } = branch?;
            let ranking = &self.ranked.rankings[cut.feature];
            Some(Branch { split: cut.on_values(ranking, 0.0, nodes.is_larger(left)), left })
        });
        Ok(Shape { branches: branches.collect() })
    }

    fn grow_by(
        &self,
        criterion: &mut impl Criterion,
        order: Order,
        key: Key,
        monitor: &Monitor,
    ) -> Result<Shape<Cut>> {
        let spares = || lock(&self.spares);
        let mut lists = spares().pop().unwrap_or_default();
        lists.resize_with(self.ranked.dense.len() + self.sparse_lists.len(), List::default);
        for (index, list) in lists.iter_mut().enumerate() {
            list.entries.clear();
            list.spans.clear();
            list.spans.push(0..self.sorted(index).len());
        }
        let goes_left = Sides(vec![0; criterion.cells().len().div_ceil(32)]);
        let mut finder = SortedFinder { columns: self, lists, goes_left, criterion, monitor };
        let shape = grow(&mut finder, order, key, monitor)?;
        spares().push(finder.lists);
        Ok(shape)
    }

    /// A list's entries in order, for all rows.
    fn sorted(&self, list: usize) -> &[Entry] {
        match list.checked_sub(self.ranked.dense.len()) {
            Some(index) => &self.ranked.sparse.entries[self.sparse_lists[index].clone()],
            None => &self.ranked.dense[list].ranks,
        }
    }

    /// Visits the row and rank of each entry that a node has in one feature. `span` is its rows'.
    #[inline(always)]
    fn visit(
        &self,
        lists: &[List],
        (node, span): (NodeId, Range<usize>),
        feature: usize,
        mut visit: impl FnMut(usize, u32),
    ) {
        match self.ranked.homes[feature] {
            Home::Dense(index) => {
                let entries = &lists[index].or(self.sorted(index))[span];
                entries.iter().for_each(|entry| visit(entry.row(), entry.rank()));
            }
            Home::Sparse(index) => {
                let column = &self.ranked.sparse.columns[index];
                let index = self.ranked.dense.len()
                    + self.sparse_lists.partition_point(|list| list.end <= column.entries.start);
                let list = &lists[index];
                let entries = column.among(&list.or(self.sorted(index))[list.spans[node].clone()]);
                entries.iter().for_each(|entry| visit(entry.row(), column.rank(entry.rank())));
            }
        }
    }

    /// Whether a cut sends left the rows that have no entry, if its feature is sparse.
    fn default_side(&self, cut: &Cut) -> Option<bool> {
        let Home::Sparse(index) = self.ranked.homes[cut.feature] else { return None };
        Some(cut.goes_left(self.ranked.sparse.columns[index].default))
    }
}

impl List {
    fn or<'a>(&'a self, sorted: &'a [Entry]) -> &'a [Entry] {
        if self.entries.is_empty() { sorted } else { &self.entries }
    }
}

/// Whether each row of the nodes being split goes left. It is read in scattered order, and at a bit
/// for each row it stays in cache.
struct Sides(Vec<u32>);

impl Sides {
    #[inline(always)]
    fn set(&mut self, row: usize, goes_left: bool) {
        let word = &mut self.0[row / 32];
        *word = *word & !(1 << (row % 32)) | u32::from(goes_left) << (row % 32);
    }

    #[inline(always)]
    fn reader(&self) -> impl Fn(usize) -> bool {
        let words = &self.0[..];
        move |row| words[row / 32] >> (row % 32) & 1 == 1
    }
}

struct SortedFinder<'a, C> {
    columns: &'a SortedColumns,
    lists: Vec<List>,
    goes_left: Sides,
    criterion: &'a mut C,
    monitor: &'a Monitor,
}

struct Scratch<C: Criterion> {
    sweeper: Sweeper,
    levels: C::Levels,
    right: Vec<u64>,
    /// One sparse column's entries in a node, with their ranks.
    stored: Vec<Entry>,
}

/// Nodes to search, side by side in every list, and the parent to divide first.
struct Job<'a, S> {
    parent: Option<NodeId>,
    /// The root, or the left child.
    first: NodeId,
    scopes: [Option<(NodeId, NodeSearch<'a, S>)>; 2],
}

/// The part of a list that holds some neighbouring nodes.
struct Part<'a> {
    list: usize,
    spans: &'a [Range<usize>],
    /// Where `entries` start in the list.
    offset: usize,
    entries: &'a mut [Entry],
}

/// What a task finds in its part of a list.
struct Findings {
    list: usize,
    /// For each node that was searched.
    cuts: Vec<Option<Cut>>,
    /// The spans of each divided node's children, if the columns are sparse.
    spans: Vec<(NodeId, [Range<usize>; 2])>,
}

impl<C: Criterion> SortedFinder<'_, C> {
    /// Pushes the best split of each site. `sites` gives each group's parent, if it has one.
    fn search(
        &mut self,
        sites: &[(Option<NodeId>, &[Site])],
        found: &mut Vec<Option<Cut>>,
    ) -> Result<()> {
        let Self { columns, lists, goes_left, criterion, monitor } = self;
        let (criterion, ranked) = (&**criterion, &columns.ranked);
        let (cells, rows) = (criterion.cells(), criterion.rows());
        let scope = |site: &Site| Some((site.id, criterion.scope(*site)?));
        let jobs = sites.iter().map(|&(parent, sites)| Job {
            parent,
            first: sites[0].id,
            scopes: [0, 1].map(|side| sites.get(side).and_then(scope)),
        });
        let jobs: Vec<_> = jobs.filter(|job| job.scopes.iter().any(Option::is_some)).collect();
        let size = |job: &Job<'_, _>| rows.span(job.parent.unwrap_or(ROOT)).len();
        let n_rows: usize = jobs.iter().map(size).sum();
        let n_entries = ranked.dense.len() * cells.len() + ranked.sparse.entries.len();
        let per_list = (n_entries / lists.len().max(1)).saturating_mul(n_rows) / cells.len();
        let min_len = |n_parts: usize| (MIN_TASK_ENTRIES * n_parts).div_ceil(per_list.max(1));
        let new_scratch = || Scratch::<C> {
            sweeper: Sweeper::new(criterion.width()),
            levels: criterion.levels(),
            right: Vec::new(),
            stored: Vec::new(),
        };
        let is_used = |list: usize| {
            ranked.dense.get(list).is_none_or(|column| criterion.uses(column.feature))
        };

        // The sorted lists are copied when first divided: by the sample, or else by the root's split.
        let is_sampled = rows.span(ROOT).len() < cells.len();
        if jobs.first().is_some_and(|job| job.parent == (!is_sampled).then_some(ROOT)) {
            if is_sampled {
                rows.of(ROOT).iter().for_each(|&row| goes_left.set(row as usize, true));
            }
            let by_list = lists.par_iter_mut().enumerate().with_min_len(min_len(1));
            by_list.filter(|&(index, _)| is_used(index)).try_for_each_init(
                new_scratch,
                |scratch, (index, list)| {
                    list.entries.extend_from_slice(columns.sorted(index));
                    if is_sampled {
                        list.spans[ROOT] = 0..scratch.divide(&mut list.entries, goes_left);
                    }
                    monitor.check()
                },
            )?;
        }

        let span = |part: &Part<'_>, job: &Job<'_, _>| match job.parent.unwrap_or(ROOT) {
            node if part.list < ranked.dense.len() => rows.span(node),
            node => part.spans[node].clone(),
        };
        let mut group_rows = 0;
        let groups = Vec::from_iter(jobs.split_inclusive(|job| {
            group_rows = size(job) + if group_rows < MIN_TASK_ENTRIES { group_rows } else { 0 };
            group_rows >= MIN_TASK_ENTRIES
        }));
        let used = lists.iter_mut().enumerate().filter(|&(list, _)| is_used(list));
        let mut rests = Vec::from_iter(used.map(|(list, List { entries, spans })| Part {
            list,
            spans,
            offset: 0,
            entries,
        }));
        let (n_used, mut tasks) = (rests.len(), Vec::with_capacity(groups.len() * rests.len()));
        // The grower hands nodes over from left to right, which is their order in every list.
        for &jobs in &groups {
            for rest in &mut rests {
                let end = span(rest, &jobs[jobs.len() - 1]).end;
                let entries = rest.entries.split_off_mut(..end - rest.offset).unwrap_or_default();
                tasks.push((jobs, Part { entries, ..*rest }));
                rest.offset = end;
            }
        }

        let tasks = tasks.into_par_iter().with_min_len(min_len(groups.len()));
        let findings = tasks.map_init(new_scratch, |scratch, (jobs, part)| {
            let dense = ranked.dense.get(part.list);
            let (mut cuts, mut spans) = (Vec::with_capacity(2 * jobs.len()), Vec::new());
            for job in jobs {
                monitor.check()?;
                let sides: [&[Entry]; 2] = match job.parent {
                    None if is_sampled => [part.entries, &[]],
                    None => [columns.sorted(part.list), &[]],
                    Some(_) => {
                        let Range { start, end } = span(&part, job);
                        let entries = &mut part.entries[start - part.offset..end - part.offset];
                        let middle = start + scratch.divide(entries, goes_left);
                        if dense.is_none() {
                            spans.push((job.first, [start..middle, middle..end]));
                        }
                        entries.split_at(middle - start).into()
                    }
                };
                for (&scope, entries) in job.scopes.iter().zip(sides) {
                    cuts.extend(scope.map(|(_, scope)| match dense {
                        Some(column) => {
                            scratch.best(criterion, scope, ranked, column.feature, entries)
                        }
                        None => scratch.best_sparse(criterion, scope, ranked, entries),
                    }));
                }
            }
            Ok(Findings { list: part.list, cuts, spans })
        });
        let mut findings: Vec<Findings> = findings.collect::<Result<_>>()?;
        for Findings { list, spans, .. } in &mut findings {
            for (left, children) in spans.drain(..) {
                lists[*list].spans.resize(left, 0..0);
                lists[*list].spans.extend(children);
            }
        }

        let (first_site, first_found) = (sites[0].1[0].id, found.len());
        found.resize(first_found + sites.iter().map(|(_, sites)| sites.len()).sum::<usize>(), None);
        let mut rivals: Vec<Cut> = Vec::new();
        let searched = groups.iter().enumerate().flat_map(|(group, jobs)| {
            let scopes = jobs.iter().flat_map(|job| job.scopes.iter().flatten());
            scopes.enumerate().map(move |(index, &scope)| (group, index, scope))
        });
        for (group, index, (node, scope)) in searched {
            let by_list = &mut findings[group * n_used..][..n_used];
            rivals.extend(by_list.iter_mut().filter_map(|found| found.cuts[index].take()));
            rivals.sort_by_key(|cut| cut.feature);
            let mut best = None;
            rivals.drain(..).for_each(|cut| scope.keep_better(&mut best, Some(cut)));
            let side = |cut: &Cut| {
                let (other, mut sums) = (columns.default_side(cut) == Some(true), Pair::default());
                columns.visit(lists, (node, rows.span(node)), cut.feature, |row, rank| {
                    if cut.goes_left(rank) != other {
                        sums += cells[row];
                    }
                });
                sums
            };
            found[first_found + node - first_site] =
                best.and_then(|cut| criterion.accept(node, cut, side));
        }
        Ok(())
    }
}

impl<C: Criterion> Scratch<C> {
    #[inline(always)]
    fn divide(&mut self, entries: &mut [Entry], sides: &Sides) -> usize {
        let goes_left = sides.reader();
        if self.right.len() < entries.len() + SCRATCH_SLACK {
            self.right = vec![0; entries.len() + SCRATCH_SLACK];
        }
        partition(
            bytemuck::cast_slice_mut(entries),
            move |entry| goes_left(Entry(entry).row()),
            &mut self.right,
        )
    }

    /// The best cut of a dense column.
    #[inline(always)]
    fn best<'a>(
        &mut self,
        criterion: &'a C,
        scope: NodeSearch<'a, C::Scoring<'a>>,
        ranked: &Ranked<Entry>,
        feature: usize,
        entries: &[Entry],
    ) -> Option<Cut> {
        let scope = criterion.along(scope, feature)?;
        match ranked.rankings[feature] {
            Ranking::Values(_) => self.sweeper.best(scope, feature, entries, criterion.cells()),
            Ranking::Levels(_) => criterion.best_subset(scope, feature, entries, &mut self.levels),
        }
    }

    /// The best cut of any of the sparse columns in a list.
    fn best_sparse<'a>(
        &mut self,
        criterion: &'a C,
        scope: NodeSearch<'a, C::Scoring<'a>>,
        ranked: &Ranked<Entry>,
        mut entries: &[Entry],
    ) -> Option<Cut> {
        let mut best = None;
        while let Some(first) = entries.first() {
            let column = ranked.sparse.column_of(first.rank());
            let own = entries.iter().take_while(|entry| entry.rank() < column.slots.end);
            self.stored.clear();
            self.stored.extend(own.map(|entry| Entry::new(column.rank(entry.rank()), entry.row())));
            entries = &entries[self.stored.len()..];
            if let Some(scope) = criterion.along(scope, column.feature) {
                let cut = self.sweeper.best_sparse(scope, column, &self.stored, criterion.cells());
                scope.keep_better(&mut best, cut);
            }
        }
        best
    }
}

impl<C: Criterion> SplitFinder for SortedFinder<'_, C> {
    type Split = Cut;

    fn gain(cut: &Cut) -> f64 {
        cut.gain
    }

    fn search_root(&mut self, root: Site, found: &mut Vec<Option<Cut>>) -> Result<()> {
        self.search(&[(None, &[root])], found)
    }

    fn batch_size(&self) -> usize {
        1 << 10
    }

    fn expand(&mut self, batch: &[Expansion<Cut>], found: &mut Vec<Option<Cut>>) -> Result<()> {
        let Self { columns, lists, goes_left, criterion, .. } = self;
        for expansion @ Expansion { parent, split, .. } in batch {
            if let Some(side) = columns.default_side(split) {
                criterion
                    .rows()
                    .of(*parent)
                    .iter()
                    .for_each(|&row| goes_left.set(row as usize, side));
            }
            let node = (*parent, criterion.rows().span(*parent));
            columns.visit(lists, node, split.feature, |row, rank| {
                goes_left.set(row, split.goes_left(rank))
            });
            let goes_left = goes_left.reader();
            criterion.split(expansion, move |row| goes_left(row as usize));
        }
        let sites: Vec<_> =
            batch.iter().map(|node| (Some(node.parent), &node.children[..])).collect();
        self.search(&sites, found)
    }
}
