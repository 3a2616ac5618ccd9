//! A step function of one feature as a model of one tree, from which a booster can start.

use std::ops::Range;
use std::sync::Arc;

use super::Model;
use crate::data::Schema;
use crate::error::{Error, Result};
use crate::loss::Link;
use crate::tree::{Node, Rule, Split, Tree};

/// Step `i` lies between `edges[i - 1]` and `edges[i]`, and the first and the last have no end.
#[derive(serde::Deserialize)]
pub struct Staircase {
    feature: usize,
    edges: Vec<f64>,
    /// Each step's raw score.
    scores: Vec<f64>,
    /// Each step's weight among the training rows, above zero.
    covers: Vec<f64>,
    /// The step that a missing value takes.
    missing: usize,
}

impl Staircase {
    pub fn model(&self, schema: Arc<Schema>, link: Link) -> Result<Model> {
        let Self { feature, edges, scores, covers, missing } = self;
        if scores.len() != edges.len() + 1 || covers.len() != scores.len() {
            return Err(Error::Value("a staircase needs a score and a cover for each step".into()));
        }
        let cover = |steps: &Range<usize>| covers[steps.clone()].iter().sum::<f64>();
        let mean = |steps: &Range<usize>| {
            steps.clone().map(|at| covers[at] * scores[at]).sum::<f64>() / cover(steps)
        };
        let every_step = 0..scores.len();
        let base = mean(&every_step);
        let (mut spans, mut nodes) = (vec![every_step], Vec::new());
        while let Some(steps) = spans.get(nodes.len()).cloned() {
            let split = (steps.len() > 1).then(|| {
                let (middle, left) = (steps.start.midpoint(steps.end), spans.len() as u32);
                let sides = [steps.start..middle, middle..steps.end];
                let gain_of = |side: &Range<usize>| {
                    let shift = mean(side) - mean(&steps);
                    cover(side) * shift * shift
                };
                let gain = sides.iter().map(gain_of).sum();
                spans.extend(sides);
                let (rule, missing_left) = (Rule::Below(edges[middle - 1]), *missing < middle);
                Split { feature: *feature as u32, rule, missing_left, left, gain }
            });
            nodes.push(Node { split, rows: 0, cover: cover(&steps), impurity: 0.0 });
        }
        let values = spans.iter().map(|steps| mean(steps) - base).collect();
        Model::new(schema, link, vec![base], vec![Tree { nodes, values, first_output: 0 }])
    }
}
