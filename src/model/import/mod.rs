//! Models that other libraries saved.
//!
//! Any bytes give a valid model or an error, in memory bounded by their length and [`WIDE`].

mod categories;
mod document;
mod label_types;
mod lightgbm;
mod lightgbm_columns;
#[cfg(test)]
mod tests;
mod xgboost;

use std::collections::VecDeque;

pub(super) use label_types::LabelType;
pub use label_types::LabelTypes;
pub use lightgbm::from_lightgbm;
pub use xgboost::from_xgboost;

use crate::loss::Link;
use crate::tree::{Node, Rule, Split, Tree};

/// A result whose error is the cause alone.
pub type Parsed<T> = Result<T, String>;

/// A file of any length may claim this many features, as one for hashed text does.
const WIDE: usize = 1 << 21;

/// A node in another library's numbering.
struct Foreign {
    content: Content,
    rows: u64,
    cover: f64,
}

enum Content {
    Leaf(Vec<f64>),
    Fork { feature: usize, rule: Rule, missing_left: bool, gain: f64, children: [i64; 2] },
}

/// Renumbers a tree of at most `n_nodes` nodes breadth first, from the root 0. `read` must give
/// every leaf the same number of values.
fn assemble(
    n_nodes: usize,
    first_output: usize,
    mut read: impl FnMut(i64) -> Parsed<Foreign>,
) -> Parsed<Tree> {
    let (mut waiting, mut met) = (VecDeque::from([0]), hashbrown::HashSet::new());
    let (mut nodes, mut values) = (Vec::new(), Vec::new());
    while let Some(id) = waiting.pop_front() {
        if !met.insert(id) || nodes.len() == n_nodes {
            return Err("its nodes do not form a tree".into());
        }
        let Foreign { content, rows, cover } = read(id)?;
        let (split, value) = match content {
            Content::Leaf(value) => (None, value),
            Content::Fork { feature, rule, missing_left, gain, children } => {
                let left = (nodes.len() + waiting.len() + 1) as u32;
                let feature = u32::try_from(feature).map_err(|_| "a feature is out of range")?;
                waiting.extend(children);
                (Some(Split { feature, rule, missing_left, left, gain }), Vec::new())
            }
        };
        if !(0.0..f64::INFINITY).contains(&cover) {
            return Err("a node's cover is negative or not finite".into());
        }
        nodes.push(Node { split, rows, cover, impurity: 0.0 });
        values.push(value);
    }
    // The libraries' own values for inner nodes lack the learning rate, or are rounded.
    for (index, node) in nodes.iter().enumerate().rev() {
        let Some(left) = node.split.as_ref().map(|split| split.left as usize) else { continue };
        let both = nodes[left].cover + nodes[left + 1].cover;
        let share = if both > 0.0 { nodes[left].cover / both } else { 0.5 };
        let pairs = values[left].iter().zip(&values[left + 1]);
        values[index] = pairs.map(|(a, b)| share * a + (1.0 - share) * b).collect();
    }
    Ok(Tree { nodes, values: values.concat(), first_output })
}

/// The link of a regressor that was given a classifier's objective, and so predicts probabilities.
fn as_regressor(link: Link) -> Parsed<Link> {
    match link {
        Link::Logistic | Link::OneAgainstRest | Link::Labels => Ok(Link::Logit),
        Link::Softmax => Err("it is a regressor that predicts the probabilities of several \
                              classes. Import its Booster, and use predict_proba"
            .into()),
        other => Ok(other),
    }
}

/// The entry of a tree's array, which may be too short.
fn entry<T: Copy>(array: &[T], index: impl TryInto<usize>, name: &str) -> Parsed<T> {
    let found = index.try_into().ok().and_then(|index| array.get(index));
    found.copied().ok_or_else(|| format!("an index lies outside its {name}"))
}

fn number<T: std::str::FromStr>(text: &str, name: &str) -> Parsed<T> {
    text.trim().parse().map_err(|_| format!("its {name} is not a valid number"))
}

fn in_tree(index: usize) -> impl Fn(String) -> String {
    move |cause| format!("in tree {index}, {cause}")
}
