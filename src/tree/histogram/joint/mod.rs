//! One split for several histograms at once: those of all of a tree's outputs (vector leaves), and
//! those of a whole level (symmetric trees, as in CatBoost). The split of most total gain wins.

mod group;

use rayon::prelude::*;

use self::group::{Group, Member};
use super::finder::{HistogramFinder, Proposal};
use super::rule::Candidate;
use super::{BinnedRows, Search};
use crate::error::Result;
use crate::kernels::cell::{Cell, Pair};
use crate::tree::{Expansion, Site, SplitFinder};

pub struct JointFinder<'a, C, R> {
    /// One for each output. They split alike, and keep their own sums.
    finders: Vec<HistogramFinder<'a, C, R>>,
    is_symmetric: bool,
    /// The largest share that a threshold's gain may lose by chance.
    noise: f64,
}

impl<'a, C: Cell, R: BinnedRows + Send> JointFinder<'a, C, R> {
    pub fn new(
        mut finders: Vec<HistogramFinder<'a, C, R>>,
        is_symmetric: bool,
        noise: f64,
    ) -> Self {
        finders.iter_mut().for_each(|finder| finder.scans = false);
        Self { finders, is_symmetric, noise }
    }

    fn for_each_output(
        &mut self,
        task: impl Fn(&mut HistogramFinder<'a, C, R>) -> Result<()> + Send + Sync,
    ) -> Result<()> {
        match self.finders[0].rows.is_in_memory() {
            true => self.finders.par_iter_mut().try_for_each(task),
            false => self.finders.iter_mut().try_for_each(task),
        }
    }

    /// Pushes the split of each of `sites`, whose histograms are built.
    fn search(&mut self, sites: &[Site], found: &mut Vec<Option<Proposal>>) {
        let group_len = if self.is_symmetric { sites.len() } else { 1 };
        for (sites, best) in sites.chunks(group_len).zip(self.best_splits(sites, group_len)) {
            let proposal = best
                .as_ref()
                .map(|best| Proposal { gain: best.score.into(), split: best.split.clone() });
            for (index, &site) in sites.iter().enumerate() {
                let n_outputs = self.finders.len();
                self.settle(site, best.as_ref().map(|best| &best.left[index * n_outputs..]));
                found.push(proposal.clone());
            }
        }
    }

    /// Gives a node each output's left sums, if it splits, and frees histograms that no child needs.
    fn settle(&mut self, site: Site, lefts: Option<&[C]>) {
        for (output, finder) in self.finders.iter_mut().enumerate() {
            let node = &mut finder.nodes[site.id];
            if let Some(lefts) = lefts {
                node.left = lefts[output];
            }
            if lefts.is_none() || site.depth + 1 >= finder.search.max_depth {
                node.parts.clear();
            }
        }
    }

    /// One for each `group_len` of `sites`, with left sums of shape (nodes, outputs).
    fn best_splits(&self, sites: &[Site], group_len: usize) -> Vec<Option<Candidate<Vec<C>>>> {
        let searches: Vec<Search<'a>> = self.finders.iter().map(|finder| finder.search).collect();
        let nodes: Vec<_> = self.finders.iter().map(|finder| &finder.nodes[..]).collect();
        let Search { binning, columns, constraints, criterion, max_depth, .. } = searches[0];
        let gain = |search: &Search<'_>| search.criterion.real(1.0);
        let gain_unit = searches.iter().map(gain).fold(f64::MIN_POSITIVE, f64::max);
        let cover = |search: &Search<'_>| search.criterion.cover(Pair { hessian: 1, gradient: 0 });
        let cover_unit = searches.iter().map(cover).fold(0.0, f64::max);

        let (noise, min_cover) = (self.noise as f32, (criterion.min_cover() / cover_unit) as f32);
        let searches = &searches[..];
        let member = |site: &Site, output: usize| {
            let (node, search) = (&nodes[output][site.id], &searches[output]);
            let scorer = search.criterion.for_any_cover().scorer(node.total, node.bounds);
            let gain_of_score =
                (search.criterion.real(scorer.gain_of_score) / gain_unit / C::FINENESS) as f32;
            let cover_of_hessian = cover(search) / cover_unit;
            Member { parts: &node.parts, scorer, gain_of_score, cover_of_hessian }
        };
        let best_of = |sites: &[Site]| {
            let first = Some(sites[0]).filter(|site| site.depth < max_depth)?;
            let outputs = |site| (0..searches.len()).map(move |output| member(site, output));
            let members = sites.iter().flat_map(outputs).collect();
            let (path, sampled) = (&nodes[0][first.id].path, columns.of_node(first));
            let features = constraints.allowed(path, sampled, binning.features.len());
            Group { searches, members, features, min_cover, noise, key: first.key }.best()
        };
        sites.par_chunks(group_len).map(best_of).collect()
    }
}

impl<C: Cell, R: BinnedRows + Send> SplitFinder for JointFinder<'_, C, R> {
    type Split = Proposal;

    fn gain(proposal: &Proposal) -> f64 {
        proposal.gain
    }

    fn search_root(&mut self, root: Site, found: &mut Vec<Option<Proposal>>) -> Result<()> {
        self.for_each_output(|finder| finder.search_root(root, &mut Vec::new()))?;
        self.search(&[root], found);
        Ok(())
    }

    fn batch_size(&self) -> usize {
        if self.is_symmetric {
            usize::MAX
        } else {
            self.finders[0].batch_size().div_ceil(self.finders.len())
        }
    }

    fn expand(
        &mut self,
        batch: &[Expansion<Proposal>],
        found: &mut Vec<Option<Proposal>>,
    ) -> Result<()> {
        self.for_each_output(|finder| finder.expand(batch, &mut Vec::new()))?;
        self.search(&batch.iter().flat_map(|node| node.children).collect::<Vec<_>>(), found);
        Ok(())
    }
}
