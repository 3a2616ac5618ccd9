//! Decodes a block's bytes into bin codes and outcomes: its targets, weights and offsets.

use std::cell::RefCell;
use std::mem::take;

use super::file::damaged;
use super::packing::Code;
use super::part::{Fault, Part, PartDecoder};
use super::{Fetched, Storage};
use crate::data::binning::sketch::BYTE_CODES;
use crate::data::{BinnedColumn, Codes, FloatColumns, Targets};
use crate::error::{Error, Result};
use crate::kernels::vectorised;

/// The decoded targets, weights and offsets of a block. Columns follow one another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BlockOutcomes {
    /// Either these or the classes are empty.
    pub values: Vec<f64>,
    pub classes: Vec<u16>,
    pub weights: Option<Vec<f64>>,
    pub offsets: Option<Vec<f64>>,
}

impl BlockOutcomes {
    pub fn targets(&self, n_rows: usize) -> Targets<'_> {
        match self.values.len() / n_rows {
            0 => Targets::Classes(&self.classes),
            n_columns => Targets::Values(FloatColumns::new(&self.values, n_columns)),
        }
    }

    pub fn offsets(&self, n_rows: usize) -> Option<FloatColumns<'_>> {
        self.offsets.as_ref().map(|offsets| FloatColumns::new(offsets, offsets.len() / n_rows))
    }
}

thread_local! {
    static DECODER: RefCell<PartDecoder> = RefCell::default();
}

impl Fetched {
    /// Checks and decodes what was wanted, reusing allocations, and leaves the rest as it is.
    /// `columns` has an entry for each feature. Codes are bytes if all of the feature's fit.
    pub fn decode(&self, columns: &mut [BinnedColumn], outcomes: &mut BlockOutcomes) -> Result<()> {
        let block = self.wanted.block;
        DECODER.with_borrow_mut(|decoder| self.fill(decoder, columns, outcomes)).map_err(|fault| {
            let cause = format!("block {block} {fault}");
            match &self.shards.contents.storage {
                Storage::Files(stripes) => damaged(&stripes.find(block).0.path, &cause),
                Storage::Memory(_) => Error::Value(format!("the dataset's {cause}")),
            }
        })
    }

    fn fill(
        &self,
        decoder: &mut PartDecoder,
        columns: &mut [BinnedColumn],
        outcomes: &mut BlockOutcomes,
    ) -> std::result::Result<(), Fault> {
        let manifest = &self.shards.contents.manifest;
        let n_rows = manifest.spans[self.wanted.block].n_rows;
        let mut parts = Parts { parts: self.parts(), decoder, n_rows };
        for &feature in self.wanted.features.iter() {
            let (column, n_codes) = (&mut columns[feature], manifest.n_codes[feature]);
            column.has_missing = n_codes > manifest.binning.features[feature].n_bins();
            let old = std::mem::replace(&mut column.codes, Codes::Byte(Vec::new()));
            column.codes = match (old, n_codes <= BYTE_CODES) {
                (Codes::Byte(codes), true) => Codes::Byte(parts.codes(n_codes, codes)?),
                (_, true) => Codes::Byte(parts.codes(n_codes, Vec::new())?),
                (Codes::Wide(codes), false) => Codes::Wide(parts.codes(n_codes, codes)?),
                (_, false) => Codes::Wide(parts.codes(n_codes, Vec::new())?),
            };
            if let Some(ranking) = &self.shards.ranking {
                ranking.apply(feature, &mut column.codes);
            }
        }
        if !self.wanted.outcomes {
            return Ok(());
        }
        let layout = manifest.layout;
        let BlockOutcomes { values, classes, .. } = outcomes;
        (*values, *classes) = match layout.has_classes {
            true => (Vec::new(), parts.codes(manifest.n_classes, take(classes))?),
            false => (parts.floats(layout.n_targets, f64::MIN, take(values))?, Vec::new()),
        };
        if let Some(relabelling) = &self.shards.relabelling {
            relabelling.apply(outcomes)?;
        }
        let mut optional = |n_columns, least, old: Option<Vec<f64>>| {
            (n_columns > 0).then(|| parts.floats(n_columns, least, old.unwrap_or_default()))
        };
        outcomes.weights =
            optional(layout.has_weights.into(), 0.0, outcomes.weights.take()).transpose()?;
        // An exposure of zero gives an offset of minus infinity.
        outcomes.offsets =
            optional(layout.n_offsets, f64::NEG_INFINITY, outcomes.offsets.take()).transpose()?;
        self.shards.caps.apply(outcomes, n_rows);
        Ok(())
    }
}

/// The wanted parts of a block, decoded in turn.
struct Parts<'a, I> {
    parts: I,
    decoder: &'a mut PartDecoder,
    n_rows: usize,
}

impl<'a, I: Iterator<Item = (Part, &'a [u8])>> Parts<'_, I> {
    fn codes<T: Code>(
        &mut self,
        n_codes: usize,
        mut codes: Vec<T>,
    ) -> std::result::Result<Vec<T>, Fault> {
        let (part, bytes) = self.parts.next().expect("wanted features exist, and increase");
        codes.resize(self.n_rows, T::default());
        self.decoder.codes(part, bytes, n_codes, &mut codes)?;
        Ok(codes)
    }

    fn floats(
        &mut self,
        n_columns: usize,
        least: f64,
        mut values: Vec<f64>,
    ) -> std::result::Result<Vec<f64>, Fault> {
        values.resize(n_columns * self.n_rows, 0.0);
        for (column, (part, bytes)) in values.chunks_mut(self.n_rows).zip(&mut self.parts) {
            self.decoder.floats(part, bytes, column)?;
            if vectorised!(count_outside(column, least)) > 0 {
                return Err("holds a target, a weight or an offset that is out of range");
            }
        }
        Ok(values)
    }
}

#[inline(always)]
fn count_outside(values: &[f64], least: f64) -> u64 {
    let mut count = 0;
    for &value in values {
        count += u64::from(!((value >= least) & (value <= f64::MAX)));
    }
    count
}
