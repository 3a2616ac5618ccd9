//! Fitted derived columns, kept between fits on the same rows with the same seed.

use std::fmt;
use std::sync::{Arc, Mutex};

use super::{Fitted, Recipe};
use crate::data::{Chunk, Table};
use crate::error::Result;
use crate::runtime::lock;

/// Target statistics are quick to compute again, so they are kept only up to this many values for
/// the training rows, and as many for the evaluation sets.
const MOST_VALUES: usize = 1 << 21;

/// It is for the caller to keep one for each set of training rows. No result depends on it.
/// No lock is held while columns are computed, since that work may wait on other threads.
#[derive(Default)]
pub struct Cache {
    fitted: Mutex<Vec<(Recipe, Arc<Fitted>)>>,
    /// A recipe's columns on an evaluation set.
    evaluated: Mutex<Vec<(Recipe, Table, Vec<Chunk>)>>,
}

impl fmt::Debug for Cache {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Cache")
    }
}

fn has_room<'a>(recipe: &Recipe, kept: impl Iterator<Item = &'a Chunk>) -> bool {
    !matches!(recipe, Recipe::Statistics(_))
        || kept.map(|column| column.n_rows).sum::<usize>() < MOST_VALUES
}

impl Cache {
    pub(super) fn fitted(
        &self,
        recipe: &Recipe,
        n_tables: usize,
        fit: impl FnOnce() -> Result<Fitted>,
    ) -> Result<Arc<Fitted>> {
        let suits =
            |(own, fitted): &&(Recipe, Arc<Fitted>)| own == recipe && fitted.serves(n_tables);
        if let Some((_, fitted)) = lock(&self.fitted).iter().find(suits) {
            return Ok(Arc::clone(fitted));
        }
        let fitted = Arc::new(fit()?);
        let mut kept = lock(&self.fitted);
        kept.retain(|(own, _)| own != recipe);
        if has_room(recipe, kept.iter().flat_map(|(_, fitted)| fitted.columns(0))) {
            kept.push((recipe.clone(), Arc::clone(&fitted)));
        }
        Ok(fitted)
    }

    pub(super) fn evaluated(
        &self,
        recipe: &Recipe,
        table: &Table,
        compute: impl FnOnce() -> Result<Vec<Chunk>>,
    ) -> Result<Vec<Chunk>> {
        let suits = |(own, rows, _): &&(Recipe, Table, _)| own == recipe && rows.is(table);
        if let Some((.., columns)) = lock(&self.evaluated).iter().find(suits) {
            return Ok(columns.clone());
        }
        let columns = compute()?;
        let mut kept = lock(&self.evaluated);
        if has_room(recipe, kept.iter().flat_map(|(.., columns)| columns)) {
            kept.push((recipe.clone(), table.clone(), columns.clone()));
        }
        Ok(columns)
    }
}
