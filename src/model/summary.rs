//! What a model says about itself: importances, and a table of its nodes.

use super::Model;
use crate::data::{FeatureKind, Labels};
use crate::tree::Rule;

/// A row for each node of each tree, by column. What only a split has is `None` at a leaf.
#[derive(Default)]
pub struct NodeTable {
    pub tree: Vec<usize>,
    pub output: Vec<usize>,
    pub node: Vec<usize>,
    pub depth: Vec<usize>,
    pub left: Vec<Option<u32>>,
    pub right: Vec<Option<u32>>,
    pub feature: Vec<Option<u32>>,
    pub threshold: Vec<Option<f64>>,
    /// The labels that go left.
    pub categories: Vec<Option<Vec<String>>>,
    pub missing_left: Vec<Option<bool>>,
    pub rows: Vec<u64>,
    pub cover: Vec<f64>,
    pub impurity: Vec<f64>,
    pub gain: Vec<Option<f64>>,
    pub value: Vec<Vec<f64>>,
}

impl Model {
    /// Each feature's share of the total gain, or zeros if no split gains anything.
    pub fn feature_importances(&self) -> Vec<f64> {
        let nodes = self.trees.iter().flat_map(|tree| &tree.nodes);
        let mut gains = vec![0.0; self.schema.features.len()];
        for split in nodes.filter_map(|node| node.split.as_ref()) {
            gains[split.feature as usize] += split.gain;
        }
        let total: f64 = gains.iter().sum();
        gains.iter().map(|gain| if total > 0.0 { gain / total } else { 0.0 }).collect()
    }

    /// The most splits from a root to a leaf.
    pub fn depth(&self) -> usize {
        self.depths.iter().copied().max().unwrap_or(0)
    }

    /// The class that a classifier predicts from one row's raw scores.
    pub fn class_of(&self, raw: &[f64]) -> u32 {
        let mut class = [0];
        self.decide(raw, &mut Vec::new(), &mut class);
        class[0]
    }

    pub fn node_table(&self) -> NodeTable {
        let mut table = NodeTable::default();
        for (tree_index, tree) in self.trees.iter().enumerate() {
            let root = table.depth.len();
            table.depth.resize(root + tree.nodes.len(), 0);
            for (index, node) in tree.nodes.iter().enumerate() {
                let split = node.split.as_ref();
                if let Some(split) = split {
                    let below = table.depth[root + index] + 1;
                    table.depth[root + split.left as usize..][..2].fill(below);
                }
                let (threshold, categories) = match split.map(|split| (split.feature, &split.rule))
                {
                    Some((_, Rule::Below(threshold))) => (Some(*threshold), None),
                    Some((feature, Rule::OneOf(levels))) => (None, self.labels(feature, levels)),
                    None => (None, None),
                };
                table.tree.push(tree_index);
                table.output.push(tree.first_output);
                table.node.push(index);
                table.left.push(split.map(|split| split.left));
                table.right.push(split.map(|split| split.left + 1));
                table.feature.push(split.map(|split| split.feature));
                table.threshold.push(threshold);
                table.categories.push(categories);
                table.missing_left.push(split.map(|split| split.missing_left));
                table.rows.push(node.rows);
                table.cover.push(node.cover);
                table.impurity.push(node.impurity);
                table.gain.push(split.map(|split| split.gain));
                table.value.push(tree.value(index).to_vec());
            }
        }
        table
    }

    fn labels(&self, feature: u32, levels: &[u32]) -> Option<Vec<String>> {
        let FeatureKind::Category(labels) = &self.schema.features[feature as usize].kind else {
            return None;
        };
        let label = |&level: &u32| match labels {
            Labels::Text(labels) => labels[level as usize].clone(),
            Labels::Integers(labels) => labels[level as usize].to_string(),
        };
        Some(levels.iter().map(label).collect())
    }
}
