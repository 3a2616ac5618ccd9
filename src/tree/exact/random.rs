//! The forest's finder: a fresh draw of features at each node, on columns of ranks.
//!
//! A number is searched by [`few_rows`] in a small node, and by [`ranges`] in a large one.

use fearless_simd::{SimdBase, u32x8};

use super::buckets::Buckets;
use super::criterion::Criterion;
use super::cut::{Cut, NO_GAIN, NodeSearch};
use super::feature_sampler::FeatureSampler;
use super::few_rows::{self, LANES, Thresholds};
use super::nodes::Nodes;
use super::ranges::{self, Extent, Ranges};
use super::sample::Sample;
use super::sweep::Sweeper;
use super::{Grown, Guard, Limits, Outcomes, subsets};
use crate::data::{Entry, Home, MISSING, RankTable, Ranking};
use crate::error::Result;
use crate::kernels::cell::Pair;
use crate::kernels::vectorised;
use crate::runtime::random::Key;
use crate::runtime::{Monitor, Workers};
use crate::tree::{Expansion, Site, SplitFinder, grow};

/// The best division of more levels than this mostly fits noise, and leaves the other features
/// nothing to split. Such a category is cut in a random order, or as the guard divides it.
const MAX_ORDERED_LEVELS: usize = 64;
/// The guard's chance grows with the share of a node's variance that the levels explain, and is
/// certain from this share on. A random order would waste so strong an effect.
const DECISIVE_SHARE: f64 = 0.5;

/// Grows one tree on the calling thread. Each split is the best among `max_features` features,
/// drawn by `key`; a feature that is constant in the node does not count.
pub fn grow_random(
    ranked: &RankTable,
    outcomes: Outcomes<'_>,
    limits: Limits<'_>,
    max_features: usize,
    key: Key,
    monitor: &Monitor,
) -> Result<Grown> {
    let sample = Sample::new(outcomes, Workers::Inline)?;
    let search = Search {
        ranked,
        limits,
        max_features,
        monitor,
        all_cells: &sample.cells,
        sampler: FeatureSampler::new(ranked, sample.cells.len()),
        rows: Vec::new(),
        cells: Vec::new(),
        ranks: Vec::new(),
        entries: Vec::new(),
        sweeper: Sweeper::new(sample.scoring.width),
        buckets: Buckets::new(sample.scoring),
        thresholds: Thresholds::default(),
        ranges: Ranges::default(),
    };
    let mut finder = RandomFinder { nodes: Nodes::new(&sample, limits), search };
    let shape = grow(&mut finder, limits.order(), key, monitor)?;
    Ok(finder.nodes.finish(&shape, &ranked.by_column.rankings))
}

struct RandomFinder<'a> {
    nodes: Nodes<'a>,
    search: Search<'a>,
}

struct Search<'a> {
    ranked: &'a RankTable,
    limits: Limits<'a>,
    max_features: usize,
    monitor: &'a Monitor,
    all_cells: &'a [Pair],
    sampler: FeatureSampler<'a>,
    /// The node's rows, filled up to whole blocks with the first.
    rows: Vec<u32>,
    /// The node's cells, and its ranks in the feature being tried.
    cells: Vec<Pair>,
    ranks: Vec<[u32; LANES]>,
    entries: Vec<Entry>,
    sweeper: Sweeper,
    buckets: Buckets,
    thresholds: Thresholds,
    ranges: Ranges,
}

/// A column's best cut, and whether it is only between buckets.
type Found = (Option<Cut>, bool);

