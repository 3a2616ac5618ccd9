//! The attributes of ONNX's `TreeEnsemble` operator, version 5. Python writes both ONNX and SQL
//! from them.
//!
//! onnxruntime joins successive set tests whose subtrees look equal, and overlooks their flags for
//! missing values. So an ensemble with sets raises none of those flags.

use super::TreeOutput;
use crate::model::Model;
use crate::tree::{Rule, Tree};

const BRANCH_LT: u8 = 1;
const BRANCH_GTE: u8 = 2;
const BRANCH_MEMBER: u8 = 6;

/// The fields have ONNX's names. A category is given as its level's code plus 1, or 0 if missing.
#[derive(Default)]
pub struct Ensemble {
    pub tree_roots: Vec<i64>,
    pub nodes_featureids: Vec<i64>,
    pub nodes_modes: Vec<u8>,
    pub nodes_splits: Vec<f64>,
    pub nodes_missing_value_tracks_true: Vec<i64>,
    pub nodes_truenodeids: Vec<i64>,
    pub nodes_trueleafs: Vec<i64>,
    pub nodes_falsenodeids: Vec<i64>,
    pub nodes_falseleafs: Vec<i64>,
    pub membership_values: Vec<f64>,
    pub leaf_targetids: Vec<i64>,
    pub leaf_weights: Vec<f64>,
    has_sets: bool,
}

impl Ensemble {
    pub fn of(model: &Model) -> Self {
        let mut splits = model.trees().iter().flat_map(Tree::splits);
        let has_sets = splits.any(|split| matches!(split.rule, Rule::OneOf(_)));
        let mut ensemble = Self { has_sets, ..Self::default() };
        model.output_trees().for_each(|output_tree| ensemble.push(output_tree));
        ensemble
    }

    fn push(&mut self, output_tree: TreeOutput) {
        let (nodes, constants) = (&output_tree.tree.nodes, constants(output_tree));
        let root = self.nodes_modes.len();
        self.tree_roots.push(root as i64);
        if let Some(value) = constants[0] {
            // A root must be a split.
            let leaves = [(); 2].map(|()| self.leaf(output_tree, value));
            return self.split(0, &Rule::Below(0.0), false, leaves);
        }
        let (mut order, mut next) = (vec![0], 0);
        while let Some(split) = order.get(next).and_then(|&at: &usize| nodes[at].split.as_ref()) {
            let mut children = [0, 1].map(|side| split.left as usize + side).map(|child| {
                let Some(value) = constants[child] else {
                    order.push(child);
                    return ((root + order.len() - 1) as i64, false);
                };
                self.leaf(output_tree, value)
            });
            // onnxruntime 1.23 takes a root for a leaf if its children have the same number, though
            // one counts splits and the other leaves.
            if next == 0 && children[0].0 == children[1].0 {
                let leaf = &mut children[usize::from(children[1].1)];
                *leaf = self.leaf(output_tree, self.leaf_weights[leaf.0 as usize]);
            }
            self.split(split.feature, &split.rule, split.missing_left, children);
            next += 1;
        }
    }

    fn leaf(&mut self, output_tree: TreeOutput, value: f64) -> (i64, bool) {
        self.leaf_targetids.push(output_tree.total as i64);
        self.leaf_weights.push(value);
        (self.leaf_weights.len() as i64 - 1, true)
    }

    /// Each child is a position, and whether that is among the leaves.
    fn split(&mut self, feature: u32, rule: &Rule, missing_left: bool, children: [(i64, bool); 2]) {
        let (mode, threshold) = match rule {
            // NaN fails either test, so it follows the false branch.
            Rule::Below(threshold) if missing_left && self.has_sets => (BRANCH_GTE, *threshold),
            Rule::Below(threshold) => (BRANCH_LT, *threshold),
            // A set may not be empty.
            Rule::OneOf(levels) if levels.is_empty() && !missing_left => {
                (BRANCH_LT, f64::NEG_INFINITY)
            }
            Rule::OneOf(levels) => {
                let members = levels.iter().map(|&level| f64::from(level) + 1.0);
                self.membership_values.extend(missing_left.then_some(0.0));
                self.membership_values.extend(members.chain([f64::NAN]));
                (BRANCH_MEMBER, 0.0)
            }
        };
        let [left, right] = children;
        let (if_true, if_false) = if mode == BRANCH_GTE { (right, left) } else { (left, right) };
        self.nodes_featureids.push(feature.into());
        self.nodes_modes.push(mode);
        self.nodes_splits.push(threshold);
        self.nodes_missing_value_tracks_true.push((missing_left && !self.has_sets).into());
        self.nodes_truenodeids.push(if_true.0);
        self.nodes_trueleafs.push(if_true.1.into());
        self.nodes_falsenodeids.push(if_false.0);
        self.nodes_falseleafs.push(if_false.1.into());
    }
}

/// The value of each node whose leaves all agree. Most of a forest's copy for one class does.
fn constants(output_tree: TreeOutput) -> Vec<Option<f64>> {
    let mut constants = vec![None; output_tree.tree.nodes.len()];
    for (index, node) in output_tree.tree.nodes.iter().enumerate().rev() {
        constants[index] = match node.split.as_ref().map(|split| split.left as usize) {
            None => Some(output_tree.value(index)),
            Some(left) => constants[left].filter(|_| constants[left] == constants[left + 1]),
        };
    }
    constants
}
