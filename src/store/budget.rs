//! Shares a memory limit among what a fit can keep. No result depends on it.
//!
//! Only scores are state, which must be written to disk if it is not kept. Everything else is read
//! again from the shards, or worked out again, by each pass that needs it.

use super::RowSource;
use crate::data::{BlockSpan, Panels};

/// The bytes of a row's gradient and Hessian, at both precisions.
const DERIVATIVE_BYTES: usize = 24;
/// The bytes of a row's slot and its place in a list, with room for the nodes' spans.
const PARTITION_BYTES: usize = 4;
/// The parents, children and open nodes of one batch, in batches' worth of histograms.
const BATCHES_HELD: usize = 3;

/// What a segment caches between passes, in order of the time saved for each byte.
#[derive(Clone, Copy, Default)]
pub struct Keeps {
    pub partition: bool,
    /// With the targets, weights and offsets.
    pub scores: bool,
    pub columns: bool,
    pub derivatives: bool,
    pub panels: bool,
}

impl Keeps {
    pub const ALL: Self =
        Self { partition: true, scores: true, columns: true, derivatives: true, panels: true };
}

/// What a fit holds for each row, besides its codes.
#[derive(Clone, Copy)]
pub struct Demands {
    /// The floats of a training row: its scores and any others.
    pub n_floats: usize,
    pub n_outputs: usize,
    /// The outputs that one tree adds to.
    pub tree_width: usize,
}

pub struct Budget {
    /// The segments that are worked on at one time.
    pub n_lanes: usize,
    /// The memory for the parents' histograms in one batch.
    pub batch_bytes: usize,
    /// For each segment of each set.
    pub keeps: Vec<Vec<Keeps>>,
}

impl Budget {
    /// `sets` holds the training rows, then the evaluation sets.
    pub fn new(
        limit: usize,
        sets: &[RowSource<'_>],
        n_codes: &[usize],
        panels: &Panels,
        demands: Demands,
    ) -> Self {
        // A table in memory is the caller's, and counts for nothing.
        let shape = |&set| match set {
            RowSource::Memory(_) => (&[][..], 0),
            RowSource::Shards(shards) => (shards.spans(), shards.outcome_bytes()),
        };
        let (spans, outcome_bytes): (Vec<&[BlockSpan]>, Vec<usize>) =
            sets.iter().map(shape).unzip();
        let column_bytes: usize = n_codes.iter().map(|&n| 1 + usize::from(n > 256)).sum();
        let panel_bytes = panels.row_bytes();
        let [partition_bytes, derivative_bytes] =
            [PARTITION_BYTES, DERIVATIVE_BYTES].map(|bytes| bytes * demands.tree_width);
        let score_bytes = |set: usize| {
            let n_floats = if set == 0 { demands.n_floats } else { demands.n_outputs };
            outcome_bytes[set] + n_floats * size_of::<f64>()
        };

        let batch_bytes = (limit / 32).clamp(1 << 20, 64 << 20);
        let longest = spans.iter().copied().flatten().map(|span| span.n_rows).max().unwrap_or(0);
        // A lane also has a block being decoded, and one being read ahead.
        let row_bytes = 3 * column_bytes + panel_bytes + derivative_bytes + 2 * score_bytes(0);
        let lane_bytes = longest * row_bytes + batch_bytes;
        let n_lanes = (limit / 2 / lane_bytes).clamp(1, rayon::current_num_threads());
        let mut left = limit.saturating_sub(n_lanes * lane_bytes + BATCHES_HELD * batch_bytes);

        let mut keeps: Vec<_> =
            spans.iter().map(|spans| vec![Keeps::default(); spans.len()]).collect();
        let mut is_spent = false;
        let mut grant = |set: usize, row_bytes: usize, flag: fn(&mut Keeps) -> &mut bool| {
            for (span, keeps) in spans[set].iter().zip(&mut keeps[set]) {
                is_spent |= left < span.n_rows * row_bytes;
                if !is_spent {
                    left -= span.n_rows * row_bytes;
                    *flag(keeps) = true;
                }
            }
        };
        grant(0, partition_bytes, |keeps| &mut keeps.partition);
        grant(0, score_bytes(0), |keeps| &mut keeps.scores);
        grant(0, column_bytes, |keeps| &mut keeps.columns);
        grant(0, derivative_bytes, |keeps| &mut keeps.derivatives);
        for set in 1..sets.len() {
            grant(set, score_bytes(set), |keeps| &mut keeps.scores);
            grant(set, column_bytes, |keeps| &mut keeps.columns);
        }
        grant(0, panel_bytes, |keeps| &mut keeps.panels);
        Self { n_lanes, batch_bytes, keeps }
    }
}
