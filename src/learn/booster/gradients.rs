//! Readies one output's rows for a tree: draws the sample, differentiates the loss, and rounds.

use super::Settings;
use crate::error::{Error, Result};
use crate::loss::Loss;
use crate::runtime::random::Key;
use crate::store::{Catalog, RowSample, TreeRows};
use crate::tree::fixed_point::{Scale, Totals};
use crate::tree::histogram::Noise;

pub struct Gradients {
    pub scale: Scale,
    pub totals: Totals,
    pub noise: Noise,
}

/// `rows` holds each output of one tree. They all get the same sample.
pub fn prepare(
    rows: &mut [impl TreeRows],
    settings: &Settings,
    loss: &dyn Loss,
    catalog: &Catalog,
    key: Key,
) -> Result<Vec<Gradients>> {
    let weight = catalog.totals.weight() * settings.subsample;
    let row_weight = catalog.totals.weight() / catalog.observations;
    let of_output = |rows: &mut _| {
        let peaks = TreeRows::differentiate(rows, RowSample { share: settings.subsample, key })?;
        if !peaks.iter().all(|peak| peak.is_finite()) {
            return Err(overflow());
        }
        let sizes = TreeRows::measure(rows, peaks)?;
        let scale = Scale::choose(peaks, sizes);
        let [gradient, hessian] = [0, 1].map(|part| sizes[part].total(peaks[part]) / weight);
        let noise = Noise {
            row_hessian: row_weight * hessian,
            dispersion: row_weight * loss.dispersion(gradient, hessian),
        };
        Ok(Gradients { scale, totals: TreeRows::round(rows, scale)?, noise })
    };
    rows.iter_mut().map(of_output).collect()
}

pub fn overflow() -> Error {
    Error::Value("the gradients are too large for 64-bit floats. Rescale the target or the weights, or lower learning_rate.".into())
}
