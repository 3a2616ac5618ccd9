//! The exact finder. Each column is sorted once; a split then divides every column stably, so each
//! node's rows stay in order and no node sorts again.

use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::buckets::Buckets;
use super::cut::{Cut, Scope};
use super::nodes::Nodes;
use super::sample::Sample;
use super::sweep::Sweeper;
use super::{Grown, Limits, Outcomes, subsets};
use crate::data::{Entry, Ranked, Ranking, Table};
use crate::error::Result;
use crate::kernels::partition::{SCRATCH_SLACK, partition};
use crate::runtime::Monitor;
use crate::runtime::random::Key;
use crate::tree::{Expansion, ROOT, Site, SplitFinder, grow};

/// Entries that are searched sooner than a thread wakes.
const MIN_TASK_ENTRIES: usize = 1 << 13;

/// A table's columns in order, for any number of trees, which may grow at the same time.
pub struct SortedColumns {
    ranked: Ranked<Entry>,
    /// Copies of the columns that earlier trees divided, kept for their memory.
    spares: Mutex<Vec<Vec<Vec<Entry>>>>,
}

impl SortedColumns {
    pub fn new(table: &Table, monitor: &Monitor) -> Result<Self> {
        Ok(Self { ranked: Ranked::sorted(table, monitor)?, spares: Mutex::default() })
    }

    pub fn grow(
        &self,
        outcomes: Outcomes<'_>,
        limits: Limits<'_>,
        monitor: &Monitor,
    ) -> Result<Grown> {
        let spares = || self.spares.lock().unwrap_or_else(PoisonError::into_inner);
        let mut columns =
            spares().pop().unwrap_or_else(|| vec![Vec::new(); self.ranked.columns.len()]);
        columns.iter_mut().for_each(Vec::clear);
        let sample = Sample::new(outcomes)?;
        let nodes = Nodes::new(&sample, limits);
        let mut finder = SortedFinder {
            ranked: &self.ranked,
            columns,
            goes_left: vec![false; sample.cells.len()],
            nodes,
            monitor,
        };
        let shape = grow(&mut finder, limits.order(), Key::new(0), monitor)?;
        let grown = finder.nodes.finish(&shape, &self.ranked.rankings);
        spares().push(finder.columns);
        Ok(grown)
    }
}

struct SortedFinder<'a> {
    ranked: &'a Ranked<Entry>,
    /// The sample's entries, grouped by node. A column is empty while the sorted one will do, so a
    /// stump on all rows copies nothing.
    columns: Vec<Vec<Entry>>,
    /// By row, for the nodes being split.
    goes_left: Vec<bool>,
    nodes: Nodes<'a>,
    monitor: &'a Monitor,
}

/// One thread's working space.
struct Scratch {
    sweeper: Sweeper,
    buckets: Buckets,
    right: Vec<u64>,
}

