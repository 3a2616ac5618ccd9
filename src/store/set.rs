//! The training rows or an evaluation set, as segments, and the one way to pass over them.
//!
//! A table in memory is one segment that keeps everything. Shards have a segment for each block.
//! Each thread then takes whole segments, so that it works within its own cache.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use rayon::prelude::*;

use super::Total;
use super::budget::Keeps;
use super::floats::{Floats, Reading, Spill};
use super::partition::{MAX_BLOCK_ROWS, block_rows};
use super::segment_rows::Rows;
use super::workspace::Workspace;
use crate::data::{
    BinnedColumn, BlockOutcomes, BlockSpan, Codes, Examples, Fetched, PanelCodes, Panels, Shards,
    Wanted,
};
use crate::error::Result;
use crate::runtime::{Monitor, Peers, lock};

/// The features that a pass reads from a segment, in increasing order.
pub type Features = Arc<[usize]>;

#[derive(Clone, Copy)]
pub enum RowSource<'a> {
    Memory(Examples<'a>),
    Shards(&'a Shards),
}

pub struct Segment {
    span: BlockSpan,
    block_rows: usize,
    pub keeps: Keeps,
    columns: OnceLock<Vec<BinnedColumn>>,
    outcomes: OnceLock<BlockOutcomes>,
    panel_codes: OnceLock<PanelCodes>,
    /// Each output's scores. Training rows then have the loss's prepared columns, and their
    /// importances for sampling by gradient.
    pub floats: Vec<Floats>,
}

impl Segment {
    fn new(
        span: BlockSpan,
        block_rows: usize,
        keeps: Keeps,
        widths: &[usize],
        spill: Option<&Arc<Spill>>,
    ) -> Self {
        let spill = spill.filter(|_| !keeps.scores);
        let floats = |width| Floats::new(span.n_rows * width, spill.cloned());
        Self {
            span,
            block_rows,
            keeps,
            columns: OnceLock::new(),
            outcomes: OnceLock::new(),
            panel_codes: OnceLock::new(),
            floats: widths.iter().map(floats).collect(),
        }
    }

    /// Calls `read` with some of the floats.
    pub fn with_floats<T>(
        &self,
        which: Range<usize>,
        read: impl FnOnce(&[&[f64]]) -> T,
    ) -> Result<T> {
        let floats: Vec<Reading> =
            self.floats[which].iter().map(Floats::read).collect::<Result<_>>()?;
        Ok(read(&floats.iter().map(|floats| &**floats).collect::<Vec<_>>()))
    }

    pub fn n_rows(&self) -> usize {
        self.span.n_rows
    }

    pub fn has_panels(&self) -> bool {
        self.panel_codes.get().is_some()
    }

    /// The codes by row: the segment's own, or else `spare`, filled from all of its columns.
    pub fn panel_codes<'a>(
        &'a self,
        panels: &Panels,
        rows: &Rows<'_>,
        spare: &'a mut Option<PanelCodes>,
        monitor: &Monitor,
    ) -> Result<&'a PanelCodes> {
        if let Some(codes) = self.panel_codes.get() {
            return Ok(codes);
        }
        let reused = spare.take_if(|_| !self.keeps.panels);
        let codes = PanelCodes::new(panels, rows.columns, rows.n_rows, reused, monitor)?;
        Ok(if self.keeps.panels {
            self.panel_codes.get_or_init(|| codes)
        } else {
            spare.insert(codes)
        })
    }
}

/// Buffers for whatever the current segment does not cache.
#[derive(Default)]
pub struct Spare {
    pub panel_codes: Option<PanelCodes>,
    pub workspace: Workspace,
}

#[derive(Default)]
struct Lane {
    columns: Vec<BinnedColumn>,
    outcomes: BlockOutcomes,
    spare: Spare,
}

/// A lane holds the buffers of one thread in a pass over shards. All sets share them.
pub struct Lanes {
    most: usize,
    idle: Mutex<Vec<Lane>>,
}

