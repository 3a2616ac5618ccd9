//! Fits one tree to the gradients and Hessians of the current scores.

use super::Settings;
use super::found::{Found, routes};
use super::gradients::{Gradients, overflow, prepare};
use super::settings::{GrowPolicy, TreeMethod};
use super::valuation::{Output, Valuation};
use crate::data::{FeatureBins, Table};
use crate::error::Result;
use crate::kernels::cell::{Cell, Packed, Pair};
use crate::loss::Loss;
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

/// The purposes of a tree's random draws.
const ROWS: u64 = 0;
const COLUMNS: u64 = 1;
const NODES: u64 = 2;

pub struct TreeFitter<'a> {
    settings: &'a Settings,
    constraints: Constraints,
    /// The boosters that the model averages. A tree holds its share of this one's outputs.
    n_members: f64,
    loss: &'a dyn Loss,
    catalog: &'a Catalog,
    monitor: &'a Monitor,
    spares: Vec<Spares>,
    /// For the exact search, which grows neither symmetric trees nor vector leaves.
    sorted: Option<SortedColumns>,
}

impl<'a> TreeFitter<'a> {
    pub fn new(
        settings: &'a Settings,
        (constraints, n_members): (Constraints, usize),
        loss: &'a dyn Loss,
        catalog: &'a Catalog,
        table: Option<&Table>,
        monitor: &'a Monitor,
    ) -> Result<Self> {
        let is_exact = settings.tree_method == TreeMethod::Exact;
        let sorted = table
            .filter(|_| is_exact)
            .map(|table| SortedColumns::new(table, monitor))
            .transpose()?;
        let spares = (0..catalog.panels.count()).map(|_| Spares::default()).collect();
        Ok(Self {
            settings,
            constraints,
            n_members: n_members as f64,
            loss,
            catalog,
            monitor,
            spares,
            sorted,
        })
    }

    /// Grows, prunes and values the tree, and adds it to the scores. `rows` holds each of its outputs.
    pub fn fit(
        &self,
        rows: &mut [TreeRows<'_>],
        round: usize,
        first_output: usize,
    ) -> Result<Tree> {
        let key = Key::new(self.settings.seed).child(round as u64).child(first_output as u64);
        let gradients = prepare(rows, self.settings, self.loss, self.catalog, key.child(ROWS))?;
        if let Some(sorted) = &self.sorted {
            let shape = self.grow_exact(sorted, &mut rows[0], &gradients[0], key)?;
            return self.finish(shape, rows, &gradients, first_output);
        }
        let shape = match gradients.iter().all(|gradients| gradients.scale.packs) {
            true => self.grow::<Packed>(rows, &gradients, |totals| totals.packed, key)?,
            false => self.grow::<Pair>(rows, &gradients, |totals| totals.fine, key)?,
        };
        self.finish(shape, rows, &gradients, first_output)
    }

    fn columns(&self, key: Key) -> ColumnSample {
        ColumnSample::new(
            self.catalog.n_codes.len(),
            self.settings.column_shares(),
            key.child(COLUMNS),
        )
    }

    fn grow_exact(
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
            criterion: Similarity::new(settings.penalties(), units),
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
        rows.split(routes(&shape, search.binning))?;
        Ok(shape)
    }

    fn grow<C: Cell>(
        &self,
        rows: &mut [TreeRows<'_>],
        gradients: &[Gradients],
        total: fn(Totals) -> C,
        key: Key,
    ) -> Result<Shape<Proposal>> {
        let (Catalog { binning, n_codes, panels, .. }, settings) = (self.catalog, self.settings);
        let columns = &self.columns(key);
        let layout = &Layout::new(panels, &self.spares, n_codes, columns.of_tree());
        let recut =
            |max_bins| Recut::new(&rows[0], layout, binning, total(gradients[0].totals), max_bins);
        let recut = settings.bins_of_each_tree().map(recut).transpose()?;
        let finders = rows.iter_mut().zip(gradients).map(|(rows, gradients)| {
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
    fn lead_missing_by_rows(&self, shape: &mut Shape<impl Found>, nodes: &[NodeSums]) {
        let (Catalog { binning, n_codes, .. }, splits) =
            (self.catalog, Vec::from_iter(shape.splits()));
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

    fn finish<S: Found>(
        &self,
        mut shape: Shape<S>,
        rows: &mut [TreeRows<'_>],
        gradients: &[Gradients],
        first_output: usize,
    ) -> Result<Tree> {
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
        let valuation = Valuation {
            outputs,
            constraints: &self.constraints,
            directions: shape.branches.iter().map(direction).collect(),
            is_symmetric: self.settings.grow_policy == GrowPolicy::Symmetric,
        };
        let gains = valuation.prune(&mut shape, self.settings.gamma);
        if self.settings.objective.ranks() {
            self.lead_missing_by_rows(&mut shape, &valuation.outputs[0].nodes);
        }

        let (binning, leaves) = (&self.catalog.binning, shape.leaves());
        let routes = routes(&shape, binning);
        let mut values = Vec::with_capacity(rows.len());
        for (rows, output) in rows.iter_mut().zip(&valuation.outputs) {
            let mut of_nodes = match rows.line_search(&leaves)? {
                Some(best) => output.averages(&shape, &leaves, best),
                None => output.steps(),
            };
            valuation.constrain(&shape, &mut of_nodes);
            let rate = self.settings.learning_rate / self.n_members;
            of_nodes.iter_mut().for_each(|value| *value *= rate);
            let whole = |&leaf: &NodeId| (leaf, of_nodes[leaf] * self.n_members);
            rows.add_tree(&routes, &Vec::from_iter(leaves.iter().map(whole)))?;
            values.push(of_nodes);
        }

        let tree = shape.to_tree(first_output, |id, out| {
            out.extend(values.iter().map(|of_nodes| of_nodes[id]));
            let split = shape.branches[id]
                .as_ref()
                .map(|branch| branch.split.on_values(binning, gains[id]));
            let rows = valuation.outputs[0].nodes[id].rows;
            Node { split, rows, cover: valuation.cover(id), impurity: valuation.similarity(id) }
        });
        let statistics = tree.nodes.iter().flat_map(|node| [node.cover, node.impurity]);
        if statistics.chain(tree.values.iter().copied()).all(f64::is_finite) {
            Ok(tree)
        } else {
            Err(overflow())
        }
    }
}
