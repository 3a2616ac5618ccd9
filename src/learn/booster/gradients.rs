//! A tree's gradients: draws the sample, differentiates the loss, and rounds to fixed point.

use super::Settings;
use crate::error::{Error, Result};
use crate::kernels::math::ln;
use crate::runtime::random::Key;
use crate::store::{RowSample, TreeRows};
use crate::tree::fixed_point::{Scale, Sizes, Totals};
use crate::tree::histogram::Noise;

pub struct Gradients {
    pub scale: Scale,
    pub totals: Totals,
    pub noise: Noise,
    /// The sum of their sizes.
    size: f64,
}

/// Draws `count` outputs without replacement, with chances in proportion to the sizes of their
/// gradients (Efraimidis and Spirakis, 2006). Returns whether each was drawn.
pub fn draw_outputs(gradients: &[Gradients], count: usize, key: Key) -> Vec<bool> {
    let mut is_drawn = vec![true; gradients.len()];
    if count < gradients.len() {
        let wait = |(own, at): (&Gradients, usize)| {
            (-ln(1.0 - key.uniform(at as u64)) / own.size.max(f64::MIN_POSITIVE), at)
        };
        let mut waits = Vec::from_iter(gradients.iter().zip(0..).map(wait));
        waits.sort_by(|a, b| a.0.total_cmp(&b.0));
        waits[count..].iter().for_each(|&(_, at)| is_drawn[at] = false);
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
    let measure = |rows: &mut TreeRows<'_>| {
        let peaks = rows.differentiate(RowSample { share, key })?;
        Magnitudes::of(rows, peaks)
    };
    let mut magnitudes = rows.iter_mut().map(measure).collect::<Result<Vec<_>>>()?;
    if by_gradient {
        let totals: Vec<_> = magnitudes.iter().map(Magnitudes::totals).collect();
        let threshold = TreeRows::importances(rows, &totals)?.threshold(settings.subsample);
        let peaks = TreeRows::thin(rows, &totals, threshold, key)?;
        let again = rows.iter().zip(peaks).map(|(rows, peaks)| Magnitudes::of(rows, peaks));
        magnitudes = again.collect::<Result<_>>()?;
    }
    let weight = catalog.totals.weight() * share;
    // A row drawn by its gradient stands for those that were not.
    let row_weight = catalog.totals.weight() / catalog.observations * (share / settings.subsample);
    let round = |(rows, magnitudes): (&mut TreeRows<'_>, Magnitudes)| {
        let scale = Scale::choose(magnitudes.peaks, magnitudes.sizes);
        let [gradient, hessian] = magnitudes.totals().map(|total| total / weight);
        let noise = Noise {
            row_hessian: row_weight * hessian,
            dispersion: row_weight * loss.dispersion(gradient, hessian),
        };
        Ok(Gradients { scale, totals: rows.round(scale)?, noise, size: magnitudes.totals()[0] })
    };
    rows.iter_mut().zip(magnitudes).map(round).collect()
}

/// The largest and the summed sizes of one output's gradients, then of its Hessians.
struct Magnitudes {
    peaks: [f64; 2],
    sizes: [Sizes; 2],
}

impl Magnitudes {
    fn of(rows: &TreeRows<'_>, peaks: [f64; 2]) -> Result<Self> {
        if !peaks.iter().all(|peak| peak.is_finite()) {
            return Err(overflow());
        }
        Ok(Self { peaks, sizes: rows.measure(peaks)? })
    }

    fn totals(&self) -> [f64; 2] {
        [0, 1].map(|part| self.sizes[part].total(self.peaks[part]))
    }
}

pub fn overflow() -> Error {
    Error::Value(
        "the gradients are too large for 64-bit floats. Rescale the target or the weights, or \
         lower learning_rate."
            .into(),
    )
}
