//! Keeps batches of raw rows until their bins are known, and then turns them into shards.

mod agreement;
mod batch;
mod crowded;
mod encode;
mod finish;
mod kinds;
mod numbering;
mod pieces;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

pub use batch::Batch;
pub use finish::Finishing;

use crate::data::binning::tiles::{TILE_FEATURES, TILE_ROWS, spans};
use crate::data::disk::shards::narrow::Narrow;
use crate::data::{OutcomeLayout, Table, Targets, Zeros};
use crate::error::{Error, Result};
use crate::runtime::Workers;
use agreement::Outline;
use kinds::{Recoding, SpooledFeature, check_names};
use pieces::{Piece, Shelves};

/// Labels may take this much memory under any limit.
const MIN_LABEL_BYTES: usize = 1 << 20;

/// After an error it is of no further use.
pub struct Spool {
    /// Empty until the first batch.
    features: Vec<SpooledFeature>,
    named: bool,
    zeros: Zeros,
    /// `None` until the first row.
    layout: Option<OutcomeLayout>,
    /// The highest provisional class plus one.
    n_classes: usize,
    /// The features and then the outcomes of the rows that are not yet a piece.
    pending: Vec<Narrow>,
    n_pending: usize,
    shelves: Shelves,
    /// The memory for the labels of all features.
    label_bytes: usize,
    runs: BTreeMap<u64, Vec<Piece>>,
    run: u64,
    /// Of all workers' rows, once they have been profiled.
    outline: Option<Outline>,
}

impl Spool {
    /// Past `memory_bytes`, rows go to `directories`, or else to the system's temporary directory.
    pub fn new(directories: Vec<PathBuf>, memory_bytes: usize) -> Self {
        Self {
            features: Vec::new(),
            named: false,
            zeros: Zeros::Plain,
            layout: None,
            n_classes: 0,
            pending: Vec::new(),
            n_pending: 0,
            shelves: Shelves::new(directories, memory_bytes),
            label_bytes: (memory_bytes / 4).max(MIN_LABEL_BYTES),
            runs: BTreeMap::new(),
            run: 0,
            outline: None,
        }
    }

    /// Begins a run of rows that are consecutive among those of all workers. The first has key 0.
    pub fn start_run(&mut self, key: u64) -> Result<()> {
        self.shelve(Workers::Inline)?;
        if self.runs.contains_key(&key) {
            return Err(Error::Value(format!("partition {key} is given twice")));
        }
        self.run = key;
        Ok(())
    }

    pub fn push(&mut self, batch: Batch<'_>, workers: Workers) -> Result<()> {
        let recodings = self.admit(batch.table, workers)?;
        if batch.table.n_rows() == 0 {
            return Ok(());
        }
        let layout = batch.layout()?;
        agreement::check_layouts(*self.layout.get_or_insert(layout), layout)?;
        self.pending.resize_with(self.features.len() + layout.n_columns(), Narrow::default);
        if let Targets::Classes(classes) = batch.targets {
            let highest = classes.iter().copied().fold(0, u16::max);
            self.n_classes = self.n_classes.max(usize::from(highest) + 1);
        }
        let block_rows = layout.block_rows(self.features.len());
        let mut start = 0;
        while start < batch.table.n_rows() {
            let end = batch.table.n_rows().min(start + block_rows - self.n_pending);
            self.copy(batch, &recodings, start..end, workers)?;
            if self.n_pending == block_rows {
                self.shelve(workers)?;
            }
            start = end;
        }
        self.spill_labels()
    }

    fn admit(&mut self, table: &Table, workers: Workers) -> Result<Vec<Recoding>> {
        let schema = table.schema();
        if schema.features.is_empty() {
            return Err(Error::Value("a batch has no features".into()));
        }
        if self.features.is_empty() {
            (self.named, self.zeros) = (schema.named, schema.conventions.zeros);
            self.features.extend(schema.features.iter().map(SpooledFeature::new));
        }
        let known = self.features.iter().map(SpooledFeature::feature);
        check_names(schema.features.iter(), known, ["a batch", "the first"])?;
        workers.map(self.features.iter_mut().enumerate(), |(at, feature)| feature.admit(table, at))
    }

    fn copy(
        &mut self,
        batch: Batch<'_>,
        recodings: &[Recoding],
        rows: Range<usize>,
        workers: Workers,
    ) -> Result<()> {
        let group_len = self.pending.len().div_ceil(workers.count()).min(TILE_FEATURES);
        workers.map(self.pending.chunks_mut(group_len).enumerate(), |(group, columns)| {
            let mut values = [0.0; TILE_ROWS];
            for tile in spans(rows.clone(), TILE_ROWS) {
                let values = &mut values[..tile.len()];
                for (at, column) in (group * group_len..).zip(columns.iter_mut()) {
                    if let Some(recoding) = recodings.get(at) {
                        batch.table.read(at, tile.start, values);
                        recoding.apply(values);
                    } else {
                        batch.read_outcome(at - recodings.len(), tile.start, values);
                    }
                    column.extend(values);
                }
            }
            Ok(())
        })?;
        self.n_pending += rows.len();
        Ok(())
    }

    fn shelve(&mut self, workers: Workers) -> Result<()> {
        if self.n_pending > 0 {
            let piece = self.shelves.store(&self.pending, self.n_pending, workers)?;
            self.runs.entry(self.run).or_default().push(piece);
            self.pending.iter_mut().for_each(Narrow::clear);
            self.n_pending = 0;
        }
        Ok(())
    }
}
