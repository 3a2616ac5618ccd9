//! Which of a segment's rows are in which node.
//!
//! Rows are cut into blocks, which threads share and which need no merging. Each row has the slot
//! of its node, and the rows of a node are listed only when they are asked for. Once a tree makes
//! a split that slots cannot serve, all of its nodes are listed, and it divides those lists.

use std::cell::RefCell;
use std::ops::Range;

use rayon::prelude::*;

use super::partition::{MAX_BLOCK_ROWS, RowPartition};
use super::segment_rows::Rows;
use super::slots::Slots;
use super::{NodeSums, add_each};
use crate::kernels::cell::{Pair, RowCells};
use crate::kernels::prefetch_all;
use crate::kernels::routing::{GROUP, N_SLOTS, Slotted, WORD, count_equal, mark, sum_by_slot};
use crate::tree::histogram::Route;
use crate::tree::{NodeId, ROOT};

thread_local! {
    static PICKED: RefCell<Vec<u16>> = RefCell::new(vec![0; MAX_BLOCK_ROWS + WORD]);
}

#[derive(Clone, Default)]
pub struct Groups {
    pub blocks: Vec<Block>,
    slots: Slots,
    /// Whether the blocks have gone over to lists.
    is_listed: bool,
    /// How many of the tree's splits have been applied.
    n_routed: usize,
}

#[derive(Clone, Default)]
pub struct Block {
    rows: Range<usize>,
    /// A bit for each row that the tree is grown on.
    sample: Vec<u64>,
    /// For every row, in the sample or not.
    slots: Vec<u8>,
    /// By node: its rows in the sample, if they have been counted.
    sizes: Vec<Option<u16>>,
    pub lists: RowPartition,
}

/// The nodes that `routes` leave unsplit, each with the position among `leaves` of the one that it
/// is or that pruning has merged it into.
pub fn tips(routes: &[Route], leaves: impl Iterator<Item = NodeId>) -> Vec<(NodeId, usize)> {
    let mut leaf_of = vec![None; routes.iter().fold(1, |len, route| len.max(route.left + 2))];
    leaves.enumerate().for_each(|(at, leaf)| leaf_of[leaf] = Some(at));
    for route in routes {
        if let Some(at) = leaf_of[route.node].take() {
            leaf_of[route.left..][..2].fill(Some(at));
        }
    }
    leaf_of.into_iter().enumerate().filter_map(|(node, at)| Some((node, at?))).collect()
}

impl Groups {
    /// Begins a tree. Each block must then be restarted.
    pub fn restart(&mut self, rows: &Rows<'_>) -> &mut [Block] {
        let mut blocks = std::mem::take(&mut self.blocks);
        blocks.resize_with(rows.n_blocks(), Block::default);
        *self = Self { blocks, ..Self::default() };
        &mut self.blocks
    }

    /// With every row in the root.
    pub fn of_all(rows: &Rows<'_>) -> Self {
        let mut groups = Self::default();
        for (index, block) in groups.restart(rows).iter_mut().enumerate() {
            block.restart(rows.block(index), None);
        }
        groups
    }

