//! Trees stored by column. Like values lie together, where they compress well.

use serde::{Deserialize, Serialize};

use super::floats::Floats;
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
    thresholds: Floats,
    gains: Floats,
    impurities: Floats,
    leaf_covers: Floats,
    leaf_values: Floats,
    /// For each split, how far its cover and its values are from what its children suggest.
    surprises: Vec<i64>,
}

/// The left children of a breadth-first tree's splits.
fn usual_children() -> impl Iterator<Item = i64> {
    (1..).step_by(2)
}

/// The bits that a split node's children suggest for its cover (place 0), then for each value.
fn suggestion(tree: &Tree, node: usize, left: usize, place: usize) -> i64 {
    // A misplaced child suggests nothing. The model's own checks will name that fault.
    let Some([a, b]) = tree.nodes.get(left..left + 2).filter(|_| left > node) else { return 0 };
    let guess = match place.checked_sub(1) {
        None => a.cover + b.cover,
        Some(at) => {
            (a.cover * tree.value(left)[at] + b.cover * tree.value(left + 1)[at])
                / (a.cover + b.cover)
        }
    };
    // Platforms differ in the bits of a NaN.
    if guess.is_finite() { guess.to_bits() as i64 } else { 0 }
}

/// Fills in the covers and values of split nodes, children first, from the end of `surprises`.
fn restore_splits(tree: &mut Tree, mut surprises: &[i64]) -> Option<()> {
    for node in (0..tree.nodes.len()).rev() {
        let Some(left) = tree.nodes[node].split.as_ref().map(|split| split.left as usize) else {
            continue;
        };
        let width = tree.width();
        for place in (0..=width).rev() {
            let bits =
                suggestion(tree, node, left, place).wrapping_add(*surprises.split_off_last()?);
            *match place {
                0 => &mut tree.nodes[node].cover,
                _ => &mut tree.values[node * width + place - 1],
            } = f64::from_bits(bits as u64);
        }
    }
    Some(())
}

impl Columns {
    pub fn of(trees: &[Tree]) -> Self {
        let mut columns = Self::default();
        trees.iter().for_each(|tree| columns.push(tree));
        columns
    }

    fn push(&mut self, tree: &Tree) {
        let Tree { nodes, first_output, .. } = tree;
        let (n_nodes, width) = (nodes.len(), tree.width());
        self.shapes.push(Shape { n_nodes, width, first_output: *first_output });
        let splits = nodes.iter().filter_map(|node| node.split.as_ref());
        let shifts =
            splits.zip(usual_children()).map(|(split, usual)| i64::from(split.left) - usual);
        self.child_shifts.extend(shifts);
        for (index, Node { split, rows, cover, impurity }) in nodes.iter().enumerate() {
            let kind = split.as_ref().map_or(Kind::Leaf, |split| self.push_split(split));
            self.kinds.push(kind);
            self.rows.push(*rows);
            self.impurities.0.push(*impurity);
            if let Some(split) = split {
                for (place, actual) in [cover].into_iter().chain(tree.value(index)).enumerate() {
                    let guess = suggestion(tree, index, split.left as usize, place);
                    self.surprises.push((actual.to_bits() as i64).wrapping_sub(guess));
                }
            } else {
                self.leaf_covers.0.push(*cover);
                self.leaf_values.0.extend(tree.value(index));
            }
        }
    }

    fn push_split(&mut self, split: &Split) -> Kind {
        let &Split { feature, ref rule, missing_left, left: _, gain } = split;
        self.features.push(feature);
        self.gains.0.push(gain);
        match rule {
            Rule::Below(threshold) => {
                self.thresholds.0.push(*threshold);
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
        let (mut kinds, mut values) = (self.kinds.as_slice(), self.leaf_values.0.as_slice());
        let mut surprises = self.surprises.as_slice();
        let mut child_shifts = self.child_shifts.into_iter();
        let mut features = self.features.into_iter();
        let mut level_gaps = self.level_gaps.into_iter();
        let mut rows = self.rows.into_iter();
        let [mut thresholds, mut gains, mut covers, mut impurities] =
            [self.thresholds, self.gains, self.leaf_covers, self.impurities]
                .map(|floats| floats.0.into_iter());

        let mut trees = Vec::new();
        for Shape { n_nodes, width, first_output } in self.shapes {
            let kinds = kinds.split_off(..n_nodes)?;
            let n_splits = kinds.iter().filter(|kind| !matches!(kind, Kind::Leaf)).count();
            // Taking these first bounds what the tree allocates by what the file holds.
            let mut leaf_values = values.split_off(..(n_nodes - n_splits).checked_mul(width)?)?;
            let surprises = surprises.split_off(..n_splits.checked_mul(width.checked_add(1)?)?)?;
            let mut values = Vec::with_capacity(n_nodes * width);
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
                let cover = if split.is_some() {
                    values.resize(values.len() + width, 0.0);
                    0.0
                } else {
                    values.extend(leaf_values.split_off(..width)?);
                    covers.next()?
                };
                nodes.push(Node { split, rows: rows.next()?, cover, impurity: impurities.next()? });
            }
            let mut tree = Tree { nodes, values, first_output };
            restore_splits(&mut tree, surprises)?;
            trees.push(tree);
        }

        let unread =
            [kinds.len(), child_shifts.len(), features.len(), level_gaps.len(), rows.len()];
        let unread_floats = [
            thresholds.len(),
            gains.len(),
            covers.len(),
            impurities.len(),
            values.len(),
            surprises.len(),
        ];
        (unread == [0; 5] && unread_floats == [0; 6]).then_some(trees)
    }
}

fn running_sums(mut gaps: Vec<u32>) -> Option<Box<[u32]>> {
    for index in 1..gaps.len() {
        gaps[index] = gaps[index].checked_add(gaps[index - 1])?;
    }
    Some(gaps.into())
}
