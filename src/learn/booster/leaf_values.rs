//! Gives a grown tree its outputs and gains, and prunes it. It works from the 51-bit sums, so the
//! rounding that histograms use never reaches a leaf.

use crate::kernels::cell::Pair;
use crate::store::NodeSums;
use crate::tree::similarity::Similarity;
use crate::tree::{Bounds, Constraints, NodeId, ROOT, Shape};

/// One output's criterion, and its sums by node.
pub struct Output {
    pub criterion: Similarity,
    pub nodes: Vec<NodeSums>,
}

impl Output {
    /// Adds the sums of `leaves` up to the root.
    pub fn new<S>(
        criterion: Similarity,
        shape: &Shape<S>,
        leaves: &[NodeId],
        sums: Vec<NodeSums>,
    ) -> Self {
        let mut nodes = vec![NodeSums::default(); shape.branches.len()];
        leaves.iter().zip(sums).for_each(|(&leaf, sums)| nodes[leaf] = sums);
        for (node, left) in shape.splits().rev() {
            nodes[node] = nodes[left] + nodes[left + 1];
        }
        Self { criterion, nodes }
    }

    fn children(&self, left: NodeId) -> [Pair; 2] {
        [self.nodes[left].sums, self.nodes[left + 1].sums]
    }

    /// Each node's Newton step.
    pub fn steps(&self) -> Vec<f64> {
        self.nodes.iter().map(|node| self.criterion.output(node.sums)).collect()
    }

    /// Each node's output when the leaves' are given: above them, the mean by cover.
    pub fn averages<S>(&self, shape: &Shape<S>, leaves: &[NodeId], outputs: Vec<f64>) -> Vec<f64> {
        let mut averages = vec![0.0; self.nodes.len()];
        leaves.iter().zip(outputs).for_each(|(&leaf, output)| averages[leaf] = output);
        for (node, left) in shape.splits().rev() {
            let [a, b] = self.children(left).map(|sums| sums.hessian as f64);
            averages[node] = (a * averages[left] + b * averages[left + 1]) / (a + b).max(1.0);
        }
        averages
    }
}

pub struct LeafValues<'a> {
    pub outputs: Vec<Output>,
    /// By node, summed over the outputs.
    pub covers: Vec<f64>,
    constraints: &'a Constraints,
    /// By node: how its split must order its children's outputs.
    directions: Vec<i8>,
    /// In a symmetric tree a split is chosen for a whole level, and may not suit each node.
    is_symmetric: bool,
}

impl<'a> LeafValues<'a> {
    pub fn new(
        outputs: Vec<Output>,
        constraints: &'a Constraints,
        directions: Vec<i8>,
        is_symmetric: bool,
    ) -> Self {
        let cover = |node: NodeId| {
            outputs.iter().map(|output| output.criterion.cover(output.nodes[node].sums)).sum()
        };
        let covers = (0..directions.len()).map(cover).collect();
        Self { outputs, covers, constraints, directions, is_symmetric }
    }

    pub fn similarity(&self, node: NodeId) -> f64 {
        self.outputs.iter().map(|output| output.criterion.similarity(output.nodes[node].sums)).sum()
    }

    fn is_too_light(&self, node: NodeId) -> bool {
        let output = &self.outputs[0];
        self.is_symmetric
            && (output.nodes[node].rows == 0 || self.covers[node] < output.criterion.min_cover())
    }

    /// Brings free outputs within the constraints, from the root down, and returns each node's
    /// bounds. A node that is too light for an output of its own takes its parent's.
    pub fn constrain<S>(&self, shape: &Shape<S>, outputs: &mut [f64]) -> Vec<Bounds> {
        let mut bounds = vec![self.constraints.root_bounds(); outputs.len()];
        outputs[ROOT] = bounds[ROOT].clamp(outputs[ROOT]);
        for (node, left) in shape.splits() {
            let free = [left, left + 1]
                .map(|child| outputs[if self.is_too_light(child) { node } else { child }]);
            let of_children = bounds[node].of_children(self.directions[node], free);
            for side in 0..2 {
                (bounds[left + side], outputs[left + side]) =
                    (of_children[side], of_children[side].clamp(free[side]));
            }
        }
        bounds
    }

    /// Prunes by γ from the bottom up, a whole level at a time if the tree is symmetric. Returns
    /// each node's gain.
    pub fn prune<S>(&self, shape: &mut Shape<S>, gamma: f64) -> Vec<f64> {
        // A real gain can underflow, so whether there is any is decided in fixed point.
        let (mut gains, mut gains_any) =
            (vec![0.0; shape.branches.len()], vec![false; shape.branches.len()]);
        for output in &self.outputs {
            let bounds = self.constrain(shape, &mut output.steps());
            for (node, left) in shape
                .splits()
                .filter(|&(_, left)| !self.is_too_light(left) && !self.is_too_light(left + 1))
            {
                let gain = output.criterion.unit_gain(output.children(left), bounds[node]);
                gains[node] += output.criterion.real(gain);
                gains_any[node] |= gain > 0.0;
            }
        }
        if self.is_symmetric {
            // Nodes were made a level at a time, so level d is 2ᵈ − 1..2ᵈ⁺¹ − 1.
            for depth in (0..shape.branches.len().ilog2()).rev() {
                let level = (1 << depth) - 1..(2 << depth) - 1;
                if gains_any[level.clone()].contains(&true)
                    && gains[level.clone()].iter().sum::<f64>() >= gamma
                {
                    break;
                }
                shape.branches[level].fill_with(|| None);
            }
        } else {
            shape.prune_weak(|node| !gains_any[node] || gains[node] < gamma);
        }
        gains.into_iter().map(|gain| gain.max(0.0)).collect()
    }
}
