//! A full spool, read as the rows of one table under its final schema.

use std::ops::Range;
use std::sync::Arc;

use super::kinds::Recoding;
use super::pieces::{Piece, Raw, Shelves};
use crate::data::binning::sketch_pass::{Tile, TileSource, Visit};
use crate::data::binning::tiles::{TILE_ROWS, spans};
use crate::data::{BlockSpan, OutcomeLayout, Schema};
use crate::error::{Error, Result};

/// The rows that are loaded at one time: enough to outweigh a system call, and they stay in cache.
pub const STRETCH_ROWS: usize = 16 * TILE_ROWS;

pub struct SpooledTable<'a> {
    pub schema: Arc<Schema>,
    /// As spooled, so without the weights that only `class_factors` bring.
    pub layout: OutcomeLayout,
    /// For the features and then the outcomes.
    pub recodings: Vec<Recoding>,
    pub class_factors: Option<&'a [f64]>,
    pub shelves: Shelves,
}

impl SpooledTable<'_> {
    pub fn n_features(&self) -> usize {
        self.schema.features.len()
    }

    pub fn is_weighted(&self) -> bool {
        self.layout.has_weights || self.class_factors.is_some()
    }

    pub fn read(&self, raw: Raw<'_>, column: usize, first_row: usize, out: &mut [f64]) {
        raw.read(first_row, out);
        self.recodings[column].apply(out);
    }

    pub fn values(&self, piece: &Piece, column: usize, rows: Range<usize>) -> Result<Vec<f64>> {
        let (mut values, mut buffer) = (vec![0.0; rows.len()], Vec::new());
        self.read(self.shelves.load(piece, column, rows, &mut buffer)?, column, 0, &mut values);
        Ok(values)
    }

    /// Each row's own weight, times that of its class.
    pub fn weights(&self, piece: &Piece, rows: Range<usize>) -> Result<Option<Vec<f64>>> {
        let column = self.n_features() + self.layout.n_targets;
        let own = self.layout.has_weights.then(|| self.values(piece, column, rows.clone()));
        let own = own.transpose()?;
        let Some(factors) = self.class_factors else { return Ok(own) };
        let mut weights = self.values(piece, self.n_features(), rows)?;
        weights.iter_mut().for_each(|class| *class = factors[*class as u32 as usize]);
        weights.iter_mut().zip(own.iter().flatten()).for_each(|(weight, own)| *weight *= own);
        if weights.contains(&f64::INFINITY) {
            return Err(Error::Value(
                "class_weight times sample_weight is infinite. Scale one of them down.".into(),
            ));
        }
        Ok(Some(weights))
    }
}

pub struct SpooledRows<'a> {
    pub columns: &'a SpooledTable<'a>,
    pub blocks: &'a [(BlockSpan, Piece)],
}

impl TileSource for SpooledRows<'_> {
    fn schema(&self) -> &Schema {
        &self.columns.schema
    }

    fn n_rows(&self) -> usize {
        self.blocks.iter().map(|(span, _)| span.n_rows).sum()
    }

    fn walk(&self, features: &[usize], rows: Range<usize>, visit: Visit<'_>) -> Result<()> {
        let (columns, mut buffers, mut start) = (self.columns, vec![Vec::new(); features.len()], 0);
        for (span, piece) in self.blocks {
            let [from, to] = [rows.start, rows.end].map(|row| row.saturating_sub(start));
            start += span.n_rows;
            for stretch in spans(from..to.min(span.n_rows), STRETCH_ROWS) {
                let weights = columns.weights(piece, stretch.clone())?;
                let loaded = features.iter().zip(&mut buffers).map(|(&feature, buffer)| {
                    columns.shelves.load(piece, feature, stretch.clone(), buffer)
                });
                let loaded = loaded.collect::<Result<Vec<_>>>()?;
                for rows in spans(0..stretch.len(), TILE_ROWS) {
                    let tile = Tile {
                        first_row: span.first_row + (stretch.start + rows.start) as u64,
                        n_rows: rows.len(),
                        weights: weights.as_ref().map(|weights| &weights[rows.clone()]),
                        read: &|at, out| columns.read(loaded[at], features[at], rows.start, out),
                    };
                    if visit(tile)?.is_break() {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }
}
