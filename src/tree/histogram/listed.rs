//! The histogram of a sparse panel: only the cells that have rows, so that its size follows the
//! node's stored entries. A feature's default code has no cell, and holds the rest of the node.

use std::ops::Range;

use crate::data::{CELL_GROUP, SparseFeature, SparsePanel};
use crate::kernels::cell::Cell;

#[derive(Default)]
pub struct Listed<C> {
    /// In increasing order.
    ids: Vec<u32>,
    cells: Vec<C>,
}

impl<C: Cell> Listed<C> {
    pub fn from_dense(dense: &[C]) -> Self {
        let count = dense.iter().filter(|&&cell| cell != C::default()).count();
        let (mut ids, mut cells, mut kept) = (vec![0; count + 1], vec![C::default(); count + 1], 0);
        for (id, &cell) in (0..).zip(dense) {
            (ids[kept], cells[kept]) = (id, cell);
            kept += usize::from(cell != C::default());
        }
        ids.truncate(count);
        cells.truncate(count);
        Self { ids, cells }
    }

    /// Sums (id, cell) pairs that come in order of id.
    pub fn from_sorted(entries: impl Iterator<Item = (u32, C)>) -> Self {
        let mut listed = Self::default();
        for (id, cell) in entries {
            match listed.cells.last_mut() {
                Some(sum) if listed.ids.last() == Some(&id) => *sum += cell,
                _ => {
                    listed.ids.push(id);
                    listed.cells.push(cell);
                }
            }
        }
        listed
    }

    /// Takes away a child's histogram, whose cells are all among these.
    pub fn subtract(&mut self, child: &Self) {
        let (mut next, mut kept) = (0, 0);
        for index in 0..self.ids.len() {
            let (id, mut cell) = (self.ids[index], self.cells[index]);
            let is_shared = child.ids.get(next) == Some(&id);
            cell -= child.cells.get(next).copied().filter(|_| is_shared).unwrap_or_default();
            next += usize::from(is_shared);
            (self.ids[kept], self.cells[kept]) = (id, cell);
            kept += usize::from(cell != C::default());
        }
        self.ids.truncate(kept);
        self.cells.truncate(kept);
        if kept < self.ids.capacity() / 2 {
            self.ids.shrink_to_fit();
            self.cells.shrink_to_fit();
        }
    }

    /// The next feature with any cell from position `*next` on, which then moves past it.
    #[inline(always)]
    pub fn next_feature(
        &self,
        panel: &SparsePanel,
        next: &mut usize,
    ) -> Option<ListedFeature<'_, C>> {
        let owner = panel.owners[*self.ids.get(*next)? as usize] as usize;
        let (start, end) =
            (*next, panel.features.get(owner + 1).map_or(u32::MAX, |later| later.first_cell));
        while self.ids.get(*next).is_some_and(|&id| id < end) {
            *next += 1;
        }
        Some(self.stored(panel.features[owner], start..*next))
    }

    /// The cells of the feature at `position` in its panel.
    pub fn feature(&self, panel: &SparsePanel, position: usize) -> ListedFeature<'_, C> {
        let start = |position: usize| match panel.features.get(position) {
            Some(member) => self.ids.partition_point(|&id| id < member.first_cell),
            None => self.ids.len(),
        };
        self.stored(panel.features[position], start(position)..start(position + 1))
    }

    #[inline(always)]
    fn stored(&self, member: SparseFeature, span: Range<usize>) -> ListedFeature<'_, C> {
        ListedFeature { member, ids: &self.ids[span.clone()], cells: &self.cells[span] }
    }
}

/// One feature's cells in a [`Listed`] histogram.
pub struct ListedFeature<'a, C> {
    pub member: SparseFeature,
    ids: &'a [u32],
    cells: &'a [C],
}

impl<C: Cell> ListedFeature<'_, C> {
    #[inline(always)]
    pub fn sum(&self) -> C {
        let mut sum = C::default();
        for &cell in self.cells {
            sum += cell;
        }
        sum
    }

    /// Writes running sums over the bins that have rows, padded as a dense histogram is, and those
    /// bins. `rest` is the default code's cell.
    #[inline(always)]
    pub fn accumulate_present(
        &self,
        rest: C,
        n_bins: usize,
        running: &mut Vec<C>,
        bins: &mut Vec<u16>,
    ) {
        running.clear();
        bins.clear();
        let (mut sum, default) = (C::default(), self.member.default);
        let mut push = |bin: u16, cell: C| {
            if usize::from(bin) < n_bins && cell != C::default() {
                sum += cell;
                running.push(sum);
                bins.push(bin);
            }
        };
        let mut rest = Some(rest);
        for (&id, &cell) in self.ids.iter().zip(self.cells) {
            let bin = (id - self.member.first_cell) as u16;
            if let Some(rest) = rest.take_if(|_| bin > default) {
                push(default, rest);
            }
            push(bin, cell);
        }
        push(default, rest.unwrap_or_default());
        running.resize(bins.len().max(1).next_multiple_of(CELL_GROUP), sum);
    }

    /// Writes the running sums that a dense histogram would hold.
    pub fn accumulate_all(&self, total: C, n_bins: usize, running: &mut Vec<C>) {
        running.clear();
        running.resize((n_bins + 1).next_multiple_of(CELL_GROUP), C::default());
        for (&id, &cell) in self.ids.iter().zip(self.cells) {
            running[(id - self.member.first_cell) as usize] = cell;
        }
        running[usize::from(self.member.default)] = total - self.sum();
        super::threshold::accumulate(running, n_bins);
    }
}
