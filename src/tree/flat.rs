//! The flat tree that every learner produces.

use crate::kernels::prefetch;

/// Few enough for their rows and nodes to stay in the first-level cache.
const WALKS_IN_STEP: usize = 64;

/// Which present values go left.
#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    /// `x < threshold`. With −∞, only missing values can go left.
    Below(f64),
    /// These level codes, in increasing order.
    OneOf(Box<[u32]>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    pub feature: u32,
    pub rule: Rule,
    /// The way of a missing value or an unseen level.
    pub missing_left: bool,
    /// The left child, which comes after its parent. The right child is the next node.
    pub left: u32,
    pub gain: f64,
}

impl Split {
    /// `value` is as `Table::read` gives it.
    #[inline]
    pub fn goes_left(&self, value: f64) -> bool {
        match &self.rule {
            _ if value.is_nan() => self.missing_left,
            Rule::Below(threshold) => value < *threshold,
            Rule::OneOf(levels) => levels.binary_search(&(value as u32)).is_ok(),
        }
    }

    #[inline]
    pub fn child(&self, is_left: bool) -> u32 {
        self.left + u32::from(!is_left)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// `None` at a leaf.
    pub split: Option<Split>,
    /// Training rows that reached the node.
    pub rows: u64,
    /// Their summed weight; in the booster, their weighted Hessians.
    pub cover: f64,
    /// Their impurity; in the booster, their similarity.
    pub impurity: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    /// Breadth first, from the root.
    pub nodes: Vec<Node>,
    /// What each node would add to the raw scores as a leaf: shape (nodes, width).
    pub values: Vec<f64>,
    /// The tree adds to outputs `first_output..first_output + width`.
    pub first_output: usize,
}

impl Tree {
    /// The number of values in a node.
    pub fn width(&self) -> usize {
        self.values.len() / self.nodes.len()
    }

    pub fn value(&self, node: usize) -> &[f64] {
        let width = self.width();
        &self.values[node * width..][..width]
    }

    pub fn splits(&self) -> impl Iterator<Item = &Split> {
        self.nodes.iter().filter_map(|node| node.split.as_ref())
    }

    pub fn splits_mut(&mut self) -> impl Iterator<Item = &mut Split> {
        self.nodes.iter_mut().filter_map(|node| node.split.as_mut())
    }

    /// The plain walk, which defines what every faster one must return.
    pub fn leaf(&self, value_of: impl Fn(usize) -> f64) -> usize {
        let mut node = 0;
        while let Some(split) = &self.nodes[node].split {
            node = split.child(split.goes_left(value_of(split.feature as usize))) as usize;
        }
        node
    }

    /// Takes walks from `nodes` to their leaves, by `goes_left(walk, split)`. They go a level at a
    /// time, so that in a large tree their cache misses overlap.
    pub fn descend(&self, nodes: &mut [u32], mut goes_left: impl FnMut(usize, &Split) -> bool) {
        let mut unfinished = Vec::new();
        for first in (0..nodes.len()).step_by(WALKS_IN_STEP) {
            unfinished.extend(first..nodes.len().min(first + WALKS_IN_STEP));
            while !unfinished.is_empty() {
                unfinished.retain(|&walk| {
                    let Some(split) = &self.nodes[nodes[walk] as usize].split else { return false };
                    nodes[walk] = split.child(goes_left(walk, split));
                    prefetch(&self.nodes, nodes[walk] as usize);
                    true
                });
            }
        }
    }
}
