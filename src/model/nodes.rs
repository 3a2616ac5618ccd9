//! A model's nodes as flat columns.

use std::ops::Range;

use super::Model;
use crate::tree::{Rule, Tree};

/// A row for each node, by column. A leaf has -1, NaN or `false` for what only a split has.
#[derive(Default)]
pub struct NodeTable {
    pub tree: Vec<i64>,
    pub output: Vec<i64>,
    pub node: Vec<i64>,
    pub depth: Vec<i64>,
    /// The right child is the next node.
    pub left: Vec<i64>,
    pub feature: Vec<i64>,
    /// NaN at a split of a category, too.
    pub threshold: Vec<f64>,
    pub missing_left: Vec<bool>,
    pub rows: Vec<u64>,
    pub cover: Vec<f64>,
    pub impurity: Vec<f64>,
    pub gain: Vec<f64>,
    /// Each node's values, end to end.
    pub values: Vec<f64>,
    pub n_values: Vec<u32>,
    /// The codes of the levels that go left at each node, end to end.
    pub levels: Vec<u32>,
    pub n_levels: Vec<u32>,
}

impl Model {
    pub fn node_table(&self, trees: Range<usize>) -> NodeTable {
        let mut table = NodeTable::default();
        trees.for_each(|index| table.append(index, &self.trees[index]));
        table
    }
}

impl NodeTable {
    fn append(&mut self, index: usize, tree: &Tree) {
        let (root, nodes) = (self.node.len(), &tree.nodes);
        let end = root + nodes.len();
        self.tree.resize(end, index as i64);
        self.output.resize(end, tree.first_output as i64);
        self.node.extend(0..nodes.len() as i64);
        self.depth.resize(end, 0);
        self.rows.extend(nodes.iter().map(|node| node.rows));
        self.cover.extend(nodes.iter().map(|node| node.cover));
        self.impurity.extend(nodes.iter().map(|node| node.impurity));
        self.values.extend(&tree.values);
        self.n_values.resize(end, tree.width() as u32);
        for (at, node) in nodes.iter().enumerate() {
            let split = node.split.as_ref();
            if let Some(split) = split {
                let below = self.depth[root + at] + 1;
                self.depth[root + split.left as usize..][..2].fill(below);
            }
            let (threshold, levels) = match split.map(|split| &split.rule) {
                Some(Rule::Below(threshold)) => (*threshold, &[][..]),
                Some(Rule::OneOf(levels)) => (f64::NAN, &levels[..]),
                None => (f64::NAN, &[][..]),
            };
            self.left.push(split.map_or(-1, |split| split.left.into()));
            self.feature.push(split.map_or(-1, |split| split.feature.into()));
            self.threshold.push(threshold);
            self.missing_left.push(split.is_some_and(|split| split.missing_left));
            self.gain.push(split.map_or(f64::NAN, |split| split.gain));
            self.levels.extend(levels);
            self.n_levels.push(levels.len() as u32);
        }
    }
}
