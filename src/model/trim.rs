//! Drops the labels that no prediction depends on, before a model is written anywhere.

use std::sync::Arc;

use super::Model;
use crate::data::{Derived, Feature, FeatureKind, Labels, Origin, Schema, Spellings};
use crate::error::Result;
use crate::tree::{Rule, Tree};

/// A category this small stays whole if it is split on. Plots list its levels, and they are how a
/// batch that is spelt another way is noticed.
const FEW_LEVELS: usize = 50;
/// Integer labels from 0 to this are taken for codes, which reveal nothing private.
const MAX_PLAIN_CODE: i64 = 1023;

impl Model {
    /// The same predictions without the levels that go wherever an unseen one would. `None` if
    /// there are none.
    pub fn trimmed(&self) -> Result<Option<Self>> {
        self.trimmed_where(|n_levels, is_read| !is_read || n_levels > FEW_LEVELS)
    }

    /// For a library that refuses a label that it lacks: only a large, unused category is emptied.
    pub fn without_unused_categories(&self) -> Result<Option<Self>> {
        self.trimmed_where(|n_levels, is_read| !is_read && n_levels > FEW_LEVELS)
    }

    fn trimmed_where(&self, may_trim: impl Fn(usize, bool) -> bool) -> Result<Option<Self>> {
        if self.schema.features.iter().all(|feature| private_labels(feature).is_none()) {
            return Ok(None);
        }
        let (is_read, is_needed) = (self.columns_in_use(), self.levels_unlike_missing());
        let lookups = self.derived.iter().filter(|item| matches!(item, Derived::Lookup(_)));
        let keyed: Vec<_> = lookups.flat_map(Derived::sources).collect();
        let mut schema = Schema::clone(&self.schema);
        let mut kept_levels = vec![None; schema.features.len()];
        for (at, feature) in schema.features.iter_mut().enumerate() {
            let Some(labels) = private_labels(feature) else { continue };
            let coding = schema.conventions.codings.iter_mut().find(|each| each.feature == at);
            // With these, what is unknown need not count as missing.
            let has_own_rules = coding.is_some() || feature.origin == Origin::Ids;
            if keyed.contains(&at)
                || !may_trim(labels.len(), is_read[at])
                || (is_read[at] && has_own_rules)
                || coding.as_ref().is_some_and(|coding| !coding.has_labels)
            {
                continue;
            }
            let kept = with_other_spellings(labels, &is_needed[at]);
            if kept.len() == labels.len() {
                continue;
            }
            feature.kind = FeatureKind::Category(labels.pick(kept.iter().copied()));
            if feature.origin != Origin::FreeText {
                feature.origin = if is_read[at] { Origin::Trimmed } else { Origin::Typed };
            }
            if let Some(coding) = coding {
                (coding.levels, coding.other) = (Vec::new(), None);
            }
            kept_levels[at] = Some(kept);
        }
        if kept_levels.iter().all(Option::is_none) {
            return Ok(None);
        }
        let mut trees = self.trees.clone();
        for split in trees.iter_mut().flat_map(Tree::splits_mut) {
            if let Rule::OneOf(levels) = &mut split.rule
                && let Some(kept) = &kept_levels[split.feature as usize]
            {
                let code = |&level: &u32| kept.binary_search(&(level as usize)).ok();
                *levels = levels.iter().filter_map(code).map(|code| code as u32).collect();
            }
        }
        self.rebuilt(Arc::new(schema), self.derived.clone(), trees).map(Some)
    }

    /// For each level of each feature, whether some split parts it from the missing values.
    fn levels_unlike_missing(&self) -> Vec<Vec<bool>> {
        /// The splits that send something left: those where missing values go right, then left.
        type Lefts = [usize; 2];
        let features = self.schema.features.iter();
        let mut of_levels: Vec<Vec<Lefts>> =
            features.map(|feature| vec![[0; 2]; feature.n_levels().unwrap_or(0)]).collect();
        let mut of_missing: Vec<Lefts> = vec![[0; 2]; of_levels.len()];
        for split in self.trees.iter().flat_map(Tree::splits) {
            let Rule::OneOf(levels) = &split.rule else { continue };
            let (at, side) = (split.feature as usize, usize::from(split.missing_left));
            of_missing[at][1] += side;
            levels.iter().for_each(|&level| of_levels[at][level as usize][side] += 1);
        }
        let both = of_levels.iter().zip(&of_missing);
        both.map(|(levels, missing)| levels.iter().map(|own| own != missing).collect()).collect()
    }
}

fn private_labels(feature: &Feature) -> Option<&Labels> {
    let FeatureKind::Category(labels) = &feature.kind else { return None };
    let is_code = |label: &i64| (0..=MAX_PLAIN_CODE).contains(label);
    (!matches!(labels, Labels::Integers(all) if all.iter().all(is_code))).then_some(labels)
}

/// The needed levels, and those that would be taken for one of them if they were unknown.
fn with_other_spellings(labels: &Labels, is_needed: &[bool]) -> Vec<usize> {
    let needed: Vec<_> = (0..labels.len()).filter(|&level| is_needed[level]).collect();
    match (labels, labels.pick(needed.iter().copied())) {
        (Labels::Text(all), Labels::Text(some)) if (1..all.len()).contains(&some.len()) => {
            let (spellings, mut scratch) = (Spellings::new(&some), String::new());
            let is_kept =
                |&at: &usize| is_needed[at] || spellings.find(&all[at], &mut scratch).is_some();
            (0..all.len()).filter(is_kept).collect()
        }
        _ => needed,
    }
}
