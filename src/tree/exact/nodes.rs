//! The nodes of a growing tree, as both finders keep them: their rows, sums and facts.

use super::buckets::Buckets;
use super::criterion::{Criterion, Scoring};
use super::cut::{Cut, NodeSearch, RankRule};
use super::impurity::{Impurity, ImpurityScoring};
use super::node_rows::NodeRows;
use super::sample::{Facts, NodeSummary, Sample};
use super::{Grown, Limits, NO_LEAF, subsets};
use crate::data::{Entry, Ranking};
use crate::kernels::cell::Pair;
use crate::kernels::prefetch;
use crate::tree::{Branch, Expansion, Node, NodeId, ROOT, Shape, Site};

pub struct Nodes<'a> {
    sample: &'a Sample<'a>,
    limits: Limits<'a>,
    rows: NodeRows,
    /// The rest are by node.
    summaries: Vec<NodeSummary>,
    sums: Vec<i64>,
    values: Vec<f64>,
}

impl<'a> Nodes<'a> {
    pub fn new(sample: &'a Sample<'a>, limits: Limits<'a>) -> Self {
        let mut nodes = Self {
            sample,
            limits,
            rows: NodeRows::new(&sample.cells),
            summaries: Vec::new(),
            sums: Vec::new(),
            values: Vec::new(),
        };
        nodes.push(None);
        nodes
    }

    /// Sums up the next node. Its sums are its parent's less its sibling's, if `from` names those.
    fn push(&mut self, from: Option<[NodeId; 2]>) {
        let (scoring, first) = (self.sample.scoring, self.sums.len());
        let rows = self.rows.of(self.summaries.len());
        self.sums.resize(first + scoring.width, 0);
        let (earlier, sums) = self.sums.split_at_mut(first);
        match from.map(|nodes| nodes.map(|node| &earlier[node * scoring.width..])) {
            Some([parent, sibling]) => sums
                .iter_mut()
                .zip(parent.iter().zip(sibling))
                .for_each(|(sum, (all, other))| *sum = all - other),
            None => scoring.add(rows.iter().map(|&row| self.sample.cells[row as usize]), sums),
        }
        self.summaries.push(self.sample.summarise(rows, sums, &mut self.values));
    }

    fn facts(&self, node: NodeId) -> Facts<'_> {
        let (NodeSummary { cover, impurity, .. }, n_values) =
            (self.summaries[node], self.sample.n_values());
        Facts { cover, impurity, values: &self.values[node * n_values..][..n_values] }
    }

    fn total(&self, node: NodeId) -> &[i64] {
        let width = self.sample.scoring.width;
        &self.sums[node * width..][..width]
    }

    /// A split that gains nothing can open the way to one that does, as in exclusive or. The error
    /// is flat almost everywhere, so there it would only peel rows off.
    pub fn is_worth_making(&self, node: NodeId, cut: &Cut) -> bool {
        let scoring = self.sample.scoring;
        self.sample.real_gain(cut.gain) >= self.limits.min_decrease * self.summaries[ROOT].cover
            && (scoring.impurity != Impurity::Error
                || cut.gain > scoring.rounding(cut.gain, self.total(node)))
    }

    pub fn finish(&self, shape: &Shape<Cut>, rankings: &[Ranking]) -> Grown {
        let weight = |node: NodeId| self.sample.scoring.weight(self.total(node));
        let mut leaves = vec![NO_LEAF; self.sample.cells.len()];
        let mut place = 0;
        let tree = shape.to_tree(0, |id, values| {
            let facts = self.facts(id);
            values.extend_from_slice(facts.values);
            let split = shape.branches[id].as_ref().map(|branch| {
                let (cut, left) = (&branch.split, branch.left);
                // Nodes are laid out in another order than they were made in, so the children's facts
                // and the values of their thresholds would each be a cache miss.
                for child in [left, left + 1] {
                    prefetch(&self.summaries, child);
                    prefetch(&self.values, child * facts.values.len());
                    if let Some(Branch { split, .. }) = &shape.branches[child]
                        && let RankRule::Between { low, high } = split.rule
                    {
                        rankings[split.feature].prefetch(low);
                        rankings[split.feature].prefetch(high);
                    }
                }
                let mut gain = [cut.gain];
                if self.limits.guard_of(cut.feature).is_some() {
                    // The cut holds the discounted gain with which it competed.
                    self.sample.scoring.gains(self.total(left), self.total(id), &mut gain);
                }
                cut.on_values(
                    &rankings[cut.feature],
                    self.sample.real_gain(gain[0]),
                    weight(left) >= weight(left + 1),
                )
            });
            if split.is_none() {
                self.rows.of(id).iter().for_each(|&row| leaves[row as usize] = place);
            }
            place += 1;
            Node {
                split,
                rows: self.rows.of(id).len() as u64,
                cover: facts.cover,
                impurity: facts.impurity,
            }
        });
        Grown { tree, leaves }
    }
}

impl Criterion for Nodes<'_> {
    type Scoring<'a>
        = ImpurityScoring
    where
        Self: 'a;
    type Levels = Buckets;

    fn cells(&self) -> &[Pair] {
        &self.sample.cells
    }

    fn rows(&self) -> &NodeRows {
        &self.rows
    }

    fn width(&self) -> usize {
        self.sample.scoring.width
    }

    fn levels(&self) -> Buckets {
        Buckets::new(self.sample.scoring)
    }

    fn scope(&self, site: Site) -> Option<NodeSearch<'_>> {
        let (limits, n_rows) = (&self.limits, self.rows.of(site.id).len());
        let is_leaf = site.depth >= limits.max_depth
            || n_rows < limits.min_split_rows.max(2 * limits.min_leaf_rows)
            || self.summaries[site.id].is_pure
            || limits
                .is_settled
                .is_some_and(|is_settled| is_settled(self.facts(site.id), self.facts(ROOT)));
        let (scoring, min_leaf_rows) = (self.sample.scoring, limits.min_leaf_rows.max(1));
        (!is_leaf).then(|| NodeSearch {
            scoring,
            total: self.total(site.id),
            n_rows,
            min_leaf_rows,
        })
    }

    fn best_subset<'a>(
        &'a self,
        scope: NodeSearch<'a>,
        feature: usize,
        entries: &[Entry],
        buckets: &mut Buckets,
    ) -> Option<Cut> {
        if let Some(guard) = self.limits.guard_of(feature) {
            return guard.best(0.0, scope, feature, entries, self.cells(), buckets);
        }
        buckets.fill_from_runs(entries, self.cells());
        subsets::best(scope, feature, buckets)
    }

    fn accept(&self, node: NodeId, cut: Cut, _: impl FnOnce(&Cut) -> Pair) -> Option<Cut> {
        self.is_worth_making(node, &cut).then_some(cut)
    }

    #[inline(always)]
    fn split(&mut self, expansion: &Expansion<Cut>, goes_left: impl Fn(u32) -> bool) {
        let left = self.rows.split(expansion.parent, goes_left);
        self.push(None);
        self.push(Some([expansion.parent, left]));
    }
}
