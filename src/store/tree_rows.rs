//! The gradients and node membership of the training rows, for one output of one tree.
//!
//! The steps so far (sampling, rounding and splits) are recorded here. A pass repeats them on any
//! segment that has not cached their results, so caching changes only the time.

use std::ops::{Add, Range};
use std::sync::Mutex;

use rayon::prelude::*;

use super::drawn::Drawn;
use super::floats::Floats;
use super::groups::{Groups, tips};
use super::histograms::{self, HistogramInput};
use super::residuals::StreamedResiduals;
use super::segment_rows::Rows;
use super::set::{Features, Segment, Spare, Visit};
use super::workspace::{Derivatives, Filling, Measures, TILE_ROWS, Workspace, Writer, scale_rows};
use super::{Importances, NodeSums, RowSample, Store, TRAINING, add_each};
use crate::data::PanelCodes;
use crate::error::Result;
use crate::kernels::cell::{Cell, Packed, Pair};
use crate::kernels::vectorised;
use crate::loss::{Gathered, LeafRule, Residuals};
use crate::runtime::lock;
use crate::runtime::random::Key;
use crate::tree::NodeId;
use crate::tree::fixed_point::Scale;
use crate::tree::histogram::{BinnedRows, Histogram, Layout, Request, Route};

/// The methods are called in the order given here, with those of [`BinnedRows`] before `leaf_sums`.
pub struct TreeRows<'a> {
    store: &'a Store<'a>,
    output: usize,
    /// For each training segment, the parts that it keeps.
    pub(super) kept: Vec<Mutex<Workspace>>,
    sample: RowSample,
    /// The importance from which a row is drawn for certain, once rows are sampled by gradient.
    threshold: Option<f64>,
    /// Whether the tree is grown on a copy of its sample.
    is_copied: bool,
    scale: Scale,
    /// See [`HistogramInput::roots`].
    roots: Vec<Vec<Packed>>,
    routes: Vec<Route>,
    /// How many of the routes came in the latest batch.
    n_latest: usize,
    /// By node, its rows in the sample, if they have been counted.
    sizes: Vec<usize>,
}

/// A segment that has the tree's sample and derivatives.
struct Ready<'a> {
    segment: &'a Segment,
    /// The segment's own, or else those of the copy of its sample.
    rows: Rows<'a>,
    floats: &'a [Floats],
    copied_codes: Option<&'a PanelCodes>,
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

impl<'a> TreeRows<'a> {
    pub(super) fn new(
        store: &'a Store<'a>,
        output: usize,
        mut kept: Vec<Mutex<Workspace>>,
    ) -> Self {
        kept.resize_with(store.training().segments.len(), Mutex::default);
        let sample = RowSample { share: 1.0, key: Key::new(0), by_gradient: false };
        Self {
            store,
            output,
            kept,
            sample,
            threshold: None,
            is_copied: false,
            scale: Scale::default(),
            roots: Vec::new(),
            routes: Vec::new(),
            n_latest: 0,
            sizes: Vec::new(),
        }
    }

    pub fn store(&self) -> &'a Store<'a> {
        self.store
    }

