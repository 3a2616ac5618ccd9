//! Readies one output's rows for a tree: draws the sample, differentiates the loss, and rounds.

use super::Settings;
use crate::error::{Error, Result};
use crate::loss::Loss;
use crate::runtime::random::Key;
use crate::store::{Catalog, RowSample, TreeRows};
use crate::tree::fixed_point::{Scale, Sizes, Totals};
use crate::tree::histogram::Noise;

pub struct Gradients {
    pub scale: Scale,
    pub totals: Totals,
    pub noise: Noise,
}

/// `rows` holds each output of one tree. They all get the same sample.
pub fn prepare(
    rows: &mut [TreeRows<'_>],
    settings: &Settings,
    loss: &dyn Loss,
    catalog: &Catalog,
    key: Key,
) -> Result<Vec<Gradients>> {
    let by_gradient = settings.samples_by_gradient();
    let share = if by_gradient { 1.0 } else { settings.subsample };
    let differentiate = |rows: &mut TreeRows<'_>| {
        let peaks = rows.differentiate(RowSample { share, key })?;
        Measures::of(rows, peaks)
    };
    let mut measures = rows.iter_mut().map(differentiate).collect::<Result<Vec<_>>>()?;
    if by_gradient {
        let totals: Vec<_> = measures.iter().map(Measures::totals).collect();
        let threshold = TreeRows::importances(rows, &totals)?.threshold(settings.subsample);
        let peaks = TreeRows::thin(rows, &totals, threshold, key)?;
        let again = rows.iter().zip(peaks).map(|(rows, peaks)| Measures::of(rows, peaks));
        measures = again.collect::<Result<_>>()?;
    }
    let weight = catalog.totals.weight() * share;
    // A row drawn by its gradient stands for those that were not.
    let row_weight = catalog.totals.weight() / catalog.observations * (share / settings.subsample);
    let round = |(rows, measures): (&mut TreeRows<'_>, Measures)| {
        let scale = Scale::choose(measures.peaks, measures.sizes);
        let [gradient, hessian] = measures.totals().map(|total| total / weight);
        let noise = Noise {
            row_hessian: row_weight * hessian,
            dispersion: row_weight * loss.dispersion(gradient, hessian),
        };
        Ok(Gradients { scale, totals: rows.round(scale)?, noise })
    };
    rows.iter_mut().zip(measures).map(round).collect()
}

/// Of one output's gradients, then its Hessians.
struct Measures {
    peaks: [f64; 2],
    sizes: [Sizes; 2],
}

impl Measures {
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
