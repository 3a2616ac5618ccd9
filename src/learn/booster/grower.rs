//! Grows one tree on the gradients and Hessians of the current scores.

use std::sync::Arc;

use super::Settings;
use super::boosting::{COLUMNS, NODES, OUTPUTS};
use super::gradients::{Gradients, draw_outputs, overflow};
use super::leaf_values::{LeafValues, Output};
use super::settings::{GrowPolicy, TreeMethod};
use super::splits::{FoundSplit, routes};
use crate::data::{FeatureBins, Table};
use crate::error::Result;
use crate::kernels::cell::{Cell, Packed, Pair};
use crate::loss::Task;
use crate::runtime::Monitor;
use crate::runtime::random::Key;
use crate::store::{Catalog, NodeSums, TreeRows};
use crate::tree::exact::{NewtonSearch, SortedColumns};
use crate::tree::fixed_point::Totals;
use crate::tree::histogram::{
    BinnedRows, HistogramFinder, JointFinder, Layout, Proposal, Recut, Search, Spares,
};
use crate::tree::similarity::Similarity;
use crate::tree::{Branch, ColumnSample, Constraints, Node, NodeId, Shape, Split, Tree, grow};

pub struct TreeGrower<'a> {
    settings: &'a Settings,
    constraints: Constraints,
    catalog: Arc<Catalog>,
    monitor: &'a Monitor,
    spares: Vec<Spares>,
    /// For the exact search, which grows neither symmetric trees nor vector leaves.
    sorted: Option<SortedColumns>,
}

/// A tree that is not yet part of any scores.
pub struct GrownTree {
    tree: Tree,
    /// Each output's leaves, under the node numbers that the store knows.
    leaves: Vec<Vec<(NodeId, f64)>>,
}

impl GrownTree {
    pub fn shrink(&mut self, rate: f64) -> Result<()> {
        let leaves = self.leaves.iter_mut().flatten().map(|(_, value)| value);
        leaves.chain(&mut self.tree.values).for_each(|value| *value *= rate);
        let statistics = self.tree.nodes.iter().flat_map(|node| [node.cover, node.impurity]);
        let is_finite = statistics.chain(self.tree.values.iter().copied()).all(f64::is_finite);
        if is_finite { Ok(()) } else { Err(overflow()) }
    }

    /// Adds `factor` times the tree to the scores of all rows.
    pub fn add_to_scores(self, rows: &mut [TreeRows<'_>], factor: f64) -> Result<Tree> {
        for (rows, mut leaves) in rows.iter_mut().zip(self.leaves) {
            leaves.iter_mut().for_each(|(_, value)| *value *= factor);
            rows.add_tree(&leaves)?;
        }
        Ok(self.tree)
    }
}

impl<'a> TreeGrower<'a> {
    pub fn new(
        settings: &'a Settings,
        constraints: Constraints,
        catalog: Arc<Catalog>,
        table: Option<&Table>,
        monitor: &'a Monitor,
    ) -> Result<Self> {
        let table = table.filter(|_| settings.tree_method == TreeMethod::Exact);
        let sorted = table.map(|table| SortedColumns::new(table, monitor)).transpose()?;
        let spares = (0..catalog.panels.count()).map(|_| Spares::default()).collect();
        Ok(Self { settings, constraints, catalog, monitor, spares, sorted })
    }

