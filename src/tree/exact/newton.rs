//! The booster's criterion for the exact search: XGBoost's gain and constraints, on 51-bit sums.

use super::criterion::{Criterion, Scoring};
use super::cut::{Cut, NodeSearch, RankRule};
use super::node_rows::NodeRows;
use crate::data::{Binning, Entry, FeatureBins};
use crate::kernels::cell::Pair;
use crate::kernels::vectorised;
use crate::runtime::random::Key;
use crate::tree::histogram::{Levels, Noise, best_subset};
use crate::tree::similarity::{Scorer, Similarity, for_each_form};
use crate::tree::{
    Bounds, ColumnSample, Constraints, Expansion, FeatureSet, NodeId, ROOT, Rule, Site, Split,
};

/// What stays the same through the search of one tree.
#[derive(Clone, Copy)]
pub struct NewtonSearch<'a> {
    /// Only a category's bins are used, so that its search is guarded as a histogram's is.
    pub binning: &'a Binning,
    pub columns: &'a ColumnSample,
    pub constraints: &'a Constraints,
    pub scoring: Similarity,
    pub noise: Noise,
    pub max_depth: u32,
}

pub struct NewtonNodes<'a> {
    search: NewtonSearch<'a>,
    cells: &'a [Pair],
    rows: NodeRows,
    /// By node. Only one that may yet be split holds anything.
    open: Vec<Option<Open>>,
    /// By node.
    covers: Vec<i64>,
}

struct Open {
    scorer: Scorer<Pair>,
    bounds: Bounds,
    path: Vec<usize>,
    /// `None` stands for all of the tree's features.
    features: Option<FeatureSet>,
}

/// Its gains are scores, until a cut is accepted.
#[derive(Clone, Copy)]
pub struct Newton<'a> {
    node: &'a Open,
    direction: i8,
}

impl Scoring for Newton<'_> {
    /// Equal partitions score exactly the same.
    fn rounding(self, _: f64, _: &[i64]) -> f64 {
        0.0
    }

    fn gains(self, lefts: &[i64], _: &[i64], gains: &mut [f64]) {
        let scorer = self.node.scorer.along(self.direction);
        vectorised!(for_each_form!(scorer, FORM => {
            for (gain, left) in gains.iter_mut().zip(lefts.as_chunks::<2>().0) {
                *gain = scorer.score_as::<FORM>(left[0], left[1]).into();
            }
        }));
    }
}

impl<'a> NewtonNodes<'a> {
    pub(super) fn new(search: NewtonSearch<'a>, cells: &'a [Pair], key: Key) -> Self {
        let rows = NodeRows::new(cells);
        let mut nodes = Self { search, cells, rows, open: Vec::new(), covers: Vec::new() };
        let root = Site { id: ROOT, depth: 0, key };
        nodes.push(root, nodes.sum(ROOT), search.constraints.root_bounds(), Vec::new());
        nodes
    }

    fn sum(&self, node: NodeId) -> Pair {
        self.rows.of(node).iter().map(|&row| self.cells[row as usize]).sum()
    }

    fn push(&mut self, site: Site, total: Pair, bounds: Bounds, path: Vec<usize>) {
        let NewtonSearch { binning, columns, constraints, scoring, max_depth, .. } = self.search;
        self.covers.push(total.hessian);
        self.open.push((site.depth < max_depth && scoring.can_split(total)).then(|| Open {
            scorer: scoring.scorer(total, bounds),
            bounds,
            features: constraints.allowed(&path, columns.of_node(site), binning.features.len()),
            path,
        }));
    }

    /// Whether the node `left` has at least its sibling's cover.
    pub(super) fn is_larger(&self, left: NodeId) -> bool {
        self.covers[left] >= self.covers[left + 1]
    }
}

