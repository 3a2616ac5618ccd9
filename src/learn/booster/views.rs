//! The rows of a fit with its derived columns, as each member and the evaluation see them.

use std::sync::Arc;

use super::settings::{FOLDS, Settings};
use crate::data::{Derived, Examples, Schema, Table};
use crate::error::Result;
use crate::learn::derivation::{Derivation, TrainingView};
use crate::loss::Link;
use crate::runtime::random::Key;
use crate::runtime::{Monitor, Workers};
use crate::store::RowSource;

pub struct Views<'a> {
    /// The training rows, then the evaluation sets, as they were given.
    sets: &'a [RowSource<'a>],
    derivation: Option<Derivation>,
    evaluation: Vec<Table>,
}

impl<'a> Views<'a> {
    pub fn new(
        settings: &Settings,
        sets: &'a [RowSource<'a>],
        link: Link,
        monitor: &Monitor,
    ) -> Result<Self> {
        let (recipes, workers) = (&settings.derived_columns, Workers::Pool(monitor));
        let (RowSource::Memory(training), false) = (sets[0], recipes.is_empty()) else {
            return Ok(Self { sets, derivation: None, evaluation: Vec::new() });
        };
        let (view, key) = (TrainingView::new(training, link), Key::new(settings.seed));
        let n_members = settings.each_member().len();
        let cache = &settings.cache.clone().unwrap_or_default();
        let derivation =
            Derivation::fit(recipes, &view, n_members, key.child(FOLDS), cache, workers)?;
        let tables = sets[1..].iter().filter_map(|set| set.table());
        let evaluation = tables.map(|table| derivation.extend(table, cache, workers));
        Ok(Self {
            sets,
            evaluation: evaluation.collect::<Result<_>>()?,
            derivation: Some(derivation),
        })
    }

    /// That of the user's features alone.
    pub fn schema(&self) -> &'a Arc<Schema> {
        self.sets[0].schema()
    }

    pub fn derived(&self) -> &[Derived] {
        self.derivation.as_ref().map_or(&[], |derivation| &derivation.items)
    }

    /// The columns that a member's trees must not split on.
    pub fn skipped(&self, member: &Settings) -> Vec<usize> {
        let derived = self.derivation.iter().flat_map(|all| all.skipped(&member.derived_columns));
        derived.chain(member.unused_features.iter().copied()).collect()
    }

    /// A member's training rows, then the evaluation sets.
    pub fn of_member(&self, member: usize) -> Vec<RowSource<'_>> {
        let Some(derivation) = &self.derivation else { return self.sets.to_vec() };
        let tables = [&derivation.tables[member]].into_iter().chain(&self.evaluation);
        let extended = self.sets.iter().zip(tables).map(|(set, table)| match *set {
            RowSource::Memory(examples) => RowSource::Memory(Examples { table, ..examples }),
            RowSource::Shards(_) => unreachable!("a table in memory is evaluated on others"),
        });
        extended.collect()
    }
}
