//! Which rows are in which node of a growing tree.

use std::ops::Range;

use crate::kernels::cell::Pair;
use crate::kernels::partition::{SCRATCH_SLACK, partition};
use crate::tree::NodeId;

pub struct NodeRows {
    /// Grouped by node, and increasing within a leaf.
    rows: Vec<u32>,
    scratch: Vec<u32>,
    spans: Vec<Range<usize>>,
}

impl NodeRows {
    /// Puts the rows whose cells have weight in the root.
    pub fn new(cells: &[Pair]) -> Self {
        let mut rows = vec![0; cells.len()];
        let mut count = 0;
        for (row, cell) in cells.iter().enumerate() {
            rows[count] = row as u32;
            count += usize::from(cell.hessian > 0);
        }
        rows.truncate(count);
        let spans = std::iter::once(0..count).collect();
        Self { rows, scratch: vec![0; count + SCRATCH_SLACK], spans }
    }

    /// Where a node's rows are among the root's.
    pub fn span(&self, node: NodeId) -> Range<usize> {
        self.spans[node].clone()
    }

    pub fn of(&self, node: NodeId) -> &[u32] {
        &self.rows[self.span(node)]
    }

    /// Adds the two children of `parent`, and returns the left one.
    #[inline(always)]
    pub fn split(&mut self, parent: NodeId, goes_left: impl Fn(u32) -> bool) -> NodeId {
        let Range { start, end } = self.span(parent);
        let middle = start + partition(&mut self.rows[start..end], goes_left, &mut self.scratch);
        self.spans.extend([start..middle, middle..end]);
        self.spans.len() - 2
    }
}
