//! A tree's gradients: draws the sample, differentiates the loss, and rounds to fixed point.

use super::Settings;
use crate::error::{Error, Result};
use crate::runtime::random::Key;
use crate::store::{Measures, RowSample, TreeRows};
use crate::tree::fixed_point::{Scale, Sizes, Totals};
use crate::tree::histogram::Noise;
use crate::tree::weighted_order;

pub struct Gradients {
    pub scale: Scale,
    pub totals: Totals,
    pub noise: Noise,
    /// The sum of their sizes.
    size: f64,
}

/// Draws `count` outputs without replacement, with chances in proportion to the sizes of their
/// gradients. Returns whether each was drawn.
pub fn draw_outputs(gradients: &[Gradients], count: usize, key: Key) -> Vec<bool> {
    let mut is_drawn = vec![true; gradients.len()];
    if count < gradients.len() {
        let sizes = gradients.iter().map(|own| own.size.max(f64::MIN_POSITIVE)).enumerate();
        weighted_order(sizes, key)[count..].iter().for_each(|&at| is_drawn[at] = false);
    }
    is_drawn
}

/// `rows` holds each output of one tree. They all get the same sample.
pub fn differentiate(
    rows: &mut [TreeRows<'_>],
    settings: &Settings,
    key: Key,
) -> Result<Vec<Gradients>> {
    let (loss, catalog) = (rows[0].store().loss(), rows[0].store().catalog());
    let by_gradient = settings.samples_by_gradient();
    let share = if by_gradient { 1.0 } else { settings.subsample };
    let sample = RowSample { share: settings.subsample, key, by_gradient };
    let differentiate = |rows: &mut [TreeRows<'_>]| {
        let each = rows.iter_mut().map(|rows| rows.differentiate(sample));
        each.map(|found| found?.ok_or_else(overflow)).collect::<Result<Vec<_>>>()
    };
    let mut measured = differentiate(rows)?;
    if by_gradient {
        let totals = Vec::from_iter(measured.iter().map(|(_, own)| own.sizes.map(Sizes::total)));
        let threshold = TreeRows::importances(rows, &totals)?.threshold(settings.subsample);
        rows.iter_mut().for_each(|rows| rows.thin(threshold));
        measured = differentiate(rows)?;
    }
    let weight = catalog.totals.weight() * share;
    // A row drawn by its gradient stands for those that were not.
    let row_weight = catalog.totals.weight() / catalog.observations * (share / settings.subsample);
    let describe = |(scale, Measures { sizes, totals, .. })| {
        let [gradient, hessian] = sizes.map(|sizes| sizes.total() / weight);
        let noise = Noise {
            row_hessian: row_weight * hessian,
            dispersion: row_weight * loss.dispersion(gradient, hessian),
        };
        Gradients { scale, totals, noise, size: sizes[0].total() }
    };
    Ok(measured.into_iter().map(describe).collect())
}

pub fn overflow() -> Error {
    Error::Value(
        "the gradients are too large for 64-bit floats. Rescale the target or the weights, or \
         lower learning_rate."
            .into(),
    )
}
