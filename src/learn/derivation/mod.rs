//! Fits derived columns to the training rows, and suggests which are worth having.
//!
//! A column that depends on the target has two forms. New rows get the one fitted on every training
//! row. A training row gets one that was fitted without it, or a tree would read its target back.

mod arithmetic;
mod blocks;
mod cache;
mod crosses;
mod linear;
mod quantiles;
mod ridge;
mod score;
mod screening;
mod slopes;
mod statistics;
mod suggest;
mod tally;
#[cfg(test)]
mod tests;
mod text;
mod view;

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use blocks::BlockDerivation;
pub use cache::Cache;
pub use suggest::{Screening, suggest};
pub use tally::Slots;
pub use view::TrainingView;

use self::quantiles::typical;
use self::slopes::Slopes;
use self::statistics::TargetStatistics;
use crate::data::calendar::{Part, Zone};
use crate::data::{Background, Chunk, Derived, Schema, Table};
use crate::error::Result;
use crate::runtime::Workers;
use crate::runtime::random::Key;

/// Trees see a category with more levels than this only through its statistics, if it has any.
const MOST_LEVELS_SPLIT: usize = 255;

/// What to derive, by the positions of the features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recipe {
    Ratio(usize, usize),
    Product(usize, usize),
    Difference(usize, usize),
    Calendar(usize, Part, Zone),
    /// The first feature, plus the second times a factor.
    Sum(usize, usize, f64),
    /// The ridge regression of each response on these features.
    Linear(Vec<usize>),
    /// Target statistics: each response's mean for each combination of these features' values. With
    /// many combinations, their row counts are a column too.
    Statistics(Vec<usize>),
    /// What each level of the first feature adds to each response's slope on the second.
    Slopes(usize, usize),
    /// The scores, telling words, length and first number of a feature that is read as text.
    Text([usize; 1]),
    /// The ridge regression of each response on the parts of an embedding or of a set of tags.
    Score([usize; 1]),
}

#[derive(Clone)]
pub struct Derivation {
    /// That of the user's features alone.
    pub schema: Arc<Schema>,
    pub items: Vec<Derived>,
    recipes: Vec<Placed>,
    /// The training rows with their derived columns. Each draws its own folds for the statistics.
    pub tables: Vec<Table>,
}

#[derive(Clone)]
struct Placed {
    recipe: Recipe,
    fitted: Arc<Fitted>,
    /// Its column numbers in the training tables.
    columns: Range<usize>,
    /// Hidden from trees that use the recipe: a category that it replaces, or an id together with
    /// its statistics.
    hidden: Vec<usize>,
}

/// One recipe's items, and their columns for the training rows.
struct Fitted {
    items: Vec<Derived>,
    columns: TrainingColumns,
}

enum TrainingColumns {
    Shared(Vec<Chunk>),
    /// For each training table, from its own folds.
    ByTable(Vec<Vec<Chunk>>),
}

impl Fitted {
    fn serves(&self, n_tables: usize) -> bool {
        !matches!(&self.columns, TrainingColumns::ByTable(each) if each.len() < n_tables)
    }

    fn columns(&self, table: usize) -> &[Chunk] {
        match &self.columns {
            TrainingColumns::Shared(columns) => columns,
            TrainingColumns::ByTable(each) => &each[table],
        }
    }
}

