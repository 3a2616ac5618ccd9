//! Suggests derived columns from the gradients that a small model leaves.

use serde::Deserialize;

use super::Recipe;
use super::arithmetic::Arithmetic;
use super::crosses::Crosses;
use super::evidence::{Gradients, choose};
use super::material::{Material, gather};
use super::spread::places;
use crate::error::Result;
use crate::kernels::cell::Pair;
use crate::runtime::Workers;

/// Arithmetic is judged in a few buckets, which this many rows fill well enough.
const ROWS_FOR_ARITHMETIC: usize = 1 << 14;

#[derive(Deserialize)]
pub struct Screening {
    /// The features that derived columns may read.
    pub sources: Vec<usize>,
    /// Pairs are made of this many of them, those that the small model gained most from.
    pub n_paired: usize,
    /// The most to suggest of each kind, and the least evidence for one.
    pub arithmetic: (usize, f64),
    pub crosses: (usize, f64),
    /// The most features in a linear column.
    pub n_linear: usize,
}

/// `gradients` is of shape (outputs, rows of the table), and `importances` is by feature.
pub fn suggest(
    screening: &Screening,
    material: &Material<'_>,
    gradients: &[Vec<Pair>],
    importances: &[f64],
    workers: Workers,
) -> Result<Vec<Recipe>> {
    let mut sources = screening.sources.clone();
    sources.sort_by(|&a, &b| importances[b].total_cmp(&importances[a]));
    let features = &material.table.schema().features;
    let mut numbers = sources.clone();
    numbers.retain(|&at| features[at].n_levels().is_none());
    numbers.truncate(screening.n_linear.max(4 * screening.n_paired));
    sources.truncate(screening.n_paired);

    let sample = places(material.rows.len(), ROWS_FOR_ARITHMETIC).map(|place| place as u32);
    let sample: Vec<u32> = sample.collect();
    let arithmetic = Arithmetic::new(material, &numbers, screening.n_paired, &sample);
    let of_sample = Gradients::new(gradients, &gather(&material.rows, &sample));
    let mut chosen = choose(&arithmetic, of_sample, screening.arithmetic, workers)?;

    let crosses = Crosses::new(material, &sources, workers)?;
    let of_all = Gradients::new(gradients, &material.rows);
    chosen.extend(choose(&crosses, of_all, screening.crosses, workers)?);

    numbers.truncate(screening.n_linear);
    numbers.sort_unstable();
    chosen.extend((numbers.len() > 1).then_some(Recipe::Linear(numbers)));
    Ok(chosen)
}
