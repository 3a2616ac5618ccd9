//! The search for the one split that gains most over several histograms.

use rayon::prelude::*;

use crate::kernels::cell::{Cell, Pair, Real};
use crate::kernels::vectorised;
use crate::runtime::random::Key;
use crate::tree::FeatureSet;
use crate::tree::histogram::recut::coarsen;
use crate::tree::histogram::rule::{BinRule, BinSplit, Candidate};
use crate::tree::histogram::subset::{self, Levels};
use crate::tree::histogram::threshold::Bins;
use crate::tree::histogram::{Histogram, Search};
use crate::tree::similarity::{Scorer, for_each_form};

/// Features searched in one task.
const TASK_FEATURES: usize = 8;

/// The histogram of one output in one node.
#[derive(Clone, Copy)]
pub struct Member<'a, C: Cell> {
    pub parts: &'a [Histogram<'a, C>],
    pub scorer: Scorer<C>,
    /// From a score to a gain, and from a Hessian to a cover, in units that all members share.
    pub gain_of_score: f32,
    pub cover_of_hessian: f64,
}

/// Nodes that must share a split.
pub struct Group<'a, C: Cell> {
    pub searches: &'a [Search<'a>],
    /// Shape (nodes, outputs).
    pub members: Vec<Member<'a, C>>,
    pub features: Option<FeatureSet>,
    pub min_cover: f32,
    pub noise: f32,
    pub key: Key,
}

/// Where a feature's cells are.
#[derive(Clone, Copy)]
struct Place {
    feature: usize,
    part: usize,
    position: usize,
}

/// One thread's working space. The gains and covers are by candidate.
#[derive(Default)]
struct Scratch<C> {
    cells: Vec<C>,
    lefts: Vec<C>,
    gains: Vec<f32>,
    /// One node's gains and its children's covers, summed over its outputs.
    node: [Vec<f32>; 3],
}

