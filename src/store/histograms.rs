//! Shares a batch of histograms among threads: by node and panel, and by rows when those are few.

use rayon::prelude::*;

use super::groups::Block;
use super::segment_rows::Rows;
use crate::data::{Entry, Panel, PanelCodes};
use crate::error::Result;
use crate::kernels::cell::{Cell, Packed, RowCells};
use crate::kernels::root_histogram::{self, TREES};
use crate::kernels::{histogram, sparse_histogram};
use crate::runtime::{Monitor, Peers};
use crate::tree::histogram::{Cells, Histogram, Layout, Listed, Part, Request};
use crate::tree::{NodeId, ROOT};

/// Work is counted in updates of one cell. Less than this is done sooner than a thread wakes.
const MIN_TASK_WORK: usize = 1 << 16;
/// Beyond this a task is divided even on one thread, so that Ctrl-C is seen.
const MAX_TASK_WORK: usize = 1 << 26;
/// The work of clearing, subtracting and scanning one cell.
const CELL_WORK: usize = 3;
/// The work of one stored entry of a sparse panel.
const SPARSE_WORK: usize = 3;
const TASKS_PER_THREAD: usize = 4;

pub struct HistogramInput<'a> {
    pub codes: &'a PanelCodes,
    pub cells: RowCells<'a>,
    pub blocks: &'a [Block],
    /// For each dense panel, the root's cells if they were built together with other trees'.
    pub roots: &'a [Vec<Packed>],
    pub monitor: &'a Monitor,
}

pub fn rows_of(blocks: &[Block], node: NodeId) -> impl Iterator<Item = usize> {
    blocks.iter().flat_map(move |Block { lists, .. }| {
        lists.of(node).iter().map(|&offset| lists.first_row() + usize::from(offset))
    })
}

pub fn count_rows(blocks: &[Block], node: NodeId) -> usize {
    blocks.iter().map(|block| block.lists.of(node).len()).sum()
}

impl HistogramInput<'_> {
    fn row_work(&self, blocks: &[Block], node: NodeId, part: &Part<'_>) -> usize {
        let updates = match part.as_sparse() {
            Some(panel) => SPARSE_WORK * panel.n_entries / self.cells.packed.len(),
            None => part.n_fields,
        };
        // Gathering a row costs about as much as four updates.
        count_rows(blocks, node) * (updates + 4)
    }

    pub fn build_all<'a, C: Cell, T: Send, U: Send>(
        &self,
        layout: &'a Layout<'_>,
        requests: Vec<Request<T>>,
        finish: impl Fn(T, Histogram<'a, C>) -> U + Sync,
    ) -> Result<Vec<U>> {
        let work = |request: &Request<T>| {
            let part = &layout.parts[request.part];
            self.row_work(self.blocks, request.node, part) + CELL_WORK * part.n_cells()
        };
        let total: usize = requests.iter().map(work).sum();
        let threads = rayon::current_num_threads();
        let tasks = if threads == 1 { 1 } else { threads * TASKS_PER_THREAD };
        let grain = (total / tasks).clamp(MIN_TASK_WORK, MAX_TASK_WORK);
        let run = |request: Request<T>| {
            let (node, part) = (request.node, &layout.parts[request.part]);
            let histogram = match part.as_sparse() {
                None => Histogram::Dense(self.build(self.blocks, node, part, grain)?),
                Some(_) if 4 * self.row_work(self.blocks, node, part) < part.n_cells() => {
                    Histogram::Listed(self.list(node, part))
                }
                Some(_) => Histogram::Listed(Listed::from_dense(
                    &self.build(self.blocks, node, part, grain)?[..part.n_cells()],
                )),
            };
            Ok(finish(request.context, histogram))
        };
        if total < 2 * MIN_TASK_WORK {
            requests.into_iter().map(run).collect()
        } else {
            requests.into_par_iter().with_max_len(1).map(run).collect()
        }
    }

    /// Adds these rows to the sums of each node and dense part.
    pub fn add_all<C: Cell>(
        &self,
        wanted: &[(NodeId, &Part<'_>)],
        sums: &mut [Cells<'_, C>],
    ) -> Result<()> {
        (wanted, sums).into_par_iter().try_for_each(|(&(node, part), sums)| {
            self.add(self.blocks, node, part, sums);
            self.monitor.check()
        })
    }

    fn add<C: Cell>(&self, blocks: &[Block], node: NodeId, part: &Part<'_>, sums: &mut [C]) {
        let lists = blocks.iter().map(|Block { lists, .. }| (lists.first_row(), lists.of(node)));
        if part.as_sparse().is_some() {
            let entries = self.codes.sparse[part.panel_index].entries();
            sparse_histogram::accumulate(entries, self.cells, lists, sums);
        } else {
            let codes = part.codes(self.codes.of(part.panel_index));
            part.through_joint_cells(sums, |sums| {
                histogram::accumulate(codes, self.cells, lists, sums)
            });
        }
    }

    /// Sorts a node's few entries, where clearing every cell of the panel would cost more.
    fn list<C: Cell>(&self, node: NodeId, part: &Part<'_>) -> Listed<C> {
        let stored = &self.codes.sparse[part.panel_index];
        let entries = rows_of(self.blocks, node)
            .flat_map(|row| stored.of(row).iter().map(move |&id| Entry::new(id, row)));
        let mut entries: Vec<Entry> = entries.collect();
        entries.sort_unstable();
        Listed::from_sorted(
            entries.into_iter().map(|entry| (entry.rank(), C::load(&self.cells, entry.row()))),
        )
    }

    fn build<'a, C: Cell>(
        &self,
        blocks: &[Block],
        node: NodeId,
        part: &'a Part<'_>,
        grain: usize,
    ) -> Result<Cells<'a, C>> {
        self.monitor.check()?;
        let shared =
            self.roots.get(part.panel_index).filter(|_| node == ROOT && part.is_whole_panel());
        if let Some(fields) =
            shared.filter(|own| !own.is_empty()).and_then(|own| C::from_packed(own))
        {
            let mut histogram = part.zeroed();
            part.through_joint_cells(&mut histogram, |cells| {
                cells[..fields.len()].copy_from_slice(fields)
            });
            return Ok(histogram);
        }
        // Halving costs one more histogram to clear and add.
        if blocks.len() > 1 && self.row_work(blocks, node, part) > grain.max(8 * part.n_cells()) {
            let (first, second) = blocks.split_at(blocks.len() / 2);
            let (sum, more) = rayon::join(
                || self.build(first, node, part, grain),
                || self.build::<C>(second, node, part, grain),
            );
            let mut sum = sum?;
            part.add(&mut sum, &more?);
            return Ok(sum);
        }
        let mut histogram = part.zeroed();
        self.add(blocks, node, part, &mut histogram);
        Ok(histogram)
    }
}