    /// Finds the splits, prunes them and sets the leaves. `rows` holds each of the tree's outputs.
    pub fn grow(
        &self,
        rows: &mut [TreeRows<'_>],
        gradients: &[Gradients],
        first_output: usize,
        key: Key,
    ) -> Result<GrownTree> {
        if let Some(sorted) = &self.sorted {
            let shape = self.search_exactly(sorted, &mut rows[0], &gradients[0], key)?;
            return self.finish(shape, rows, gradients, first_output);
        }
        // A few outputs can choose the splits for all (Iosipoi and Vakhrushev, 2022).
        let count = self.settings.split_outputs.unwrap_or(usize::MAX);
        let is_drawn = draw_outputs(gradients, count, key.child(OUTPUTS));
        let (mut drawn, mut others) = (Vec::new(), Vec::new());
        for ((rows, gradients), is_drawn) in rows.iter_mut().zip(gradients).zip(is_drawn) {
            if is_drawn { drawn.push((rows, gradients)) } else { others.push(rows) }
        }
        let shape = match drawn.iter().all(|(_, gradients)| gradients.scale.packs) {
            true => self.search::<Packed>(drawn, |totals| totals.packed, key)?,
            false => self.search::<Pair>(drawn, |totals| totals.fine, key)?,
        };
        if !others.is_empty() {
            TreeRows::split_together(&mut others, &routes(&shape, &self.catalog.binning))?;
        }
        self.finish(shape, rows, gradients, first_output)
    }

    fn columns(&self, key: Key) -> ColumnSample {
        let (n_columns, shares) = (self.catalog.n_codes.len(), self.settings.column_shares());
        match &self.settings.feature_weights[..] {
            [] => ColumnSample::new(n_columns, shares, key.child(COLUMNS)),
            weights => ColumnSample::weighted(n_columns, weights, shares, key.child(COLUMNS)),
        }
    }

    fn search_exactly(
        &self,
        sorted: &SortedColumns,
        rows: &mut TreeRows<'_>,
        gradients: &Gradients,
        key: Key,
    ) -> Result<Shape<Split>> {
        let (settings, units) = (self.settings, gradients.scale.units::<Pair>());
        let search = NewtonSearch {
            binning: &self.catalog.binning,
            columns: &self.columns(key),
            constraints: &self.constraints,
            scoring: Similarity::new(settings.penalties(), units),
            noise: gradients.noise.in_units(units),
            max_depth: settings.depth_limit(),
        };
        let shape = sorted.grow_newton(
            search,
            &rows.cells(),
            settings.order(),
            key.child(NODES),
            self.monitor,
        )?;
        rows.split(routes(&shape, search.binning));
        Ok(shape)
    }

    fn search<C: Cell>(
        &self,
        outputs: Vec<(&mut TreeRows<'_>, &Gradients)>,
        total: fn(Totals) -> C,
        key: Key,
    ) -> Result<Shape<Proposal>> {
        let (Catalog { binning, panels, .. }, settings) = (&*self.catalog, self.settings);
        let columns = &self.columns(key);
        let layout = &Layout::new(panels, &self.spares, columns.of_tree());
        let (rows, gradients) = &outputs[0];
        let recut =
            |max_bins| Recut::new(&**rows, layout, binning, total(gradients.totals), max_bins);
        let recut = settings.bins_of_each_tree().map(recut).transpose()?;
        let finders = outputs.into_iter().map(|(rows, gradients)| {
            let units = gradients.scale.units::<C>();
            let search = Search {
                binning,
                layout,
                columns,
                constraints: &self.constraints,
                recut: recut.as_ref(),
                criterion: Similarity::new(settings.penalties(), units),
                noise: gradients.noise.in_units(units),
                max_depth: settings.depth_limit(),
                min_child_rows: settings.min_child_samples,
            };
            HistogramFinder::new(search, rows, total(gradients.totals))
        });
        let mut finders: Vec<_> = finders.collect();
        let (is_symmetric, order, key) =
            (settings.grow_policy == GrowPolicy::Symmetric, settings.order(), key.child(NODES));
        match &mut finders[..] {
            [finder] if !is_symmetric => grow(finder, order, key, self.monitor),
            _ => {
                let mut finder = JointFinder::new(finders, is_symmetric, settings.split_noise);
                grow(&mut finder, order, key, self.monitor)
            }
        }
    }

    /// Where a number was never missing, sends it to the child of more rows. A pair of rows adds
    /// the same cover to both, so in ranking cover does not tell which child is the larger.
    fn lead_missing_by_rows(&self, shape: &mut Shape<impl FoundSplit>, nodes: &[NodeSums]) {
        let (Catalog { binning, n_codes, .. }, splits) =
            (&*self.catalog, Vec::from_iter(shape.splits()));
        // The nodes that share a split choose together.
        let mut groups = Vec::from_iter(0..nodes.len());
        let mut leads = vec![0; nodes.len()];
        for &(node, left) in &splits {
            if self.settings.grow_policy == GrowPolicy::Symmetric {
                let below = groups[node] + 1;
                groups[left..left + 2].fill(below);
            }
            leads[groups[node]] += nodes[left].rows as i64 - nodes[left + 1].rows as i64;
        }
        for (branch, group) in shape.branches.iter_mut().zip(groups) {
            if let Some((feature, missing_left)) = branch.as_mut().map(|b| b.split.missing_side())
                && let bins @ FeatureBins::Number { .. } = &binning.features[feature]
                && n_codes[feature] == bins.n_bins()
            {
                *missing_left = leads[group] >= 0;
            }
        }
    }

    fn finish<S: FoundSplit>(
        &self,
        mut shape: Shape<S>,
        rows: &[TreeRows<'_>],
        gradients: &[Gradients],
        first_output: usize,
    ) -> Result<GrownTree> {
        let leaves = shape.leaves();
        let mut outputs = Vec::with_capacity(rows.len());
        for (rows, gradients) in rows.iter().zip(gradients) {
            let criterion =
                Similarity::new(self.settings.penalties(), gradients.scale.units::<Pair>());
            outputs.push(Output::new(criterion, &shape, &leaves, rows.leaf_sums(&leaves)?));
        }
        let direction = |branch: &Option<Branch<S>>| {
            branch.as_ref().map_or(0, |branch| branch.split.direction(&self.constraints))
        };
        let directions = shape.branches.iter().map(direction).collect();
        let is_symmetric = self.settings.grow_policy == GrowPolicy::Symmetric;
        let leaf_values = LeafValues::new(outputs, &self.constraints, directions, is_symmetric);
        let gains = leaf_values.prune(&mut shape, self.settings.gamma);
        if self.settings.objective.task() == Task::Ranking {
            self.lead_missing_by_rows(&mut shape, &leaf_values.outputs[0].nodes);
        }

        let (binning, leaves) = (&self.catalog.binning, shape.leaves());
        let mut values = Vec::with_capacity(rows.len());
        for (rows, output) in rows.iter().zip(&leaf_values.outputs) {
            let mut of_nodes = match rows.line_search(&leaves)? {
                Some(best) => output.averages(&shape, &leaves, best),
                None => output.steps(),
            };
            leaf_values.constrain(&shape, &mut of_nodes);
            values.push(of_nodes);
        }

        let tree = shape.to_tree(first_output, |id, out| {
            out.extend(values.iter().map(|of_nodes| of_nodes[id]));
            let split = shape.branches[id]
                .as_ref()
                .map(|branch| branch.split.on_values(binning, gains[id]));
            let rows = leaf_values.outputs[0].nodes[id].rows;
            Node {
                split,
                rows,
                cover: leaf_values.covers[id],
                impurity: leaf_values.similarity(id),
            }
        });
        let of_output =
            |values: &Vec<f64>| leaves.iter().map(|&leaf| (leaf, values[leaf])).collect();
        Ok(GrownTree { tree, leaves: values.iter().map(of_output).collect() })
    }
}
