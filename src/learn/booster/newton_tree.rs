//! Fits one tree to the gradients and Hessians of the current scores.

use super::Settings;
use super::gradients::{Gradients, overflow, prepare};
use super::settings::GrowPolicy;
use super::valuation::{Output, Valuation};
use crate::error::Result;
use crate::kernels::cell::{Cell, Packed, Pair};
use crate::loss::Loss;
use crate::runtime::Monitor;
use crate::runtime::random::Key;
use crate::store::{Catalog, TreeRows};
use crate::tree::fixed_point::Totals;
use crate::tree::histogram::{
    HistogramFinder, JointFinder, Layout, Proposal, Recut, Search, Spares,
};
use crate::tree::similarity::Similarity;
use crate::tree::{Branch, ColumnSample, Constraints, Node, Shape, Tree, grow};

/// The purposes of a tree's random draws.
const ROWS: u64 = 0;
const COLUMNS: u64 = 1;
const NODES: u64 = 2;

pub struct TreeFitter<'a> {
    settings: &'a Settings,
    constraints: Constraints,
    loss: &'a dyn Loss,
    catalog: &'a Catalog,
    monitor: &'a Monitor,
    spares: Vec<Spares>,
}

impl<'a> TreeFitter<'a> {
    pub fn new(
        settings: &'a Settings,
        loss: &'a dyn Loss,
        catalog: &'a Catalog,
        monitor: &'a Monitor,
    ) -> Self {
        let spares = (0..catalog.panels.count()).map(|_| Spares::default()).collect();
        Self { settings, constraints: settings.constraints(), loss, catalog, monitor, spares }
    }

    /// Grows, prunes and values the tree, and adds it to the scores. `rows` holds each of its outputs.
    pub fn fit(
        &self,
        rows: &mut [impl TreeRows],
        round: usize,
        first_output: usize,
    ) -> Result<Tree> {
        let key = Key::new(self.settings.seed).child(round as u64).child(first_output as u64);
        let gradients = prepare(rows, self.settings, self.loss, self.catalog, key.child(ROWS))?;
        let shape = match gradients.iter().all(|gradients| gradients.scale.packs) {
            true => self.grow::<Packed>(rows, &gradients, |totals| totals.packed, key)?,
            false => self.grow::<Pair>(rows, &gradients, |totals| totals.fine, key)?,
        };
        self.finish(shape, rows, &gradients, first_output)
    }

    fn grow<C: Cell>(
        &self,
        rows: &mut [impl TreeRows],
        gradients: &[Gradients],
        total: fn(Totals) -> C,
        key: Key,
    ) -> Result<Shape<Proposal>> {
        let (Catalog { binning, n_codes, panels, .. }, settings) = (self.catalog, self.settings);
        let columns =
            &ColumnSample::new(n_codes.len(), settings.column_shares(), key.child(COLUMNS));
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
            _ => grow(&mut JointFinder::new(finders, is_symmetric), order, key, self.monitor),
        }
    }

    fn finish(
        &self,
        mut shape: Shape<Proposal>,
        rows: &mut [impl TreeRows],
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
        let direction = |branch: &Option<Branch<Proposal>>| {
            branch.as_ref().map_or(0, |branch| branch.split.split.direction(&self.constraints))
        };
        let valuation = Valuation {
            outputs,
            constraints: &self.constraints,
            directions: shape.branches.iter().map(direction).collect(),
            is_symmetric: self.settings.grow_policy == GrowPolicy::Symmetric,
        };
        let gains = valuation.prune(&mut shape, self.settings.gamma);

        let (binning, leaves) = (&self.catalog.binning, shape.leaves());
        let route = |(node, left): (usize, usize)| {
            Some(shape.branches[node].as_ref()?.split.split.route(binning, node, left))
        };
        let routes: Vec<_> = shape.splits().filter_map(route).collect();
        let mut values = Vec::with_capacity(rows.len());
        for (rows, output) in rows.iter_mut().zip(&valuation.outputs) {
            let mut of_nodes = match rows.line_search(&leaves)? {
                Some(best) => output.averages(&shape, &leaves, best),
                None => output.steps(),
            };
            valuation.constrain(&shape, &mut of_nodes);
            of_nodes.iter_mut().for_each(|value| *value *= self.settings.learning_rate);
            rows.add_tree(
                &routes,
                &leaves.iter().map(|&leaf| (leaf, of_nodes[leaf])).collect::<Vec<_>>(),
            )?;
            values.push(of_nodes);
        }

        let tree = shape.to_tree(first_output, |id, out| {
            out.extend(values.iter().map(|of_nodes| of_nodes[id]));
            let split = shape.branches[id]
                .as_ref()
                .map(|branch| branch.split.split.on_values(binning, gains[id]));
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
