//! Predictions from a model's first trees, then from more. Each tree is walked once.

use super::Model;
use super::compiled::{Compiled, Trees};
use super::predict::fill_tiles;
use crate::data::Table;
use crate::error::Result;
use crate::runtime::Workers;

/// Some rows, part of the way through a model. Every call takes the same model and table.
pub struct Stages {
    n_trees: usize,
    totals: Vec<f64>,
    raw: Vec<f64>,
    /// The table with the model's derived columns, so that no later stage computes them again.
    extended: Option<Table>,
}

impl Stages {
    pub fn new(model: &Model, table: &Table) -> Result<Self> {
        model.check_schema(table)?;
        let mut totals = vec![0.0; table.n_rows() * model.n_totals()];
        model.start_totals(&mut totals);
        let raw = model.base_scores.repeat(table.n_rows());
        Ok(Self { n_trees: 0, totals, raw, extended: None })
    }

    /// Takes in the next `n_trees` trees, or as many as are left, reading only their features.
    pub fn advance(
        &mut self,
        model: &Model,
        table: &Table,
        n_trees: usize,
        workers: Workers,
    ) -> Result<()> {
        let (first, end) = (self.n_trees, self.n_trees.saturating_add(n_trees));
        let next = first..end.min(model.trees.len());
        if next.is_empty() {
            return Ok(());
        }
        if self.extended.is_none() && !model.derived.is_empty() {
            self.extended = Some(table.with_derived(&model.derived, workers)?);
        }
        let table = self.extended.as_ref().unwrap_or(table);
        self.n_trees = next.end;
        let trees = Trees { schema: table.schema(), derived: &[], ..model.trees_in(next) };
        let compiled = Compiled::default();
        let (engine, width) = (compiled.engine(trees, table), model.n_totals());
        fill_tiles(engine, table, &mut self.totals, width, workers, |rows, scratch, totals| {
            scratch.for_each_tree(table, rows, |tree, leaves| {
                model.add_tree(first + tree, leaves, totals);
            });
        })?;
        self.raw.clone_from(&self.totals);
        let n_scores = model.combine(&mut self.raw, self.n_trees).len();
        self.raw.truncate(n_scores);
        Ok(())
    }

    pub fn predict_raw(&self, out: &mut [f64]) {
        out.copy_from_slice(&self.raw);
    }

    pub fn predict(&self, model: &Model, out: &mut [f64]) {
        model.link.respond(&self.raw, model.n_outputs(), out);
    }

    pub fn predict_class(&self, model: &Model, out: &mut [u32]) {
        model.decide(&self.raw, &mut Vec::new(), out);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::loss::Link;
    use crate::model::Combination;
    use crate::model::testing::{Random, schema};

    #[test]
    fn each_stage_predicts_as_a_model_of_those_trees() {
        let (schema, mut random) = (schema(&[None, Some(7), None]), Random::new(4));
        let table = Table::from_values(Arc::clone(&schema), random.columns(&schema, 300));
        let trees = random.model(&schema, 1, 6, 4).trees;
        let combinations: [fn(usize) -> Combination; 3] = [
            |_| Combination::Sum,
            |_| Combination::Mean,
            |n| Combination::WeightedMedian((1..=n).map(|weight| weight as f64).collect()),
        ];
        for combination in combinations {
            let first = |n: usize| {
                let model =
                    Model::new(schema.clone(), Link::Identity, vec![0.0], trees[..n].into());
                model.unwrap().combined_by(combination(n)).unwrap()
            };
            let model = first(6);
            let mut stages = Stages::new(&model, &table).unwrap();
            let (mut staged, mut expected) = ([0.0; 300], [0.0; 300]);
            for n in [2, 4, 6, 6] {
                stages.advance(&model, &table, 2, Workers::Inline).unwrap();
                stages.predict(&model, &mut staged);
                first(n).predict(&table, &mut expected, Workers::Inline).unwrap();
                assert_eq!(staged, expected);
            }
        }
    }
}
