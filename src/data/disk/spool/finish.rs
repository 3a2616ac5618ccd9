//! From a full spool to shards: one pass to find the bins, and one to encode the blocks.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::Spool;
use super::agreement::Outline;
use super::encode::write_blocks;
use super::kinds::{Recoding, check_conforms};
use super::pieces::Piece;
use super::table::{SpooledRows, SpooledTable};
use crate::data::binning::bins::check_max_bin;
use crate::data::binning::sketch::SketchSampling;
use crate::data::binning::sketch_pass::{SketchPass, TileSource, each};
use crate::data::disk::shards::manifest::Manifest;
use crate::data::disk::shards::writer::Writer;
use crate::data::input::revision::look_up;
use crate::data::{BlockSpan, Destination, OutcomeLayout, Profile, Reader, Revision, Shards};
use crate::error::{Error, Result};
use crate::runtime::{Monitor, Peers, Workers};

#[derive(Clone, Default)]
pub struct Finishing<'a> {
    pub max_bin: usize,
    /// The final code of each provisional class.
    pub class_codes: Option<&'a [u16]>,
    /// By final code. They multiply the weights.
    pub class_factors: Option<&'a [f64]>,
    /// The shards whose schema, bins and `max_bin` to use.
    pub reference: Option<&'a Shards>,
    /// Shards whose bins the first features keep. Their values here only stand for those bins.
    pub base: Option<&'a Shards>,
    /// Decided from [`Spool::profile`], each with the position of its feature.
    pub revisions: &'a [(usize, Revision)],
    pub destination: Destination,
    pub metadata: String,
}

impl Spool {
    /// Of the rows of all peers, each of which calls this after its last batch.
    pub fn profile(&mut self, peers: Peers<'_>, workers: Workers) -> Result<Profile> {
        let outline = self.take_outline(peers, workers)?;
        let (mut counts, mut empty) = (Vec::new(), Vec::new());
        for (at, seen) in outline.features.iter().enumerate() {
            match seen.feature.n_levels() {
                Some(_) => counts.push((at, seen.counts.clone())),
                None if !seen.has_values => empty.push(at),
                None => {}
            }
        }
        let (schema, n_rows) = (outline.schema(), outline.n_rows());
        self.outline = Some(outline);
        Ok(Profile { schema, n_rows, counts, empty })
    }

    fn take_outline(&mut self, peers: Peers<'_>, workers: Workers) -> Result<Outline> {
        self.shelve(workers)?;
        self.pending = Vec::new();
        for at in 0..self.features.len() {
            self.recall(at, &|_| true, workers)?;
        }
        self.outline.take().map_or_else(|| Outline::of_all(self, peers), Ok)
    }

    /// Every peer calls this, on a pool. The bins are those of all their rows as one table.
    pub fn finish(
        mut self,
        finishing: Finishing<'_>,
        peers: Peers<'_>,
        monitor: &Monitor,
    ) -> Result<Shards> {
        let workers = Workers::Pool(monitor);
        let max_bin = finishing.reference.map_or(finishing.max_bin, Shards::max_bin);
        check_max_bin(max_bin)?;
        finishing.destination.check()?;

        let outline = self.take_outline(peers, workers)?;
        let total_rows = outline.n_rows();
        let blocks = self.take_blocks(&outline.first_rows()?);
        let columns = self.into_columns(outline, &finishing, workers)?;
        let mut binning = match finishing.reference {
            Some(reference) => reference.binning().clone(),
            None => {
                let rows = &SpooledRows { columns: &columns, blocks: &blocks };
                let sampling = sampling(rows, total_rows, peers, monitor)?;
                SketchPass { rows, total_rows, sampling, max_bin, peers, workers, monitor }
                    .binning()?
            }
        };
        if let Some(base) = finishing.base.map(Shards::binning) {
            binning.features[..base.features.len()].clone_from_slice(&base.features);
        }
        let mut manifest = Manifest {
            schema: Arc::clone(&columns.schema),
            n_codes: binning.features.iter().map(|bins| bins.n_bins()).collect(),
            n_classes: 0,
            binning,
            max_bin,
            layout: OutcomeLayout { has_weights: columns.is_weighted(), ..columns.layout },
            spans: blocks.iter().map(|&(span, _)| span).collect(),
            parts: Vec::new(),
            metadata: finishing.metadata,
        };
        let mut writer = Writer::new(&finishing.destination, manifest.schema.format_version())?;
        write_blocks(&columns, blocks, &mut manifest, &mut writer, workers)?;
        drop(columns);
        (manifest.n_codes, manifest.n_classes) = peers
            .merge((manifest.n_codes, manifest.n_classes), |a, b| {
                (each(usize::max)(a.0, b.0), a.1.max(b.1))
            })?;
        writer.finish(manifest, workers)
    }

