//! Models in the forms of other libraries. Each predicts what the model does, or is refused.

mod onnx;
mod thresholds;
mod ubjson;
mod xgboost;

pub use onnx::Ensemble;
pub use xgboost::{Encoding, to_xgboost};

use super::{Combination, Model};
use crate::data::Derived;
use crate::error::{Error, Result};
use crate::tree::Tree;

/// One output of a tree. Neither format has vector leaves.
#[derive(Clone, Copy)]
struct TreeOutput<'a> {
    tree: &'a Tree,
    place: usize,
    /// The output that it adds to or, in a median, the tree's position.
    total: usize,
}

impl TreeOutput<'_> {
    fn value(&self, node: usize) -> f64 {
        self.tree.value(node)[self.place]
    }
}

impl Model {
    fn refuse_derived(&self) -> Result<()> {
        let is_used = &self.columns_in_use()[self.schema.features.len()..];
        let Some(first) = is_used.iter().position(|&is_used| is_used) else { return Ok(()) };
        let name = &Derived::names(&self.derived, &self.schema, &[])[first];
        Err(Error::Value(format!(
            "cannot export to XGBoost: the model computes columns of its own, such as '{name}'. \
             Fit with derived_columns=[], or use to_onnx."
        )))
    }

    fn output_trees(&self) -> impl Iterator<Item = TreeOutput<'_>> {
        let is_median = matches!(self.combination(), Combination::WeightedMedian(_));
        self.trees().iter().enumerate().flat_map(move |(index, tree)| {
            let first = if is_median { index } else { tree.first_output };
            (0..tree.width()).map(move |place| TreeOutput { tree, place, total: first + place })
        })
    }
}
