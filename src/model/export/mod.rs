//! Models in the forms of other libraries. Each predicts what the model does, or is refused.

mod onnx;
mod thresholds;
mod ubjson;
mod xgboost;

pub use onnx::Ensemble;
pub use xgboost::{Encoding, to_xgboost};

use super::{Combination, Model};
use crate::tree::Tree;

/// One of the values in a tree's nodes. Neither format has trees with several.
#[derive(Clone, Copy)]
struct Strand<'a> {
    tree: &'a Tree,
    place: usize,
    /// The output that it adds to or, in a median, the tree's position.
    total: usize,
}

impl Strand<'_> {
    fn value(&self, node: usize) -> f64 {
        self.tree.value(node)[self.place]
    }
}

impl Model {
    fn strands(&self) -> impl Iterator<Item = Strand<'_>> {
        let is_median = matches!(self.combination(), Combination::WeightedMedian(_));
        self.trees().iter().enumerate().flat_map(move |(index, tree)| {
            let first = if is_median { index } else { tree.first_output };
            (0..tree.width()).map(move |place| Strand { tree, place, total: first + place })
        })
    }
}