impl Recipe {
    /// `folds` has each training table's.
    fn fit(&self, view: &TrainingView<'_>, folds: &[Vec<u8>], workers: Workers) -> Result<Fitted> {
        let shared =
            |items, columns| Ok(Fitted { items, columns: TrainingColumns::Shared(columns) });
        let by_table = |columns, item| Fitted {
            items: vec![item],
            columns: TrainingColumns::ByTable(columns),
        };
        let computed = |item: Derived| {
            let columns = item.columns_of(view.table, workers)?;
            shared(vec![item], columns)
        };
        let mut fitted = match *self {
            Self::Ratio(a, b) => computed(Derived::Ratio(a, b, Background::default())),
            Self::Product(a, b) => computed(Derived::Product(a, b, Background::default())),
            Self::Difference(a, b) => computed(Derived::Difference(a, b, Background::default())),
            Self::Calendar(feature, part, ref zone) => {
                computed(Derived::Calendar(feature, part, zone.clone()))
            }
            Self::Sum(a, b, factor) => computed(arithmetic::sum(view, a, b, factor)),
            Self::Linear(ref features) => {
                let (items, columns) = linear::fit(view, features, &folds[0], workers)?;
                shared(items, columns.iter().map(|own| view.column_of(own)).collect())
            }
            Self::Statistics(ref features) => {
                let statistics = TargetStatistics::new(view, features)?;
                let columns = workers.map(folds, |folds| Ok(statistics.out_of_fold(folds)))?;
                Ok(by_table(columns, statistics.lookup()?))
            }
            Self::Slopes(category, number) => {
                let slopes = Slopes::new(view, category, number)?;
                let columns = workers.map(folds, |folds| Ok(slopes.out_of_fold(folds)))?;
                Ok(by_table(columns, slopes.lookup()?))
            }
            Self::Score([column]) => {
                let folds = view.periods().unwrap_or_else(|| folds[0].clone());
                let (items, columns) = score::fit(view, column, &folds, workers)?;
                shared(items, columns)
            }
            Self::Text([feature]) => {
                let folds = view.periods().unwrap_or_else(|| folds[0].clone());
                let (item, columns) = text::fit(view, feature, &folds, workers)?;
                shared(vec![item], columns)
            }
        }?;
        for item in &mut fitted.items {
            if item.takes_background(view.table.schema()) {
                let sources = item.sources().into_iter();
                item.set_background(sources.flat_map(|at| typical(&view.values(at))).collect());
            }
        }
        Ok(fitted)
    }
}

impl std::fmt::Debug for Derivation {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.items.fmt(formatter)
    }
}

impl Derivation {
    pub fn fit(
        recipes: &[Recipe],
        view: &TrainingView<'_>,
        n_tables: usize,
        key: Key,
        cache: &Cache,
        workers: Workers,
    ) -> Result<Self> {
        let table = view.table;
        let folds: Vec<_> = (0..n_tables).map(|at| view.folds(key.child(at as u64))).collect();
        let fitted = workers.map(recipes, |recipe| {
            cache.fitted(recipe, n_tables, || recipe.fit(view, &folds, workers))
        })?;
        let extended = |at: usize| {
            table.extended(fitted.iter().flat_map(|each| each.columns(at)).cloned().collect())
        };
        let tables = (0..n_tables).map(extended).collect();
        let hidden_by = |recipe: &Recipe, columns: Range<usize>| {
            let Recipe::Statistics(features) = recipe else { return Vec::new() };
            let &[feature] = &features[..] else { return Vec::new() };
            if view.is_copied_id(feature) {
                return columns.chain([feature]).collect();
            }
            let has_many = table.schema().features[feature].n_levels() > Some(MOST_LEVELS_SPLIT);
            Vec::from_iter((has_many && view.has_every_response).then_some(feature))
        };
        let mut end = table.n_features();
        let place = |(recipe, fitted): (&Recipe, &Arc<Fitted>)| {
            let first = end;
            end += Derived::total_width(&fitted.items);
            Placed {
                recipe: recipe.clone(),
                fitted: Arc::clone(fitted),
                columns: first..end,
                hidden: hidden_by(recipe, first..end),
            }
        };
        let recipes = recipes.iter().zip(&fitted).map(place).collect();
        Ok(Self {
            schema: Arc::clone(table.schema()),
            items: fitted.iter().flat_map(|each| each.items.clone()).collect(),
            recipes,
            tables,
        })
    }

    /// New rows with these derived columns.
    pub fn extend(&self, table: &Table, cache: &Cache, workers: Workers) -> Result<Table> {
        let columns = workers.map(&self.recipes, |Placed { recipe, fitted, .. }| {
            cache.evaluated(recipe, table, || {
                Ok(workers.map(&fitted.items, |item| item.columns_of(table, workers))?.concat())
            })
        })?;
        Ok(table.extended(columns.concat()))
    }

    /// The columns that trees must not split on if they use only these recipes.
    pub fn skipped(&self, used: &[Recipe]) -> Vec<usize> {
        let of_recipe = |Placed { recipe, columns, hidden, .. }: &Placed| {
            if used.contains(recipe) { hidden.clone() } else { columns.clone().collect() }
        };
        self.recipes.iter().flat_map(of_recipe).collect()
    }
}
