//! Binned rows in column-wise blocks, in memory or striped over directories. The files are described
//! in docs/internals/shard-format.md.

mod caps;
mod decode;
mod directories;
mod draft;
pub(in crate::data) mod file;
mod header;
pub(in crate::data) mod manifest;
pub(in crate::data) mod narrow;
mod open;
mod packing;
pub(in crate::data) mod part;
mod ranking;
mod relabel;
mod scan;
#[cfg(test)]
pub(in crate::data) mod tests;
pub(in crate::data) mod writer;

use std::sync::Arc;

pub use caps::Caps;
pub use decode::BlockOutcomes;
pub use manifest::{BlockSpan, OutcomeLayout};
pub use scan::{Fetched, Wanted};
pub use writer::Destination;

use crate::data::{Binning, Schema};
use crate::runtime::random::Key;
use file::DataFile;
use header::HEADER_LEN;
use manifest::Manifest;
use ranking::RankedView;
use relabel::Relabelling;
use scan::Buffers;

const BLOCKS_FILE: &str = "hornbeam.blocks";
const MANIFEST_FILE: &str = "hornbeam.manifest";

/// Clones share the blocks. Files stay open, so replacing them changes nothing that is read here.
#[derive(Clone)]
pub struct Shards {
    contents: Arc<Contents>,
    relabelling: Option<Arc<Relabelling>>,
    ranking: Option<Arc<RankedView>>,
    caps: Arc<Caps>,
}

struct Contents {
    manifest: Manifest,
    storage: Storage,
}

enum Storage {
    Memory(Vec<Vec<u8>>),
    Files(Stripes),
}

/// Files that take the blocks in turn.
struct Stripes {
    files: Vec<DataFile>,
    ends: Vec<u64>,
    /// Where each block starts in its file.
    offsets: Vec<u64>,
    buffers: Buffers,
}

impl Stripes {
    fn empty(files: Vec<DataFile>) -> Self {
        let ends = vec![HEADER_LEN; files.len()];
        Self { files, ends, offsets: Vec::new(), buffers: Buffers::default() }
    }

    fn new(files: Vec<DataFile>, manifest: &Manifest) -> Self {
        let mut stripes = Self::empty(files);
        for block in 0..manifest.spans.len() {
            stripes.place(manifest.block_bytes(block));
        }
        stripes
    }

    fn stripe_of(&self, block: usize) -> usize {
        block % self.files.len()
    }

    fn find(&self, block: usize) -> (&DataFile, u64) {
        (&self.files[self.stripe_of(block)], self.offsets[block])
    }

    /// Makes room for the next block.
    fn place(&mut self, length: u64) -> (&DataFile, u64) {
        let block = self.offsets.len();
        let stripe = self.stripe_of(block);
        self.offsets.push(self.ends[stripe]);
        self.ends[stripe] += length;
        self.find(block)
    }
}

impl Shards {
    fn new(manifest: Manifest, storage: Storage) -> Self {
        Self {
            contents: Arc::new(Contents { manifest, storage }),
            relabelling: None,
            ranking: None,
            caps: Arc::default(),
        }
    }

    pub fn schema(&self) -> &Arc<Schema> {
        self.ranking.as_ref().map_or(&self.contents.manifest.schema, |ranking| &ranking.schema)
    }

    pub fn binning(&self) -> &Binning {
        self.ranking.as_ref().map_or(&self.contents.manifest.binning, |ranking| &ranking.binning)
    }

    pub fn max_bin(&self) -> usize {
        self.contents.manifest.max_bin
    }

    /// Each feature's bins, plus one if a value is missing in any worker's rows.
    pub fn n_codes(&self) -> &[usize] {
        &self.contents.manifest.n_codes
    }

    pub fn layout(&self) -> OutcomeLayout {
        let stored = self.contents.manifest.layout;
        OutcomeLayout { has_classes: stored.has_classes || self.relabelling.is_some(), ..stored }
    }

    /// The highest class in any worker's rows plus one, or 0 for numeric targets.
    pub fn n_classes(&self) -> usize {
        self.relabelling.as_deref().map_or(self.contents.manifest.n_classes, Relabelling::n_classes)
    }

    /// This worker's blocks, in order of their rows.
    pub fn spans(&self) -> &[BlockSpan] {
        &self.contents.manifest.spans
    }

    /// The size of one row's decoded [`BlockOutcomes`].
    pub fn outcome_bytes(&self) -> usize {
        let n_classes = usize::from(self.layout().has_classes);
        n_classes * size_of::<u16>() + (self.layout().n_columns() - n_classes) * size_of::<f64>()
    }

    pub fn metadata(&self) -> &str {
        &self.contents.manifest.metadata
    }

    pub fn n_rows(&self) -> usize {
        self.spans().iter().map(|span| span.n_rows).sum()
    }

    /// The size of this worker's blocks as stored.
    pub fn n_bytes(&self) -> u64 {
        (0..self.spans().len()).map(|block| self.contents.manifest.block_bytes(block)).sum()
    }

    /// Whether a code means the same in both.
    pub fn has_bins_of(&self, other: &Self) -> bool {
        self.schema() == other.schema() && self.binning() == other.binning()
    }

    /// A hash of the bins and the blocks' checksums, wherever the blocks are kept.
    pub fn digest(&self) -> u64 {
        let Manifest { layout, spans, parts, .. } = &self.contents.manifest;
        let bytes = postcard::to_stdvec(&(self.schema(), self.binning(), layout, spans, parts));
        let bytes = bytes.expect("a manifest is plain data");
        bytes.into_iter().map(u64::from).fold(Key::new(0), Key::child).bits(0)
    }
}
