//! The search of one node's histogram, a feature at a time.

use super::layout::{Histogram, Layout, Part};
use super::listed::Listed;
use super::recut::{Recut, coarsen};
use super::rule::Candidate;
use super::subset::{self, Levels, Noise};
use super::threshold::{self, Bins};
use crate::data::{Binning, FeatureBins};
use crate::kernels::cell::Cell;
use crate::kernels::{prefetch_all, vectorised};
use crate::tree::similarity::{Scorer, Similarity};
use crate::tree::{ColumnSample, Constraints, FeatureSet, Site};

/// What stays the same through the search of one tree, for one of its outputs.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub binning: &'a Binning,
    pub layout: &'a Layout<'a>,
    pub columns: &'a ColumnSample,
    pub constraints: &'a Constraints,
    pub recut: Option<&'a Recut>,
    pub criterion: Similarity,
    pub noise: Noise,
    pub max_depth: u32,
    pub min_child_rows: usize,
}

/// A node whose histogram is wanted.
pub struct Target<C: Cell> {
    pub site: Site,
    /// `None` if the histogram is only to be kept, for a search together with others.
    pub scorer: Option<Scorer<C>>,
    /// `None` stands for all of the tree's features.
    pub features: Option<FeatureSet>,
    pub keeps_histogram: bool,
}

/// One part of the search of a node that is built from rows, and of its sibling.
pub struct Task<'a, 't, C: Cell> {
    pub part: &'a Part<'a>,
    pub built: Option<&'t Target<C>>,
    /// With the parent's histogram.
    pub sibling: Option<(&'t Target<C>, Histogram<'a, C>)>,
}

pub struct Finding<'a, 't, C: Cell> {
    pub target: &'t Target<C>,
    pub best: Option<Candidate<C>>,
    pub histogram: Option<Histogram<'a, C>>,
}

impl<C: Cell> Target<C> {
    #[inline(always)]
    fn scorer_of(&self, feature: usize) -> Option<&Scorer<C>> {
        self.scorer
            .as_ref()
            .filter(|_| self.features.as_ref().is_none_or(|features| features.contains(feature)))
    }
}

impl<'a> Search<'a> {
    pub(super) fn finish<'t, C: Cell>(
        &self,
        task: Task<'a, 't, C>,
        mut built: Histogram<'a, C>,
    ) -> [Option<Finding<'a, 't, C>>; 2] {
        let Task { part, built: built_target, sibling } = task;
        let (sibling_target, mut sibling) = sibling.unzip();
        let targets = [built_target, sibling_target];
        let bests = match &mut built {
            Histogram::Dense(built) => {
                self.search_dense(part, targets, built, sibling.as_mut().map(Histogram::dense_mut))
            }
            Histogram::Listed(built) => {
                let sibling = sibling.as_mut().map(Histogram::listed_mut).map(|parent| {
                    parent.subtract(built);
                    &*parent
                });
                [(built_target, Some(&*built)), (sibling_target, sibling)]
                    .map(|(target, listed)| self.search_listed(part, target?, listed?))
            }
        };
        let mut results = [Some(built), sibling].into_iter().zip(bests);
        targets.map(|target| {
            let ((histogram, best), target) = (results.next()?, target?);
            Some(Finding { target, best, histogram: histogram.filter(|_| target.keeps_histogram) })
        })
    }

    /// Takes a feature at a time through every step, so that its cells are fetched once.
    fn search_dense<C: Cell>(
        &self,
        part: &Part<'_>,
        targets: [Option<&Target<C>>; 2],
        built: &mut [C],
        mut parent: Option<&mut [C]>,
    ) -> [Option<Candidate<C>>; 2] {
        let (mut bests, mut coarse) = ([None, None], Vec::new());
        vectorised!(for (index, (feature, span)) in part.features.iter().enumerate() {
            // The parent was built a level ago, and has left the cache.
            if let Some((parent, (_, next))) = parent.as_ref().zip(part.features.get(index + 1)) {
                prefetch_all(&parent[next.clone()]);
            }
            let own = &mut built[span.clone()];
            if let bins @ FeatureBins::Number { .. } = &self.binning.features[*feature] {
                threshold::accumulate(own, bins.n_bins());
            }
            let other = parent.as_mut().map_or(&mut [][..], |parent| &mut parent[span.clone()]);
            for (other, &own) in other.iter_mut().zip(&*own) {
                *other -= own;
            }
            for side in 0..2 {
                if let Some(scorer) = targets[side].and_then(|target| target.scorer_of(*feature)) {
                    let cells = if side == 0 { &*own } else { &*other };
                    self.improve(scorer, *feature, cells, Bins::All, &mut coarse, &mut bests[side]);
                }
            }
        });
        bests
    }

    fn search_listed<C: Cell>(
        &self,
        part: &Part<'_>,
        target: &Target<C>,
        listed: &Listed<C>,
    ) -> Option<Candidate<C>> {
        target.scorer.as_ref()?;
        let (mut best, mut next) = (None, 0);
        let (mut running, mut present, mut coarse) = (Vec::new(), Vec::new(), Vec::new());
        vectorised!(while let Some(stored) = listed.next_feature(part.sparse_panel(), &mut next) {
            let (feature, sum) = (stored.member.feature, stored.sum());
            // One child of any split holds nothing but stored entries.
            let is_worth_it = self.criterion.is_heavy_enough(sum.unpack())
                && self.columns.of_tree().contains(feature);
            let Some(scorer) = target.scorer_of(feature).filter(|_| is_worth_it) else { continue };
            let n_bins = self.binning.features[feature].n_bins();
            let bins = if self.recut.and_then(|recut| recut.ends(feature)).is_some() {
                stored.accumulate_all(scorer.total, n_bins, &mut running);
                Bins::All
            } else {
                stored.accumulate_present(scorer.total - sum, n_bins, &mut running, &mut present);
                Bins::Present(&present)
            };
            self.improve(scorer, feature, &running, bins, &mut coarse, &mut best);
        });
        best
    }

    #[inline(always)]
    fn improve<C: Cell>(
        &self,
        scorer: &Scorer<C>,
        feature: usize,
        cells: &[C],
        bins: Bins<'_>,
        coarse: &mut Vec<C>,
        best: &mut Option<Candidate<C>>,
    ) {
        let bar = Candidate::bar(best, feature);
        let better = match Levels::of(self.binning, feature) {
            Some(levels) => subset::best(levels, cells, scorer, self.noise, bar),
            None => {
                let (running, bins) = match self.recut.and_then(|recut| recut.ends(feature)) {
                    Some(ends) => {
                        coarsen(cells, ends, coarse);
                        (&coarse[..], Bins::EndingAt(ends))
                    }
                    None => (cells, bins),
                };
                let scorer = scorer.along(self.constraints.direction(feature));
                threshold::best(feature, running, bins, &scorer, bar)
            }
        };
        if better.is_some() {
            *best = better;
        }
    }
}