impl Search<'_> {
    fn best(&mut self, nodes: &Nodes<'_>, site: Site) -> Result<Option<Cut>> {
        let Some(scope) = nodes.scope(site) else { return Ok(None) };
        let (rows, cells, key) = (nodes.rows().of(site.id), self.all_cells, site.key);
        self.cells.clear();
        self.cells.extend(rows.iter().map(|&row| cells[row as usize]));
        self.rows.clear();
        self.rows.extend_from_slice(rows);
        self.rows.extend([rows[0]; LANES - 1]);
        let (mut best, mut needs_refining, mut tried) = (None::<Cut>, false, 0);
        self.sampler.start(rows.len());
        while let Some(feature) = self.sampler.draw(key) {
            self.monitor.check()?;
            let earlier = best.as_ref().map_or(NO_GAIN, |best| best.gain);
            let found = match self.ranked.by_column.homes[feature] {
                Home::Dense(index) => self.try_dense(scope, index, rows, key, earlier),
                Home::Sparse(index) => self.try_sparse(scope, index, rows),
            };
            let Some((cut, is_coarse)) = found else { continue };
            if cut.as_ref().is_some_and(|cut| scope.beats(cut.gain, earlier)) {
                (best, needs_refining) = (cut, is_coarse);
            }
            tried += 1;
            if tried >= self.max_features && best.is_some() {
                break;
            }
        }
        if needs_refining {
            best = best.and_then(|coarse| {
                self.ranges.refine(scope, coarse, &self.cells, &mut self.sweeper)
            });
        }
        Ok(best.filter(|cut| nodes.is_worth_making(site.id, cut)))
    }

    /// `None` if the column is constant, or if the guard finds nothing in it.
    #[inline(always)]
    fn try_dense(
        &mut self,
        scope: NodeSearch<'_>,
        index: usize,
        rows: &[u32],
        key: Key,
        earlier: f64,
    ) -> Option<Found> {
        let (extent, feature) = (self.gather(index)?, self.ranked.by_column.dense[index].feature);
        Some(match self.ranked.by_column.rankings[feature] {
            Ranking::Levels(n_levels) => match self.limits.guard_of(feature) {
                Some(guard) => {
                    self.sort_as(rows);
                    let Self { entries, all_cells, buckets, .. } = self;
                    (Some(guard.best(0.0, scope, feature, entries, all_cells, buckets)?), false)
                }
                None if n_levels > MAX_ORDERED_LEVELS => {
                    (self.divide_many_levels(scope, feature, rows, key), false)
                }
                None => (self.divide_levels(scope, feature, n_levels), false),
            },
            Ranking::Values(_) if ranges::is_large(scope) => {
                let ranks = (&mut self.ranks, extent);
                (self.ranges.best(scope, feature, ranks, &self.cells, earlier), true)
            }
            Ranking::Values(_) if scope.scoring.sums_pairs() && !extent.has_missing => {
                (self.thresholds.best(scope, feature, &self.ranks, &self.cells, earlier), false)
            }
            Ranking::Values(_) => {
                self.sort();
                (self.sweeper.best(scope, feature, &self.entries, &self.cells), false)
            }
        })
    }

    /// The same for a sparse column.
    fn try_sparse(&mut self, scope: NodeSearch<'_>, index: usize, rows: &[u32]) -> Option<Found> {
        let (column, entries) = (&self.ranked.by_column.sparse.columns[index], &mut self.entries);
        self.sampler.gather(column, rows, entries);
        let varies =
            entries.first()?.rank() != entries.last()?.rank() || entries.len() < rows.len();
        varies.then(|| (self.sweeper.best_sparse(scope, column, entries, self.all_cells), false))
    }

    /// Reads the node's ranks. Returns their extent, unless all are the same.
    #[inline]
    fn gather(&mut self, index: usize) -> Option<Extent> {
        let (column, step) = self.ranked.dense(index, self.cells.len());
        let rows = self.rows.as_chunks::<LANES>().0;
        self.ranks.resize(rows.len(), [0; LANES]);
        let blocks = &mut self.ranks[..];
        vectorised!(simd => {
            let mut lowest = u32x8::splat(simd, MISSING);
            let [mut highest, mut above_present] = [u32x8::splat(simd, 0); 2];
            for (block, rows) in blocks.iter_mut().zip(rows) {
                let ranks = u32x8::from_fn(simd, #[inline(always)] |lane| column[rows[lane] as usize * step]);
                (lowest, highest) = (lowest.min(ranks), highest.max(ranks));
                // A missing rank wraps round to zero.
                above_present = above_present.max(ranks + 1);
                *block = *ranks;
            }
            let (lowest, has_missing) = (lowest.reduce_min(), highest.reduce_max() == MISSING);
            let highest = above_present.reduce_max().checked_sub(1)?;
            (lowest < highest || has_missing).then_some(Extent { lowest, highest, has_missing })
        })
    }

    /// Sorts the node's ranks into entries whose rows are places in the node.
    fn sort(&mut self) {
        few_rows::sort(&self.ranks, 0..self.cells.len(), &mut self.entries);
    }

    /// The same, with the table's rows.
    fn sort_as(&mut self, rows: &[u32]) {
        few_rows::sort(&self.ranks, rows.iter().map(|&row| row as usize), &mut self.entries);
    }

    fn divide_levels(
        &mut self,
        scope: NodeSearch<'_>,
        feature: usize,
        n_levels: usize,
    ) -> Option<Cut> {
        if n_levels <= 2 * self.cells.len() {
            self.buckets.fill(self.ranks.as_flattened(), &self.cells, n_levels);
        } else {
            self.sort();
            self.buckets.fill_from_runs(&self.entries, &self.cells);
        }
        subsets::best(scope, feature, &mut self.buckets)
    }

    fn divide_many_levels(
        &mut self,
        scope: NodeSearch<'_>,
        feature: usize,
        rows: &[u32],
        key: Key,
    ) -> Option<Cut> {
        self.sort_as(rows);
        let (key, entries, buckets) =
            (key.child(!(feature as u64)), &self.entries, &mut self.buckets);
        let share = DECISIVE_SHARE * key.child(0).uniform(0);
        let guarded =
            |guard: &Guard| guard.best(share, scope, feature, entries, self.all_cells, buckets);
        self.limits.guard.and_then(guarded).or_else(|| {
            buckets.fill_from_runs(entries, self.all_cells);
            subsets::best_shuffled(scope, feature, buckets, key)
        })
    }
}

impl SplitFinder for RandomFinder<'_> {
    type Split = Cut;

    fn gain(cut: &Cut) -> f64 {
        cut.gain
    }

    fn search_root(&mut self, root: Site, found: &mut Vec<Option<Cut>>) -> Result<()> {
        found.push(self.search.best(&self.nodes, root)?);
        Ok(())
    }

    /// Depth first, while a node's rows are still in cache.
    fn batch_size(&self) -> usize {
        1
    }

    fn expand(&mut self, batch: &[Expansion<Cut>], found: &mut Vec<Option<Cut>>) -> Result<()> {
        let ranked = self.search.ranked;
        for expansion @ Expansion { parent, split, children } in batch {
            match ranked.by_column.homes[split.feature] {
                Home::Dense(index) => {
                    let (ranks, step) = ranked.dense(index, self.nodes.rows().of(*parent).len());
                    let rank = move |row: u32| ranks[row as usize * step];
                    match split.as_threshold() {
                        Some(is_left) => self.nodes.split(expansion, move |row| is_left(rank(row))),
                        None => self.nodes.split(expansion, |row| split.goes_left(rank(row))),
                    }
                }
                Home::Sparse(index) => self.search.sampler.split(&mut self.nodes, expansion, index),
            }
            for &child in children {
                found.push(self.search.best(&self.nodes, child)?);
            }
        }
        Ok(())
    }
}
