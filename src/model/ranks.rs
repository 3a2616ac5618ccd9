//! An ordered category under a monotone constraint is trained as a number, its rank. The finished
//! model splits on its levels instead, so that it is shown and exported like any other category.

use std::sync::Arc;

use super::Model;
use crate::data::{Feature, FeatureKind, Labels, Origin, Schema};
use crate::error::{Error, Result};
use crate::tree::{Rule, Split, Tree};

impl Model {
    /// The same predictions, with a category for each feature of ranks. `None` if it has none.
    pub fn with_levels_for_ranks(&self) -> Result<Option<Self>> {
        if !self.schema.features.iter().any(|each| matches!(each.origin, Origin::Ranks(_))) {
            return Ok(None);
        }
        let (mut schema, mut trees) = (Schema::clone(&self.schema), self.trees.clone());
        for (at, feature) in schema.features.iter_mut().enumerate() {
            let Origin::Ranks(order) = &feature.origin else { continue };
            let levels = order.clone().sorted();
            let ranks = levels.positions_in(order);
            for split in splits_on(&mut trees, at) {
                let Rule::Below(threshold) = split.rule else { continue };
                let is_left = |&code: &u32| {
                    ranks[code as usize].is_some_and(|rank| (rank as f64) < threshold)
                };
                split.rule = Rule::OneOf((0..ranks.len() as u32).filter(is_left).collect());
            }
            *feature = Feature::new(feature.name.clone(), FeatureKind::Category(levels));
        }
        self.rebuilt(Arc::new(schema), self.derived.clone(), trees).map(Some)
    }
}

/// The reverse, for the category at `at` of a model that is continued.
pub(super) fn rank_splits(
    trees: &mut [Tree],
    at: usize,
    feature: &Feature,
    order: &Labels,
) -> Result<()> {
    let refusal = || {
        Error::Value(format!(
            "init_model does not follow the order of the levels of '{}'. Fit it with the same \
             monotone constraint and levels, or leave the constraint out.",
            feature.name
        ))
    };
    let FeatureKind::Category(levels) = &feature.kind else { return Err(refusal()) };
    if *levels != order.clone().sorted() {
        return Err(refusal());
    }
    let ranks = levels.positions_in(order);
    for split in splits_on(trees, at) {
        let Rule::OneOf(left) = &split.rule else { continue };
        if !left.iter().all(|&code| ranks[code as usize].is_some_and(|rank| rank < left.len())) {
            return Err(refusal());
        }
        split.rule = Rule::Below(left.len() as f64 - 0.5);
    }
    Ok(())
}

pub(super) fn splits_on(trees: &mut [Tree], feature: usize) -> impl Iterator<Item = &mut Split> {
    trees
        .iter_mut()
        .flat_map(Tree::splits_mut)
        .filter(move |split| split.feature as usize == feature)
}
