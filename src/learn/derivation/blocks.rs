//! Derived columns for training rows that come a block at a time.
//!
//! Every column is first fitted on a sample. The rows of the sample keep their out-of-fold values,
//! and the others get the values of new rows, as the fit never saw them. Target statistics gain most
//! from more rows, so they are then tallied again over all of them.

use std::sync::Arc;

use super::tally::{Slots, Tally, Terms};
use super::view::{ResponseRule, TrainingView, size_of_row};
use super::{Derivation, Fitted, Placed, Recipe, TrainingColumns};
use crate::data::{Chunk, Derived, Examples, Table};
use crate::error::Result;
use crate::loss::Link;
use crate::runtime::{Peers, Workers};

/// A typical size, or a typical excess over the mean, in fixed point.
const TYPICAL: f64 = (1 << 20) as f64;
const SPAN_ROWS: usize = 1 << 16;

pub struct BlockDerivation {
    pub derivation: Arc<Derivation>,
    /// The sample's rows, by their increasing numbers among all rows.
    sample_rows: Vec<u64>,
    link: Link,
    typical_size: f64,
    /// Each response's rule, its mean, and the typical size of a row's excess over that.
    responses: Vec<(ResponseRule, f64, f64)>,
    /// For each recipe, if it is tallied.
    tallies: Vec<Option<Tally>>,
}

impl BlockDerivation {
    /// `derivation` was fitted on `view`. Without `slots`, that holds all the training rows.
    pub fn new(
        derivation: Derivation,
        view: &TrainingView<'_>,
        link: Link,
        sample_rows: Vec<u64>,
        slots: Option<Slots>,
    ) -> Self {
        let tally = |placed: &Placed| match (&placed.recipe, &placed.fitted.items[..]) {
            (Recipe::Statistics(_), [Derived::Lookup(sampled)]) => {
                Some(Tally::new(view, Arc::clone(sampled), slots?))
            }
            _ => None,
        };
        let responses = view.responses.iter().map(|response| {
            let excesses = response.amounts.iter().zip(&view.sizes);
            let total: f64 = excesses.map(|(own, size)| (own - response.mean * size).abs()).sum();
            (response.rule, response.mean, (total / view.sizes.len() as f64).max(f64::MIN_POSITIVE))
        });
        Self {
            tallies: derivation.recipes.iter().map(tally).collect(),
            derivation: Arc::new(derivation),
            responses: responses.collect(),
            typical_size: view.typical_size,
            sample_rows,
            link,
        }
    }

    pub fn is_tallying(&self) -> bool {
        self.tallies.iter().any(Option::is_some)
    }

    /// Tallies a block of training rows, each in its slot.
    pub fn add(&mut self, block: Examples<'_>, slots: &[u8], workers: Workers) -> Result<()> {
        for (span, slots) in slots.chunks(SPAN_ROWS).enumerate() {
            let rows = span * SPAN_ROWS..span * SPAN_ROWS + slots.len();
            let mut terms = Terms { values: Vec::new(), slots: slots.into() };
            for row in rows.clone() {
                let size = size_of_row(block, self.link, row);
                terms.values.push((size / self.typical_size * TYPICAL).ceil() as i64);
                terms.values.extend(self.responses.iter().map(|&(rule, mean, typical)| {
                    let excess = rule.amount(block, self.link, row) - mean * size;
                    (excess / typical * TYPICAL).round() as i64
                }));
            }
            workers.map(self.tallies.iter_mut().flatten(), |tally| {
                tally.add(block.table, rows.clone(), &terms);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Every peer calls this after its last block.
    pub fn finish(&mut self, peers: Peers<'_>) -> Result<()> {
        let units = Vec::from_iter(self.responses.iter().map(|each| each.2 / self.typical_size));
        let derivation = Arc::make_mut(&mut self.derivation);
        for (placed, tally) in derivation.recipes.iter_mut().zip(&mut self.tallies) {
            if let Some(tally) = tally {
                let mut items = vec![tally.finish(TYPICAL, &units, peers)?];
                if let Some(background) = placed.fitted.items[0].background() {
                    items[0].set_background(background.clone());
                }
                let columns = TrainingColumns::Shared(Vec::new());
                placed.fitted = Arc::new(Fitted { items, columns });
            }
        }
        let fitted = derivation.recipes.iter().map(|placed| &placed.fitted.items);
        derivation.items = fitted.flatten().cloned().collect();
        // The members then share the blocks' columns.
        derivation.tables.clear();
        Ok(())
    }

    /// A block of training rows with their derived columns.
    pub fn training_table(
        &self,
        block: &Table,
        first_row: u64,
        slots: &[u8],
        workers: Workers,
    ) -> Result<Table> {
        let place = |row| self.sample_rows.partition_point(|&sampled| sampled < row);
        let sampled = place(first_row)..place(first_row + block.n_rows() as u64);
        let of_recipe = |(placed, tally): (&Placed, &Option<Tally>)| {
            if let Some(tally) = tally {
                let columns = tally.out_of_fold(block, slots).into_iter();
                return Ok(columns.map(|values| Chunk::of_f32(Arc::new(values))).collect());
            }
            let of_item = |item: &Derived| item.values_of(block, workers);
            let columns = workers.map(&placed.fitted.items, of_item)?.into_iter().flatten();
            let with_sample = |(mut values, out_of_fold): (Vec<f64>, &Chunk)| {
                let mut own = vec![0.0; sampled.len()];
                out_of_fold.read_floats(sampled.start, &mut own);
                for (row, value) in self.sample_rows[sampled.clone()].iter().zip(own) {
                    values[(row - first_row) as usize] = value;
                }
                Chunk::owning(values)
            };
            Ok(Vec::from_iter(columns.zip(placed.fitted.columns(0)).map(with_sample)))
        };
        let recipes = self.derivation.recipes.iter().zip(&self.tallies);
        Ok(block.extended(workers.map(recipes, of_recipe)?.concat()))
    }
}
