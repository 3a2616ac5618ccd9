//! The gradients and node membership of the training rows, for one output of one tree.
//!
//! The steps so far (sampling, rounding and splits) are recorded here. A pass repeats them on any
//! segment that has not cached their results, so caching changes only the time.

use std::ops::{Add, Range};
use std::sync::Mutex;

use rayon::prelude::*;

use super::histograms::{self, HistogramInput};
use super::residuals::StreamedResiduals;
use super::segment_rows::Rows;
use super::set::{Features, Segment, Visit};
use super::workspace::{self, Derivatives, Groups, Workspace, higher_peaks, scale_rows};
use super::{Importances, NodeSums, RowSample, Store, TRAINING, add_each, lock};
use crate::data::PanelCodes;
use crate::error::Result;
use crate::kernels::cell::{Cell, Pair};
use crate::loss::{Gathered, LeafRule, Residuals};
use crate::runtime::random::Key;
use crate::tree::NodeId;
use crate::tree::fixed_point::{Scale, Sizes, Totals};
use crate::tree::histogram::{BinnedRows, Histogram, Layout, Request, Route};

/// The methods are called in the order given here, with those of [`BinnedRows`] after `round`.
pub struct TreeRows<'a> {
    store: &'a Store<'a>,
    output: usize,
    /// For each training segment, the parts that it keeps.
    pub(super) kept: Vec<Mutex<Workspace>>,
    sample: RowSample,
    is_thinned: bool,
    scale: Option<Scale>,
    routes: Vec<Route>,
    /// By node, its rows in all shards when they were last counted.
    sizes: Vec<usize>,
}

/// A segment on which the tree's recorded steps have been replayed.
struct Ready<'a> {
    segment: &'a Segment,
    rows: Rows<'a>,
    derivatives: &'a mut Derivatives,
    groups: &'a mut Groups,
    spare_codes: &'a mut Option<PanelCodes>,
}

fn features_of(routes: &[Route]) -> Features {
    let mut features: Vec<usize> = routes.iter().map(|route| route.feature).collect();
    features.sort_unstable();
    features.dedup();
    features.into()
}

/// The segment's own derivatives and groups where it keeps them, and otherwise the spare ones.
fn choose<'w>(
    segment: &Segment,
    kept: &'w mut Workspace,
    spare: &'w mut Workspace,
) -> (&'w mut Derivatives, &'w mut Groups) {
    (
        if segment.keeps.derivatives { &mut kept.derivatives } else { &mut spare.derivatives },
        if segment.keeps.partition { &mut kept.groups } else { &mut spare.groups },
    )
}

fn spare_of(workspaces: &mut Vec<Workspace>, count: usize) -> &mut [Workspace] {
    workspaces.resize_with(workspaces.len().max(count), Workspace::default);
    workspaces
}

impl<'a> TreeRows<'a> {
    pub(super) fn new(
        store: &'a Store<'a>,
        output: usize,
        mut kept: Vec<Mutex<Workspace>>,
    ) -> Self {
        kept.resize_with(store.training().segments.len(), Mutex::default);
        let sample = RowSample { share: 1.0, key: Key::new(0) };
        Self {
            store,
            output,
            kept,
            sample,
            is_thinned: false,
            scale: None,
            routes: Vec::new(),
            sizes: Vec::new(),
        }
    }

    pub fn store(&self) -> &'a Store<'a> {
        self.store
    }

