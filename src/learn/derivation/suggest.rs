//! Suggests derived columns from the gradients that a small model leaves.

use serde::Deserialize;

use super::arithmetic::Arithmetic;
use super::crosses::Crosses;
use super::quantiles::sample_indices;
use super::screening::{GradientMoments, choose};
use super::view::TrainingView;
use super::{Recipe, slopes};
use crate::error::Result;
use crate::kernels::cell::Pair;
use crate::runtime::Workers;

/// Arithmetic is screened in a few buckets, which this many rows fill well enough.
const ROWS_FOR_ARITHMETIC: usize = 1 << 14;

#[derive(Deserialize)]
pub struct Screening {
    /// The features that derived columns may read.
    pub sources: Vec<usize>,
    /// Pairs are made of this many of them, those that the small model gained most from.
    pub n_paired: usize,
    /// The most to suggest of each kind, and the least screening score for one.
    pub arithmetic: (usize, f64),
    pub crosses: (usize, f64),
    pub slopes: (usize, f64),
    /// The most features in a linear column.
    pub n_linear: usize,
}

/// `gradients` is of shape (outputs, rows of the table), and `importances` is by feature.
///
/// A single category's statistics are suggested only for an id, to hide it from the trees.
pub fn suggest(
    screening: &Screening,
    view: &TrainingView<'_>,
    gradients: &[Vec<Pair>],
    importances: &[f64],
    workers: Workers,
) -> Result<Vec<Recipe>> {
    // Copies agree with each other, which would inflate the score of any cell that holds them.
    let gradients = &Vec::from_iter(gradients.iter().map(|pairs| view.merge_copies(pairs)));
    let (ids, mut sources): (Vec<usize>, Vec<usize>) =
        screening.sources.iter().partition(|&&at| view.is_copied_id(at));
    sources.sort_by(|&a, &b| importances[b].total_cmp(&importances[a]));
    let features = &view.table.schema().features;
    let (mut numbers, mut categories): (Vec<_>, Vec<_>) =
        sources.iter().partition(|&&at| features[at].n_levels().is_none());
    categories.truncate(screening.n_paired);
    numbers.truncate(screening.n_linear.max(4 * screening.n_paired));
    sources.truncate(screening.n_paired);

    let all = Vec::from_iter(0..view.rows.len() as u32);
    let mut originals = all.clone();
    originals.retain(|&place| view.is_original(place as usize));
    let sample = Vec::from_iter(
        sample_indices(originals.len(), ROWS_FOR_ARITHMETIC).map(|at| originals[at]),
    );
    let arithmetic = Arithmetic::new(view, &numbers, screening.n_paired, &sample);
    let of_sample = GradientMoments::new(gradients, &sample);
    // A number that acts only through slopes has no importance, so more are tried than are paired.
    let sloped = (&categories[..], &numbers[..numbers.len().min(4 * screening.n_paired)]);
    let mut chosen =
        slopes::suggest(view, sloped, (&of_sample, &sample), screening.slopes, workers)?;
    chosen.extend(choose(&arithmetic, of_sample, screening.arithmetic, workers)?);

    let crosses = Crosses::new(view, &sources, workers)?;
    let of_all = GradientMoments::new(gradients, &all);
    chosen.extend(choose(&crosses, of_all, screening.crosses, workers)?);

    numbers.truncate(screening.n_linear);
    numbers.sort_unstable();
    chosen.extend((numbers.len() > 1).then_some(Recipe::Linear(numbers)));
    chosen.extend(ids.into_iter().map(|id| Recipe::Statistics(vec![id])));
    Ok(chosen)
}
