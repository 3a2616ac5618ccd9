//! Trees stored by column. Like values lie together, where they compress well.

use serde::{Deserialize, Serialize};

use crate::tree::{Node, Rule, Split, Tree};

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Kind {
    Leaf,
    Below { missing_left: bool },
    OneOf { missing_left: bool },
}

#[derive(Serialize, Deserialize)]
struct Shape {
    n_nodes: usize,
    width: usize,
    first_output: usize,
}

/// Each column has an entry for each tree, node or split that needs one, in order.
#[derive(Default, Serialize, Deserialize)]
pub struct Columns {
    shapes: Vec<Shape>,
    kinds: Vec<Kind>,
    /// How far the left child is from where breadth-first order puts it: nearly always 0.
    child_shifts: Vec<i64>,
    features: Vec<u32>,
    /// The gaps between a set's level codes, from 0.
    level_gaps: Vec<Vec<u32>>,
    rows: Vec<u64>,
    thresholds: Vec<f64>,
    gains: Vec<f64>,
    covers: Vec<f64>,
    impurities: Vec<f64>,
    values: Vec<f64>,
}

/// The left children of a breadth-first tree's splits.
fn usual_children() -> impl Iterator<Item = i64> {
    (1..).step_by(2)
}

impl Columns {
    pub fn of(trees: &[Tree]) -> Self {
        let mut columns = Self::default();
        trees.iter().for_each(|tree| columns.push(tree));
        columns
    }

    fn push(&mut self, tree: &Tree) {
        let Tree { nodes, values, first_output } = tree;
        let (n_nodes, width) = (nodes.len(), tree.width());
        self.shapes.push(Shape { n_nodes, width, first_output: *first_output });
        self.values.extend(values);
        let splits = nodes.iter().filter_map(|node| node.split.as_ref());
        let shifts =
            splits.zip(usual_children()).map(|(split, usual)| i64::from(split.left) - usual);
        self.child_shifts.extend(shifts);
        for Node { split, rows, cover, impurity } in nodes {
            let kind = split.as_ref().map_or(Kind::Leaf, |split| self.push_split(split));
            self.kinds.push(kind);
            self.rows.push(*rows);
            self.covers.push(*cover);
            self.impurities.push(*impurity);
        }
    }

    fn push_split(&mut self, split: &Split) -> Kind {
        let &Split { feature, ref rule, missing_left, left: _, gain } = split;
        self.features.push(feature);
        self.gains.push(gain);
        match rule {
            Rule::Below(threshold) => {
                self.thresholds.push(*threshold);
                Kind::Below { missing_left }
            }
            Rule::OneOf(levels) => {
                let gaps =
                    levels.iter().zip([0].iter().chain(levels)).map(|(next, last)| next - last);
                self.level_gaps.push(gaps.collect());
                Kind::OneOf { missing_left }
            }
        }
    }

    /// `None` if the columns' lengths disagree. The trees themselves are still to be checked.
    pub fn into_trees(self) -> Option<Vec<Tree>> {
        let (mut kinds, mut values) = (self.kinds.as_slice(), self.values.as_slice());
        let mut child_shifts = self.child_shifts.into_iter();
        let mut features = self.features.into_iter();
        let mut level_gaps = self.level_gaps.into_iter();
        let mut rows = self.rows.into_iter();
        let [mut thresholds, mut gains, mut covers, mut impurities] =
            [self.thresholds, self.gains, self.covers, self.impurities].map(Vec::into_iter);

        let mut trees = Vec::new();
        for Shape { n_nodes, width, first_output } in self.shapes {
            let kinds = kinds.split_off(..n_nodes)?;
            let values = values.split_off(..n_nodes.checked_mul(width)?)?.to_vec();
            let mut children = usual_children();
            let mut nodes = Vec::with_capacity(n_nodes.min(rows.len()));
            for &kind in kinds {
                let mut split = |rule, missing_left| {
                    let left =
                        children.next()?.checked_add(child_shifts.next()?)?.try_into().ok()?;
                    let (feature, gain) = (features.next()?, gains.next()?);
                    Some(Split { feature, rule, missing_left, left, gain })
                };
                let split = match kind {
                    Kind::Leaf => None,
                    Kind::Below { missing_left } => {
                        Some(split(Rule::Below(thresholds.next()?), missing_left)?)
                    }
                    Kind::OneOf { missing_left } => {
                        Some(split(Rule::OneOf(running_sums(level_gaps.next()?)?), missing_left)?)
                    }
                };
                let (cover, impurity) = (covers.next()?, impurities.next()?);
                nodes.push(Node { split, rows: rows.next()?, cover, impurity });
            }
            trees.push(Tree { nodes, values, first_output });
        }

        let unread =
            [kinds.len(), child_shifts.len(), features.len(), level_gaps.len(), rows.len()];
        let unread_floats =
            [thresholds.len(), gains.len(), covers.len(), impurities.len(), values.len()];
        (unread == [0; 5] && unread_floats == [0; 5]).then_some(trees)
    }
}

fn running_sums(mut gaps: Vec<u32>) -> Option<Box<[u32]>> {
    for index in 1..gaps.len() {
        gaps[index] = gaps[index].checked_add(gaps[index - 1])?;
    }
    Some(gaps.into())
}
