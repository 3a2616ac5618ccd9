//! Draws a node's features for the forest's finder, and finds its entries in the sparse ones.
//!
//! A large node filters each drawn column for its own rows. A small one has no entry in most
//! columns, and does better to read its rows and draw only among the columns found there. So a node
//! filters until that has cost as much as reading would, and then reads. A feature that is constant
//! in the node does not count as drawn, so the others' chances are the same either way.

use super::criterion::Criterion;
use super::cut::Cut;
use super::nodes::Nodes;
use crate::data::{Entry, RankTable, SparseColumn};
use crate::runtime::random::Key;
use crate::tree::Expansion;

/// The costs of reading a row's entry and of opening a column or a row, in entries filtered.
const READ_COST: usize = 3;
const LOOK_COST: usize = 16;
const NO_LINK: usize = usize::MAX;

pub struct FeatureSampler<'a> {
    ranked: &'a RankTable,
    /// Shuffled further at each node. One thread takes the nodes in one order, so this is repeatable.
    features: Vec<usize>,
    n_drawn: usize,
    /// Counts the nodes, to tell this one's marks from older ones.
    stamp: u32,
    /// By feature: the last node that drew or read it, and its last link there.
    heads: Vec<(u32, usize)>,
    /// By row: the last node that filtered for it.
    holder: Vec<u32>,
    /// What is left to spend on filtering. `None` once the rows are read.
    budget: Option<usize>,
    /// The entries that were read, each with its column's link before it.
    links: Vec<(Entry, usize)>,
    /// What is left to draw, once the rows are read.
    live: Vec<usize>,
    /// By row: whether it goes the other way from the split column's default. False when idle.
    differs: Vec<bool>,
}

impl<'a> FeatureSampler<'a> {
    pub fn new(ranked: &'a RankTable, n_rows: usize) -> Self {
        let n_features = ranked.by_column.homes.len();
        let n_rows = if ranked.by_column.sparse.columns.is_empty() { 0 } else { n_rows };
        Self {
            ranked,
            features: (0..n_features).collect(),
            n_drawn: 0,
            stamp: 0,
            heads: vec![(0, NO_LINK); n_features],
            holder: vec![0; n_rows],
            budget: None,
            links: Vec::new(),
            live: Vec::new(),
            differs: vec![false; n_rows],
        }
    }

    /// Moves on to a node of `n_rows`.
    pub fn start(&mut self, n_rows: usize) {
        let per_row = self.ranked.by_column.sparse.entries.len().div_ceil(self.holder.len().max(1));
        self.budget = Some(READ_COST * n_rows * per_row);
        (self.stamp, self.n_drawn) = (self.stamp + 1, 0);
    }

    /// A feature that the node has not drawn yet.
    #[inline]
    pub fn draw(&mut self, key: Key) -> Option<usize> {
        let place = self.n_drawn;
        self.n_drawn += 1;
        // Draws 0 and 1 of the key belong to the node's children.
        let below = |count: usize| (count > 0).then(|| key.below(2 + place as u64, count));
        if self.budget.is_none() {
            return Some(self.live.swap_remove(below(self.live.len())?));
        }
        let drawn = place + below(self.features.len() - place)?;
        self.features.swap(place, drawn);
        self.heads[self.features[place]] = (self.stamp, NO_LINK);
        Some(self.features[place])
    }

    /// Fills `out` with the node's entries in the column just drawn, in order of rank.
    pub fn gather(&mut self, column: &SparseColumn, rows: &[u32], out: &mut Vec<Entry>) {
        if let Some(budget) = self.budget {
            self.budget = budget.checked_sub(LOOK_COST + column.entries.len());
            if self.budget.is_none() {
                self.read(rows);
            }
        }
        out.clear();
        if self.budget.is_some() {
            self.filter_column(column, rows, out);
        } else {
            let mut link = self.heads[column.feature].1;
            while let Some(&(entry, before)) = self.links.get(link) {
                out.push(entry);
                link = before;
            }
            out.sort_unstable();
        }
        out.iter_mut()
            .for_each(|entry| *entry = Entry::new(column.rank(entry.rank()), entry.row()));
    }

    fn filter_column(&mut self, column: &SparseColumn, rows: &[u32], out: &mut Vec<Entry>) {
        if self.holder[rows[0] as usize] != self.stamp {
            rows.iter().for_each(|&row| self.holder[row as usize] = self.stamp);
        }
        out.resize(column.entries.len(), Entry::default());
        let mut count = 0;
        for &entry in &self.ranked.by_column.sparse.entries[column.entries.clone()] {
            out[count] = entry;
            count += usize::from(self.holder[entry.row()] == self.stamp);
        }
        out.truncate(count);
    }

    fn read(&mut self, rows: &[u32]) {
        let (dense, sparse) = (&self.ranked.by_column.dense, &self.ranked.by_column.sparse);
        let features = dense.iter().map(|column| column.feature);
        self.live.clear();
        self.live.extend(features.filter(|&feature| self.heads[feature].0 != self.stamp));
        self.links.clear();
        for &row in rows {
            for &slot in self.ranked.slots.of(row as usize) {
                let feature = sparse.column_of(slot).feature;
                let (stamp, last) = &mut self.heads[feature];
                if *stamp != self.stamp {
                    (*stamp, *last) = (self.stamp, NO_LINK);
                    self.live.push(feature);
                }
                self.links.push((Entry::new(slot, row as usize), *last));
                *last = self.links.len() - 1;
            }
        }
    }

    /// Splits a node on a sparse column, by the column or by the rows, whichever is less to read.
    pub fn split(&mut self, nodes: &mut Nodes<'_>, expansion: &Expansion<Cut>, index: usize) {
        let (sparse, cut) = (&self.ranked.by_column.sparse, &expansion.split);
        let column = &sparse.columns[index];
        let (entries, by_default) =
            (&sparse.entries[column.entries.clone()], cut.goes_left(column.default));
        if entries.len() > LOOK_COST * nodes.rows().of(expansion.parent).len() {
            return nodes.split(expansion, |row| {
                let slots = self.ranked.slots.of(row as usize);
                let slot = slots.get(slots.partition_point(|&slot| slot < column.slots.start));
                slot.filter(|&&slot| slot < column.slots.end)
                    .map_or(by_default, |&slot| cut.goes_left(column.rank(slot)))
            });
        }
        for entry in entries {
            self.differs[entry.row()] = cut.goes_left(column.rank(entry.rank())) != by_default;
        }
        nodes.split(expansion, |row| self.differs[row as usize] != by_default);
        entries.iter().for_each(|entry| self.differs[entry.row()] = false);
    }
}