impl Lanes {
    pub fn new(most: usize) -> Self {
        Self { most, idle: Mutex::default() }
    }
}

/// What a pass is given for one segment.
pub struct Visit<'a> {
    pub index: usize,
    pub segment: &'a Segment,
    pub rows: Rows<'a>,
    pub spare: &'a mut Spare,
}

pub struct Set<'a> {
    pub source: RowSource<'a>,
    pub segments: Vec<Segment>,
    pub no_features: Features,
    /// Left empty for a table in memory, whose columns are all at hand.
    pub all_features: Features,
}

/// A set that caches nothing, for one or two passes. `columns` are a table's codes, if needed.
pub fn uncached(source: RowSource<'_>, columns: Vec<BinnedColumn>) -> (Set<'_>, Lanes) {
    let set = match source {
        RowSource::Memory(examples) => Set::in_memory(examples, columns, &[]),
        RowSource::Shards(shards) => {
            Set::in_shards(shards, &vec![Keeps::default(); shards.spans().len()], &[], None)
        }
    };
    (set, Lanes::new(rayon::current_num_threads()))
}

/// A buffer for a column that is yet to be read.
pub fn blank_column() -> BinnedColumn {
    BinnedColumn { codes: Codes::Byte(Vec::new()), has_missing: false }
}

impl<'a> Set<'a> {
    pub fn in_memory(examples: Examples<'a>, columns: Vec<BinnedColumn>, widths: &[usize]) -> Self {
        let span = BlockSpan { first_row: 0, n_rows: examples.table.n_rows() };
        let segment = Segment::new(span, block_rows(span.n_rows), Keeps::ALL, widths, None);
        let segment = Segment { columns: columns.into(), ..segment };
        Self {
            source: RowSource::Memory(examples),
            segments: Vec::from_iter((span.n_rows > 0).then_some(segment)),
            no_features: [].into(),
            all_features: [].into(),
        }
    }

    /// `keeps` has an entry for each block. Without `spill`, any floats stay in memory.
    pub fn in_shards(
        shards: &'a Shards,
        keeps: &[Keeps],
        widths: &[usize],
        spill: Option<&Arc<Spill>>,
    ) -> Self {
        let segment = |(&span, &keeps)| Segment::new(span, MAX_BLOCK_ROWS, keeps, widths, spill);
        Self {
            source: RowSource::Shards(shards),
            segments: shards.spans().iter().zip(keeps).map(segment).collect(),
            no_features: [].into(),
            all_features: (0..shards.n_codes().len()).collect(),
        }
    }

    /// The segment and the rows of a table in memory.
    pub fn whole_table(&self) -> Option<(&Segment, Rows<'_>)> {
        let (RowSource::Memory(examples), [segment]) = (self.source, &self.segments[..]) else {
            return None;
        };
        let Examples { table, targets, weights, offsets, .. } = examples;
        let rows = Rows {
            first_row: 0,
            n_rows: segment.span.n_rows,
            block_rows: segment.block_rows,
            table: Some(table),
            columns: segment.columns.get()?,
            targets,
            weights,
            offsets,
        };
        Some((segment, rows))
    }

