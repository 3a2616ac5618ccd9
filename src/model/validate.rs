//! What must hold for a model to be used without further checks.

use super::Combination;
use crate::data::{Derived, Feature, Schema};
use crate::kernels::vectorised;
use crate::loss::Link;
use crate::tree::{Rule, Split, Tree};

type Checked<T = ()> = Result<T, String>;

/// Checks all but the trees.
pub fn check_head(
    schema: &Schema,
    derived: &[Derived],
    link: Link,
    base_scores: &[f64],
) -> Checked {
    schema.validate().map_err(|error| error.to_string())?;
    require(!schema.features.is_empty(), "the model has no features")?;
    require(!base_scores.is_empty(), "the model has no outputs")?;
    require(all_finite(base_scores), "a base score is not finite")?;
    let is_binary = matches!(link, Link::Logistic | Link::Hinge);
    require(!is_binary || base_scores.len() == 1, "a logistic model has one output")?;
    for (index, item) in derived.iter().enumerate() {
        item.check(schema)
            .map_err(|fault| format!("derived item {index} is malformed: {fault}"))?;
    }
    Ok(())
}

pub fn check_combination(
    combination: &Combination,
    base_scores: &[f64],
    trees: &[Tree],
) -> Checked {
    if *combination == Combination::Sum {
        return Ok(());
    }
    require(!trees.is_empty(), "a mean or median of trees needs a tree")?;
    require(base_scores.iter().all(|&score| score == 0.0), "only a sum of trees has base scores")?;
    require(
        trees.iter().all(|tree| tree.width() == base_scores.len()),
        "in a mean or median of trees, each tree gives every output",
    )?;
    let Combination::WeightedMedian(weights) = combination else { return Ok(()) };
    require(base_scores.len() == 1, "a median of trees has one output")?;
    require(weights.len() == trees.len(), "a median of trees has a weight for each tree")?;
    require(
        weights.iter().all(|&weight| weight > 0.0) && weights.iter().sum::<f64>().is_finite(),
        "the weights of a median of trees must be positive and finite",
    )
}

pub fn check_costs(costs: &[f64], n_classes: Option<usize>) -> Checked {
    let n_classes = n_classes.ok_or("only a classifier has decision costs")?;
    let is_square = n_classes.checked_mul(n_classes) == Some(costs.len());
    require(is_square, "the decision costs need a row and a column for each class")?;
    require(all_finite(costs), "a decision cost is not finite")
}

fn require(condition: bool, fault: &str) -> Checked {
    if condition { Ok(()) } else { Err(fault.into()) }
}

fn all_finite(values: &[f64]) -> bool {
    let mut are_finite = true;
    vectorised!(for value in values {
        are_finite &= value.is_finite();
    });
    are_finite
}

pub fn check_values(tree: &Tree, n_outputs: usize) -> Checked {
    require(!tree.nodes.is_empty(), "it has no nodes")?;
    require(u32::try_from(tree.nodes.len()).is_ok(), "it has too many nodes")?;
    require(
        tree.width() > 0 && tree.values.len().is_multiple_of(tree.nodes.len()),
        "its values do not match its nodes",
    )?;
    require(
        tree.first_output.saturating_add(tree.width()) <= n_outputs,
        "it adds to an output that the model lacks",
    )?;
    require(
        all_finite(&tree.values),
        "a value is not finite. In training, lower the learning rate or rescale the target",
    )
}

/// Returns the tree's depth. Parents come first, so one pass in order sees every link.
pub fn check_nodes(tree: &Tree, schema: &Schema, n_derived: usize) -> Checked<usize> {
    let mut depths = vec![None; tree.nodes.len()];
    depths[0] = Some(0u32);
    for (index, node) in tree.nodes.iter().enumerate() {
        let mut visit = || {
            let depth = depths[index].ok_or("has no parent")?;
            let Some(split) = &node.split else { return Ok(()) };
            let left = split.left as usize;
            require(left > index, "has a child that points back at itself or an ancestor")?;
            require(left < depths.len() - 1, "has a child beyond the last node")?;
            require(depths[left..][..2] == [None; 2], "shares a child with another node")?;
            depths[left..][..2].fill(Some(depth + 1));
            check_split(split, schema, n_derived)
        };
        visit().map_err(|fault| format!("node {index} {fault}"))?;
    }
    Ok(depths.into_iter().flatten().max().unwrap_or(0) as usize)
}

fn check_split(split: &Split, schema: &Schema, n_derived: usize) -> Checked {
    let position = split.feature as usize;
    let is_known = position < schema.features.len() + n_derived;
    require(is_known, "splits on a feature that the model lacks")?;
    let feature = schema.features.get(position);
    match (&split.rule, feature.and_then(Feature::n_levels)) {
        (Rule::Below(threshold), None) => require(!threshold.is_nan(), "has a NaN threshold"),
        (Rule::OneOf(levels), Some(n_levels)) => {
            require(levels.is_sorted_by(|a, b| a < b), "has levels out of order")?;
            let known = levels.last().is_none_or(|&last| (last as usize) < n_levels);
            require(known, "names a level that its feature lacks")
        }
        _ => Err(match feature {
            Some(Feature { name, .. }) => {
                format!("has the wrong kind of rule for feature '{name}'")
            }
            None => "has the wrong kind of rule for a derived column".into(),
        }),
    }
}
