//! The forest's finder: a fresh draw of features at each node, on columns of ranks.
//!
//! A small node sorts its rows. A large one sums them into buckets over its own range of ranks, so
//! resolution follows the node and not the column. The winning feature's rows next to the winning
//! boundary are then sorted, so the threshold falls between the very rows where it should.

use super::buckets::Buckets;
use super::criterion::Criterion;
use super::cut::{Cut, NO_GAIN, NodeSearch, RankRule};
use super::feature_sampler::FeatureSampler;
use super::nodes::Nodes;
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

/// A node with no rows for more buckets than this is sorted.
const FEWEST_BUCKETS: usize = 16;
const MAX_BUCKETS: usize = 256;
/// The best division of more levels than this mostly fits noise, and leaves the other features
/// nothing to split. Such a category is cut in a random order, or as the guard divides it.
const MAX_ORDERED_LEVELS: usize = 64;
/// The guard's chance grows with the share of a node's variance that the levels explain, and is
/// certain from this share on. A random order would waste so strong an effect.
const DECISIVE_SHARE: f64 = 0.5;

/// A bucket has a sum for each class, and so with many it takes more rows to repay it.
fn rows_per_bucket(scope: NodeSearch<'_>) -> usize {
    3 + scope.scoring.width / 12
}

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
        cells: Vec::new(),
        ranks: Vec::new(),
        entries: Vec::new(),
        sweeper: Sweeper::new(sample.scoring.width),
        buckets: Buckets::new(sample.scoring),
        window: Window::default(),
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
    /// The node's cells, and its ranks in the feature being tried.
    cells: Vec<Pair>,
    ranks: Vec<u32>,
    entries: Vec<Entry>,
    sweeper: Sweeper,
    buckets: Buckets,
    window: Window,
}

/// The two buckets on either side of the best boundary so far.
#[derive(Default)]
struct Window {
    /// False if the best split so far is exact already.
    is_open: bool,
    lowest: u32,
    span: u32,
    /// What is on the left before the window.
    sums: Vec<i64>,
    rows: usize,
    /// The node's ranks in that feature.
    ranks: Vec<u32>,
}

/// A column's best cut, and whether it is only between buckets.
type Found = (Option<Cut>, bool);

