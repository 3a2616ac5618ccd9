//! The immutable model that every learner returns: its predictions, its summaries and its file.

mod combination;
mod compiled;
#[cfg(test)]
mod derived_tests;
pub mod export;
pub mod file;
pub mod import;
mod nodes;
mod predict;
mod prune;
mod ranks;
mod shap;
mod stages;
mod staircase;
mod summary;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod thresholds;
mod trim;
mod validate;
mod widen;
mod words;

use std::sync::{Arc, OnceLock};

pub use combination::Combination;
pub use predict::find_leaves;
pub use shap::{Adjustments, HeldFeature, Order};
pub use stages::Stages;
pub use staircase::Staircase;

use crate::data::{Derived, Schema};
use crate::error::{Error, Result};
use crate::loss::Link;
use crate::runtime::Workers;
use crate::tree::Tree;
use compiled::{Compiled, Leaves, Trees};

pub struct Model {
    schema: Arc<Schema>,
    derived: Vec<Derived>,
    link: Link,
    base_scores: Vec<f64>,
    trees: Vec<Tree>,
    combination: Combination,
    /// The loss of each decision, of shape (true classes, predicted classes).
    costs: Option<Vec<f64>>,
    /// Each tree's longest path, in splits.
    depths: Vec<usize>,
    /// Roughly the steps that one row takes.
    row_cost: usize,
    leaves: Leaves,
    compiled: Compiled,
    /// Built by the first explanation.
    explainer: OnceLock<shap::Explainer>,
}

impl Model {
    /// An output's raw score is its base score plus its trees' leaves, added one by one in order.
    ///
    /// Every part is checked here, so that nothing done with a model can panic or loop for ever.
    pub fn new(
        schema: Arc<Schema>,
        link: Link,
        base_scores: Vec<f64>,
        trees: Vec<Tree>,
    ) -> Result<Self> {
        Self::with_derived(schema, Vec::new(), link, base_scores, trees)
    }

    /// As [`Model::new`]. In a tree, feature `schema.features.len() + i` is derived column `i`.
    pub fn with_derived(
        schema: Arc<Schema>,
        derived: Vec<Derived>,
        link: Link,
        base_scores: Vec<f64>,
        trees: Vec<Tree>,
    ) -> Result<Self> {
        Self::checked(schema, derived, link, base_scores, trees, Workers::Inline)
    }

    fn checked(
        schema: Arc<Schema>,
        derived: Vec<Derived>,
        link: Link,
        base_scores: Vec<f64>,
        trees: Vec<Tree>,
        workers: Workers,
    ) -> Result<Self> {
        validate::check_head(&schema, &derived, link, &base_scores).map_err(Error::Value)?;
        let n_derived = Derived::total_width(&derived);
        let depths = workers.map(trees.iter().enumerate(), |(index, tree)| {
            validate::check_values(tree, base_scores.len())
                .and_then(|()| validate::check_nodes(tree, &schema, n_derived))
                .map_err(|fault| Error::Value(format!("tree {index} is malformed: {fault}")))
        })?;
        let deriving: usize = derived.iter().map(Derived::cost).sum();
        Ok(Self {
            row_cost: depths.iter().sum::<usize>() + trees.len() + base_scores.len() + deriving,
            leaves: Trees { schema: &schema, derived: &derived, trees: &trees, depths: &depths }
                .leaves(),
            combination: Combination::Sum,
            costs: None,
            compiled: Compiled::default(),
            explainer: OnceLock::new(),
            schema,
            derived,
            link,
            base_scores,
            trees,
            depths,
        })
    }

    /// A model that scores and decides as this one does, from other parts.
    fn rebuilt(
        &self,
        schema: Arc<Schema>,
        derived: Vec<Derived>,
        trees: Vec<Tree>,
    ) -> Result<Self> {
        let model =
            Self::with_derived(schema, derived, self.link, self.base_scores.clone(), trees)?;
        let model = model.combined_by(self.combination.clone())?;
        self.costs.clone().into_iter().try_fold(model, Self::with_costs)
    }

    /// The same model with only these of its trees, which must all exist.
    pub fn with_trees(&self, trees: std::ops::Range<usize>) -> Result<Self> {
        self.rebuilt(Arc::clone(&self.schema), self.derived.clone(), self.trees[trees].to_vec())
    }

    /// Combines the trees in another way than by their sum.
    pub fn combined_by(self, combination: Combination) -> Result<Self> {
        validate::check_combination(&combination, &self.base_scores, &self.trees)
            .map_err(Error::Value)?;
        Ok(Self { combination, ..self })
    }

    /// Predicts the class of least expected loss. `costs` is (true classes, predicted classes).
    pub fn with_costs(self, costs: Vec<f64>) -> Result<Self> {
        validate::check_costs(&costs, self.n_classes()).map_err(Error::Value)?;
        Ok(Self { costs: Some(costs), ..self })
    }

    pub fn combination(&self) -> &Combination {
        &self.combination
    }

    pub fn costs(&self) -> Option<&[f64]> {
        self.costs.as_deref()
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub fn derived(&self) -> &[Derived] {
        &self.derived
    }

    fn n_columns(&self) -> usize {
        self.schema.features.len() + Derived::total_width(&self.derived)
    }

    pub fn link(&self) -> Link {
        self.link
    }

    pub fn base_scores(&self) -> &[f64] {
        &self.base_scores
    }

    pub fn trees(&self) -> &[Tree] {
        &self.trees
    }

    /// The number of raw scores for a row.
    pub fn n_outputs(&self) -> usize {
        self.base_scores.len()
    }

    /// `None` in regression.
    pub fn n_classes(&self) -> Option<usize> {
        self.link.n_classes(self.n_outputs())
    }

    /// In a boosted model: one with vector leaves, and otherwise one for each output.
    pub fn trees_in_round(&self) -> usize {
        self.n_outputs() / self.trees.first().map_or(1, Tree::width)
    }

    pub fn n_nodes(&self) -> usize {
        self.trees.iter().map(|tree| tree.nodes.len()).sum()
    }
}
