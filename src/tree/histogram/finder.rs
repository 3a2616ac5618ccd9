//! Searches nodes by histogram. Only the smaller child's is built from rows; the larger child's
//! is its parent's less that.

use super::rule::Candidate;
use super::subset::{self, Levels, Noise};
use super::{BinSplit, BinnedRows, Histogram, Layout, Part, Request, threshold};
use crate::data::{Binning, FeatureBins};
use crate::error::Result;
use crate::kernels::cell::Cell;
use crate::kernels::vectorised;
use crate::tree::similarity::{Scorer, Similarity};
use crate::tree::{ColumnSample, Expansion, FeatureSet, Site, SplitFinder};

/// The memory for the parents' histograms in one batch.
const BATCH_BYTES: usize = 16 << 20;

/// What stays the same through the search of one tree.
pub struct Search<'a> {
    pub binning: &'a Binning,
    pub layout: &'a Layout<'a>,
    pub columns: &'a ColumnSample,
    pub criterion: Similarity,
    pub noise: Noise,
    pub max_depth: u32,
}

/// A node's best split.
pub struct Proposal {
    /// In cell units.
    gain: f64,
    pub split: BinSplit,
}

pub struct HistogramFinder<'a, C, R> {
    search: Search<'a>,
    rows: &'a mut R,
    /// By node. Only a node that waits to be split has more than its total.
    nodes: Vec<Sums<'a, C>>,
}

#[derive(Default)]
struct Sums<'a, C> {
    total: C,
    /// Those of the left child of its best split.
    left: C,
    parts: Vec<Histogram<'a, C>>,
}

/// A node to search.
struct Target<C: Cell> {
    site: Site,
    scorer: Scorer<C>,
    features: Option<FeatureSet>,
    keeps_histogram: bool,
}

/// One part of the search of a node that is built from rows, and of its sibling.
struct Task<'a, 't, C: Cell> {
    part: &'a Part<'a>,
    built: Option<&'t Target<C>>,
    sibling: Option<(&'t Target<C>, Histogram<'a, C>)>,
}

struct Finding<'a, 't, C: Cell> {
    target: &'t Target<C>,
    best: Option<Candidate<C>>,
    histogram: Option<Histogram<'a, C>>,
}

impl<'a> Search<'a> {
    fn target<C: Cell>(&self, site: Site, total: C) -> Option<Target<C>> {
        (site.depth < self.max_depth && self.criterion.can_split(total.unpack())).then(|| Target {
            site,
            scorer: self.criterion.scorer(total),
            features: self.columns.of_node(site),
            keeps_histogram: site.depth + 1 < self.max_depth,
        })
    }

    /// Takes a feature at a time through every step, so that its cells are fetched once.
    fn finish<'t, C: Cell>(
        &self,
        task: Task<'a, 't, C>,
        mut built: Histogram<'a, C>,
    ) -> [Option<Finding<'a, 't, C>>; 2] {
        let Task { part, built: built_target, mut sibling } = task;
        let (mut built_best, mut sibling_best) = (None, None);
        vectorised!(for (feature, cells) in &part.features {
            let own = &mut built[cells.clone()];
            if let bins @ FeatureBins::Number { .. } = &self.binning.features[*feature] {
                threshold::accumulate(own, bins.n_bins());
            }
            if let Some(target) = built_target {
                self.improve(target, *feature, own, &mut built_best);
            }
            if let Some((target, parent)) = &mut sibling {
                let other = &mut parent[cells.clone()];
                for (other, &own) in other.iter_mut().zip(&*own) {
                    *other -= own;
                }
                self.improve(target, *feature, other, &mut sibling_best);
            }
        });
        [(built_target.map(|target| (target, built)), built_best), (sibling, sibling_best)].map(
            |(searched, best)| {
                let (target, histogram) = searched?;
                Some(Finding {
                    target,
                    best,
                    histogram: target.keeps_histogram.then_some(histogram),
                })
            },
        )
    }

    #[inline(always)]
    fn improve<C: Cell>(
        &self,
        target: &Target<C>,
        feature: usize,
        cells: &[C],
        best: &mut Option<Candidate<C>>,
    ) {
        if target.features.as_ref().is_some_and(|features| !features.contains(feature)) {
            return;
        }
        let bar = Candidate::bar(best, feature);
        let better = match &self.binning.features[feature] {
            FeatureBins::Number { .. } => threshold::best(feature, cells, &target.scorer, bar),
            bins @ FeatureBins::Category { levels, .. } => {
                let levels = Levels { feature, n_single: levels.len(), missing: bins.n_bins() };
                subset::best(levels, cells, &target.scorer, self.noise, bar)
            }
        };
        if better.is_some() {
            *best = better;
        }
    }
}

