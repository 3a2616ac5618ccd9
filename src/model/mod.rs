//! The immutable model that every learner returns.

use std::sync::Arc;

use crate::data::Schema;
use crate::error::Result;
use crate::loss::Link;
use crate::tree::Tree;

pub struct Model {
    pub schema: Arc<Schema>,
    pub link: Link,
    pub base_scores: Vec<f64>,
    pub trees: Vec<Tree>,
}

impl Model {
    /// An output's raw score is its base score plus its trees' leaves, added one by one in order.
    pub fn new(
        schema: Arc<Schema>,
        link: Link,
        base_scores: Vec<f64>,
        trees: Vec<Tree>,
    ) -> Result<Self> {
        Ok(Self { schema, link, base_scores, trees })
    }
}