impl<C: Cell> Group<'_, C> {
    /// The best split, with each member's left sums.
    pub fn best(&self) -> Option<Candidate<Vec<C>>> {
        let Search { layout, columns, .. } = self.searches[0];
        let (mut places, allowed) =
            (Vec::new(), self.features.as_ref().unwrap_or(columns.of_tree()));
        for (index, part) in layout.parts.iter().enumerate() {
            let members = part.members().enumerate().filter(|&(_, at)| allowed.contains(at));
            let place = |(position, feature)| Place { feature, part: index, position };
            places.extend(members.map(place));
        }
        let of_task = |scratch: &mut Scratch<C>, places: &[Place]| {
            let bests = places.iter().map(|&place| self.best_of_feature(place, scratch));
            bests.fold(None, Candidate::better)
        };
        let tasks = places.par_chunks(TASK_FEATURES).map_init(Scratch::default, of_task);
        let Candidate { score, left: place, mut split } =
            tasks.reduce(|| None, Candidate::better)?;

        let mut scratch = Vec::new();
        let sides = self.members.iter().map(|each| self.sides(each, place, &split, &mut scratch));
        let sides: Vec<[C; 2]> = sides.collect();
        if sides.iter().all(|[_, missing]| *missing == C::default()) {
            let excess = |(member, [left, _]): (&Member<'_, C>, &[C; 2])| {
                (2 * left.unpack().hessian - member.scorer.total.unpack().hessian) as f64
                    * member.cover_of_hessian
            };
            split.missing_left = self.members.iter().zip(&sides).map(excess).sum::<f64>() >= 0.0;
        }
        let left = sides
            .into_iter()
            .map(|[left, missing]| if split.missing_left { left + missing } else { left })
            .collect();
        Some(Candidate { score, left, split })
    }

    /// A member's cells for a feature: running sums for a number, plain ones for a category.
    #[inline(always)]
    fn cells<'s>(
        &self,
        member: &'s Member<'_, C>,
        place: Place,
        scratch: &'s mut Vec<C>,
    ) -> &'s [C] {
        let Search { binning, layout, .. } = self.searches[0];
        let part = &layout.parts[place.part];
        match &member.parts[place.part] {
            Histogram::Dense(cells) => &cells[part.features[place.position].1.clone()],
            Histogram::Listed(listed) => {
                let stored = listed.feature(part.sparse_panel(), place.position);
                let n_bins = binning.features[place.feature].n_bins();
                stored.accumulate_all(member.scorer.total, n_bins, scratch);
                scratch
            }
        }
    }

    /// The sums of a member's present values that go left, and of its missing ones.
    fn sides(
        &self,
        member: &Member<'_, C>,
        place: Place,
        split: &BinSplit,
        scratch: &mut Vec<C>,
    ) -> [C; 2] {
        let cells = self.cells(member, place, scratch);
        match &split.rule {
            BinRule::Below(bin) => [
                bin.checked_sub(1).map_or(C::default(), |last| cells[last]),
                member.scorer.total - cells[cells.len() - 1],
            ],
            BinRule::OneOf(bins) => {
                let missing = cells.get(self.searches[0].binning.features[place.feature].n_bins());
                [
                    bins.iter().fold(C::default(), |sum, &bin| sum + cells[usize::from(bin)]),
                    missing.copied().unwrap_or_default(),
                ]
            }
        }
    }

    fn best_of_feature(&self, place: Place, scratch: &mut Scratch<C>) -> Option<Candidate<Place>> {
        let (score, rule, missing_left) = match Levels::of(self.searches[0].binning, place.feature)
        {
            Some(levels) => self.best_subset(place, levels, scratch)?,
            None => self.best_threshold(place, scratch)?,
        };
        let split = BinSplit { feature: place.feature, rule, missing_left };
        Some(Candidate { score, left: place, split })
    }

    fn best_threshold(
        &self,
        place: Place,
        scratch: &mut Scratch<C>,
    ) -> Option<(f32, BinRule, bool)> {
        let Search { recut, constraints, .. } = self.searches[0];
        let ends = recut.and_then(|recut| recut.ends(place.feature));
        let (mut best, mut has_missing) = (None, false);
        for missing_left in [false, true] {
            if missing_left && !has_missing {
                break;
            }
            let found = self.best_candidate(
                place,
                constraints.direction(place.feature),
                scratch,
                #[inline(always)]
                |total, running, lefts| {
                    let missing = total - running[running.len() - 1];
                    has_missing |= missing != C::default();
                    let joining = if missing_left { missing } else { C::default() };
                    let Some(ends) = ends else { return (running, joining) };
                    coarsen(running, ends, lefts);
                    (&lefts[..ends.len()], joining)
                },
            );
            let found = found.map(|found| self.shaken(place, found, &scratch.gains));
            let is_better = |&(_, gain): &_| best.as_ref().is_none_or(|(top, _, _)| gain > *top);
            let Some((last_left, gain)) = found.filter(is_better) else { continue };
            // Equal gains in a row come from bins that are empty in every member.
            let (gains, bins) =
                (&scratch.gains[last_left..], ends.map_or(Bins::All, Bins::EndingAt));
            best = Some(match gains.iter().position(|&other| other != gains[0]) {
                Some(gap) => {
                    (gain, BinRule::Below(bins.edge(last_left, last_left + gap)), missing_left)
                }
                None => (gain, BinRule::Below(0), true),
            });
        }
        best
    }

    /// The best threshold once each gain has lost a random share, up to the noise. Trees then
    /// differ where the data hardly does, and their sum is smoother.
    fn shaken(&self, place: Place, best: (usize, f32), gains: &[f32]) -> (usize, f32) {
        let (key, least) = (self.key.child(place.feature as u64), best.1 * (1.0 - self.noise));
        let mut top = (best.0, least);
        for (at, &gain) in gains.iter().enumerate().filter(|&(_, &gain)| gain > least) {
            let gain = gain * (1.0 - self.noise * key.uniform(at as u64) as f32);
            top = if gain > top.1 { (at, gain) } else { top };
        }
        let equals = gains[..top.0].iter().rev().take_while(|&&gain| gain == gains[top.0]);
        (top.0 - equals.count(), top.1)
    }

    /// The levels are ordered by the output whose gradients they spread most, each node's taken
    /// about its own mean.
    fn best_subset(
        &self,
        place: Place,
        levels: Levels,
        scratch: &mut Scratch<C>,
    ) -> Option<(f32, BinRule, bool)> {
        let rate = |(output, search): (usize, &Search<'_>)| {
            let mut pooled = vec![Pair::default(); levels.missing + 1];
            for member in self.members[output..].iter().step_by(self.searches.len()) {
                let total = member.scorer.total.unpack();
                let mean = total.gradient as f64 / total.hessian.max(1) as f64;
                for (sum, cell) in
                    pooled.iter_mut().zip(self.cells(member, place, &mut scratch.cells))
                {
                    let Pair { hessian, gradient } = cell.unpack();
                    *sum += Pair { hessian, gradient: gradient - (mean * hessian as f64) as i64 };
                }
            }
            let rating =
                subset::rate_levels(levels, &pooled, pooled.iter().copied().sum(), search.noise);
            (search.criterion.real(rating.spread), rating)
        };
        let ratings = self.searches.iter().enumerate().map(rate);
        let (_, rating) = ratings.reduce(|best, next| if next.0 > best.0 { next } else { best })?;
        let ends = rating.ends();
        let (index, gain) = self.best_candidate(place, 0, scratch, |_, cells, lefts| {
            lefts.clear();
            lefts.extend(ends.lefts(cells));
            (lefts, C::default())
        })?;
        let (bins, lists_missing) = ends.listed(index, levels);
        Some((gain * (1.0 - ends.doubt) as f32, BinRule::OneOf(bins), lists_missing))
    }

    /// The first candidate of most gain. From a member's total and its cells, `lefts_of` gives its
    /// left sums for each candidate, and what joins them all. A node that a candidate cannot split
    /// adds nothing to its gain.
    fn best_candidate(
        &self,
        place: Place,
        direction: i8,
        scratch: &mut Scratch<C>,
        mut lefts_of: impl for<'s> FnMut(C, &'s [C], &'s mut Vec<C>) -> (&'s [C], C),
    ) -> Option<(usize, f32)> {
        let Scratch { cells, lefts, gains, node } = scratch;
        let min_cover = self.min_cover;
        gains.clear();
        vectorised!({
            for members in self.members.chunks(self.searches.len()) {
                if members[0].scorer.total == C::default() {
                    continue;
                }
                node.iter_mut().for_each(Vec::clear);
                for member in members {
                    let cells = self.cells(member, place, cells);
                    let (lefts, joining) = lefts_of(member.scorer.total, cells, lefts);
                    let lefts = bytemuck::cast_slice::<C, [C::Half; 2]>(lefts);
                    // Copies, which the compiler knows that no store to the sums can change.
                    let (member, scorer) = (*member, member.scorer.along(direction));
                    gains.resize(lefts.len(), 0.0);
                    for_each_form!(scorer, FORM => if members.len() == 1 {
                        for (sum, &left) in gains.iter_mut().zip(lefts) {
                            *sum += counted(member.rate::<FORM>(&scorer, left, joining), min_cover);
                        }
                    } else {
                        node.iter_mut().for_each(|sums| sums.resize(lefts.len(), 0.0));
                        let [a, b, c] = node;
                        for (((a, b), c), &left) in a.iter_mut().zip(b).zip(c).zip(lefts) {
                            let [gain, left, right] = member.rate::<FORM>(&scorer, left, joining);
                            (*a, *b, *c) = (*a + gain, *b + left, *c + right);
                        }
                    });
                }
                let [a, b, c] = &*node;
                for (((sum, &a), &b), &c) in gains.iter_mut().zip(a).zip(b).zip(c) {
                    *sum += counted([a, b, c], min_cover);
                }
            }
            // Positive floats order as their bits do, and no other gain can win.
            let mut top = 0;
            for gain in &*gains {
                top = i32::max(top, gain.to_bits() as i32);
            }
            let top = f32::from_bits(top as u32);
            Some((gains.iter().position(|&gain| gain == top)?, top)).filter(|_| top > 0.0)
        })
    }
}

/// A node's gain, or zero if the candidate cannot split it.
#[inline(always)]
fn counted([gain, left, right]: [f32; 3], min_cover: f32) -> f32 {
    if (left.lesser(right) >= min_cover) & (gain > f32::NEG_INFINITY) { gain } else { 0.0 }
}

impl<C: Cell> Member<'_, C> {
    /// A candidate's gain and its children's covers.
    #[inline(always)]
    fn rate<const FORM: u8>(&self, scorer: &Scorer<C>, left: [C::Half; 2], joining: C) -> [f32; 3] {
        let [total, _]: [C::Half; 2] = bytemuck::cast(scorer.total);
        let more: [C::Half; 2] = bytemuck::cast(joining);
        let (hessian, gradient) = (left[0] + more[0], left[1] + more[1]);
        let (left, right) = (C::real(hessian).single(), C::real(total - hessian).single());
        let cover = self.cover_of_hessian as f32;
        let score = scorer.score_as::<FORM>(hessian, gradient) - scorer.neutral as f32;
        [score * self.gain_of_score, left * cover, right * cover]
    }
}