/// The root's cells of one panel for each of several trees, or none if its codes are not bytes.
pub fn roots_of(
    panel: &Panel,
    codes: &[u8],
    rows: &Rows<'_>,
    trees: [&[Packed]; TREES],
) -> Vec<root_histogram::Cells> {
    if panel.code_bytes > 1 {
        return Vec::new();
    }
    let zeroed = || vec![root_histogram::Cells::default(); panel.fields.len() * panel.stride];
    let sums = rows.blocks().with_min_len(2).fold(zeroed, |mut sums, block| {
        let (stride, trees) = (panel.row_stride(), trees.map(|own| &own[block.clone()]));
        root_histogram::accumulate(&codes[block.start * stride..], stride, trees, &mut sums);
        sums
    });
    let add = |mut sums: Vec<root_histogram::Cells>, more: Vec<_>| {
        sums.iter_mut().zip(more).for_each(|(sum, more)| sum.add(more));
        sums
    };
    sums.reduce_with(add).unwrap_or_default()
}

/// Adds up the sums of every lane of every peer.
pub fn total<'a, C: Cell>(
    wanted: &[(NodeId, &Part<'_>)],
    mut lanes: Vec<Vec<Cells<'a, C>>>,
    peers: Peers<'_>,
) -> Result<Vec<Cells<'a, C>>> {
    let mut totals = lanes.pop().expect("a pass has a lane");
    (wanted, &mut totals).into_par_iter().enumerate().for_each(|(at, ((_, part), total))| {
        lanes.iter().for_each(|lane| part.add(total, &lane[at]));
    });
    if peers.is_alone() {
        return Ok(totals);
    }
    let spans = || {
        wanted
            .iter()
            .enumerate()
            .flat_map(|(at, (_, part))| part.spans().map(move |span| (at, span)))
    };
    let mut words = Vec::new();
    spans().for_each(|(at, span)| words.extend_from_slice(bytemuck::cast_slice(&totals[at][span])));
    let words = peers.sum_words(words)?;
    let mut rest = words.as_slice();
    for (at, span) in spans() {
        let own: &mut [i64] = bytemuck::cast_slice_mut(&mut totals[at][span]);
        own.copy_from_slice(rest.split_off(..own.len()).expect("the sum has every word"));
    }
    Ok(totals)
}
