//! Fits derived columns to the training rows, and suggests which are worth having.
//!
//! A column that depends on the target has two forms. New rows get the one fitted on every training
//! row. A training row gets one that was fitted without it, or a tree would read its target back.

mod arithmetic;
mod crosses;
mod evidence;
mod linear;
mod material;
mod spread;
mod statistics;
mod suggest;
#[cfg(test)]
mod tests;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use material::Material;
pub use suggest::{Screening, suggest};

use self::statistics::Keyed;
use crate::data::{Chunk, Derived, Table};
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
    /// The first feature, plus the second times a factor.
    Sum(usize, usize, f64),
    /// The ridge regression of each response on these features.
    Linear(Vec<usize>),
    /// The mean of each response for each combination of values and, if those are many, its rows.
    Statistics(Vec<usize>),
}

pub struct Derivation {
    pub items: Vec<Derived>,
    recipes: Vec<Placed>,
    /// The training rows with their derived columns. Each draws its own folds for the statistics.
    pub tables: Vec<Table>,
}

struct Placed {
    recipe: Recipe,
    /// In the tables.
    columns: Range<usize>,
    /// Any feature that they stand in for.
    replaced: Option<usize>,
}

/// One recipe's items, and their columns for each training table.
struct Fitted {
    items: Vec<Derived>,
    columns: Vec<Vec<Chunk>>,
}

impl Derivation {
    pub fn fit(
        recipes: &[Recipe],
        material: &Material<'_>,
        n_tables: usize,
        key: Key,
        workers: Workers,
    ) -> Result<Self> {
        let table = material.table;
        let folds: Vec<_> = (0..n_tables).map(|at| material.folds(key.child(at as u64))).collect();
        let fitted = workers.map(recipes, |recipe| {
            let shared = |items, columns| Fitted { items, columns: vec![columns; n_tables] };
            let computed = |item: Derived| {
                let mut values = vec![0.0; table.n_rows()];
                item.compute(table, 0, &mut values);
                shared(vec![item], vec![Chunk::owning(values)])
            };
            Ok(match *recipe {
                Recipe::Ratio(a, b) => computed(Derived::Ratio(a, b)),
                Recipe::Product(a, b) => computed(Derived::Product(a, b)),
                Recipe::Sum(a, b, factor) => computed(arithmetic::sum(material, a, b, factor)),
                Recipe::Linear(ref features) => {
                    let (items, columns) = linear::fit(material, features, &folds[0], workers)?;
                    shared(items, columns.iter().map(|own| material.column_of(own)).collect())
                }
                Recipe::Statistics(ref features) => {
                    let keyed = Keyed::new(material, features)?;
                    let columns = workers.map(&folds, |folds| Ok(keyed.out_of_fold(folds)))?;
                    Fitted { items: vec![keyed.lookup()?], columns }
                }
            })
        })?;
        let extended = |at: usize| {
            table.extended(fitted.iter().flat_map(|each| each.columns[at].clone()).collect())
        };
        let tables = (0..n_tables).map(extended).collect();
        let stands_in_for = |recipe: &Recipe| {
            let Recipe::Statistics(features) = recipe else { return None };
            let has_many =
                table.schema().features[features[0]].n_levels() > Some(MOST_LEVELS_SPLIT);
            (features.len() == 1 && has_many && material.has_every_response).then_some(features[0])
        };
        let mut end = table.n_features();
        let place = |(recipe, fitted): (&Recipe, &Fitted)| {
            let first = end;
            end += Derived::total_width(&fitted.items);
            Placed { recipe: recipe.clone(), columns: first..end, replaced: stands_in_for(recipe) }
        };
        let recipes = recipes.iter().zip(&fitted).map(place).collect();
        Ok(Self {
            items: fitted.into_iter().flat_map(|each| each.items).collect(),
            recipes,
            tables,
        })
    }

    /// The columns that trees leave alone if they use only these of the recipes.
    pub fn skipped(&self, used: &[Recipe]) -> Vec<usize> {
        let of_recipe = |Placed { recipe, columns, replaced }: &Placed| {
            if used.contains(recipe) {
                Vec::from_iter(*replaced)
            } else {
                columns.clone().collect()
            }
        };
        self.recipes.iter().flat_map(of_recipe).collect()
    }
}
