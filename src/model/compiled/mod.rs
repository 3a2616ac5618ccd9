//! The three prediction engines. The walker suits few rows, the bitvector scorer suits many, and
//! the binned traversal takes many rows down trees too large for bitvectors. All reach the leaves
//! of the plain walk and add them in its order, so the choice affects only the time.

mod binned;
mod layout;
mod scorer;
mod walker;

use std::ops::Range;
use std::sync::OnceLock;

use crate::data::{Derived, Deriver, Schema, Table};
use crate::kernels::bitvector;
use crate::tree::Tree;
use binned::{BinnedTile, BinnedTraversal};
use scorer::{BitvectorScorer, Masks};
use walker::{KeyTile, Lanes, Walker};

/// With fewer rows than this the bitvector scorer never wins, so it is not built.
const FEWEST_BITVECTOR_ROWS: usize = 24;
const FEWEST_BINNED_ROWS: usize = 2 * bitvector::ROWS;

/// Checked trees, with each one's longest path.
#[derive(Clone, Copy)]
pub struct Trees<'a> {
    pub schema: &'a Schema,
    pub derived: &'a [Derived],
    pub trees: &'a [Tree],
    pub depths: &'a [usize],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Leaves {
    /// Each has one value.
    Scalars,
    /// Each has several values, for the same outputs.
    Vectors,
    Mixed,
}

impl Trees<'_> {
    pub fn leaves(self) -> Leaves {
        let shape = |tree: &Tree| (tree.first_output, tree.width());
        match self.trees {
            trees if trees.iter().all(|tree| tree.width() == 1) => Leaves::Scalars,
            [first, rest @ ..] if rest.iter().all(|tree| shape(tree) == shape(first)) => {
                Leaves::Vectors
            }
            _ => Leaves::Mixed,
        }
    }

    /// The trees that add to each output, in order. Each tree's first output stands for it.
    fn by_output(self) -> Vec<Vec<u32>> {
        let mut lists = Vec::new();
        for (index, tree) in (0..).zip(self.trees) {
            lists.resize(lists.len().max(tree.first_output + 1), Vec::new());
            lists[tree.first_output].push(index);
        }
        lists
    }

    fn deriver(self, wanted: impl Iterator<Item = usize>) -> Deriver {
        Deriver::new(self.schema.features.len(), self.derived, wanted)
    }

    /// Roughly the cycles that a row takes to walk every tree.
    fn walking_cost(self) -> usize {
        let steps =
            |(tree, &depth): (&Tree, _)| usize::min(depth, 2 * tree.nodes.len().ilog2() as usize);
        self.trees.iter().zip(self.depths).map(|tree| 4 + 3 * steps(tree)).sum()
    }
}

/// Each form is built when it is first needed. Every call takes the same trees.
#[derive(Default)]
pub struct Compiled {
    walker: OnceLock<Walker>,
    /// With the fewest rows for which it beats the walk.
    scorer: OnceLock<Option<(BitvectorScorer, usize)>>,
    /// Only if it beats both of those on many rows.
    binned: OnceLock<Option<BinnedTraversal>>,
}

impl Compiled {
    /// The quickest form for a table.
    pub fn engine(&self, trees: Trees<'_>, table: &Table) -> Engine<'_> {
        let n_rows = table.n_rows();
        let build = || {
            let scorer = BitvectorScorer::new(trees, &[])?;
            let saved = trees.walking_cost().checked_sub(scorer.row_cost())?;
            let break_even = scorer.tile_cost().checked_div(saved)?;
            (break_even < bitvector::ROWS).then_some((scorer, break_even))
        };
        let scorer = (n_rows >= FEWEST_BITVECTOR_ROWS).then(|| self.scorer.get_or_init(build));
        let scorer = scorer.and_then(Option::as_ref);
        let to_beat = || scorer.map_or_else(|| trees.walking_cost(), |(it, _)| it.mean_cost());
        if n_rows >= FEWEST_BINNED_ROWS
            && let Some(binned) = self.binned.get_or_init(|| BinnedTraversal::new(trees, to_beat()))
            && table.sparse_rows(binned.n_features()).is_none()
        {
            return Engine::Binned(binned);
        }
        if let Some((scorer, break_even)) = scorer
            && n_rows > *break_even
            && table.sparse_rows(scorer.n_features()).is_none()
        {
            return Engine::Bitvector(scorer);
        }
        let walker = self.walker.get_or_init(|| Walker::new(trees));
        Engine::Walk(walker, walker.lanes_for(table))
    }

    /// Every form that can take these trees.
    #[cfg(test)]
    pub fn each_engine(trees: Trees<'_>, mut visit: impl FnMut(Engine<'_>)) {
        let walker = Walker::new(trees);
        visit(Engine::Walk(&walker, Lanes::Rows));
        visit(Engine::Walk(&walker, Lanes::Trees));
        BitvectorScorer::new(trees, &[]).inspect(|scorer| visit(Engine::Bitvector(scorer)));
        BinnedTraversal::new(trees, usize::MAX).inspect(|binned| visit(Engine::Binned(binned)));
    }
}

#[derive(Clone, Copy)]
pub enum Engine<'a> {
    Walk(&'a Walker, Lanes),
    Bitvector(&'a BitvectorScorer),
    Binned(&'a BinnedTraversal),
}

/// Space for the tiles of one table, in one engine.
#[derive(Default)]
pub struct Tile {
    pub keys: KeyTile,
    masks: Masks,
    binned: BinnedTile,
}

impl Engine<'_> {
    /// The most rows to give it at a time.
    pub fn tile_rows(self) -> usize {
        match self {
            Self::Walk(walker, lanes) => walker.tile_rows(lanes),
            Self::Bitvector(_) => bitvector::ROWS,
            Self::Binned(binned) => binned.tile_rows(),
        }
    }

    /// Calls `visit(tree, leaves)` for each tree in order, with the leaf of each of the rows.
    pub fn for_each_tree(
        self,
        table: &Table,
        rows: Range<usize>,
        tile: &mut Tile,
        visit: impl FnMut(usize, &[u32]),
    ) {
        match self {
            Self::Walk(walker, lanes) => {
                walker.for_each_tree(lanes, table, rows, &mut tile.keys, visit)
            }
            Self::Bitvector(scorer) => scorer.for_each_tree(table, rows, &mut tile.masks, visit),
            Self::Binned(binned) => binned.for_each_tree(table, rows, &mut tile.binned, visit),
        }
    }

    /// Adds the leaves of trees of width 1 to `totals`, of shape (outputs, rows).
    pub fn add_scalars(
        self,
        table: &Table,
        rows: Range<usize>,
        tile: &mut Tile,
        totals: &mut [f64],
    ) {
        match self {
            Self::Walk(walker, lanes) => {
                walker.add_scalars(lanes, table, rows, &mut tile.keys, totals)
            }
            Self::Bitvector(scorer) => scorer.add_scalars(table, rows, &mut tile.masks, totals),
            Self::Binned(binned) => binned.add_scalars(table, rows, &mut tile.binned, totals),
        }
    }
}