    /// Draws the sample, and computes and rounds its weighted gradients and Hessians. Returns
    /// `None` if they are not all finite.
    pub fn differentiate(&mut self, sample: RowSample) -> Result<Option<(Scale, Measures)>> {
        let (store, stage) = (self.store, usize::from(self.threshold.is_some()));
        (self.sample, self.scale) = (sample, lock(&store.scales)[self.output][stage]);
        self.is_copied = self.copy_sample()?;
        loop {
            let of_segment = |visit: Visit<'_>| {
                self.open(visit, |Ready { rows, floats, derivatives, groups, .. }| {
                    let filling =
                        Filling { negligible: Some(store.negligible), ..self.filling(&rows) };
                    self.with_writer(floats, &rows, |write| {
                        derivatives.fill(&rows, Some(groups), filling, write)
                    })
                })
            };
            let measures = store.reduce(TRAINING, &of_segment, &Add::add)?;
            if !measures.sizes.iter().all(|sizes| sizes.peak.is_finite()) {
                return Ok(None);
            }
            let revised = self.scale.revised(measures.sizes);
            if std::mem::replace(&mut self.scale, revised) == revised {
                lock(&store.scales)[self.output][stage] = revised;
                self.sizes = vec![measures.n_sampled];
                return Ok(Some((revised, measures)));
            }
        }
    }

    /// Copies the sample's rows, if they are in memory and few enough, and returns whether it did.
    fn copy_sample(&self) -> Result<bool> {
        let (store, RowSample { share, key, by_gradient }) = (self.store, self.sample);
        let panels = &store.catalog.panels;
        // The outputs of one tree would each need a copy.
        let may_copy =
            store.tree_width == 1 && !store.reads_values && by_gradient == self.threshold.is_some();
        let table = store
            .training()
            .whole_table()
            .filter(|_| may_copy && Drawn::is_worthwhile(share, panels));
        let Some((segment, all)) = table else { return Ok(false) };
        let (drawn, mut no_spare) = (&mut lock(&self.kept[0]).drawn, None);
        let codes = (panels, segment.panel_codes(panels, &all, &mut no_spare, store.monitor)?);
        let floats = (
            &segment.floats[..],
            &[self.output, store.prepared_slot(), store.importance_slot(self.output)][..],
        );
        match self.threshold {
            None => drawn.draw(&all, move |row| key.uniform(row as u64) < share, floats, codes)?,
            Some(threshold) => {
                let importances = &*segment.floats[store.importance_slot(self.output)].read()?;
                drawn.draw(
                    &all,
                    move |row| key.uniform(row as u64) < importances[row] / threshold,
                    floats,
                    codes,
                )?;
            }
        }
        Ok(!drawn.numbers.is_empty())
    }

    /// Finds each row's importance to all the outputs of one tree, and counts the rows by it. It is
    /// the norm of its gradients and Hessians, each as a share of its total in `totals`.
    pub fn importances(outputs: &[Self], totals: &[[f64; 2]]) -> Result<Importances> {
        let store = outputs[0].store;
        let of_segment = |Visit { segment, rows, .. }: Visit<'_>| {
            segment.floats[store.importance_slot(outputs[0].output)].change(|squares| {
                squares.fill(0.0);
                for (output, &totals) in outputs.iter().zip(totals) {
                    output.with_writer(&segment.floats, &rows, |write| {
                        add_squares(write, totals, squares)
                    })?;
                }
                let of_block = |mut counts: Importances, squares: &mut [f64]| {
                    vectorised!(for square in squares.iter_mut() {
                        *square = square.sqrt();
                    });
                    counts.count(squares);
                    counts
                };
                let counts =
                    squares.par_chunks_mut(rows.block_rows).fold(Importances::default, of_block);
                Ok(counts.reduce(Importances::default, Add::add))
            })?
        };
        store.reduce(TRAINING, &of_segment, &Add::add)
    }

    /// When it is next differentiated, each row is kept with chance importance / `threshold`, and
    /// its gradient and Hessian are divided by that chance.
    pub fn thin(&mut self, threshold: f64) {
        self.threshold = Some(threshold);
    }

    /// Builds the root's histograms of a few trees together, where their rows allow it.
    pub(super) fn share_roots<'t>(trees: impl Iterator<Item = &'t mut Self>) -> Result<()>
    where
        'a: 't,
    {
        let mut trees = Vec::from_iter(trees.filter(|rows| rows.scale.packs && !rows.is_copied));
        let [first, _, ..] = &trees[..] else { return Ok(()) };
        let store = first.store;
        let Some((segment, rows)) = store.training().whole_table() else { return Ok(()) };
        let (panels, mut no_spare) = (&store.catalog.panels, None);
        let codes = segment.panel_codes(panels, &rows, &mut no_spare, store.monitor)?;
        let kept = Vec::from_iter(trees.iter().map(|rows| lock(&rows.kept[0])));
        let cells = std::array::from_fn(|tree| kept[tree % kept.len()].derivatives.cells().packed);
        let of_panel = |(at, panel)| histograms::roots_of(panel, codes.of(at), &rows, cells);
        let roots: Vec<_> = panels.dense.par_iter().enumerate().map(of_panel).collect();
        drop(kept);
        for (tree, rows) in trees.iter_mut().enumerate() {
            rows.roots = roots
                .iter()
                .map(|all| all.iter().map(|cells| cells.of_tree(tree)).collect())
                .collect();
        }
        Ok(())
    }

    /// Applies all of a tree's splits to outputs that took no part in its search. In memory, those
    /// whose sample is the first's copy its groups.
    pub fn split_together(outputs: &mut [&mut Self], routes: &[Route]) -> Result<()> {
        outputs.iter_mut().for_each(|rows| rows.routes.extend_from_slice(routes));
        let [first, others @ ..] = outputs else { return Ok(()) };
        let lead = |ready: Ready<'_>| {
            let others = others.iter_mut().filter_map(|rows| rows.kept[0].get_mut().ok());
            ready.groups.lead(routes, &ready.rows, others.map(|kept| &mut kept.groups));
        };
        first.with_whole_table(lead).map(drop)
    }

    /// Every row's 51-bit gradient and Hessian. The table must be in memory.
    pub fn cells(&self) -> Vec<Pair> {
        let kept = lock(&self.kept[0]);
        let cells = kept.derivatives.cells();
        let rows = (cells.gradients, cells.hessians).into_par_iter().with_min_len(1 << 14);
        let cells: Vec<_> = rows.map(|(&gradient, &hessian)| Pair { gradient, hessian }).collect();
        if !self.is_copied {
            return cells;
        }
        let mut all = vec![Pair::default(); self.store.training().segments[0].n_rows()];
        kept.drawn.numbers.iter().zip(cells).for_each(|(&row, cell)| all[row as usize] = cell);
        all
    }

    /// Each leaf's 51-bit sums of gradients and Hessians.
    pub fn leaf_sums(&self, leaves: &[NodeId]) -> Result<Vec<NodeSums>> {
        let of_segment = |Ready { rows, derivatives, groups, .. }: Ready<'_>| {
            Ok(groups.leaf_sums(&self.routes, &rows, derivatives.cells(), leaves))
        };
        self.reduce(&of_segment, &add_each)
    }

    /// Each leaf's best output, for a loss that Newton's step does not suit.
    pub fn line_search(&self, leaves: &[NodeId]) -> Result<Option<Vec<f64>>> {
        let (store, output) = (self.store, self.output);
        if store.properties.leaf_rule == LeafRule::Newton {
            return Ok(None);
        }
        let unit = self.scale.units::<Pair>().hessian;
        let (mut tips_of, mut nodes) = (vec![Vec::new(); leaves.len()], Vec::new());
        for (tip, leaf) in tips(&self.routes, leaves.iter().copied()) {
            tips_of[leaf].push(tip);
            nodes.push(tip);
        }
        let gather = |Ready { floats, rows, derivatives, groups, .. }: Ready<'_>| {
            let (scores, hessians) = (floats[output].read()?, derivatives.cells().hessians);
            let scores = &*scores;
            groups.list(&self.routes, &rows, &nodes);
            let of_leaf = |tips: &Vec<NodeId>| {
                let size = |&tip: &NodeId| histograms::count_rows(&groups.blocks, tip);
                let mut residuals = Vec::with_capacity(tips.iter().map(size).sum());
                let own = tips.iter().flat_map(|&tip| histograms::rows_of(&groups.blocks, tip));
                // The Hessian is the row's weight in this tree, with any that sampling gave it.
                own.for_each(|row| {
                    residuals.push((
                        rows.residual(output, row, scores[row]),
                        hessians[row] as f64 * unit,
                    ))
                });
                residuals
            };
            Ok(tips_of.par_iter().map(of_leaf).collect::<Vec<_>>())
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
    /// evaluation sets.
    pub fn add_tree(&mut self, leaves: &[(NodeId, f64)]) -> Result<()> {
        let (store, routes, features) = (self.store, &self.routes, features_of(&self.routes));
        for (set, of_set) in store.sets.iter().enumerate() {
            let is_grouped =
                |segment: &Segment| set == TRAINING && segment.keeps.partition && !self.is_copied;
            let features = |index: usize| {
                let is_placed = is_grouped(&of_set.segments[index])
                    && !lock(&self.kept[index]).groups.has_rest();
                if is_placed { &of_set.no_features } else { &features }.clone()
            };
            store.pass(set, &features, &|| (), &|(), Visit { index, segment, rows, .. }| {
                segment.floats[self.output].change(|scores| match is_grouped(segment) {
                    true => lock(&self.kept[index]).groups.add_tree(routes, &rows, leaves, scores),
                    false => Groups::of_all(&rows).add_tree(routes, &rows, leaves, scores),
                })
            })?;
        }
        Ok(())
    }

    fn filling<'r>(&self, rows: &Rows<'r>) -> Filling<'r> {
        let may_drop = rows.weights.is_some() || self.sample.share < 1.0 && !self.is_copied;
        // A segment of shards, or one of several trees, mostly stays with one thread.
        let takes_all_threads = self.is_in_memory()
            && !(self.store.is_side_by_side
                && self.store.properties.n_outputs > self.store.tree_width);
        let is_shared = takes_all_threads && rows.n_blocks().min(rayon::current_num_threads()) > 1;
        Filling {
            scale: self.scale,
            repeats: self.store.repeats(rows),
            negligible: None,
            may_drop,
            is_shared,
        }
    }

    /// Gives `task` the function that writes the sample's gradients and Hessians, before rounding.
    fn with_writer<T>(
        &self,
        floats: &[Floats],
        rows: &Rows<'_>,
        task: impl FnOnce(&Writer<'_>) -> T,
    ) -> Result<T> {
        let (store, RowSample { share, key, by_gradient }) = (self.store, self.sample);
        let (is_copied, is_uniform) = (self.is_copied, share < 1.0 && !by_gradient);
        let importances = self.threshold.map(|_| floats[store.importance_slot(self.output)].read());
        let importances = importances.transpose()?;
        let (thinning, first_row) = (importances.as_deref().zip(self.threshold), rows.first_row);
        let draw = move |row: usize| key.uniform(first_row + row as u64);
        store.with_differentiator(self.output, floats, rows, |differentiate| {
            task(&|tile: Range<usize>, gradients, hessians| {
                differentiate(tile.clone(), gradients, hessians);
                if is_uniform && !is_copied {
                    scale_rows(
                        gradients,
                        hessians,
                        tile.clone().map(move |row| f64::from(draw(row) < share)),
                    );
                }
                if let Some((importances, threshold)) = thinning {
                    let factor = move |(row, importance): (usize, &f64)| {
                        let chance = (importance / threshold).min(1.0);
                        if is_copied | (draw(row) < chance) { 1.0 / chance } else { 0.0 }
                    };
                    scale_rows(
                        gradients,
                        hessians,
                        tile.clone().zip(&importances[tile]).map(factor),
                    );
                }
            })
        })
    }

    /// Gives `task` the segment's own derivatives and groups where it keeps them, and otherwise the
    /// spare ones.
    fn open<T>(&self, visit: Visit<'_>, task: impl FnOnce(Ready<'_>) -> T) -> T {
        let Visit { index, segment, rows, spare: Spare { workspace, panel_codes: spare_codes } } =
            visit;
        let Workspace { derivatives, groups, drawn } = &mut *lock(&self.kept[index]);
        let derivatives =
            if segment.keeps.derivatives { derivatives } else { &mut workspace.derivatives };
        let groups = if segment.keeps.partition { groups } else { &mut workspace.groups };
        if self.is_copied && !self.routes.is_empty() {
            drawn.copy_columns(&rows, &features_of(groups.pending(&self.routes)));
        }
        let (rows, floats, copied_codes) = match self.is_copied {
            true => (drawn.rows(), &drawn.floats, drawn.panel_codes.as_ref()),
            false => (rows, &segment.floats, None),
        };
        task(Ready { segment, rows, floats, copied_codes, derivatives, groups, spare_codes })
    }

    /// Draws and differentiates again, unless the segment has kept the results.
    fn visit<T>(&self, visit: Visit<'_>, task: impl FnOnce(Ready<'_>) -> T) -> Result<T> {
        self.open(visit, |ready| {
            let (keeps, rows) = (ready.segment.keeps, &ready.rows);
            if !(keeps.partition && keeps.derivatives) {
                let afresh = (!keeps.partition).then_some(&mut *ready.groups);
                self.with_writer(ready.floats, rows, |write| {
                    ready.derivatives.fill(rows, afresh, self.filling(rows), write)
                })?;
            }
            Ok(task(ready))
        })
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

    fn source<'r>(&'r self, ready: Ready<'r>, nodes: &[NodeId]) -> Result<HistogramInput<'r>> {
        let Store { catalog, monitor, .. } = self.store;
        let codes = match ready.copied_codes {
            Some(codes) => codes,
            None => ready.segment.panel_codes(
                &catalog.panels,
                &ready.rows,
                ready.spare_codes,
                monitor,
            )?,
        };
        ready.groups.list(&self.routes, &ready.rows, nodes);
        Ok(HistogramInput {
            codes,
            cells: ready.derivatives.cells(),
            blocks: &ready.groups.blocks,
            roots: &self.roots,
            monitor,
        })
    }
}

