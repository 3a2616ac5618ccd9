//! Searches nodes by histogram. Only the smaller child's is built from rows; the larger child's
//! is its parent's less that, unless the parent had too few rows for its histogram to be kept.

use super::rule::Candidate;
use super::search::{Finding, Search, Target, Task};
use super::{BinSplit, BinnedRows, Histogram, Part, Request};
use crate::error::Result;
use crate::kernels::cell::Cell;
use crate::kernels::histogram::BYTE_STRIDE;
use crate::tree::{Bounds, Expansion, NodeId, ROOT, Site, SplitFinder};

/// A node's best split.
#[derive(Clone)]
pub struct Proposal {
    /// In units that hold for one tree.
    pub(super) gain: f64,
    pub split: BinSplit,
}

pub struct HistogramFinder<'a, C, R> {
    pub(super) search: Search<'a>,
    pub(super) rows: &'a mut R,
    /// By node. Only a node that waits to be split holds anything.
    pub(super) nodes: Vec<Open<'a, C>>,
    /// Whether this finder scans its own histograms. If not, it keeps them all for a joint search.
    pub(super) scans: bool,
    /// A node of fewer rows does not keep its histogram for its children.
    fewest_rows_kept: usize,
}

#[derive(Default)]
pub(super) struct Open<'a, C> {
    pub total: C,
    /// The sums of the left child of its best split.
    pub left: C,
    pub bounds: Bounds,
    pub path: Vec<usize>,
    pub parts: Vec<Histogram<'a, C>>,
}

/// A node whose histogram is built from rows, with whichever of it and its sibling are wanted.
struct Family<'a, C: Cell> {
    node: NodeId,
    built: Option<Target<C>>,
    sibling: Option<Target<C>>,
    parent: Vec<Histogram<'a, C>>,
}

impl<C: Cell> Family<'_, C> {
    fn alone(target: Target<C>) -> Self {
        Self { node: target.site.id, built: Some(target), sibling: None, parent: Vec::new() }
    }
}

impl<'a, C: Cell, R: BinnedRows> HistogramFinder<'a, C, R> {
    pub fn new(search: Search<'a>, rows: &'a mut R, total: C) -> Self {
        let root = Open { total, bounds: search.constraints.root_bounds(), ..Open::default() };
        // Open nodes share no rows, so their histograms then fit in one batch's memory, or else
        // have at most a cell for each value. Building so small a node costs little more than
        // subtracting does.
        let dense = search.layout.parts.iter().filter(|part| part.as_sparse().is_none());
        let n_bytes = dense.map(Part::n_cells).sum::<usize>() * size_of::<C>();
        let n_rows = if rows.is_in_memory() { rows.n_rows(ROOT) } else { 0 };
        let fewest_rows_kept = BYTE_STRIDE.min(n_rows.saturating_mul(n_bytes) / rows.batch_bytes());
        Self { search, rows, nodes: vec![root], scans: true, fewest_rows_kept }
    }

    fn target(&self, site: Site) -> Option<Target<C>> {
        let (Search { binning, columns, constraints, criterion, max_depth, .. }, node) =
            (self.search, &self.nodes[site.id]);
        if site.depth >= max_depth {
            return None;
        }
        let criterion = match self.search.min_child_rows {
            0 => criterion,
            least => criterion.with_rows(least, self.rows.n_rows(site.id), node.total.unpack()),
        };
        if self.scans && !criterion.can_split(node.total.unpack()) {
            return None;
        }
        let features =
            || constraints.allowed(&node.path, columns.of_node(site), binning.features.len());
        let is_large =
            || self.fewest_rows_kept == 0 || self.rows.n_rows(site.id) >= self.fewest_rows_kept;
        Some(Target {
            site,
            scorer: self.scans.then(|| criterion.scorer(node.total, node.bounds)),
            features: self.scans.then(features).flatten(),
            keeps_histogram: !self.scans || site.depth + 1 < max_depth && is_large(),
        })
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
            *so_far = Candidate::better(so_far.take(), best);
        }
        for (node, best) in self.nodes[first..].iter_mut().zip(bests) {
            let sides = |left: C| [left.unpack(), (node.total - left).unpack()];
            let gain = |left: C| search.criterion.unit_gain(sides(left), node.bounds);
            let best = best.map(|best| (gain(best.left), best)).filter(|(gain, _)| *gain > 0.0);
            match &best {
                Some((_, best)) => node.left = best.left,
                None if self.scans => node.parts.clear(),
                None => {}
            }
            found.push(best.map(|(gain, best)| Proposal { gain, split: best.split }));
        }
        Ok(())
    }

    /// Adds the two children of a node, and returns its histogram.
    fn open_children(&mut self, parent: NodeId, split: &BinSplit) -> Vec<Histogram<'a, C>> {
        let Search { constraints, criterion, .. } = self.search;
        let Open { total, left, bounds, path, parts } = std::mem::take(&mut self.nodes[parent]);
        let totals = [left, total - left];
        let bounds = bounds.of_children(
            split.direction(constraints),
            totals.map(|total| criterion.output(total.unpack())),
        );
        self.nodes.extend([0, 1].map(|side| Open {
            total: totals[side],
            bounds: bounds[side],
            path: constraints.extend_path(&path, split.feature),
            ..Open::default()
        }));
        parts
    }
}

impl<C: Cell, R: BinnedRows> SplitFinder for HistogramFinder<'_, C, R> {
    type Split = Proposal;

    fn gain(proposal: &Proposal) -> f64 {
        proposal.gain
    }

    fn search_root(&mut self, root: Site, found: &mut Vec<Option<Proposal>>) -> Result<()> {
        self.search(Vec::from_iter(self.target(root).map(Family::alone)), root.id, found)
    }

    fn batch_size(&self) -> usize {
        let n_cells: usize = self.search.layout.parts.iter().map(|part| part.n_cells()).sum();
        (self.rows.batch_bytes() / (n_cells * size_of::<C>()).max(1)).max(1)
    }

    fn expand(
        &mut self,
        batch: &[Expansion<Proposal>],
        found: &mut Vec<Option<Proposal>>,
    ) -> Result<()> {
        let route = |node: &Expansion<Proposal>| {
            node.split.split.route(self.search.binning, node.parent, node.children[0].id)
        };
        self.rows.split(batch.iter().map(route).collect());
        let may_grow = |node: &Expansion<Proposal>| node.children[0].depth < self.search.max_depth;
        // Beyond memory, counting takes a pass of its own.
        if (self.rows.is_in_memory() || self.search.min_child_rows > 0)
            && batch.iter().any(may_grow)
        {
            self.rows.count_rows()?;
        }

        let first = self.nodes.len();
        let mut families = Vec::with_capacity(batch.len());
        for Expansion { parent, children, split } in batch {
            let parent = self.open_children(*parent, &split.split);
            let [mut built, mut sibling] = children.map(|child| self.target(child));
            if parent.is_empty() {
                families.extend([built, sibling].into_iter().flatten().map(Family::alone));
            } else if built.is_some() || sibling.is_some() {
                let [left, right] = children.map(|child| child.id);
                let size = |node: NodeId| match self.rows.is_in_memory() {
                    true => self.rows.n_rows(node) as i64,
                    false => self.nodes[node].total.unpack().hessian,
                };
                let node = if size(left) <= size(right) { left } else { right };
                if node == right {
                    std::mem::swap(&mut built, &mut sibling);
                }
                families.push(Family { node, built, sibling, parent });
            }
        }
        self.search(families, first, found)
    }
}
