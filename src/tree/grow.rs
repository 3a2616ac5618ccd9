//! The one grower. It decides which nodes to split and when; a [`SplitFinder`] decides how.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Node, Split, Tree};
use crate::error::Result;
use crate::kernels::math::sort_key;
use crate::runtime::Monitor;
use crate::runtime::random::Key;

/// A node's position in order of creation, which depends on batching and is never saved.
pub type NodeId = usize;
pub const ROOT: NodeId = 0;

/// Where a node stands in its tree.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub id: NodeId,
    pub depth: u32,
    /// Follows from the path from the root, so a node's draws do not depend on when it is reached.
    pub key: Key,
}

pub struct Expansion<S> {
    pub parent: NodeId,
    pub split: S,
    pub children: [Site; 2],
}

pub trait SplitFinder {
    type Split;

    /// Orders the splits of one tree, for growth that takes the best first.
    fn gain(split: &Self::Split) -> f64;

    /// Pushes the root's best split, or `None` if none is worth making.
    fn search_root(&mut self, root: Site, found: &mut Vec<Option<Self::Split>>) -> Result<()>;

    /// How many nodes to split at once.
    fn batch_size(&self) -> usize;

    /// Sends each node's rows to its children, and pushes the children's best splits in order.
    fn expand(
        &mut self,
        batch: &[Expansion<Self::Split>],
        found: &mut Vec<Option<Self::Split>>,
    ) -> Result<()>;
}

pub struct Branch<S> {
    pub split: S,
    /// The right child is the next node.
    pub left: NodeId,
}

/// A grown tree, before its nodes have values. Children come after their parents.
pub struct Shape<S> {
    /// `None` at a leaf.
    pub branches: Vec<Option<Branch<S>>>,
}

/// Which node to split next, and when to stop.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    /// Every node that has a split, a level at a time when the finder's batches allow.
    All,
    /// One node at a time, the shallowest, up to this many leaves.
    Shallowest(usize),
    /// One node at a time, that of most gain, up to this many leaves.
    Best(usize),
}

pub fn grow<F: SplitFinder>(
    finder: &mut F,
    order: Order,
    key: Key,
    monitor: &Monitor,
) -> Result<Shape<F::Split>> {
    let root = Site { id: ROOT, depth: 0, key };
    let waiting = |(site, split): (Site, Option<F::Split>)| Some((site, split?));
    // The greatest is the node of most gain, then the oldest.
    let priority = |(site, split): &(Site, F::Split)| {
        let gain = if matches!(order, Order::Best(_)) { F::gain(split) } else { 0.0 };
        (sort_key(gain), Reverse(site.id))
    };
    let (mut batch, mut found) = (Vec::new(), Vec::new());
    finder.search_root(root, &mut found)?;
    let mut open = Vec::from_iter(waiting((root, found.pop().flatten())));
    let (mut queue, mut branches) = (BTreeMap::new(), vec![None]);
    loop {
        monitor.check()?;
        if let Order::Shallowest(max_leaves) | Order::Best(max_leaves) = order {
            queue.extend(open.drain(..).map(|node| (priority(&node), node)));
            let has_room = branches.len().div_ceil(2) < max_leaves;
            open.extend(queue.pop_last().filter(|_| has_room).map(|(_, node)| node));
        }
        if open.is_empty() {
            return Ok(Shape { branches });
        }
        // Deepest first, which bounds what the finder must remember for the open nodes.
        for (site, split) in open.drain(open.len().saturating_sub(finder.batch_size())..) {
            let (left, depth) = (branches.len(), site.depth + 1);
            branches.extend([None, None]);
            let child = |side| Site { id: left + side, depth, key: site.key.child(side as u64) };
            batch.push(Expansion { parent: site.id, split, children: [0, 1].map(child) });
        }
        finder.expand(&batch, &mut found)?;
        let children = batch.iter().flat_map(|expansion| expansion.children);
        open.extend(children.zip(found.drain(..)).filter_map(waiting));
        for Expansion { parent, split, children } in batch.drain(..) {
            branches[parent] = Some(Branch { split, left: children[0].id });
        }
    }
}

impl<S> Shape<S> {
    /// The nodes that the root leads to, breadth first.
    pub fn reachable(&self) -> Vec<NodeId> {
        let mut order = vec![ROOT];
        let mut next = 0;
        while let Some(&node) = order.get(next) {
            order.extend(
                self.branches[node].iter().flat_map(|branch| [branch.left, branch.left + 1]),
            );
            next += 1;
        }
        order
    }

    /// Each node that is split and its left child, parents first. Pruning leaves none out of reach.
    pub fn splits(&self) -> impl DoubleEndedIterator<Item = (NodeId, NodeId)> {
        self.branches
            .iter()
            .enumerate()
            .filter_map(|(node, branch)| Some((node, branch.as_ref()?.left)))
    }

    pub fn leaves(&self) -> Vec<NodeId> {
        self.reachable().into_iter().filter(|&node| self.branches[node].is_none()).collect()
    }

    /// From the bottom up, removes each split that is weak and has no split left below it.
    pub fn prune_weak(&mut self, is_weak: impl Fn(NodeId) -> bool) {
        for node in (0..self.branches.len()).rev() {
            if let Some(Branch { left, .. }) = self.branches[node]
                && self.branches[left..left + 2].iter().all(Option::is_none)
                && is_weak(node)
            {
                self.branches[node] = None;
            }
        }
    }

    /// Lays the reachable nodes out as a [`Tree`]. `describe` gives a node and pushes its values;
    /// the children's positions are filled in here.
    pub fn to_tree(
        &self,
        first_output: usize,
        mut describe: impl FnMut(NodeId, &mut Vec<f64>) -> Node,
    ) -> Tree {
        let mut values = Vec::new();
        let mut nodes: Vec<Node> =
            self.reachable().into_iter().map(|node| describe(node, &mut values)).collect();
        let splits = nodes.iter_mut().filter_map(|node| node.split.as_mut());
        for (position, Split { left, .. }) in (1..).step_by(2).zip(splits) {
            *left = position;
        }
        Tree { nodes, values, first_output }
    }
}
