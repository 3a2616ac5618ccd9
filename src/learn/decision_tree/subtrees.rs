//! The nested subtrees that cost-complexity pruning picks from.

use super::risk::Risk;
use super::weakest_link::complexities;
use crate::tree::{Node, Split, Tree};

/// Values this close, in proportion, differ only by rounding.
pub const TIE: f64 = 1e-9;

/// A tie goes to the smaller tree, but cp = 0 keeps even the splits that save nothing.
fn survives(complexity: f64, cp: f64) -> bool {
    cp == 0.0 || complexity > cp * (1.0 + TIE)
}

pub struct Subtrees {
    pub tree: Tree,
    /// By node.
    pub risks: Vec<f64>,
    complexities: Vec<f64>,
    /// Each split's node and left child, from the last to be pruned to the first.
    splits: Vec<(usize, usize)>,
}

impl Subtrees {
    pub fn new(tree: Tree, risk: Risk<'_>) -> Self {
        let risks = risk.by_node(&tree);
        let complexities = complexities(&tree, &risks);
        let nodes = tree.nodes.iter().enumerate();
        let mut splits: Vec<_> =
            nodes.filter_map(|(at, node)| Some((at, node.split.as_ref()?.left as usize))).collect();
        splits.sort_by(|a, b| complexities[b.0].total_cmp(&complexities[a.0]));
        Self { tree, risks, complexities, splits }
    }

    pub fn n_splits(&self, cp: f64) -> usize {
        self.splits.partition_point(|&(node, _)| survives(self.complexities[node], cp))
    }

    /// The least cp of each subtree, from the root alone to the subtree at `floor`.
    pub fn cps(&self, floor: f64) -> Vec<f64> {
        let mut cps: Vec<f64> = Vec::new();
        for &(node, _) in &self.splits[..self.n_splits(floor)] {
            let cp = self.complexities[node];
            if cp > 0.0 && cps.last().is_none_or(|&last| survives(last, cp)) {
                cps.push(cp);
            }
        }
        // A tree whose splits all save nothing still has its root as a subtree.
        if cps.is_empty() && self.n_splits(floor) > 0 {
            cps.push(1.0);
        }
        cps.push(floor);
        cps
    }

    /// For each cp, the sum of `amount` over that subtree's leaves.
    pub fn sum_leaves(&self, cps: &[f64], amount: impl Fn(usize) -> f64) -> Vec<f64> {
        // Going up from the leaves keeps the digits of a small sum under a large root.
        let leaves = (0..self.risks.len()).filter(|&node| self.tree.nodes[node].split.is_none());
        let mut sums = vec![leaves.map(&amount).sum(); self.splits.len() + 1];
        for (n_kept, &(node, left)) in self.splits.iter().enumerate().rev() {
            sums[n_kept] = sums[n_kept + 1] + (amount(node) - amount(left) - amount(left + 1));
        }
        cps.iter().map(|&cp| sums[self.n_splits(cp)]).collect()
    }

    pub fn at(&self, cp: f64) -> Tree {
        let mut pruned = Tree { nodes: Vec::new(), values: Vec::new(), first_output: 0 };
        let mut queue = vec![0];
        while let Some(&at) = queue.get(pruned.nodes.len()) {
            let node = &self.tree.nodes[at];
            let kept = node.split.as_ref().filter(|_| survives(self.complexities[at], cp));
            let split = kept.map(|split| {
                let left = queue.len() as u32;
                queue.extend([split.left as usize, split.left as usize + 1]);
                Split { left, ..split.clone() }
            });
            pruned.nodes.push(Node { split, ..*node });
            pruned.values.extend_from_slice(self.tree.value(at));
        }
        pruned
    }
}