    /// Visits every segment once. `features` gives those that a segment's visit reads. Each
    /// lane gathers into a result of its own, and there is at least one.
    pub fn pass<T: Send>(
        &self,
        lanes: &Lanes,
        monitor: &Monitor,
        features: &dyn Fn(usize) -> Features,
        start: &(dyn Fn() -> T + Sync),
        visit: &(dyn Fn(&mut T, Visit<'_>) -> Result<()> + Sync),
    ) -> Result<Vec<T>> {
        let RowSource::Shards(shards) = self.source else {
            let mut result = start();
            if let Some((segment, rows)) = self.whole_table() {
                visit(
                    &mut result,
                    Visit { index: 0, segment, rows, spare: &mut Spare::default() },
                )?;
            }
            return Ok(vec![result]);
        };
        let wanted: Vec<_> =
            (0..self.segments.len()).map(|at| self.wanted(at, features(at))).collect();
        let is_read: Vec<bool> = wanted.iter().map(Option::is_some).collect();
        let mut scan = shards.scan(wanted.into_iter().flatten().collect());
        let blocks = is_read.into_iter().map(|is_read| is_read.then(|| scan.next()).flatten());
        let queue = Mutex::new(Some(blocks.enumerate()));
        let drain = |lane: &mut Lane| {
            let mut result = start();
            // A `while let` would hold the lock through the visit.
            let next = || lock(&queue).as_mut()?.next();
            for (index, fetched) in std::iter::from_fn(next) {
                monitor.check()?;
                visit(&mut result, self.open(index, fetched.transpose()?, lane)?)?;
            }
            Ok(result)
        };
        let run_lane = |_| {
            let mut lane = lock(&lanes.idle).pop().unwrap_or_default();
            let result = drain(&mut lane).inspect_err(|_| *lock(&queue) = None);
            lock(&lanes.idle).push(lane);
            result
        };
        let n_lanes = self.segments.len().clamp(1, lanes.most);
        (0..n_lanes).into_par_iter().with_max_len(1).map(run_lane).collect()
    }

    /// Merges a result from each segment, on every peer. No codes are read.
    pub(super) fn reduce<T: Total>(
        &self,
        lanes: &Lanes,
        monitor: &Monitor,
        peers: Peers<'_>,
        of_segment: &(dyn Fn(Visit<'_>) -> Result<T> + Sync),
        merge: &(dyn Fn(T, T) -> T + Sync),
    ) -> Result<T> {
        let add = |total: &mut T, visit: Visit<'_>| {
            *total = merge(std::mem::take(total), of_segment(visit)?);
            Ok(())
        };
        let totals = self.pass(lanes, monitor, &|_| self.no_features.clone(), &T::default, &add)?;
        peers.merge(totals.into_iter().reduce(merge).unwrap_or_default(), merge)
    }

    /// What must be read from the shards, if anything.
    fn wanted(&self, block: usize, features: Features) -> Option<Wanted> {
        let segment = &self.segments[block];
        let features = match (segment.columns.get(), segment.keeps.columns) {
            (Some(_), _) => Arc::clone(&self.no_features),
            (None, true) => Arc::clone(&self.all_features),
            (None, false) => features,
        };
        let outcomes = segment.outcomes.get().is_none();
        (outcomes || !features.is_empty()).then_some(Wanted { block, features, outcomes })
    }

    fn open<'v>(
        &'v self,
        index: usize,
        fetched: Option<Fetched>,
        lane: &'v mut Lane,
    ) -> Result<Visit<'v>> {
        let segment = &self.segments[index];
        if let Some(fetched) = fetched {
            lane.columns.resize_with(self.all_features.len(), blank_column);
            fetched.decode(&mut lane.columns, &mut lane.outcomes)?;
            if segment.keeps.columns {
                segment.columns.get_or_init(|| std::mem::take(&mut lane.columns));
            }
            if segment.keeps.scores {
                segment.outcomes.get_or_init(|| std::mem::take(&mut lane.outcomes));
            }
        }
        let outcomes = segment.outcomes.get().unwrap_or(&lane.outcomes);
        let rows = Rows {
            first_row: segment.span.first_row,
            n_rows: segment.span.n_rows,
            block_rows: segment.block_rows,
            table: None,
            columns: segment.columns.get().unwrap_or(&lane.columns),
            targets: outcomes.targets(segment.span.n_rows),
            weights: outcomes.weights.as_deref(),
            offsets: outcomes.offsets(segment.span.n_rows),
        };
        Ok(Visit { index, segment, rows, spare: &mut lane.spare })
    }
}
