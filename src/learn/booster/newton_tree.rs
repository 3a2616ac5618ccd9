//! Fits one tree to the gradients and Hessians of the current scores.

use super::Settings;
use crate::error::{Error, Result};
use crate::kernels::cell::{Cell, Packed, Pair};
use crate::loss::Loss;
use crate::runtime::Monitor;
use crate::runtime::random::Key;
use crate::store::{Catalog, NodeSums, RowSample, TreeRows};
use crate::tree::fixed_point::Scale;
use crate::tree::histogram::{HistogramFinder, Layout, Noise, Proposal, Search, Spares};
use crate::tree::similarity::Similarity;
use crate::tree::{Branch, ColumnSample, Node, NodeId, Shape, Tree, grow};

/// The purposes of a round's random draws.
const ROWS: u64 = 0;
const COLUMNS: u64 = 1;
const NODES: u64 = 2;

pub struct TreeFitter<'a> {
    settings: &'a Settings,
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
        let spares = catalog.panels.iter().map(|_| Spares::default()).collect();
        Self { settings, loss, catalog, monitor, spares }
    }

    /// Grows, prunes and values the tree, and adds it to the scores.
    pub fn fit(&self, rows: &mut impl TreeRows, round: usize, output: usize) -> Result<Tree> {
        let key = Key::new(self.settings.seed).child(round as u64).child(output as u64);
        let peaks =
            rows.differentiate(RowSample { share: self.settings.subsample, key: key.child(ROWS) })?;
        if !peaks.iter().all(|peak| peak.is_finite()) {
            return Err(overflow(round));
        }
        let sizes = rows.measure(peaks)?;
        let scale = Scale::choose(peaks, sizes);
        let noise = self.noise([0, 1].map(|part| sizes[part].total(peaks[part])));
        let totals = rows.round(scale)?;
        let mut shape = match scale.packs {
            true => self.grow::<Packed>(rows, scale, noise, totals.packed, key)?,
            false => self.grow::<Pair>(rows, scale, noise, totals.fine, key)?,
        };

        // From here on the fine sums are used, so rounding for histograms never reaches a leaf.
        let nodes = node_sums(&shape, rows)?;
        let criterion = Similarity::new(self.settings.penalties(), scale.units::<Pair>());
        let gain = |left: NodeId| criterion.gain(nodes[left].sums, nodes[left + 1].sums);
        let is_void =
            |left: NodeId| criterion.unit_gain(nodes[left].sums, nodes[left + 1].sums) == 0.0;
        shape.prune_weak(|left| is_void(left) || gain(left) < self.settings.gamma);

        let binning = &self.catalog.binning;
        let (mut routes, mut leaves) = (Vec::new(), Vec::new());
        let tree = shape.to_tree(output, |id, values| {
            let NodeSums { sums, rows } = nodes[id];
            let value = self.settings.learning_rate * criterion.output(sums);
            values.push(value);
            let branch = shape.branches[id].as_ref();
            match branch {
                Some(Branch { split, left }) => routes.push(split.split.route(binning, id, *left)),
                None => leaves.push((id, value)),
            }
            let split =
                branch.map(|Branch { split, left }| split.split.on_values(binning, gain(*left)));
            Node { split, rows, cover: criterion.cover(sums), impurity: criterion.similarity(sums) }
        });
        let statistics = tree.nodes.iter().flat_map(|node| [node.cover, node.impurity]);
        if !statistics.chain(tree.values.iter().copied()).all(f64::is_finite) {
            return Err(overflow(round));
        }
        rows.add_tree(&routes, &leaves)?;
        Ok(tree)
    }

    /// From the summed sizes of the sample's gradients and Hessians.
    fn noise(&self, [gradient, hessian]: [f64; 2]) -> Noise {
        let weight = self.catalog.totals.weight() * self.settings.subsample;
        let row_weight = self.catalog.totals.weight() / self.catalog.observations;
        let dispersion = self.loss.dispersion(gradient / weight, hessian / weight);
        Noise { row_hessian: row_weight * hessian / weight, dispersion: row_weight * dispersion }
    }

    fn grow<C: Cell>(
        &self,
        rows: &mut impl TreeRows,
        scale: Scale,
        noise: Noise,
        total: C,
        key: Key,
    ) -> Result<Shape<Proposal>> {
        let Catalog { binning, n_codes, panels, .. } = self.catalog;
        let columns =
            ColumnSample::new(n_codes.len(), self.settings.column_shares(), key.child(COLUMNS));
        let of_tree = columns.of_tree();
        let layout =
            Layout::new(panels, &self.spares, n_codes, |feature| of_tree.contains(feature));
        let search = Search {
            binning,
            layout: &layout,
            columns: &columns,
            criterion: Similarity::new(self.settings.penalties(), scale.units::<C>()),
            noise: noise.in_units(scale.units::<C>()),
            max_depth: self.settings.depth_limit(),
        };
        grow(&mut HistogramFinder::new(search, rows, total), None, key.child(NODES), self.monitor)
    }
}

/// Every node's sums, added up from the leaves.
fn node_sums(shape: &Shape<Proposal>, rows: &impl TreeRows) -> Result<Vec<NodeSums>> {
    let mut nodes = vec![NodeSums::default(); shape.branches.len()];
    let leaves = shape.leaves();
    for (&leaf, sums) in leaves.iter().zip(rows.leaf_sums(&leaves)?) {
        nodes[leaf] = sums;
    }
    for (node, branch) in shape.branches.iter().enumerate().rev() {
        if let Some(branch) = branch {
            let (left, right) = (nodes[branch.left], nodes[branch.left + 1]);
            nodes[node] = NodeSums { sums: left.sums + right.sums, rows: left.rows + right.rows };
        }
    }
    Ok(nodes)
}

fn overflow(round: usize) -> Error {
    Error::Value(format!(
        "the gradients of round {} are too large for 64-bit floats. \
         Rescale the target or the weights, or lower learning_rate.",
        round + 1
    ))
}
