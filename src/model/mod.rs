//! The immutable model that every learner returns: its predictions, its summaries and its file.

mod compiled;
pub mod file;
mod predict;
mod summary;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod validate;

use std::sync::{Arc, OnceLock};

pub use summary::NodeTable;

use crate::data::Schema;
use crate::error::{Error, Result};
use crate::loss::Link;
use crate::tree::Tree;
use compiled::Compiled;

pub struct Model {
    schema: Arc<Schema>,
    link: Link,
    base_scores: Vec<f64>,
    trees: Vec<Tree>,
    /// Each tree's longest path, in splits.
    depths: Vec<usize>,
    /// Built by the first prediction.
    compiled: OnceLock<Compiled>,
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
        let depths = validate::check(&schema, link, &base_scores, &trees).map_err(Error::Value)?;
        Ok(Self { schema, link, base_scores, trees, depths, compiled: OnceLock::new() })
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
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

    pub fn n_nodes(&self) -> usize {
        self.trees.iter().map(|tree| tree.nodes.len()).sum()
    }
}
