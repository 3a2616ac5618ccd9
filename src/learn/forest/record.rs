//! What a forest keeps of its training rows: enough to draw its samples again, to recognise the
//! rows, and to give quantiles. It holds no feature values.

use serde::{Deserialize, Serialize};

use super::quantiles::LeafRows;
use crate::data::{Examples, Table, Targets};
use crate::error::{Error, Result};
use crate::learn::ensemble::{Bootstrap, Sampling};
use crate::model::file;
use crate::runtime::random::Key;
use crate::runtime::{Monitor, Workers};

const BLOCK_ROWS: usize = 1024;

#[derive(Serialize, Deserialize)]
pub struct Record {
    sampling: Sampling,
    pub(super) n_rows: usize,
    pub(super) fingerprint: u64,
    groups: Option<Vec<u32>>,
    pub(super) weights: Option<Vec<f64>>,
    pub(super) exposure: Option<Vec<f64>>,
    pub(super) leaf_rows: Option<LeafRows>,
    /// Saved after the other fields, and only if present, since earlier records end there.
    #[serde(skip)]
    observations: Option<Vec<f64>>,
}

impl Record {
    pub(super) fn new(
        sampling: Sampling,
        training: Examples<'_>,
        groups: Option<&[u32]>,
        observations: Option<&[f64]>,
        monitor: &Monitor,
    ) -> Result<Self> {
        Ok(Self {
            sampling,
            n_rows: training.table.n_rows(),
            fingerprint: fingerprint(training.table, training.targets, monitor)?,
            groups: groups.map(<[u32]>::to_vec),
            weights: training.weights.map(<[f64]>::to_vec),
            exposure: training.exposure.map(<[f64]>::to_vec),
            leaf_rows: None,
            observations: observations.map(<[f64]>::to_vec),
        })
    }

    pub(super) fn bootstrap(&self) -> Result<Bootstrap> {
        let (weights, groups) = (self.weights.as_deref(), self.groups.as_deref());
        Bootstrap::new(self.sampling, self.n_rows, weights, groups, self.observations.as_deref())
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        match &self.observations {
            Some(observations) => file::pack_attachment(&(self, observations)),
            None => file::pack_attachment(self),
        }
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let record = match file::unpack_attachment::<(Self, Vec<f64>)>(bytes) {
            Ok((record, observations)) => Self { observations: Some(observations), ..record },
            Err(_) => file::unpack_attachment(bytes)?,
        };
        let fits = |values: &Option<Vec<f64>>| values.iter().all(|all| all.len() == record.n_rows);
        let targets_fit = record.leaf_rows.iter().all(|rows| rows.n_rows() == record.n_rows);
        if fits(&record.weights) && fits(&record.exposure) && targets_fit {
            Ok(record)
        } else {
            Err(damaged())
        }
    }
}

pub(super) fn damaged() -> Error {
    Error::Value("the forest's record of its training rows is damaged. Fit it again.".into())
}

/// A hash of every value and its place. Zeros add nothing, so a sparse table need not visit them.
pub(super) fn fingerprint(table: &Table, targets: Targets<'_>, monitor: &Monitor) -> Result<u64> {
    // The targets are column 0.
    let hash = |column: usize, (row, value): (usize, f64)| {
        let bits = if value.is_nan() { u64::MAX } else { value.to_bits() };
        if value == 0.0 { 0 } else { Key::new(column as u64).child(row as u64).bits(bits) }
    };
    let (mut of_stored, mut dense) = (0, vec![0]);
    for column in 1..=table.n_features() {
        match table.stored(column - 1) {
            Some(stored) => stored.iter().for_each(|entry| of_stored ^= hash(column, entry)),
            None => dense.push(column),
        }
    }
    let blocks = Workers::Pool(monitor).map((0..table.n_rows()).step_by(BLOCK_ROWS), |first| {
        let rows = first..table.n_rows().min(first + BLOCK_ROWS);
        let mut values = Vec::from_iter(rows.clone().map(|row| targets.get(0, row)));
        let mut sum = 0;
        for &column in &dense {
            if let Some(feature) = column.checked_sub(1) {
                table.read(feature, first, &mut values);
            }
            rows.clone().zip(&values).for_each(|(row, &value)| sum ^= hash(column, (row, value)));
        }
        Ok(sum)
    })?;
    Ok(blocks.into_iter().fold(of_stored, |sum, block| sum ^ block))
}