impl Criterion for NewtonNodes<'_> {
    type Scoring<'a>
        = Newton<'a>
    where
        Self: 'a;
    type Levels = Vec<Pair>;

    fn cells(&self) -> &[Pair] {
        self.cells
    }

    fn rows(&self) -> &NodeRows {
        &self.rows
    }

    fn width(&self) -> usize {
        2
    }

    fn levels(&self) -> Vec<Pair> {
        Vec::new()
    }

    #[inline(always)]
    fn uses(&self, feature: usize) -> bool {
        self.search.columns.of_tree().contains(feature)
    }

    fn scope(&self, site: Site) -> Option<NodeSearch<'_, Newton<'_>>> {
        let node = self.open[site.id].as_ref()?;
        Some(NodeSearch {
            scoring: Newton { node, direction: 0 },
            total: bytemuck::cast_slice(std::slice::from_ref(&node.scorer.total)),
            n_rows: self.rows.of(site.id).len(),
            min_leaf_rows: 1,
        })
    }

    #[inline(always)]
    fn along<'a>(
        &'a self,
        scope: NodeSearch<'a, Newton<'a>>,
        feature: usize,
    ) -> Option<NodeSearch<'a, Newton<'a>>> {
        let (node, direction) = (scope.scoring.node, self.search.constraints.direction(feature));
        let features = node.features.as_ref().unwrap_or(self.search.columns.of_tree());
        features
            .contains(feature)
            .then_some(NodeSearch { scoring: Newton { node, direction }, ..scope })
    }

    fn best_subset<'a>(
        &'a self,
        scope: NodeSearch<'a, Newton<'a>>,
        feature: usize,
        entries: &[Entry],
        bins: &mut Vec<Pair>,
    ) -> Option<Cut> {
        let NewtonSearch { binning, noise, .. } = self.search;
        let levels = Levels::of(binning, feature)?;
        let FeatureBins::Category { bin_of_level, .. } = &binning.features[feature] else {
            return None;
        };
        bins.clear();
        bins.resize(levels.missing + 1, Pair::default());
        for run in entries.chunk_by(|a, b| a.rank() == b.rank()) {
            let bin = bin_of_level.get(run[0].rank() as usize);
            bins[bin.map_or(levels.missing, |&bin| bin.into())] +=
                run.iter().map(|entry| self.cells[entry.row()]).sum();
        }
        let best = best_subset(levels, bins, &scope.scoring.node.scorer, noise, 0.0)?;
        let Split { rule: Rule::OneOf(listed), missing_left, .. } =
            best.split.on_values(binning, 0.0)
        else {
            unreachable!("a category is split by its levels")
        };
        let rule = RankRule::OneOf(listed.into());
        Some(Cut { gain: best.score.into(), feature, rule, missing_left: Some(missing_left) })
    }

    fn accept(&self, node: NodeId, cut: Cut, side: impl FnOnce(&Cut) -> Pair) -> Option<Cut> {
        let (node, side) = (self.open[node].as_ref()?, side(&cut));
        let gain = self.search.scoring.unit_gain([side, node.scorer.total - side], node.bounds);
        (gain > 0.0).then_some(Cut { gain, ..cut })
    }

    fn split(&mut self, expansion: &Expansion<Cut>, goes_left: impl Fn(u32) -> bool) {
        let NewtonSearch { constraints, scoring, .. } = self.search;
        let Expansion { parent, split, children } = expansion;
        let Open { scorer, bounds, path, .. } =
            self.open[*parent].take().expect("only an open node is searched");
        let left = self.rows.split(*parent, goes_left);
        let left = self.sum(left);
        let totals = [left, scorer.total - left];
        let direction =
            if split.rule == RankRule::Nothing { 0 } else { constraints.direction(split.feature) };
        let bounds = bounds.of_children(direction, totals.map(|total| scoring.output(total)));
        for side in 0..2 {
            let path = constraints.extend_path(&path, split.feature);
            self.push(children[side], totals[side], bounds[side], path);
        }
    }
}
