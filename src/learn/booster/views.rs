//! The rows of a fit with its derived columns, as each member and the evaluation see them.

use std::iter::repeat;
use std::sync::Arc;

use super::settings::Settings;
use crate::data::{Derived, Examples, Schema, Table};
use crate::error::Result;
use crate::learn::derivation::{Derivation, TrainingView};
use crate::loss::Link;
use crate::runtime::{Monitor, Workers};
use crate::store::RowSource;

pub struct Views<'a> {
    /// The training rows, then the evaluation sets, as they were given.
    sets: &'a [RowSource<'a>],
    derivation: Option<Arc<Derivation>>,
    /// The evaluation sets with their derived columns, unless they were given with them.
    evaluation: Vec<Table>,
}

impl<'a> Views<'a> {
    pub fn new(
        settings: &Settings,
        sets: &'a [RowSource<'a>],
        link: Link,
        monitor: &Monitor,
    ) -> Result<Self> {
        let (given, workers) = (settings.derivation.clone(), Workers::Pool(monitor));
        let is_ready = given.is_some() || settings.derived_columns.is_empty();
        let (RowSource::Memory(training), false) = (sets[0], is_ready) else {
            return Ok(Self { sets, derivation: given, evaluation: Vec::new() });
        };
        let cache = &settings.cache.clone().unwrap_or_default();
        let (view, n_members) = (TrainingView::new(training, link), settings.each_member().len());
        let derivation = settings.derive(&view, n_members, cache, workers)?;
        let tables = sets[1..].iter().filter_map(|set| set.table());
        let evaluation = tables.map(|table| derivation.extend(table, cache, workers));
        let evaluation = evaluation.collect::<Result<_>>()?;
        Ok(Self { sets, evaluation, derivation: Some(Arc::new(derivation)) })
    }

    /// That of the user's features alone.
    pub fn schema(&self) -> &Arc<Schema> {
        self.derivation.as_ref().map_or(self.sets[0].schema(), |derivation| &derivation.schema)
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
        let own = self.derivation.as_ref().and_then(|derivation| derivation.tables.get(member));
        let tables = [own].into_iter().chain(self.evaluation.iter().map(Some)).chain(repeat(None));
        let extended = self.sets.iter().zip(tables).map(|(&set, table)| match (set, table) {
            (RowSource::Memory(all), Some(table)) => RowSource::Memory(Examples { table, ..all }),
            _ => set,
        });
        extended.collect()
    }
}
