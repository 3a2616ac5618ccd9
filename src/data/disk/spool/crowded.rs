//! Features with more labels than fit in memory, such as ids.
//!
//! Their labels can be looked through a page at a time, and those that training will not keep can
//! then be dropped without ever being in memory together.

use std::sync::Arc;

use hashbrown::HashSet;

use super::Spool;
use super::agreement::Outline;
use super::numbering::{Label, N_BUCKETS};
use crate::data::{Labels, Profile, Reader, Schema};
use crate::error::Result;
use crate::runtime::{Peers, Workers};

impl Spool {
    /// Keeps the labels in memory within their share, by moving the largest sets to disk.
    pub(super) fn spill_labels(&mut self) -> Result<()> {
        let mut held: Vec<_> =
            self.features.iter().map(|f| f.labels.bytes_held()).zip(0..).collect();
        let mut total: usize = held.iter().map(|&(n_bytes, _)| n_bytes).sum();
        if total > self.label_bytes {
            held.sort_unstable();
        }
        while total > self.label_bytes
            && let Some((n_bytes, at)) = held.pop()
        {
            self.features[at].labels.spill(at, &mut self.shelves)?;
            total -= n_bytes;
        }
        Ok(())
    }

    /// For each feature, the pages that the labels of all peers fill, or 0 if they fit in memory.
    /// Every peer calls this after its last batch.
    pub fn count_pages(&mut self, peers: Peers<'_>, workers: Workers) -> Result<Vec<usize>> {
        self.shelve(workers)?;
        let own: Vec<_> = self.features.iter().map(|f| f.labels.bytes_in_all()).collect();
        let (sizes, room) = peers.merge((own, self.label_bytes), |(mut sizes, room), theirs| {
            sizes.resize(sizes.len().max(theirs.0.len()), 0);
            sizes.iter_mut().zip(theirs.0).for_each(|(size, more)| *size += more);
            (sizes, room.min(theirs.1))
        })?;
        let share = room / sizes.iter().filter(|&&size| size > 0).count().max(1);
        let all_fit = sizes.iter().sum::<usize>() <= room;
        let n_pages = |&size: &usize| match all_fit || size <= share {
            true => 0,
            false => size.div_ceil(room).min(N_BUCKETS),
        };
        Ok(sizes.iter().map(n_pages).collect())
    }

    /// Some of a feature's labels, with their rows among all peers, as a profile of that feature
    /// alone. Each label is on one page. Every peer calls this.
    pub fn page(
        &mut self,
        at: usize,
        (page, n_pages): (usize, usize),
        peers: Peers<'_>,
    ) -> Result<Profile> {
        let buckets = page * N_BUCKETS / n_pages..(page + 1) * N_BUCKETS / n_pages;
        let mut own = Outline::default();
        if let Some(feature) = self.features.get_mut(at) {
            feature.labels.spill(at, &mut self.shelves)?;
            own.features.push(feature.seen_with(feature.labels.tally(
                buckets,
                at,
                &self.shelves,
            )?));
        }
        let all = own.among(peers)?;
        let schema = all.schema();
        let counts: Vec<_> = all.features.into_iter().flat_map(|seen| seen.counts).collect();
        Ok(Profile {
            schema,
            n_rows: counts.iter().sum::<u64>() as usize,
            counts: vec![(0, counts)],
            empty: Vec::new(),
        })
    }

    /// Of the labels on disk, keeps `kept`, and merges the rest into one.
    pub fn keep_labels(&mut self, at: usize, kept: &Labels, workers: Workers) -> Result<()> {
        let kept: HashSet<_> = Label::all_of(kept).into_iter().collect();
        self.recall(at, &|label| kept.contains(label), workers)
    }

    /// The same, where those to keep are the labels that `schema` tells from an unknown one.
    pub fn keep_known(&mut self, at: usize, schema: &Arc<Schema>, workers: Workers) -> Result<()> {
        let Some(fitted) = schema.features.get(at) else { return Ok(()) };
        let (reader, other) = (Reader::new(Arc::clone(schema)), fitted.other_level());
        let is_known = |value: f64| !value.is_nan() && other != Some(value as usize);
        self.recall(at, &|label| reader.value(at, label.scalar()).is_ok_and(is_known), workers)
    }

    pub(super) fn recall(
        &mut self,
        at: usize,
        is_wanted: &dyn Fn(&Label) -> bool,
        workers: Workers,
    ) -> Result<()> {
        self.shelve(workers)?;
        let Some(feature) = self.features.get_mut(at).filter(|f| f.labels.has_spilled()) else {
            return Ok(());
        };
        let mut pieces: Vec<_> = self.runs.values_mut().flatten().collect();
        feature.labels.recall(at, is_wanted, &mut pieces, &mut self.shelves, workers)
    }
}
