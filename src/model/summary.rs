//! A model's importances, depth and other summaries.

use super::{Combination, Model};
use crate::data::Derived;
use crate::loss::Link;
use crate::tree::Tree;

impl Model {
    /// Each feature's share of the total gain, or zeros if no split gains anything. A derived
    /// column's gain goes to its sources, and that of a list's parts to the list.
    pub fn feature_importances(&self) -> Vec<f64> {
        let mut gains = self.gains_by_column();
        let derived_gains = gains.split_off(self.schema.features.len());
        for ((item, _), gain) in Derived::columns(&self.derived).zip(derived_gains) {
            fixed_shares(item)
                .into_iter()
                .for_each(|(source, share)| gains[source] += share * gain);
        }
        let n_columns = self.schema.columns().len();
        let of_parts = gains.split_off(n_columns);
        for (&owner, gain) in self.schema.owners()[n_columns..].iter().zip(of_parts) {
            gains[owner] += gain;
        }
        let total: f64 = gains.iter().sum();
        gains.iter().map(|gain| if total > 0.0 { gain / total } else { 0.0 }).collect()
    }

    /// For each feature, and then each derived column.
    pub(super) fn gains_by_column(&self) -> Vec<f64> {
        let mut gains = vec![0.0; self.n_columns()];
        for split in self.trees.iter().flat_map(Tree::splits) {
            gains[split.feature as usize] += split.gain;
        }
        gains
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

    /// Whether a node's value is a prediction in itself, rather than one term of a raw score.
    pub fn trees_predict_alone(&self) -> bool {
        let is_whole_sum =
            self.trees.len() == 1 && self.base_scores.iter().all(|&base| base == 0.0);
        matches!(self.link, Link::Identity | Link::Shares)
            && (self.combination != Combination::Sum || is_whole_sum)
    }
}

/// Equal shares, except that the terms of a linear column share by the width of their ranges.
fn fixed_shares(item: &Derived) -> Vec<(usize, f64)> {
    if let Derived::Linear(terms, _) = item {
        let total: f64 = terms.iter().map(|term| term.reach()).sum();
        if total.is_normal() {
            return terms.iter().map(|term| (term.feature, term.reach() / total)).collect();
        }
    }
    let sources = item.sources();
    sources.iter().map(|&source| (source, 1.0 / sources.len() as f64)).collect()
}
