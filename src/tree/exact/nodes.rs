//! The nodes of a growing tree, as both finders keep them: their rows, sums and facts.

use std::ops::Range;

use super::criterion::Impurity;
use super::cut::{Cut, Scope};
use super::sample::{Facts, Sample, Summary};
use super::{Grown, Limits, NO_LEAF};
use crate::data::Ranking;
use crate::kernels::partition::{SCRATCH_SLACK, partition};
use crate::tree::{Node, NodeId, ROOT, Shape, Site};

pub struct Nodes<'a> {
    pub sample: &'a Sample<'a>,
    pub limits: Limits<'a>,
    /// Grouped by node.
    rows: Vec<u32>,
    scratch: Vec<u32>,
    /// The rest are by node.
    spans: Vec<Range<usize>>,
    summaries: Vec<Summary>,
    sums: Vec<i64>,
    values: Vec<f64>,
}

impl<'a> Nodes<'a> {
    pub fn new(sample: &'a Sample<'a>, limits: Limits<'a>) -> Self {
        let rows = sample.rows();
        let (n_rows, scratch) = (rows.len(), vec![0; rows.len() + SCRATCH_SLACK]);
        let mut nodes = Self {
            sample,
            limits,
            rows,
            scratch,
            spans: Vec::new(),
            summaries: Vec::new(),
            sums: Vec::new(),
            values: Vec::new(),
        };
        nodes.push(0..n_rows, None);
        nodes
    }

    /// Adds a node. Its sums are its parent's less its sibling's, if `from` names those two.
    fn push(&mut self, span: Range<usize>, from: Option<[NodeId; 2]>) {
        let (criterion, first) = (self.sample.criterion, self.sums.len());
        let rows = &self.rows[span.clone()];
        self.sums.resize(first + criterion.width, 0);
        let (earlier, sums) = self.sums.split_at_mut(first);
        match from.map(|nodes| nodes.map(|node| &earlier[node * criterion.width..])) {
            Some([parent, sibling]) => sums
                .iter_mut()
                .zip(parent.iter().zip(sibling))
                .for_each(|(sum, (all, other))| *sum = all - other),
            None => criterion.add(rows.iter().map(|&row| self.sample.cells[row as usize]), sums),
        }
        self.summaries.push(self.sample.summarise(rows, sums, &mut self.values));
        self.spans.push(span);
    }

    /// Where a node's rows are among all those in the sample.
    pub fn span(&self, node: NodeId) -> Range<usize> {
        self.spans[node].clone()
    }

    pub fn rows(&self, node: NodeId) -> &[u32] {
        &self.rows[self.span(node)]
    }

    /// Adds the two children of `parent`.
    #[inline(always)]
    pub fn split(&mut self, parent: NodeId, goes_left: impl Fn(u32) -> bool) {
        let Range { start, end } = self.span(parent);
        let middle = start + partition(&mut self.rows[start..end], goes_left, &mut self.scratch);
        self.push(start..middle, None);
        self.push(middle..end, Some([parent, self.spans.len() - 1]));
    }

    fn facts(&self, node: NodeId) -> Facts<'_> {
        let (Summary { cover, impurity, .. }, n_values) =
            (self.summaries[node], self.sample.n_values());
        Facts { cover, impurity, values: &self.values[node * n_values..][..n_values] }
    }

    fn total(&self, node: NodeId) -> &[i64] {
        let width = self.sample.criterion.width;
        &self.sums[node * width..][..width]
    }

    /// What a search of the node needs, or `None` if it must be a leaf.
    pub fn scope(&self, site: Site) -> Option<Scope<'_>> {
        let (limits, n_rows) = (&self.limits, self.spans[site.id].len());
        let is_leaf = site.depth >= limits.max_depth
            || n_rows < limits.min_split_rows.max(2 * limits.min_leaf_rows)
            || self.summaries[site.id].is_pure
            || limits
                .is_settled
                .is_some_and(|is_settled| is_settled(self.facts(site.id), self.facts(ROOT)));
        let (criterion, min_leaf_rows) = (self.sample.criterion, limits.min_leaf_rows.max(1));
        (!is_leaf).then(|| Scope { criterion, total: self.total(site.id), n_rows, min_leaf_rows })
    }

    /// A split that gains nothing can open the way to one that does, as in exclusive or. The error
    /// is flat almost everywhere, so there it would only peel rows off.
    pub fn is_worth_making(&self, scope: Scope<'_>, cut: &Cut) -> bool {
        self.sample.real_gain(cut.gain) >= self.limits.min_decrease * self.summaries[ROOT].cover
            && (scope.criterion.impurity != Impurity::Error || scope.beats(cut.gain, 0.0))
    }

    pub fn finish(&self, shape: &Shape<Cut>, rankings: &[Ranking]) -> Grown {
        let weight = |node: NodeId| self.sample.criterion.weight(self.total(node));
        let mut leaves = vec![NO_LEAF; self.sample.cells.len()];
        let mut place = 0;
        let tree = shape.to_tree(0, |id, values| {
            let facts = self.facts(id);
            values.extend_from_slice(facts.values);
            let split = shape.branches[id].as_ref().map(|branch| {
                let (cut, left) = (&branch.split, branch.left);
                cut.on_values(
                    &rankings[cut.feature],
                    self.sample.real_gain(cut.gain),
                    weight(left) >= weight(left + 1),
                )
            });
            if split.is_none() {
                self.rows(id).iter().for_each(|&row| leaves[row as usize] = place);
            }
            place += 1;
            Node {
                split,
                rows: self.spans[id].len() as u64,
                cover: facts.cover,
                impurity: facts.impurity,
            }
        });
        Grown { tree, leaves }
    }
}