    /// Draws the sample and computes its weighted gradients and Hessians. Returns their peaks.
    pub fn differentiate(&mut self, sample: RowSample) -> Result<[f64; 2]> {
        self.sample = sample;
        let of_segment = |Visit { index, segment, rows, spare }: Visit<'_>| {
            let kept = &mut *lock(&self.kept[index]);
            let (derivatives, groups) =
                choose(segment, kept, &mut spare_of(&mut spare.workspaces, 1)[0]);
            self.with_writer(segment, &rows, |write| {
                derivatives.fill(&rows, groups, self.may_drop(), write)
            })
        };
        self.store.reduce(TRAINING, &of_segment, &higher_peaks)
    }

    pub fn measure(&self, peaks: [f64; 2]) -> Result<[Sizes; 2]> {
        let negligible = self.store.negligible;
        let of_segment =
            |ready: Ready<'_>| Ok(ready.derivatives.measure(&ready.rows, peaks, negligible));
        self.reduce(&of_segment, &|a: [Sizes; 2], b| [a[0] + b[0], a[1] + b[1]])
    }

    /// Counts the rows by their importance to all the outputs of one tree. `totals` holds, for each
    /// output, the summed sizes of its gradients and of its Hessians.
    pub fn importances(outputs: &[Self], totals: &[[f64; 2]]) -> Result<Importances> {
        let of_segment = |visit: Visit<'_>| {
            let mut counts = Importances::default();
            counts.count(&Self::importance_of_each(outputs, totals, visit)?.1);
            Ok(counts)
        };
        outputs[0].store.reduce(TRAINING, &of_segment, &Add::add)
    }

    /// Keeps each row with chance importance / `threshold`, and divides its gradients and Hessians
    /// by that chance. Returns each output's new peaks, which are then measured again.
    pub fn thin(
        outputs: &mut [Self],
        totals: &[[f64; 2]],
        threshold: f64,
        key: Key,
    ) -> Result<Vec<[f64; 2]>> {
        let store = outputs[0].store;
        let of_segment = |visit: Visit<'_>| {
            let (Visit { index, segment, rows, spare }, mut factors) =
                Self::importance_of_each(outputs, totals, visit)?;
            factors.par_iter_mut().enumerate().with_min_len(rows.block_rows).for_each(
                |(row, factor)| {
                    let chance = (*factor / threshold).min(1.0);
                    let is_drawn = key.uniform(rows.first_row + row as u64) < chance;
                    *factor = if is_drawn { 1.0 / chance } else { 0.0 };
                },
            );
            if !segment.keeps.derivatives {
                segment.floats[store.factor_slot()]
                    .change(|kept| kept.copy_from_slice(&factors))?;
            }
            let thin = |(output, spare): (&Self, &mut Workspace)| {
                let kept = &mut *lock(&output.kept[index]);
                let (derivatives, groups) = choose(segment, kept, spare);
                derivatives.fill(&rows, groups, true, |block, gradients, hessians| {
                    scale_rows(gradients, hessians, factors[block].iter().copied());
                })
            };
            Ok(outputs.iter().zip(&mut spare.workspaces).map(thin).collect())
        };
        let higher = |a: Vec<_>, b| super::merge_each(a, b, higher_peaks);
        let peaks = store.reduce(TRAINING, &of_segment, &higher)?;
        outputs.iter_mut().for_each(|output| output.is_thinned = true);
        Ok(peaks)
    }

    pub fn round(&mut self, scale: Scale) -> Result<Totals> {
        let of_segment = |Ready { rows, derivatives, .. }: Ready<'_>| {
            Ok(derivatives.round(&rows, Some(scale), self.store.repeats(&rows), |_, _, _| ()))
        };
        let totals = self.reduce(&of_segment, &Add::add)?;
        self.scale = Some(scale);
        Ok(totals)
    }

    /// Applies all of a tree's splits to outputs that took no part in its search. In memory, those
    /// whose sample is the first's copy its partition.
    pub fn split_together(
        outputs: &mut [&mut Self],
        routes: impl Fn() -> Vec<Route>,
    ) -> Result<()> {
        let [first, others @ ..] = outputs else { return Ok(()) };
        let groups = |rows: &Self| rows.is_in_memory().then(|| lock(&rows.kept[0]).groups.clone());
        let before = groups(first);
        first.split(routes())?;
        let change = before.zip(groups(first));
        for rows in others {
            if let Some((before, after)) = &change {
                let own = &mut lock(&rows.kept[0]).groups;
                if own == before {
                    own.clone_from(after);
                }
            }
            rows.split(routes())?;
        }
        Ok(())
    }

    /// Every row's 51-bit gradient and Hessian. The table must be in memory.
    pub fn cells(&self) -> Vec<Pair> {
        let kept = lock(&self.kept[0]);
        let cells = kept.derivatives.cells();
        let rows = (cells.gradients, cells.hessians).into_par_iter().with_min_len(1 << 14);
        rows.map(|(&gradient, &hessian)| Pair { gradient, hessian }).collect()
    }

    /// Each leaf's 51-bit sums of gradients and Hessians.
    pub fn leaf_sums(&self, leaves: &[NodeId]) -> Result<Vec<NodeSums>> {
        let of_segment =
            |ready: Ready<'_>| Ok(ready.derivatives.leaf_sums(&ready.rows, ready.groups, leaves));
        self.reduce(&of_segment, &add_each)
    }

    /// Each leaf's best output, for a loss that Newton's step does not suit.
    pub fn line_search(&self, leaves: &[NodeId]) -> Result<Option<Vec<f64>>> {
        let (store, output) = (self.store, self.output);
        if store.properties.leaf_rule == LeafRule::Newton {
            return Ok(None);
        }
        let unit = self.scale.map_or(0.0, |scale| scale.units::<Pair>().hessian);
        let gather = |Ready { segment, rows, derivatives, groups, .. }: Ready<'_>| {
            let (scores, hessians) = (segment.floats[output].read()?, derivatives.cells().hessians);
            let scores = &*scores;
            let of_leaf = |&leaf: &NodeId| {
                let mut residuals = Vec::with_capacity(groups.sizes[leaf]);
                // The Hessian is the row's weight in this tree, with any that sampling gave it.
                residuals.extend(histograms::rows_of(&groups.sample, leaf).map(|row| {
                    (rows.residual(output, row, scores[row]), hessians[row] as f64 * unit)
                }));
                residuals
            };
            Ok(leaves.par_iter().map(of_leaf).collect::<Vec<_>>())
        };
        let typical = store.typical_residual(output);
        let best =
            |residuals: &mut dyn Residuals| store.loss.best_shifts(output, typical, residuals);
        if let Some(gathered) = self.with_whole_table(gather)? {
            return best(&mut Gathered(&mut gathered?[..])).map(Some);
        }
        let each_segment = |visit: &super::residuals::Visitor<'_>| {
            let of_segment =
                |(): &mut (), ready: Ready<'_>| gather(ready).map(|leaves| visit(&leaves));
            self.pass(false, &|| (), &of_segment).map(drop)
        };
        best(&mut StreamedResiduals::new(leaves.len(), &each_segment, store.peers)).map(Some)
    }

    /// Adds the finished tree to the scores of all rows, in the sample or not, and of the
    /// evaluation sets. Parents come before their children in `routes`.
    pub fn add_tree(&mut self, routes: &[Route], leaves: &[(NodeId, f64)]) -> Result<()> {
        let (store, features) = (self.store, features_of(routes));
        for (set, of_set) in store.sets.iter().enumerate() {
            let is_grouped = |segment: &Segment| set == TRAINING && segment.keeps.partition;
            let features = |index: usize| {
                let is_placed = is_grouped(&of_set.segments[index])
                    && !lock(&self.kept[index]).groups.has_rest();
                if is_placed { &of_set.no_features } else { &features }.clone()
            };
            store.pass(set, &features, &|| (), &|(), Visit { index, segment, rows, .. }| {
                segment.floats[self.output].change(|scores| match is_grouped(segment) {
                    true => lock(&self.kept[index]).groups.add_tree(&rows, routes, leaves, scores),
                    false => workspace::add_tree(&rows, routes, leaves, scores),
                })
            })?;
        }
        Ok(())
    }

    fn may_drop(&self) -> bool {
        self.sample.share < 1.0 || self.is_thinned
    }

    /// Gives `task` the function that writes a block's gradients and Hessians, before rounding.
    fn with_writer<T>(
        &self,
        segment: &Segment,
        rows: &Rows<'_>,
        task: impl FnOnce(&(dyn Fn(Range<usize>, &mut [f64], &mut [f64]) + Sync)) -> T,
    ) -> Result<T> {
        let (store, RowSample { share, key }) = (self.store, self.sample);
        let factors =
            self.is_thinned.then(|| segment.floats[store.factor_slot()].read()).transpose()?;
        let factors = factors.as_deref();
        store.with_differentiator(self.output, segment, rows, |differentiate| {
            task(&|block, gradients, hessians| {
                differentiate(block.clone(), gradients, hessians);
                if share < 1.0 {
                    let drawn = |row| f64::from(key.uniform(rows.first_row + row as u64) < share);
                    scale_rows(gradients, hessians, block.clone().map(drawn));
                }
                if let Some(factors) = factors {
                    scale_rows(gradients, hessians, factors[block].iter().copied());
                }
            })
        })
    }

    /// Repeats the steps whose results the segment has not kept, and takes the latest routes.
    fn catch_up(
        &self,
        segment: &Segment,
        rows: &Rows<'_>,
        (derivatives, groups): (&mut Derivatives, &mut Groups),
    ) -> Result<()> {
        let repeats = self.store.repeats(rows);
        if !segment.keeps.partition {
            self.with_writer(segment, rows, |write| {
                derivatives.fill(rows, groups, self.may_drop(), write)
            })?;
            derivatives.round(rows, self.scale, repeats, |_, _, _| ());
        } else if !segment.keeps.derivatives {
            self.with_writer(segment, rows, |write| {
                derivatives.round(rows, self.scale, repeats, write)
            })?;
        }
        groups.follow(&self.routes, rows);
        Ok(())
    }

    /// Each row's importance: the norm of its gradients and Hessians, each as a share of its total.
    /// Each output's derivatives are left in the workspace at its position.
    fn importance_of_each<'v>(
        outputs: &[Self],
        totals: &[[f64; 2]],
        visit: Visit<'v>,
    ) -> Result<(Visit<'v>, Vec<f64>)> {
        let (segment, rows) = (visit.segment, &visit.rows);
        let mut squares = vec![0.0; rows.n_rows];
        let spares = spare_of(&mut visit.spare.workspaces, outputs.len());
        for ((output, totals), spare) in outputs.iter().zip(totals).zip(spares) {
            let kept = &mut *lock(&output.kept[visit.index]);
            let (derivatives, groups) = choose(segment, kept, spare);
            output.catch_up(segment, rows, (derivatives, groups))?;
            rows.blocks().zip(squares.par_chunks_mut(rows.block_rows)).for_each(
                |(block, squares)| {
                    let parts = derivatives.unrounded(block).into_iter().zip(totals);
                    for (values, &total) in parts.filter(|&(_, &total)| total > 0.0) {
                        crate::kernels::vectorised!(for (sum, value) in
                            squares.iter_mut().zip(values)
                        {
                            *sum += (value / total) * (value / total);
                        });
                    }
                },
            );
        }
        squares.par_iter_mut().with_min_len(rows.block_rows).for_each(|sum| *sum = sum.sqrt());
        Ok((visit, squares))
    }

    fn visit<T>(&self, visit: Visit<'_>, task: impl FnOnce(Ready<'_>) -> T) -> Result<T> {
        let Visit { index, segment, rows, spare } = visit;
        let kept = &mut *lock(&self.kept[index]);
        let (derivatives, groups) =
            choose(segment, kept, &mut spare_of(&mut spare.workspaces, 1)[0]);
        self.catch_up(segment, &rows, (derivatives, groups))?;
        Ok(task(Ready { segment, rows, derivatives, groups, spare_codes: &mut spare.panel_codes }))
    }

    /// Runs `task` on all the training rows, if they are one table in memory.
    fn with_whole_table<T>(&self, task: impl FnOnce(Ready<'_>) -> T) -> Result<Option<T>> {
        let visit = |(segment, rows)| {
            self.visit(Visit { index: 0, segment, rows, spare: &mut Default::default() }, task)
        };
        self.store.training().whole_table().map(visit).transpose()
    }

    fn pass<T: Send>(
        &self,
        needs_panels: bool,
        start: &(dyn Fn() -> T + Sync),
        task: &(dyn Fn(&mut T, Ready<'_>) -> Result<()> + Sync),
    ) -> Result<Vec<T>> {
        let set = self.store.training();
        let features = |index: usize| match &set.segments[index] {
            segment if needs_panels && !segment.has_panels() => set.all_features.clone(),
            segment if segment.keeps.partition => {
                features_of(lock(&self.kept[index]).groups.pending(&self.routes))
            }
            _ => features_of(&self.routes),
        };
        let visit =
            |result: &mut T, visit: Visit<'_>| self.visit(visit, |ready| task(result, ready))?;
        self.store.pass(TRAINING, &features, start, &visit)
    }

    fn reduce<T: super::Total>(
        &self,
        of_segment: &(dyn Fn(Ready<'_>) -> Result<T> + Sync),
        merge: &(dyn Fn(T, T) -> T + Sync),
    ) -> Result<T> {
        let lanes = self.pass(false, &T::default, &|total, ready| {
            *total = merge(std::mem::take(total), of_segment(ready)?);
            Ok(())
        })?;
        self.store.merge_lanes(lanes, merge)
    }

    fn source<'r>(&'r self, ready: Ready<'r>) -> Result<HistogramInput<'r>> {
        let Store { catalog, monitor, .. } = self.store;
        let codes =
            ready.segment.panel_codes(&catalog.panels, &ready.rows, ready.spare_codes, monitor)?;
        Ok(HistogramInput {
            codes,
            cells: ready.derivatives.cells(),
            blocks: &ready.groups.sample,
            sizes: &ready.groups.sizes,
            monitor,
        })
    }
}

impl BinnedRows for TreeRows<'_> {
    /// The rows move in the next pass, so a level of the tree takes only one.
    fn split(&mut self, routes: Vec<Route>) -> Result<()> {
        self.routes.extend(routes);
        self.with_whole_table(|_| ()).map(drop)
    }

    fn is_in_memory(&self) -> bool {
        self.store.training().whole_table().is_some()
    }

    fn count_rows(&mut self) -> Result<()> {
        if !self.is_in_memory() {
            self.sizes = self.reduce(&|ready| Ok(ready.groups.sizes.clone()), &add_each)?;
        }
        Ok(())
    }

    fn n_rows(&self, node: NodeId) -> usize {
        if self.is_in_memory() { lock(&self.kept[0]).groups.sizes[node] } else { self.sizes[node] }
    }

    fn batch_bytes(&self) -> usize {
        self.store.batch_bytes
    }

    fn histograms<'l, C: Cell, T: Send, U: Send>(
        &self,
        layout: &'l Layout<'_>,
        requests: Vec<Request<T>>,
        finish: impl Fn(T, Histogram<'l, C>) -> U + Sync,
    ) -> Result<Vec<U>> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        if self.is_in_memory() {
            let build = |ready: Ready<'_>| self.source(ready)?.build_all(layout, requests, finish);
            return self.with_whole_table(build)?.expect("the rows are in memory");
        }
        let wanted: Vec<_> = requests.iter().map(|r| (r.node, &layout.parts[r.part])).collect();
        let start = || wanted.iter().map(|(_, part)| part.zeroed::<C>()).collect::<Vec<_>>();
        let lanes =
            self.pass(true, &start, &|sums, ready| self.source(ready)?.add_all(&wanted, sums))?;
        let sums = histograms::total(&wanted, lanes, self.store.peers)?;
        let finish =
            |(request, sums): (Request<T>, _)| finish(request.context, Histogram::Dense(sums));
        Ok((requests, sums).into_par_iter().map(finish).collect())
    }
}
