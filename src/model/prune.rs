//! Drops the derived columns that no tree uses.

use std::sync::Arc;

use super::Model;
use crate::data::Derived;
use crate::error::Result;
use crate::tree::Tree;

impl Model {
    /// The same predictions from a smaller model, whose derived columns are numbered afresh.
    pub fn without_unused_derived(mut self) -> Result<Self> {
        let (n_features, is_used) = (self.schema.features.len(), self.columns_in_use());
        if !is_used[n_features..].contains(&false) {
            return Ok(self);
        }
        let mut derived = Vec::new();
        let mut numbers: Vec<u32> = (0..is_used.len() as u32).collect();
        for (item, own) in Derived::numbered(&self.derived, n_features) {
            let places: Vec<_> =
                (0..item.width()).filter(|place| is_used[own.start + place]).collect();
            derived.extend((!places.is_empty()).then(|| item.select(&places)));
        }
        let kept = (n_features..is_used.len()).filter(|&column| is_used[column]);
        kept.zip(n_features as u32..).for_each(|(column, number)| numbers[column] = number);
        let mut trees = std::mem::take(&mut self.trees);
        for split in trees.iter_mut().flat_map(Tree::splits_mut) {
            split.feature = numbers[split.feature as usize];
        }
        self.rebuilt(Arc::clone(&self.schema), derived, trees)
    }

    /// For each feature and then each derived column, whether a tree splits on it.
    pub(super) fn columns_in_use(&self) -> Vec<bool> {
        let mut is_used = vec![false; self.n_columns()];
        for split in self.trees.iter().flat_map(Tree::splits) {
            is_used[split.feature as usize] = true;
        }
        is_used
    }
}