    /// The pieces, in order of their rows.
    fn take_blocks(&mut self, first_rows: &BTreeMap<u64, u64>) -> Vec<(BlockSpan, Piece)> {
        let mut blocks = Vec::new();
        for (key, pieces) in std::mem::take(&mut self.runs) {
            let mut first_row = first_rows[&key];
            for piece in pieces {
                let span = BlockSpan { first_row, n_rows: piece.n_rows };
                first_row += span.n_rows as u64;
                blocks.push((span, piece));
            }
        }
        blocks
    }

    fn into_columns<'a>(
        self,
        mut outline: Outline,
        finishing: &Finishing<'a>,
        workers: Workers,
    ) -> Result<SpooledTable<'a>> {
        let no_rows = || Error::Value("the batches have no rows. Give at least one.".into());
        let layout = outline.layout.ok_or_else(no_rows)?;
        let as_typed = Reader::new(outline.schema());
        let mut values_of_levels = BTreeMap::new();
        for (at, revision) in finishing.revisions {
            let (feature, mut values) = revision.apply(&outline.features[*at].feature)?;
            outline.zeros.mask(&feature, &mut values);
            outline.features[*at].feature = feature;
            values_of_levels.insert(*at, values);
        }
        let schema = match finishing.reference {
            Some(reference) => {
                check_conforms(&outline.features, reference.schema())?;
                Arc::clone(reference.schema())
            }
            None => outline.schema(),
        };
        let reader = Reader::new(Arc::clone(&schema));
        let features = self.features.iter().enumerate();
        let mut recodings = workers.map(features, |(at, feature)| {
            let Some(values) = values_of_levels.get(&at) else {
                return feature.recoding(&reader, at);
            };
            let mut recoding = feature.recoding(&as_typed, at)?;
            if let Recoding::Codes(codes) = &mut recoding {
                look_up(values, codes);
            }
            Ok(recoding)
        })?;
        recodings.push(self.class_recoding(layout, finishing)?);
        recodings.resize_with(schema.features.len() + layout.n_columns(), || Recoding::Same);
        let class_factors = finishing.class_factors;
        Ok(SpooledTable { schema, layout, recodings, class_factors, shelves: self.shelves })
    }

    fn class_recoding(&self, layout: OutcomeLayout, finishing: &Finishing<'_>) -> Result<Recoding> {
        let Finishing { class_codes, class_factors, .. } = *finishing;
        let refuse = |message: &str| Err(Error::Value(message.into()));
        if !layout.has_classes {
            return match class_codes.is_some() || class_factors.is_some() {
                true => refuse("numeric targets have no classes to number or to weigh"),
                false => Ok(Recoding::Same),
            };
        }
        let unchanged: Vec<u16> = (0..=u16::MAX).take(self.n_classes).collect();
        let Some(codes) = class_codes.unwrap_or(&unchanged).get(..self.n_classes) else {
            return refuse("a class has no final code");
        };
        let is_weighed = |factors: &[f64]| {
            let factor = |&code: &u16| factors.get(usize::from(code));
            codes.iter().all(|code| factor(code).is_some_and(|f| (0.0..=f64::MAX).contains(f)))
        };
        if !class_factors.is_none_or(is_weighed) {
            return refuse("each class needs a weight that is finite and not negative");
        }
        Ok(Recoding::Codes(codes.iter().map(|&code| code.into()).collect()))
    }
}

fn sampling(
    rows: &SpooledRows<'_>,
    total_rows: usize,
    peers: Peers<'_>,
    monitor: &Monitor,
) -> Result<SketchSampling> {
    if !rows.columns.is_weighted() {
        return Ok(SketchSampling::unweighted(total_rows));
    }
    let pass = |visit: &mut dyn FnMut(&[f64])| {
        rows.walk(&[], 0..rows.n_rows(), &mut |tile| {
            visit(tile.weights.unwrap_or_default());
            monitor.check().map(ControlFlow::Continue)
        })
    };
    SketchSampling::weighted(&pass, peers)
}