/// A node whose histogram is built from rows, with whichever of it and its sibling are searched.
struct Family<'a, C: Cell> {
    node: usize,
    built: Option<Target<C>>,
    sibling: Option<Target<C>>,
    parent: Vec<Histogram<'a, C>>,
}

impl<'a, C: Cell, R: BinnedRows> HistogramFinder<'a, C, R> {
    pub fn new(search: Search<'a>, rows: &'a mut R, total: C) -> Self {
        Self { search, rows, nodes: vec![Sums { total, ..Sums::default() }] }
    }

    /// Pushes the best split of every node from `first` on.
    fn search(
        &mut self,
        mut families: Vec<Family<'a, C>>,
        first: usize,
        found: &mut Vec<Option<Proposal>>,
    ) -> Result<()> {
        let search = &self.search;
        let mut requests = Vec::with_capacity(families.len() * search.layout.parts.len());
        for Family { node, built, sibling, parent } in &mut families {
            let mut parent = parent.drain(..);
            for (index, part) in search.layout.parts.iter().enumerate() {
                let context = Task {
                    part,
                    built: built.as_ref(),
                    sibling: sibling.as_ref().zip(parent.next()),
                };
                requests.push(Request { node: *node, part: index, context });
            }
        }
        let findings = self
            .rows
            .histograms(search.layout, requests, |task, built| search.finish(task, built))?;

        let mut bests: Vec<Option<Candidate<C>>> =
            (first..self.nodes.len()).map(|_| None).collect();
        for Finding { target, best, histogram } in findings.into_iter().flatten().flatten() {
            self.nodes[target.site.id].parts.extend(histogram);
            let so_far = &mut bests[target.site.id - first];
            if best
                .as_ref()
                .is_some_and(|best| best.score > Candidate::bar(so_far, best.split.feature))
            {
                *so_far = best;
            }
        }
        for (sums, best) in self.nodes[first..].iter_mut().zip(bests) {
            let gain =
                |left: C| search.criterion.unit_gain(left.unpack(), (sums.total - left).unpack());
            let best = best.map(|best| (gain(best.left), best)).filter(|(gain, _)| *gain > 0.0);
            match &best {
                Some((_, best)) => sums.left = best.left,
                None => sums.parts.clear(),
            }
            found.push(best.map(|(gain, best)| Proposal { gain, split: best.split }));
        }
        Ok(())
    }
}

impl<C: Cell, R: BinnedRows> SplitFinder for HistogramFinder<'_, C, R> {
    type Split = Proposal;

    fn gain(proposal: &Proposal) -> f64 {
        proposal.gain
    }

    fn search_root(&mut self, root: Site) -> Result<Option<Proposal>> {
        let built = self.search.target(root, self.nodes[root.id].total);
        let family = built.is_some().then(|| Family {
            node: root.id,
            built,
            sibling: None,
            parent: Vec::new(),
        });
        let mut found = Vec::new();
        self.search(family.into_iter().collect(), root.id, &mut found)?;
        Ok(found.pop().flatten())
    }

    fn batch_size(&self) -> usize {
        let n_cells: usize = self.search.layout.parts.iter().map(Part::n_cells).sum();
        (BATCH_BYTES / (n_cells * size_of::<C>()).max(1)).max(1)
    }

    fn expand(
        &mut self,
        batch: &[Expansion<Proposal>],
        found: &mut Vec<Option<Proposal>>,
    ) -> Result<()> {
        let route = |node: &Expansion<Proposal>| {
            node.split.split.route(self.search.binning, node.parent, node.children[0].id)
        };
        self.rows.split(&batch.iter().map(route).collect::<Vec<_>>())?;

        let first = self.nodes.len();
        let mut families = Vec::with_capacity(batch.len());
        for Expansion { parent, children, .. } in batch {
            let Sums { total, left, parts } = std::mem::take(&mut self.nodes[*parent]);
            let totals = [left, total - left];
            self.nodes.extend(totals.map(|total| Sums { total, ..Sums::default() }));
            let [mut built, mut sibling] =
                [0, 1].map(|side| self.search.target(children[side], totals[side]));
            if built.is_some() || sibling.is_some() {
                let [left, right] = children.map(|child| child.id);
                let node =
                    if self.rows.n_rows(left) <= self.rows.n_rows(right) { left } else { right };
                if node == right {
                    std::mem::swap(&mut built, &mut sibling);
                }
                families.push(Family { node, built, sibling, parent: parts });
            }
        }
        self.search(families, first, found)
    }
}
