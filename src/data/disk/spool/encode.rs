//! Bins and encodes a spool's pieces, and writes each as a block.

use std::ops::Range;

use super::pieces::Piece;
use super::table::{STRETCH_ROWS, SpooledTable};
use crate::data::binning::binned::BinFinder;
use crate::data::binning::tiles::{TILE_ROWS, spans};
use crate::data::disk::shards::manifest::Manifest;
use crate::data::disk::shards::part::{Encoded, PartEncoder};
use crate::data::disk::shards::writer::Writer;
use crate::data::{Binning, BlockSpan};
use crate::error::Result;
use crate::runtime::Workers;

/// About the values that one task encodes.
const TASK_VALUES: usize = 1 << 19;

/// Notes the blocks' parts and highest codes in the manifest. A piece is freed once it is encoded.
pub fn write_blocks(
    columns: &SpooledTable<'_>,
    blocks: Vec<(BlockSpan, Piece)>,
    manifest: &mut Manifest,
    writer: &mut Writer,
    workers: Workers,
) -> Result<()> {
    let Manifest { binning, n_codes, n_classes, parts, .. } = manifest;
    let encoder = BlockEncoder::new(columns, binning, workers)?;
    let mut write = |encoded: Option<Vec<Encoded>>| {
        let Some(encoded) = encoded else { return Ok(()) };
        for (most, column) in n_codes.iter_mut().chain([&mut *n_classes]).zip(&encoded) {
            *most = column.n_codes.max(*most);
        }
        parts.push(encoded.iter().map(|column| column.part).collect());
        writer.append(encoded.iter().map(|column| &column.bytes[..]).collect::<Vec<_>>().concat())
    };
    // Each block is written while the next is encoded.
    let mut ready = None;
    for (_, piece) in blocks {
        let (written, next) = rayon::join(|| write(ready.take()), || encoder.encode(&piece));
        ready = Some(written.and(next)?);
    }
    write(ready)
}

struct BlockEncoder<'a> {
    columns: &'a SpooledTable<'a>,
    finders: Vec<BinFinder<'a>>,
    workers: Workers<'a>,
}

impl<'a> BlockEncoder<'a> {
    fn new(
        columns: &'a SpooledTable<'a>,
        binning: &'a Binning,
        workers: Workers<'a>,
    ) -> Result<Self> {
        let finders = workers.map(&binning.features, |bins| Ok(BinFinder::new(bins)))?;
        Ok(Self { columns, finders, workers })
    }

    fn encode(&self, piece: &Piece) -> Result<Vec<Encoded>> {
        let n_features = self.finders.len();
        let group_len =
            (TASK_VALUES / piece.n_rows).min(n_features.div_ceil(4 * self.workers.count()));
        let tasks = spans(0..n_features, group_len).map(Some).chain([None]);
        let encoded = self.workers.map(tasks, |features| match features {
            Some(features) => self.features(piece, features),
            None => self.outcomes(piece),
        })?;
        Ok(encoded.into_iter().flatten().collect())
    }

    fn features(&self, piece: &Piece, features: Range<usize>) -> Result<Vec<Encoded>> {
        let (mut encoder, mut buffer) = (PartEncoder::default(), Vec::new());
        let (mut values, mut codes) = ([0.0; TILE_ROWS], vec![0; piece.n_rows]);
        let encode = |feature: usize| {
            for stretch in spans(0..piece.n_rows, STRETCH_ROWS) {
                let raw =
                    self.columns.shelves.load(piece, feature, stretch.clone(), &mut buffer)?;
                for (tile, codes) in codes[stretch].chunks_mut(TILE_ROWS).enumerate() {
                    let values = &mut values[..codes.len()];
                    self.columns.read(raw, feature, tile * TILE_ROWS, values);
                    self.finders[feature].find(values, codes);
                }
            }
            Ok(encoder.codes(&codes))
        };
        features.map(encode).collect()
    }

    fn outcomes(&self, piece: &Piece) -> Result<Vec<Encoded>> {
        let (columns, layout, rows) = (self.columns, self.columns.layout, 0..piece.n_rows);
        let (mut encoder, mut encoded) = (PartEncoder::default(), Vec::new());
        let values = |at: usize| columns.values(piece, columns.n_features() + at, rows.clone());
        for target in 0..layout.n_targets {
            let values = values(target)?;
            encoded.push(match layout.has_classes {
                true => encoder.codes(&values.iter().map(|&c| c as u16).collect::<Vec<_>>()),
                false => encoder.floats(&values),
            });
        }
        encoded.extend(columns.weights(piece, rows.clone())?.map(|w| encoder.floats(&w)));
        for offset in layout.n_columns() - layout.n_offsets..layout.n_columns() {
            encoded.push(encoder.floats(&values(offset)?));
        }
        Ok(encoded)
    }
}