/// Nodes to search, side by side in every column, and the parent to divide first.
struct Job<'a> {
    parent: Option<usize>,
    scopes: [Option<(usize, Scope<'a>)>; 2],
}

impl SortedFinder<'_> {
    /// Pushes the best split of each site. `sites` gives each group's parent, if it has one.
    fn search(
        &mut self,
        sites: &[(Option<usize>, &[Site])],
        found: &mut Vec<Option<Cut>>,
    ) -> Result<()> {
        let Self { ranked, columns, goes_left, nodes, monitor } = self;
        let (nodes, cells) = (&*nodes, &nodes.sample.cells);
        let scope = |site: &Site| Some((site.id, nodes.scope(*site)?));
        let jobs = sites.iter().map(|&(parent, sites)| Job {
            parent,
            scopes: [0, 1].map(|side| sites.get(side).and_then(scope)),
        });
        let jobs: Vec<Job<'_>> =
            jobs.filter(|job| job.scopes.iter().any(Option::is_some)).collect();
        let n_entries: usize =
            jobs.iter().map(|job| nodes.span(job.parent.unwrap_or(ROOT)).len()).sum();

        let search_column = |scratch: &mut Scratch, (feature, column): (usize, &mut Vec<Entry>)| {
            let sorted = &ranked.columns[feature];
            let mut cuts = Vec::with_capacity(2 * jobs.len());
            for job in &jobs {
                monitor.check()?;
                if column.is_empty()
                    && (job.parent.is_some() || nodes.span(ROOT).len() < sorted.len())
                {
                    column.extend_from_slice(sorted);
                    if nodes.span(ROOT).len() < sorted.len() {
                        let n_kept = scratch.divide(column, |row| cells[row].hessian > 0);
                        column.truncate(n_kept);
                    }
                }
                if let Some(parent) = job.parent {
                    scratch.divide(&mut column[nodes.span(parent)], |row| goes_left[row]);
                }
                let entries = if column.is_empty() { sorted } else { &*column };
                for &(node, scope) in job.scopes.iter().flatten() {
                    let entries = &entries[nodes.span(node)];
                    cuts.push(match ranked.rankings[feature] {
                        Ranking::Values(_) => scratch.sweeper.best(scope, feature, entries, cells),
                        Ranking::Levels(_) => {
                            scratch.buckets.fill_from_runs(entries, cells);
                            subsets::best(scope, feature, &mut scratch.buckets)
                        }
                    });
                }
            }
            Ok(cuts)
        };
        let criterion = nodes.sample.criterion;
        let new_scratch = || Scratch {
            sweeper: Sweeper::new(criterion.width),
            buckets: Buckets::new(criterion),
            right: Vec::new(),
        };
        let by_feature = columns
            .par_iter_mut()
            .enumerate()
            .with_min_len(MIN_TASK_ENTRIES.div_ceil(n_entries.max(1)));
        let mut by_feature: Vec<Vec<Option<Cut>>> =
            by_feature.map_init(new_scratch, search_column).collect::<Result<_>>()?;

        let (first_site, first_found) = (sites[0].1[0].id, found.len());
        found.resize(first_found + sites.iter().map(|(_, sites)| sites.len()).sum::<usize>(), None);
        for (index, &(node, scope)) in
            jobs.iter().flat_map(|job| job.scopes.iter().flatten()).enumerate()
        {
            let mut best = None;
            by_feature.iter_mut().for_each(|cuts| scope.keep_better(&mut best, cuts[index].take()));
            found[first_found + node - first_site] =
                best.filter(|cut| nodes.is_worth_making(scope, cut));
        }
        Ok(())
    }
}

impl Scratch {
    #[inline(always)]
    fn divide(&mut self, entries: &mut [Entry], goes_left: impl Fn(usize) -> bool) -> usize {
        if self.right.len() < entries.len() + SCRATCH_SLACK {
            self.right = vec![0; entries.len() + SCRATCH_SLACK];
        }
        partition(
            bytemuck::cast_slice_mut(entries),
            |entry| goes_left(Entry(entry).row()),
            &mut self.right,
        )
    }
}

impl SplitFinder for SortedFinder<'_> {
    type Split = Cut;

    fn gain(cut: &Cut) -> f64 {
        cut.gain
    }

    fn search_root(&mut self, root: Site) -> Result<Option<Cut>> {
        let mut found = Vec::new();
        self.search(&[(None, &[root])], &mut found)?;
        Ok(found.pop().flatten())
    }

    fn batch_size(&self) -> usize {
        1 << 10
    }

    fn expand(&mut self, batch: &[Expansion<Cut>], found: &mut Vec<Option<Cut>>) -> Result<()> {
        for Expansion { parent, split, .. } in batch {
            let column = &self.columns[split.feature];
            let column =
                if column.is_empty() { &self.ranked.columns[split.feature] } else { column };
            for entry in &column[self.nodes.span(*parent)] {
                self.goes_left[entry.row()] = split.goes_left(entry.rank());
            }
            self.nodes.split(*parent, |row| self.goes_left[row as usize]);
        }
        let sites: Vec<_> =
            batch.iter().map(|node| (Some(node.parent), &node.children[..])).collect();
        self.search(&sites, found)
    }
}