impl Search<'_> {
    fn best(&mut self, nodes: &Nodes<'_>, site: Site) -> Result<Option<Cut>> {
        let Some(scope) = nodes.scope(site) else { return Ok(None) };
        let (rows, cells, key) = (nodes.rows().of(site.id), self.all_cells, site.key);
        self.cells.clear();
        self.cells.extend(rows.iter().map(|&row| cells[row as usize]));
        let (mut best, mut tried) = (None::<Cut>, 0);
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
                (best, self.window.is_open) = (cut, is_coarse);
            }
            tried += 1;
            if tried >= self.max_features && best.is_some() {
                break;
            }
        }
        if self.window.is_open {
            best = best.and_then(|coarse| self.refine(scope, coarse));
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
        let (range, feature) =
            (self.gather(index, rows)?, self.ranked.by_column.dense[index].feature);
        Some(match self.ranked.by_column.rankings[feature] {
            Ranking::Levels(n_levels) => match self.limits.guard_of(feature) {
                Some(guard) => {
                    self.sort_as(rows.iter().map(|&row| row as usize));
                    let Self { entries, all_cells, buckets, .. } = self;
                    (Some(guard.best(0.0, scope, feature, entries, all_cells, buckets)?), false)
                }
                None if n_levels > MAX_ORDERED_LEVELS => {
                    (self.divide_many_levels(scope, feature, rows, key), false)
                }
                None => (self.divide_levels(scope, feature, n_levels), false),
            },
            Ranking::Values(_) if rows.len() <= FEWEST_BUCKETS * rows_per_bucket(scope) => {
                self.sort();
                (self.sweeper.best(scope, feature, &self.entries, &self.cells), false)
            }
            Ranking::Values(_) => (self.cut_buckets(scope, feature, range, earlier), true),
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

    /// Reads the node's ranks. Returns the lowest and the highest present, unless all are the same.
    fn gather(&mut self, index: usize, rows: &[u32]) -> Option<[u32; 2]> {
        let (ranks, step) = self.ranked.dense(index, rows.len());
        self.ranks.clear();
        self.ranks.extend(rows.iter().map(|&row| ranks[row as usize * step]));
        vectorised!({
            let (mut lowest, mut highest, mut above_present) = (MISSING, 0, 0);
            for &rank in &self.ranks {
                (lowest, highest) = (lowest.min(rank), highest.max(rank));
                above_present = above_present.max(rank.wrapping_add(1));
            }
            (lowest < highest).then(|| [lowest, above_present - 1])
        })
    }

    /// Sorts the node's ranks into entries whose rows are places in the node.
    fn sort(&mut self) {
        self.sort_as(0..self.ranks.len());
    }

    #[inline(always)]
    fn sort_as(&mut self, rows: impl Iterator<Item = usize>) {
        self.entries.clear();
        self.entries.extend(self.ranks.iter().zip(rows).map(|(&rank, row)| Entry::new(rank, row)));
        self.entries.sort_unstable();
    }

    fn divide_levels(
        &mut self,
        scope: NodeSearch<'_>,
        feature: usize,
        n_levels: usize,
    ) -> Option<Cut> {
        if n_levels <= 2 * self.ranks.len() {
            let rank_of = |bucket: usize| if bucket == n_levels { MISSING } else { bucket as u32 };
            let bucket_of = |rank: u32| n_levels.min(rank as usize);
            self.buckets.fill(&self.ranks, &self.cells, n_levels + 1, bucket_of, rank_of);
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
        self.sort_as(rows.iter().map(|&row| row as usize));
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

    /// The best boundary between buckets, if it beats `earlier`. It then also places the window.
    fn cut_buckets(
        &mut self,
        scope: NodeSearch<'_>,
        feature: usize,
        [lowest, highest]: [u32; 2],
        earlier: f64,
    ) -> Option<Cut> {
        let most = (self.ranks.len() / rows_per_bucket(scope)).min(MAX_BUCKETS) as u32;
        // With few ranks, each gets a bucket of its own.
        let shift = ((highest - lowest) / most).checked_ilog2().map_or(0, |bits| bits + 1);
        let last = ((highest - lowest) >> shift) as usize + 1;
        let bucket_of =
            |rank: u32| if rank == MISSING { last } else { ((rank - lowest) >> shift) as usize };
        let rank_of = |bucket: usize| {
            if bucket == last { MISSING } else { lowest + ((bucket as u32) << shift) }
        };
        self.buckets.fill(&self.ranks, &self.cells, last + 1, bucket_of, rank_of);

        let n_buckets = self.buckets.len();
        let has_missing = self.buckets.ranks[n_buckets - 1] == MISSING;
        let mut best = None::<Cut>;
        for missing_left in [false, true].into_iter().take(1 + usize::from(has_missing)) {
            let bucket_at = |step: usize| {
                if missing_left { step.checked_sub(1).unwrap_or(n_buckets - 1) } else { step }
            };
            let steps = (0..n_buckets - 1).map(|step| (bucket_at(step), 1));
            let earlier = best.as_ref().map_or(earlier, |best| best.gain);
            let Some((step, gain)) = self.buckets.best_step(scope, steps, earlier) else {
                continue;
            };
            let [low, high] = [step, step + 1].map(|step| self.buckets.ranks[bucket_at(step)]);
            if low == MISSING {
                continue;
            }
            let (sums, rows) = self.buckets.left_after(step);
            let window = &mut self.window;
            sums.clone_into(&mut window.sums);
            (window.rows, window.lowest, window.span) =
                (rows, low, (high - low).saturating_add((1 << shift) - 1).min(MISSING - 1 - low));
            best =
                Some(Cut::between(gain, feature, [low, high], has_missing.then_some(missing_left)));
        }
        if best.is_some() {
            std::mem::swap(&mut self.ranks, &mut self.window.ranks);
        }
        best
    }

    fn refine(&mut self, scope: NodeSearch<'_>, coarse: Cut) -> Option<Cut> {
        if coarse.rule == RankRule::Nothing {
            return Some(coarse);
        }
        let Window { lowest, span, sums, rows, ranks, .. } = &self.window;
        let inside =
            ranks.iter().enumerate().filter(|(_, rank)| rank.wrapping_sub(*lowest) <= *span);
        self.entries.clear();
        self.entries.extend(inside.map(|(place, &rank)| Entry::new(rank, place)));
        // Two buckets of one rank each hold most of a node when the feature has few values.
        self.entries.sort_unstable_by_key(|entry| entry.rank());
        self.sweeper.left.copy_from_slice(sums);
        let (gain, ranks) = self.sweeper.best_after(scope, *rows, &self.entries, &self.cells)?;
        Some(Cut::between(gain, coarse.feature, ranks, coarse.missing_left))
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
                    self.nodes.split(expansion, |row| split.goes_left(ranks[row as usize * step]));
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
