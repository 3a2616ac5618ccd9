//! Random models and rows for tests. Values are few, so that rows often lie exactly on thresholds.

use std::sync::Arc;

use super::Model;
use crate::data::Schema;
use crate::loss::Link;
use crate::runtime::random::Key;
pub use crate::testing::schema;
use crate::tree::{Node, Rule, Split, Tree};

const NUMBERS: [f64; 13] = [
    f64::NEG_INFINITY,
    f64::MIN,
    -1.0,
    -5e-324,
    -0.0,
    0.0,
    5e-324,
    1.0,
    1.0 + f64::EPSILON,
    16_777_216.0,
    16_777_217.0,
    f64::MAX,
    f64::INFINITY,
];

pub fn leaf() -> Node {
    Node { split: None, rows: 1, cover: 1.0, impurity: 0.0 }
}

pub fn branch(feature: u32, rule: Rule, left: u32) -> Node {
    Node { split: Some(Split { feature, rule, missing_left: false, left, gain: 1.0 }), ..leaf() }
}

/// Each node's value is its number.
pub fn tree(nodes: Vec<Node>) -> Tree {
    Tree { values: (0..nodes.len()).map(|node| node as f64).collect(), nodes, first_output: 0 }
}

pub struct Random {
    key: Key,
    draws: u64,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self { key: Key::new(seed), draws: 0 }
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.draws += 1;
        self.key.below(self.draws, bound)
    }

    fn float(&mut self) -> f64 {
        self.below(1 << 30) as f64 / 1e9 - 0.5
    }

    /// Trees of width 1 and of several outputs, mixed.
    pub fn model(
        &mut self,
        schema: &Arc<Schema>,
        n_outputs: usize,
        trees: usize,
        depth: usize,
    ) -> Model {
        let link = if n_outputs == 1 { Link::Logistic } else { Link::Softmax };
        let base_scores = (0..n_outputs).map(|_| self.float()).collect();
        let trees = (0..trees).map(|_| self.tree(schema, n_outputs, depth)).collect();
        Model::new(Arc::clone(schema), link, base_scores, trees).unwrap()
    }

    fn tree(&mut self, schema: &Schema, n_outputs: usize, depth: usize) -> Tree {
        let mut depths = vec![0];
        let mut nodes = Vec::new();
        while let Some(&at) = depths.get(nodes.len()) {
            // The last node left always splits, so that the tree reaches its depth.
            let splits = at < depth && (self.below(4) > 0 || nodes.len() + 1 == depths.len());
            let split = splits.then(|| self.split(schema, depths.len() as u32));
            depths.extend(split.iter().flat_map(|_| [at + 1; 2]));
            let (cover, impurity) = (self.float(), self.float());
            nodes.push(Node { split, rows: self.below(1 << 30) as u64, cover, impurity });
        }
        let width = 1 + self.below(n_outputs);
        let values = (0..nodes.len() * width).map(|_| self.float()).collect();
        Tree { nodes, values, first_output: self.below(n_outputs - width + 1) }
    }

    fn split(&mut self, schema: &Schema, left: u32) -> Split {
        let feature = self.below(schema.features.len());
        let rule = match schema.features[feature].n_levels() {
            None => Rule::Below(NUMBERS[self.below(NUMBERS.len())]),
            Some(n_levels) => {
                let size = [0, 3, 3, 3, n_levels.min(300)][self.below(5)];
                let mut levels: Vec<_> = (0..size).map(|_| self.level(n_levels) as u32).collect();
                levels.sort_unstable();
                levels.dedup();
                Rule::OneOf(levels.into())
            }
        };
        let missing_left = self.below(2) == 0;
        Split { feature: feature as u32, rule, missing_left, left, gain: self.float().abs() }
    }

    /// Often one of the last few, so that rows and small sets meet however many levels there are.
    fn level(&mut self, n_levels: usize) -> usize {
        let among = if self.below(2) == 0 { n_levels } else { n_levels.min(5) };
        n_levels - 1 - self.below(among)
    }

    pub fn columns(&mut self, schema: &Schema, rows: usize) -> Vec<Vec<f64>> {
        let mut value = |n_levels| match n_levels {
            _ if self.below(6) == 0 => [f64::NAN, -f64::NAN][self.below(2)],
            Some(n_levels) => self.level(n_levels) as f64,
            None => NUMBERS[self.below(NUMBERS.len())],
        };
        let features = schema.features.iter();
        features.map(|feature| (0..rows).map(|_| value(feature.n_levels())).collect()).collect()
    }
}