    /// The tree's splits that have yet to be applied.
    pub fn pending<'r>(&self, routes: &'r [Route]) -> &'r [Route] {
        &routes[self.n_routed..]
    }

    /// Applies the pending splits to each block as it is visited, while it is in cache. A block
    /// comes with the nodes' slots, unless it goes by lists.
    fn following<'a>(
        &'a mut self,
        routes: &'a [Route],
        rows: &'a Rows<'_>,
    ) -> impl IndexedParallelIterator<Item = (&'a mut Block, Option<&'a Slots>)> {
        let (mut pending, was_listed) = (self.pending(routes), self.is_listed);
        let moves =
            if was_listed { Vec::new() } else { self.slots.plan(&mut pending, rows.columns) };
        (self.n_routed, self.is_listed) = (routes.len(), was_listed || !pending.is_empty());
        let (slots, is_listed) = (&self.slots, self.is_listed);
        self.blocks.par_iter_mut().map(move |block| {
            moves
                .iter()
                .for_each(|each| each.run(block.rows.start, block.rows.len(), &mut block.slots));
            if is_listed && !was_listed {
                block.list(slots, &slots.nodes);
            }
            block.lists.split(pending, rows);
            (block, (!is_listed).then_some(slots))
        })
    }

    /// Applies the splits, and gives the result to each of `others` that has the same sample.
    pub fn lead<'o>(
        &mut self,
        routes: &[Route],
        rows: &Rows<'_>,
        others: impl Iterator<Item = &'o mut Self>,
    ) {
        self.following(routes, rows).for_each(drop);
        for other in others {
            if self.blocks.iter().zip(&other.blocks).all(|(a, b)| a.sample == b.sample) {
                other.clone_from(self);
            }
        }
    }

    /// The rows in the right child of each of the last `n_latest` splits.
    pub fn count(&mut self, routes: &[Route], rows: &Rows<'_>, n_latest: usize) -> Vec<usize> {
        let latest = &routes[routes.len() - n_latest..];
        let add = |mut counts: Vec<usize>, (block, slots): (&mut Block, Option<&Slots>)| {
            for (count, route) in counts.iter_mut().zip(latest) {
                *count += match slots {
                    Some(slots) => block.count_children(slots, route),
                    None => block.lists.of(route.left + 1).len(),
                };
            }
            counts
        };
        self.following(routes, rows).fold(|| vec![0; n_latest], add).reduce(Vec::new, add_each)
    }

    /// Makes the blocks' lists hold the rows of these nodes, which are distinct and unsplit.
    pub fn list(&mut self, routes: &[Route], rows: &Rows<'_>, nodes: &[NodeId]) {
        if self.is_listed && self.pending(routes).is_empty() {
            return;
        }
        self.following(routes, rows).for_each(|(block, slots)| {
            slots.into_iter().for_each(|slots| block.list(slots, nodes));
        });
    }

    pub fn leaf_sums(
        &mut self,
        routes: &[Route],
        rows: &Rows<'_>,
        cells: RowCells<'_>,
        leaves: &[NodeId],
    ) -> Vec<NodeSums> {
        let tips = tips(routes, leaves.iter().copied());
        let add = |mut sums: Vec<NodeSums>, (block, slots): (&mut Block, Option<&Slots>)| {
            let [gradients, hessians] =
                [cells.gradients, cells.hessians].map(|all| &all[block.rows.clone()]);
            let cell = |at: usize| Pair { gradient: gradients[at], hessian: hessians[at] };
            if let Some(slots) = slots {
                let by_slot = block.sums_by_slot(slots.nodes.len(), [gradients, hessians]);
                for &(tip, leaf) in &tips {
                    let (own, rows) = by_slot[usize::from(slots.of(tip))];
                    sums[leaf] = sums[leaf] + NodeSums { sums: own, rows };
                }
                return sums;
            }
            prefetch_all(gradients);
            prefetch_all(hessians);
            for &(tip, leaf) in &tips {
                let offsets = block.lists.of(tip);
                sums[leaf].rows += offsets.len() as u64;
                sums[leaf].sums += offsets.iter().map(|&at| cell(at.into())).sum();
            }
            sums
        };
        let empty = || vec![NodeSums::default(); leaves.len()];
        self.following(routes, rows).fold(empty, add).reduce(empty, add_each)
    }

    /// Whether `add_tree` reads codes, because lists leave out the rows beyond the sample.
    pub fn has_rest(&self) -> bool {
        self.is_listed && self.blocks.iter().any(|block| !block.is_whole())
    }

    /// Adds each leaf's value to the scores of its rows, in the sample or not.
    pub fn add_tree(
        &mut self,
        routes: &[Route],
        rows: &Rows<'_>,
        leaves: &[(NodeId, f64)],
        scores: &mut [f64],
    ) {
        let tips = tips(routes, leaves.iter().map(|&(leaf, _)| leaf));
        let tips = Vec::from_iter(tips.into_iter().map(|(tip, leaf)| (tip, leaves[leaf].1)));
        let blocks = self.following(routes, rows).zip(scores.par_chunks_mut(rows.block_rows));
        blocks.for_each(|((block, slots), scores)| {
            if let Some(slots) = slots {
                let mut values = [0.0; N_SLOTS];
                tips.iter().for_each(|&(tip, value)| values[usize::from(slots.of(tip))] = value);
                for (score, &slot) in scores.iter_mut().zip(&block.slots) {
                    *score += values[usize::from(slot)];
                }
                return;
            }
            block.lists.add_leaves(&tips, scores);
            if !block.is_whole() {
                let mut rest = block.rest();
                rest.split(routes, rows);
                rest.add_leaves(&tips, scores);
            }
        });
    }
}

