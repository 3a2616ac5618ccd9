//! The sketch pass, which finds the same bins for a table or a spool, however its rows are divided
//! among threads and peers (the other processes of a fit).

use std::ops::{ControlFlow, Range};

use serde::{Deserialize, Serialize};

use crate::data::binning::sketch::{ExactPass, Sketch, SketchSampling, TileWeights};
use crate::data::binning::tiles::{TILE_FEATURES, TILE_ROWS, spans};
use crate::data::{Binning, Feature, FeatureBins, Schema, Table};
use crate::error::Result;
use crate::runtime::{Monitor, Peers, Workers};

/// The memory for the samples of the features that are sketched at one time.
const SAMPLE_BYTES: usize = 36 << 20;
/// A smaller part would spend its time finding the same distinct values as the others.
const MIN_PART_ROWS: usize = 4096;

/// Up to [`TILE_ROWS`] consecutive rows.
pub struct Tile<'a> {
    /// Among the rows of all peers.
    pub first_row: u64,
    pub n_rows: usize,
    pub weights: Option<&'a [f64]>,
    /// Writes the values of a feature, given its position among those that were asked for.
    pub read: &'a dyn Fn(usize, &mut [f64]),
}

pub type Visit<'a> = &'a mut dyn FnMut(Tile<'_>) -> Result<ControlFlow<()>>;

/// This process's rows.
pub trait TileSource: Sync {
    fn schema(&self) -> &Schema;

    fn n_rows(&self) -> usize;

    /// Visits the tiles of some rows, until told to stop.
    fn walk(&self, features: &[usize], rows: Range<usize>, visit: Visit<'_>) -> Result<()>;
}

pub struct WeightedTable<'a> {
    pub table: &'a Table,
    pub weights: Option<&'a [f64]>,
}

impl TileSource for WeightedTable<'_> {
    fn schema(&self) -> &Schema {
        self.table.schema()
    }

    fn n_rows(&self) -> usize {
        self.table.n_rows()
    }

    fn walk(&self, features: &[usize], rows: Range<usize>, visit: Visit<'_>) -> Result<()> {
        for rows in spans(rows, TILE_ROWS) {
            let tile = Tile {
                first_row: rows.start as u64,
                n_rows: rows.len(),
                weights: self.weights.map(|weights| &weights[rows.clone()]),
                read: &|at, out| self.table.read(features[at], rows.start, out),
            };
            if visit(tile)?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

/// One feature's quantile sketch or level weights, over some rows.
#[derive(Serialize, Deserialize)]
enum FeatureSummary {
    Number(Sketch),
    /// The weight of each level.
    Category(Vec<u64>),
}

impl FeatureSummary {
    fn new(feature: &Feature, max_bin: usize) -> Self {
        match feature.n_levels() {
            Some(n_levels) => Self::Category(vec![0; n_levels]),
            None => Self::Number(Sketch::new(max_bin)),
        }
    }

    fn add(&mut self, values: &[f64], rows: &TileWeights, room: usize) {
        match self {
            Self::Number(sketch) => sketch.add(values, rows, room),
            Self::Category(weights) => {
                for (&code, &units) in values.iter().zip(&rows.units) {
                    if !code.is_nan() {
                        weights[code as u32 as usize] += units;
                    }
                }
            }
        }
    }

    fn merged(mut self, other: Self) -> Self {
        match (&mut self, other) {
            (Self::Number(ours), Self::Number(theirs)) => ours.merge(theirs),
            (Self::Category(ours), Self::Category(theirs)) => {
                ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| *ours += theirs);
            }
            _ => unreachable!("a feature has one kind"),
        }
        self
    }

    /// The bins, and an exact pass if that may find more.
    fn bins(&self, sampling: &SketchSampling) -> (FeatureBins, Option<ExactPass>) {
        match self {
            Self::Number(sketch) => {
                let edges = sketch.edges();
                let exact_pass = sketch.exact_pass_if_short(&edges);
                (FeatureBins::Number { edges }, exact_pass)
            }
            Self::Category(weights) => {
                (FeatureBins::from_level_weights(weights, sampling.row_worth()), None)
            }
        }
    }
}

pub struct SketchPass<'a> {
    pub rows: &'a dyn TileSource,
    /// Of all peers.
    pub total_rows: usize,
    pub sampling: SketchSampling,
    pub max_bin: usize,
    pub peers: Peers<'a>,
    pub workers: Workers<'a>,
    pub monitor: &'a Monitor,
}

impl SketchPass<'_> {
    pub fn binning(&self) -> Result<Binning> {
        let value_bytes = if self.sampling.is_weighted() { 16 } else { 8 };
        let group_bytes =
            TILE_FEATURES * value_bytes * SketchSampling::sample_rows(self.total_rows).max(1);
        // Peers merge group by group, so all must take the groups in the same order.
        let most_groups = if self.peers.is_alone() { self.workers.count() } else { 1 };
        let groups_at_once = (SAMPLE_BYTES / group_bytes).clamp(1, most_groups);
        let all: Vec<usize> = (0..self.rows.schema().features.len()).collect();
        let mut features = Vec::with_capacity(all.len());
        for groups in all.chunks(groups_at_once * TILE_FEATURES) {
            let groups = groups.chunks(TILE_FEATURES);
            let n_parts = self.workers.count().div_ceil(groups.len());
            let bins = self.workers.map(groups, |group| self.bins(group, n_parts));
            features.extend(bins?.into_iter().flatten());
        }
        Ok(Binning { features })
    }

    /// Summarises a group of features in up to `n_parts` parts of the rows, and merges them.
    pub fn bins(&self, group: &[usize], n_parts: usize) -> Result<Vec<FeatureBins>> {
        let n_rows = self.rows.n_rows();
        // Each part has a counter for every level, which its rows must outnumber to be worth it.
        let most_levels = self.features(group).filter_map(Feature::n_levels).max().unwrap_or(0);
        let part_rows = n_rows.div_ceil(n_parts).max(MIN_PART_ROWS).max(4 * most_levels);
        let parts =
            self.workers.map(spans(0..n_rows, part_rows), |rows| self.summarise(group, rows));

        let mut parts: Vec<_> = parts?.into_iter().map(Vec::into_iter).collect();
        let by_feature = self.features(group).map(|feature| {
            (feature, parts.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>())
        });
        let own = self.workers.map(by_feature, |(feature, parts)| {
            let whole = parts.into_iter().reduce(FeatureSummary::merged);
            Ok(whole.unwrap_or_else(|| FeatureSummary::new(feature, self.max_bin)))
        })?;
        let found =
            self.workers.map(self.peers.merge(own, each(FeatureSummary::merged))?, |summary| {
                self.monitor.check()?;
                Ok(summary.bins(&self.sampling))
            });
        let (mut bins, exact_passes): (Vec<_>, Vec<_>) = found?.into_iter().unzip();

        let (short, exact_passes): (Vec<_>, Vec<_>) = exact_passes
            .into_iter()
            .enumerate()
            .filter_map(|(at, exact_pass)| Some((at, exact_pass?)))
            .unzip();
        if !short.is_empty() {
            let features: Vec<_> = short.iter().map(|&at| group[at]).collect();
            for (at, exact_pass) in
                short.into_iter().zip(self.run_exact_passes(&features, exact_passes)?)
            {
                if let Some(edges) = exact_pass.edges() {
                    bins[at] = FeatureBins::Number { edges };
                }
            }
        }
        Ok(bins)
    }

    fn features(&self, group: &[usize]) -> impl Iterator<Item = &Feature> {
        group.iter().map(|&feature| &self.rows.schema().features[feature])
    }

    fn run_exact_passes(
        &self,
        features: &[usize],
        mut exact_passes: Vec<ExactPass>,
    ) -> Result<Vec<ExactPass>> {
        let (mut values, mut row_weights) = ([0.0; TILE_ROWS], TileWeights::default());
        self.rows.walk(features, 0..self.rows.n_rows(), &mut |tile| {
            self.weigh(&tile, &mut row_weights)?;
            let (values, mut flow) = (&mut values[..tile.n_rows], ControlFlow::Break(()));
            for (at, exact_pass) in
                exact_passes.iter_mut().enumerate().filter(|(_, pass)| !pass.has_failed())
            {
                (tile.read)(at, values);
                let rows = values.iter().zip(&row_weights.units);
                rows.for_each(|(&value, &units)| exact_pass.add(value, units));
                flow = ControlFlow::Continue(());
            }
            Ok(flow)
        })?;
        self.peers.merge(exact_passes, each(ExactPass::merged))
    }

    fn weigh(&self, tile: &Tile<'_>, row_weights: &mut TileWeights) -> Result<()> {
        self.sampling.weigh(tile.first_row, tile.n_rows, tile.weights, row_weights);
        self.monitor.check()
    }

    fn summarise(&self, group: &[usize], rows: Range<usize>) -> Result<Vec<FeatureSummary>> {
        let mut summaries: Vec<_> = self
            .features(group)
            .map(|feature| FeatureSummary::new(feature, self.max_bin))
            .collect();
        let room = rows.len() * SketchSampling::sample_rows(self.total_rows) / self.total_rows;
        let (mut values, mut row_weights) = ([0.0; TILE_ROWS], TileWeights::default());
        self.rows.walk(group, rows, &mut |tile| {
            self.weigh(&tile, &mut row_weights)?;
            let values = &mut values[..tile.n_rows];
            for (at, summary) in summaries.iter_mut().enumerate() {
                (tile.read)(at, values);
                summary.add(values, &row_weights, room);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(summaries)
    }
}

/// Merges two lists item by item.
pub fn each<T>(merge: impl Fn(T, T) -> T) -> impl Fn(Vec<T>, Vec<T>) -> Vec<T> {
    move |ours, theirs| ours.into_iter().zip(theirs).map(|(a, b)| merge(a, b)).collect()
}
