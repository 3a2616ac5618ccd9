//! Adds the category levels of new rows to a model, and changes none of its predictions.

use std::sync::Arc;

use hashbrown::HashMap;

use super::Model;
use super::ranks::{rank_splits, splits_on};
use crate::data::{
    Derived, Feature, FeatureKind, KeyPart, KeySpace, Labels, Lookup, Origin, Schema, Spellings,
    Zeros,
};
use crate::error::{Error, Result};
use crate::tree::{Rule, Split, Tree};

/// Where a feature's levels are among those of the union.
#[derive(Default)]
struct Recoding {
    old: Vec<u32>,
    added: Vec<u32>,
}

impl Recoding {
    fn apply(&self, split: &mut Split) {
        if let (Rule::OneOf(levels), false) = (&mut split.rule, self.added.is_empty()) {
            let mut left: Vec<u32> = levels.iter().map(|&level| self.old[level as usize]).collect();
            left.extend(if split.missing_left { &self.added[..] } else { &[] });
            left.sort();
            *levels = left.into();
        }
    }
}

impl Model {
    /// The same model, on a schema that also has the levels of `other`. An added level goes the way
    /// of a missing value, as it did while it was unknown.
    ///
    /// Features are matched by name if both schemas have names, and otherwise by position.
    pub fn widened(&self, other: &Schema) -> Result<Self> {
        if self.schema.conventions.zeros == Zeros::Missing {
            return Err(Error::Value(
                "init_model was imported with zero_as_missing, which training cannot follow. Pass \
                 its predict_raw as offset= instead."
                    .into(),
            ));
        }
        // An imported model keeps its maker's codes for the levels, so it can take no more.
        if self.schema.conventions.has_foreign_labels() {
            return self.with_trees(0..self.trees.len());
        }
        let by_name: HashMap<_, _> = other.features.iter().map(|each| (&each.name, each)).collect();
        let (mut schema, mut recodings) = (Schema::clone(&self.schema), Vec::new());
        let mut trees = self.trees.clone();
        for (position, feature) in schema.features.iter_mut().enumerate() {
            let twin = match self.schema.named && other.named {
                true => by_name.get(&feature.name).copied(),
                false => other.features.get(position),
            };
            if let Some(twin @ Feature { origin: Origin::Ranks(order), .. }) = twin {
                if feature.origin == Origin::Trimmed || feature.n_levels() == Some(0) {
                    let levels = FeatureKind::Category(order.clone().sorted());
                    let recoding = widen(feature, &Feature::new(String::new(), levels))?;
                    splits_on(&mut trees, position).for_each(|split| recoding.apply(split));
                }
                rank_splits(&mut trees, position, feature, order)?;
                *feature = Feature { name: feature.name.clone(), ..twin.clone() };
            }
            let recoding = twin.map(|twin| widen(feature, twin)).transpose()?.unwrap_or_default();
            // The rows that it was fitted on give a trimmed category all its levels back.
            let is_whole = twin.is_some_and(|twin| twin.origin == Origin::Typed);
            if feature.origin == Origin::Trimmed && is_whole && !recoding.added.is_empty() {
                feature.origin = Origin::Typed;
            }
            let is_text = twin.is_some_and(|twin| twin.origin == Origin::FreeText);
            if is_text && feature.other_level().is_none() && Origin::FreeText.suits(&feature.kind) {
                feature.origin = Origin::FreeText;
            }
            recodings.push(recoding);
        }
        for split in trees.iter_mut().flat_map(Tree::splits_mut) {
            if let Some(recoding) = recodings.get(split.feature as usize) {
                recoding.apply(split);
            }
        }
        let derived = self.derived.iter().map(|item| self.recoded(item, &schema, &recodings));
        let derived = derived.collect::<Result<_>>()?;
        self.rebuilt(Arc::new(schema), derived, trees)
    }

    /// A lookup keeps its keys, and learns which of the wider schema's levels they stand for.
    fn recoded(&self, item: &Derived, wider: &Schema, recodings: &[Recoding]) -> Result<Derived> {
        let Derived::Lookup(lookup) = item else { return Ok(item.clone()) };
        let recode = |part: &KeyPart| {
            let at = part.feature();
            match wider.features[at].n_levels() {
                same if same == self.schema.features[at].n_levels() => part.clone(),
                n_now => part.widened(&recodings[at].old, n_now.unwrap_or(0)),
            }
        };
        let space = KeySpace::new(lookup.space().parts().iter().map(recode).collect())?;
        let (statistics, keys) = (lookup.statistics().into(), lookup.keys().into());
        let values = lookup.values().into();
        let lookup = Lookup::new(space, statistics, keys, values, lookup.default_row())?;
        let mut recoded = Derived::Lookup(lookup.into());
        if let Some(background) = item.background() {
            let by_source = item.sources().into_iter().zip(background.by_source());
            let moved = by_source.flat_map(|(at, values)| {
                values.iter().map(move |&value| match recodings[at].old.get(value as usize) {
                    Some(&level) if !value.is_nan() => level.into(),
                    _ => value,
                })
            });
            recoded.set_background(moved.collect());
        }
        Ok(recoded)
    }
}

fn widen(feature: &mut Feature, twin: &Feature) -> Result<Recoding> {
    use FeatureKind::{Category, Number};
    // A list keeps the parts that it was fitted with.
    if twin.belongs_to_list() {
        return Ok(Recoding::default());
    }
    // No tree splits on a column that had no values, and its type was a guess.
    if feature.takes_any_type() && !twin.takes_any_type() {
        let added = (0..twin.n_levels().unwrap_or(0) as u32).collect();
        *feature = Feature { name: feature.name.clone(), ..twin.clone() };
        return Ok(Recoding { old: Vec::new(), added });
    }
    // Ids are not worth levels of their own.
    if [&feature.origin, &twin.origin].contains(&&Origin::Ids) {
        return Ok(Recoding::default());
    }
    match (&mut feature.kind, &twin.kind) {
        (Category(Labels::Text(own)), Category(Labels::Text(more))) => {
            // Another spelling of a level is read as that level already.
            let (spellings, mut scratch) = (Spellings::new(own), String::new());
            let is_new = |label: &&String| spellings.find(label, &mut scratch).is_none();
            Ok(unite(own, &more.iter().filter(is_new).cloned().collect::<Vec<_>>()))
        }
        (Category(Labels::Integers(own)), Category(Labels::Integers(more))) => Ok(unite(own, more)),
        (Number, Category(Labels::Integers(_))) => Err(Error::Value(format!(
            "column '{}' is a number in init_model, but a category here. Pass it as numbers, and \
             leave it out of categorical_features.",
            feature.name
        ))),
        // Reading the rows against the schema refuses any other change of type.
        _ => Ok(Recoding::default()),
    }
}

fn unite<L: Clone + Ord>(own: &mut Vec<L>, more: &[L]) -> Recoding {
    let mut union = [&own[..], more].concat();
    union.sort();
    union.dedup();
    let is_old = |&code: &u32| own.binary_search(&union[code as usize]).is_ok();
    let (old, added) = (0..union.len() as u32).partition(is_old);
    *own = union;
    Recoding { old, added }
}
