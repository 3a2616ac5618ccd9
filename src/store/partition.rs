//! A block's rows, listed by node. A row is named by its 16-bit offset in the block.

use std::cell::RefCell;
use std::ops::Range;

use super::segment_rows::Rows;
use crate::data::{Codes, Table};
use crate::kernels::partition::{SCRATCH_SLACK, partition};
use crate::kernels::prefetch_all;
use crate::kernels::routing::WORD;
use crate::tree::histogram::{Route, RouteTest};
use crate::tree::{NodeId, Split};

const MIN_BLOCK_ROWS: usize = 1 << 12;
pub const MAX_BLOCK_ROWS: usize = 1 << 14;

/// Rows in a block: few enough to give every thread several blocks. No result depends on it.
pub fn block_rows(n_rows: usize) -> usize {
    let n_blocks = 4 * rayon::current_num_threads();
    n_rows.div_ceil(n_blocks).next_multiple_of(64).clamp(MIN_BLOCK_ROWS, MAX_BLOCK_ROWS)
}

struct Scratch {
    right: Vec<u16>,
    /// By offset: whether a row goes the other way from a sparse column's default. False when idle.
    differs: Vec<bool>,
    /// By offset: one feature's raw values.
    values: Vec<f64>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::new(Scratch { right: vec![0; MAX_BLOCK_ROWS + SCRATCH_SLACK], differs: vec![false; MAX_BLOCK_ROWS], values: Vec::new() });
}

impl Scratch {
    /// Moves the offsets of the rows that go left to the front, and returns how many they are.
    fn divide(
        &mut self,
        offsets: &mut [u16],
        first_row: usize,
        codes: &Codes,
        goes_left: impl Fn(u16) -> bool + Copy,
    ) -> usize {
        match codes {
            Codes::Byte(codes) => {
                let codes = &codes[first_row..];
                partition(
                    offsets,
                    move |at| goes_left(codes[usize::from(at)].into()),
                    &mut self.right,
                )
            }
            Codes::Wide(codes) => {
                let codes = &codes[first_row..];
                partition(offsets, move |at| goes_left(codes[usize::from(at)]), &mut self.right)
            }
            Codes::Sparse(column) => {
                let [first, last] = [offsets[0], offsets[offsets.len() - 1]].map(usize::from);
                let stored = column.between(first_row + first..first_row + last + 1);
                let by_default = goes_left(column.default);
                for (row, code) in stored.clone() {
                    self.differs[row - first_row] = goes_left(code) != by_default;
                }
                let differs = &self.differs[..];
                let n_left = partition(
                    offsets,
                    move |at| differs[usize::from(at)] != by_default,
                    &mut self.right,
                );
                stored.for_each(|(row, _)| self.differs[row - first_row] = false);
                n_left
            }
        }
    }

    /// The same, by raw values.
    fn divide_values(
        &mut self,
        offsets: &mut [u16],
        first_row: usize,
        table: &Table,
        split: &Split,
    ) -> usize {
        /// Reading one value alone costs as much as reading this many in a run.
        const RUN: usize = 8;
        let (start, end) = (usize::from(offsets[0]), usize::from(offsets[offsets.len() - 1]) + 1);
        self.values.resize(MAX_BLOCK_ROWS, 0.0);
        let mut read = |run: Range<usize>| {
            table.read(split.feature as usize, first_row + run.start, &mut self.values[run])
        };
        if end - start <= RUN * offsets.len() {
            read(start..end);
        } else {
            offsets.iter().for_each(|&at| read(at.into()..usize::from(at) + 1));
        }
        let values = &self.values[..];
        partition(offsets, move |at| split.goes_left(values[usize::from(at)]), &mut self.right)
    }
}

/// Some of one block's rows, grouped by node.
#[derive(Clone, Default)]
pub struct RowPartition {
    first_row: usize,
    /// From `first_row`. They increase within a leaf.
    offsets: Vec<u16>,
    /// For each node, its part of `offsets`.
    spans: Vec<[u16; 2]>,
}

impl RowPartition {
    /// Makes room for nodes of these sizes, and no others. Returns where each begins, and the
    /// offsets to fill in, with room for [`WORD`] more.
    pub fn arrange(&mut self, first_row: usize, sizes: &[(NodeId, u16)]) -> (Vec<u16>, &mut [u16]) {
        self.first_row = first_row;
        self.spans.clear();
        self.spans.resize(sizes.iter().fold(0, |len, &(node, _)| len.max(node + 1)), [0, 0]);
        let (mut starts, mut end) = (Vec::with_capacity(sizes.len()), 0);
        for &(node, size) in sizes {
            self.spans[node] = [end, end + size];
            starts.push(end);
            end += size;
        }
        self.offsets.resize(self.offsets.len().max(usize::from(end) + WORD), 0);
        (starts, &mut self.offsets)
    }

    #[inline]
    pub fn first_row(&self) -> usize {
        self.first_row
    }

    #[inline]
    pub fn of(&self, node: NodeId) -> &[u16] {
        let [start, end] = self.spans[node];
        &self.offsets[start.into()..end.into()]
    }

    pub fn split(&mut self, routes: &[Route], set: &Rows<'_>) {
        let n_nodes =
            routes.iter().fold(self.spans.len(), |n_nodes, route| n_nodes.max(route.left + 2));
        self.spans.resize(n_nodes, [0, 0]);
        SCRATCH.with_borrow_mut(|scratch| {
            for route in routes {
                let [start, end] = self.spans[route.node];
                if start == end {
                    continue;
                }
                let rows = &mut self.offsets[start.into()..end.into()];
                let (first_row, codes) = (self.first_row, &set.columns[route.feature].codes);
                let n_left = match &route.test {
                    RouteTest::Range(right) => {
                        let (start, len) = (right.start as u32, right.len() as u32);
                        scratch.divide(rows, first_row, codes, move |code| {
                            u32::from(code).wrapping_sub(start) >= len
                        })
                    }
                    RouteTest::Subset(goes_left) => {
                        let goes_left = &goes_left[..];
                        scratch.divide(rows, first_row, codes, move |code| {
                            goes_left[usize::from(code)]
                        })
                    }
                    RouteTest::Values(split) => {
                        let table = set.table.expect("the exact search has a table");
                        scratch.divide_values(rows, first_row, table, split)
                    }
                };
                let middle = start + n_left as u16;
                self.spans[route.left] = [start, middle];
                self.spans[route.left + 1] = [middle, end];
            }
        });
    }

    /// Adds each leaf's value to its rows' scores. `scores` is this block's.
    pub fn add_leaves(&self, leaves: &[(NodeId, f64)], scores: &mut [f64]) {
        prefetch_all(scores);
        for &(leaf, value) in leaves {
            self.of(leaf).iter().for_each(|&offset| scores[usize::from(offset)] += value);
        }
    }
}
