//! All that is known about shards without reading a block.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::part::Part;
use crate::data::{Binning, Schema};

const BLOCK_BYTES: usize = 4 << 20;
const MIN_BLOCK_ROWS: usize = 1 << 12;
const MAX_BLOCK_ROWS: usize = 1 << 17;
/// Beyond any real data, and far from overflowing.
const MAX_ROWS: u64 = 1 << 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockSpan {
    /// Among the rows of all workers.
    pub first_row: u64,
    pub n_rows: usize,
}

/// The columns that follow the features: targets, then weights, then offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutcomeLayout {
    /// Whether the one target is a class.
    pub has_classes: bool,
    pub n_targets: usize,
    pub has_weights: bool,
    pub n_offsets: usize,
}

impl OutcomeLayout {
    pub(in crate::data) fn n_columns(self) -> usize {
        self.n_targets + usize::from(self.has_weights) + self.n_offsets
    }

    /// The rows of a full block.
    pub(in crate::data) fn block_rows(self, n_features: usize) -> usize {
        let row_bytes = n_features.max(size_of::<f64>() * self.n_columns());
        1 << (BLOCK_BYTES / row_bytes).clamp(MIN_BLOCK_ROWS, MAX_BLOCK_ROWS).ilog2()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub schema: Arc<Schema>,
    pub binning: Binning,
    pub max_bin: usize,
    pub layout: OutcomeLayout,
    pub n_codes: Vec<usize>,
    /// The highest class plus one, or 0 for numeric targets.
    pub n_classes: usize,
    pub spans: Vec<BlockSpan>,
    /// For each block, those of the features and then those of the outcomes.
    pub parts: Vec<Vec<Part>>,
    pub metadata: String,
}

impl Manifest {
    pub fn block_bytes(&self, block: usize) -> u64 {
        self.parts[block].iter().map(|part| u64::from(part.length)).sum()
    }

    /// The bound on a column's codes, or `None` if it holds floats.
    fn n_codes_of(&self, column: usize) -> Option<usize> {
        let is_class = self.layout.has_classes && column == self.n_codes.len();
        if is_class { Some(self.n_classes) } else { self.n_codes.get(column).copied() }
    }

    /// Checks a manifest that came from a file, and names what is unsound.
    pub fn validate(&self) -> Result<(), &'static str> {
        let Self { schema, binning, layout, n_codes, spans, parts, .. } = self;
        let require = |holds: bool, what| if holds { Ok(()) } else { Err(what) };
        let is_plain = !schema.conventions.has_foreign_labels();
        require(is_plain && !schema.features.is_empty() && schema.validate().is_ok(), "schema")?;
        require(binning.suits(schema, self.max_bin), "bins")?;
        let mut counts = binning.features.iter().map(|bins| bins.n_bins()).zip(n_codes);
        let are_near = counts.all(|(n_bins, n_codes)| (n_bins..=n_bins + 1).contains(n_codes));
        require(are_near && n_codes.len() == binning.features.len(), "bins")?;

        let targets_fit = match layout.has_classes {
            true => layout.n_targets == 1 && (1..=1 << u16::BITS).contains(&self.n_classes),
            false => layout.n_targets > 0 && self.n_classes == 0,
        };
        let are_few = layout.n_targets.max(layout.n_offsets) <= u32::MAX as usize;
        require(targets_fit && are_few, "targets")?;

        let block_rows = layout.block_rows(n_codes.len());
        let fits = |span: &BlockSpan| {
            (1..=block_rows).contains(&span.n_rows) && span.first_row <= MAX_ROWS
        };
        require(spans.iter().all(fits) && are_in_order(spans), "row numbers")?;
        let is_sound = |(span, parts): (&BlockSpan, &Vec<Part>)| {
            let mut columns = parts.iter().enumerate();
            parts.len() == n_codes.len() + layout.n_columns()
                && columns.all(|(at, part)| part.is_sound(span.n_rows, self.n_codes_of(at)))
        };
        // Only a block's parts bound the number of columns, so there must be a block.
        require(!spans.is_empty() && parts.len() == spans.len(), "blocks")?;
        require(spans.iter().zip(parts).all(is_sound), "blocks")
    }
}

fn are_in_order(spans: &[BlockSpan]) -> bool {
    spans.is_sorted_by(|a, b| a.first_row.saturating_add(a.n_rows as u64) <= b.first_row)
}