impl Block {
    /// Puts the rows in the root, and returns how many are in the sample. Given `hessians`, those
    /// are the rows that have one.
    pub fn restart(&mut self, rows: Range<usize>, hessians: Option<&[i64]>) -> usize {
        let size = match hessians {
            Some(hessians) => mark(0..hessians.len(), move |at| hessians[at] > 0, &mut self.sample),
            None => {
                self.sample.splice(.., words_of_all(rows.len()));
                rows.len()
            }
        };
        self.slots.clear();
        self.slots.resize(rows.len().next_multiple_of(GROUP), 0);
        self.sizes.clear();
        self.sizes.insert(ROOT, Some(size as u16));
        self.rows = rows;
        size
    }

    fn is_whole(&self) -> bool {
        self.sizes[ROOT] == Some(self.rows.len() as u16)
    }

    fn slotted(&self) -> Slotted<'_> {
        Slotted { slots: &self.slots, sample: &self.sample }
    }

    fn size(&mut self, slots: &Slots, node: NodeId) -> u16 {
        self.sizes.resize(self.sizes.len().max(node + 1), None);
        let size = self.sizes[node].unwrap_or_else(|| match self.is_whole() {
            true => count_equal(&self.slots[..self.rows.len()], slots.of(node)) as u16,
            false => self.slotted().count(slots.of(node)) as u16,
        });
        *self.sizes[node].insert(size)
    }

    /// Returns the size of the right child.
    fn count_children(&mut self, slots: &Slots, route: &Route) -> usize {
        let right = self.size(slots, route.left + 1);
        self.sizes[route.left] = self.sizes[route.node].map(|both| both - right);
        right.into()
    }

    fn list(&mut self, slots: &Slots, nodes: &[NodeId]) {
        let sizes = Vec::from_iter(nodes.iter().map(|&node| (node, self.size(slots, node))));
        let slotted = Slotted { slots: &self.slots, sample: &self.sample };
        let (starts, offsets) = self.lists.arrange(self.rows.start, &sizes);
        let wanted = Vec::from_iter(nodes.iter().map(|&node| slots.of(node)).zip(starts));
        let n_wanted = sizes.iter().map(|&(_, size)| usize::from(size)).sum();
        PICKED.with_borrow_mut(|picked| slotted.list(&wanted, n_wanted, offsets, picked));
    }

    /// The rows outside the sample, listed in the root.
    fn rest(&self) -> RowPartition {
        let bits = words_of_all(self.rows.len()).zip(&self.sample).map(|(all, own)| all & !own);
        let mut rest = Self::default();
        rest.restart(self.rows.clone(), None);
        (rest.sample, rest.sizes) = (bits.collect(), Vec::new());
        rest.list(&Slots::default(), &[ROOT]);
        rest.lists
    }

    fn sums_by_slot(&self, n_slots: usize, cells: [&[i64]; 2]) -> Vec<(Pair, u64)> {
        PICKED.with_borrow_mut(|picked| {
            let n_picked = (!self.is_whole()).then(|| self.slotted().list_sample(picked));
            sum_by_slot(&self.slots, cells, n_picked.map(|len| &picked[..len]), n_slots)
        })
    }
}

fn words_of_all(n_rows: usize) -> impl Iterator<Item = u64> {
    (0..n_rows).step_by(WORD).map(move |first| u64::MAX >> (WORD - WORD.min(n_rows - first)))
}

#[cfg(test)]
mod tests;
