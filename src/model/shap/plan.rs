//! A tree's splits in the order that the pass meets them, with all that does not depend on the row.

use hashbrown::HashMap;

use super::quadrature::{Point, gauss_legendre};
use crate::tree::{Rule, Tree};

/// A set of levels is listed if its bits would take more words than this, and more than its list.
const FEW_WORDS: usize = 4;

pub struct TreePlan {
    /// Depth first. Of a split and a leaf, the split is the first child.
    pub steps: Vec<Step>,
    /// Of shape (leaves, width).
    pub leaves: Vec<f64>,
    /// The sets of levels that [`Test`]s point into.
    pub words: Vec<u64>,
    pub points: Vec<Point>,
    /// The tree's output when no feature is known.
    pub expected: Vec<f64>,
    pub first_output: usize,
    /// The most splits on a path.
    pub depth: usize,
}

pub struct Step {
    pub test: Test,
    /// The first child's share of the cover.
    pub share: f64,
    /// The product of the shares that lead here from earlier splits on the same feature.
    pub earlier_share: f64,
    /// One more than the depth of the last such split, or zero.
    pub earlier_level: u32,
    pub slot: u32,
    /// Where the children that are leaves start in [`TreePlan::leaves`].
    pub first_leaf: u32,
    pub n_leaves: u8,
    pub left_is_first: bool,
    pub missing_is_first: bool,
}

/// Which present values go left.
pub enum Test {
    Below(f64),
    Bits { start: u32, len: u32 },
    Listed { start: u32, len: u32 },
}

/// Where a path last split on a feature, and the product of its shares at such splits.
#[derive(Clone, Copy)]
struct Earlier {
    level: u32,
    share: f64,
}

enum Visit {
    Enter { node: usize, depth: u32 },
    Record { feature: u32, earlier: Option<Earlier> },
}

impl TreePlan {
    pub fn new(tree: &Tree, slots: &[u32]) -> Self {
        let n_splits = tree.nodes.len() / 2;
        let mut plan = Self {
            steps: Vec::with_capacity(n_splits),
            leaves: Vec::with_capacity((n_splits + 1) * tree.width()),
            words: Vec::new(),
            points: Vec::new(),
            expected: node_means(tree)[..tree.width()].to_vec(),
            first_output: tree.first_output,
            depth: 0,
        };
        let most_features = plan.add_steps(tree, slots);
        // A path with d features gives a polynomial of degree d − 1.
        plan.points = gauss_legendre(most_features.div_ceil(2));
        plan
    }

    pub fn width(&self) -> usize {
        self.expected.len()
    }

    /// Returns the most distinct features on a path.
    fn add_steps(&mut self, tree: &Tree, slots: &[u32]) -> usize {
        let is_leaf = |node: &usize| tree.nodes[*node].split.is_none();
        let (mut path, mut most_features) = (HashMap::new(), 0);
        let mut visits = vec![Visit::Enter { node: 0, depth: 0 }];
        while let Some(visit) = visits.pop() {
            let (node, depth) = match visit {
                Visit::Enter { node, depth } => (node, depth + 1),
                Visit::Record { feature, earlier } => {
                    match earlier {
                        Some(earlier) => path.insert(feature, earlier),
                        None => path.remove(&feature),
                    };
                    continue;
                }
            };
            let Some(split) = &tree.nodes[node].split else { continue };
            let (feature, left) = (split.feature, split.left as usize);
            let left_is_first = !is_leaf(&left) || is_leaf(&(left + 1));
            let children = if left_is_first { [left, left + 1] } else { [left + 1, left] };
            let shares = shares(tree, children);
            let earlier = path.get(&feature).copied();
            most_features = most_features.max(path.len() + usize::from(earlier.is_none()));
            self.depth = self.depth.max(depth as usize);

            let Earlier { level, share } = earlier.unwrap_or(Earlier { level: 0, share: 1.0 });
            let step = Step {
                test: self.add_test(&split.rule),
                share: shares[0],
                earlier_share: share,
                earlier_level: level,
                slot: slots[feature as usize],
                first_leaf: (self.leaves.len() / self.width()) as u32,
                n_leaves: children.into_iter().filter(is_leaf).count() as u8,
                left_is_first,
                missing_is_first: split.missing_left == left_is_first,
            };
            self.steps.push(step);
            for leaf in children.into_iter().filter(is_leaf) {
                self.leaves.extend_from_slice(tree.value(leaf));
            }
            visits.push(Visit::Record { feature, earlier });
            for side in [1, 0].into_iter().filter(|&side| !is_leaf(&children[side])) {
                let earlier = Some(Earlier { level: depth, share: share * shares[side] });
                visits.push(Visit::Enter { node: children[side], depth });
                visits.push(Visit::Record { feature, earlier });
            }
        }
        most_features
    }

    fn add_test(&mut self, rule: &Rule) -> Test {
        let levels = match rule {
            Rule::Below(threshold) => return Test::Below(*threshold),
            Rule::OneOf(levels) => levels,
        };
        let start = self.words.len();
        let n_words = levels.last().map_or(0, |&last| last as usize / 64 + 1);
        if n_words > FEW_WORDS.max(levels.len()) {
            self.words.extend(levels.iter().map(|&level| u64::from(level)));
            return Test::Listed { start: start as u32, len: levels.len() as u32 };
        }
        self.words.resize(start + n_words, 0);
        for &level in levels {
            self.words[start + level as usize / 64] |= 1 << (level % 64);
        }
        Test::Bits { start: start as u32, len: n_words as u32 }
    }
}

/// Two siblings' shares of their cover. They are equal where no training row came.
pub fn shares(tree: &Tree, children: [usize; 2]) -> [f64; 2] {
    // A custom loss can leave a negative cover, and a file any float.
    let covers = children.map(|child| tree.nodes[child].cover);
    let covers = covers.map(|cover| if cover > 0.0 { cover.min(f64::MAX / 2.0) } else { 0.0 });
    let total = covers[0] + covers[1];
    if total > 0.0 { covers.map(|cover| cover / total) } else { [0.5; 2] }
}

/// The expected output below each node, of shape (nodes, width).
pub fn node_means(tree: &Tree) -> Vec<f64> {
    let (width, mut means) = (tree.width(), tree.values.clone());
    for (index, node) in tree.nodes.iter().enumerate().rev() {
        let Some(split) = &node.split else { continue };
        let left = split.left as usize;
        let [left_share, right_share] = shares(tree, [left, left + 1]);
        for output in 0..width {
            let at = left * width + output;
            means[index * width + output] =
                left_share * means[at] + right_share * means[at + width];
        }
    }
    means
}