/// Adds the squares of each row's gradient and Hessian, as shares of their totals.
fn add_squares(write: &Writer<'_>, totals: [f64; 2], squares: &mut [f64]) {
    let tiles = squares.par_chunks_mut(TILE_ROWS).enumerate();
    tiles.for_each_init(
        || [[0.0; TILE_ROWS]; 2],
        |[gradients, hessians], (index, squares)| {
            let (first, len) = (index * TILE_ROWS, squares.len());
            write(first..first + len, &mut gradients[..len], &mut hessians[..len]);
            for (values, total) in
                [gradients, hessians].into_iter().zip(totals).filter(|&(_, total)| total > 0.0)
            {
                vectorised!(for (sum, value) in squares.iter_mut().zip(&*values) {
                    *sum += (value / total) * (value / total);
                });
            }
        },
    );
}

impl BinnedRows for TreeRows<'_> {
    /// The rows move in the next pass, so a level of the tree takes only one.
    fn split(&mut self, routes: Vec<Route>) {
        self.n_latest = routes.len();
        self.routes.extend(routes);
    }

    fn is_in_memory(&self) -> bool {
        self.store.training().whole_table().is_some()
    }

    fn count_rows(&mut self) -> Result<()> {
        let count =
            |ready: Ready<'_>| Ok(ready.groups.count(&self.routes, &ready.rows, self.n_latest));
        let rights = self.reduce(&count, &add_each)?;
        self.sizes.resize(2 * self.routes.len() + 1, 0);
        for (route, right) in self.routes[self.routes.len() - self.n_latest..].iter().zip(rights) {
            (self.sizes[route.left], self.sizes[route.left + 1]) =
                (self.sizes[route.node] - right, right);
        }
        Ok(())
    }

    fn n_rows(&self, node: NodeId) -> usize {
        self.sizes[node]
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
        let mut nodes = Vec::from_iter(requests.iter().map(|request| request.node));
        nodes.dedup();
        if self.is_in_memory() {
            let build =
                |ready: Ready<'_>| self.source(ready, &nodes)?.build_all(layout, requests, finish);
            return self.with_whole_table(build)?.expect("the rows are in memory");
        }
        let wanted: Vec<_> = requests.iter().map(|r| (r.node, &layout.parts[r.part])).collect();
        let start = || wanted.iter().map(|(_, part)| part.zeroed::<C>()).collect::<Vec<_>>();
        let lanes = self.pass(true, &start, &|sums, ready| {
            self.source(ready, &nodes)?.add_all(&wanted, sums)
        })?;
        let sums = histograms::total(&wanted, lanes, self.store.peers)?;
        let finish =
            |(request, sums): (Request<T>, _)| finish(request.context, Histogram::Dense(sums));
        Ok((requests, sums).into_par_iter().map(finish).collect())
    }
}
