//! The trees in the form that is walked, and the rows in the form that it reads.
//!
//! Every value becomes an integer key, so a step is one comparison or one bit test. Features that
//! no split uses are never read. A sparse row is written over a tile of absent values, and then
//! wiped off again.

use std::ops::Range;

use hashbrown::HashMap;

use super::{Leaves, Trees};
use crate::data::{Derived, DerivedTile, Deriver, SparseMatrix, Table};
use crate::kernels::math::sort_key;
use crate::kernels::walk::{
    FLOOR, LANES, MISSING, Pending, Root, RootGroup, Sets, Step, TREE_LANES, Walk,
};
use crate::kernels::{Buffer, vectorised};
use crate::model::combination::add_leaves;
use crate::tree::{Rule, Split, Tree};

/// Enough rows to repay fetching a tree, and few enough for their keys to stay in cache.
const TILE_ROWS: usize = 384;
/// With fewer rows than this, each goes down several trees at once.
const FEW_ROWS: usize = 16;
/// A model that reads more columns than this may be wide, so that a row-major matrix is read by rows.
const WIDE_COLUMNS: usize = 256;
/// Roughly the cycles that converting a value takes, when a wide matrix is read by columns.
const COLUMN_COST: usize = 8;
/// A model that reads very many features takes fewer rows at a time. Its tile is then as large as
/// its trees, within these bounds.
const TILE_BYTES: [usize; 2] = [2 << 20, 8 << 20];
/// Codes of a missing level, and of any level that no split names.
const MISSING_CODE: u32 = 0;
const UNNAMED_CODE: u32 = 1;

#[inline(always)]
fn number_key(value: f64) -> i64 {
    if value.is_nan() { MISSING } else { sort_key(value) }
}

/// What the lanes of a walk hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Lanes {
    /// Several rows go down one tree, with their keys interleaved.
    Rows,
    /// One row goes down several trees, with its keys side by side.
    Trees,
}

/// How one feature becomes a column of keys.
struct Encoding {
    feature: usize,
    column: usize,
    /// `None` for a number.
    levels: Option<Levels>,
}

/// The levels that splits name are numbered afresh, to keep the sets short.
struct Levels {
    codes: Vec<u32>,
    n_codes: usize,
}

struct Encodings {
    /// In order of column: the numbers, then the categories.
    used: Vec<Encoding>,
    /// For each feature and derived column, one more than its position in `used`, or 0.
    places: Vec<u32>,
}

impl Encodings {
    #[inline(always)]
    fn of(&self, feature: usize) -> Option<&Encoding> {
        let position = self.places[feature].checked_sub(1)?;
        Some(&self.used[position as usize])
    }
}

/// The roots of some trees, in order: singly for [`Lanes::Rows`], and grouped for [`Lanes::Trees`].
struct Roots {
    each: Vec<Root>,
    groups: Vec<RootGroup>,
}

impl Roots {
    fn new(each: Vec<Root>) -> Self {
        Self { groups: RootGroup::all(&each), each }
    }
}

pub struct Walker {
    encodings: Encodings,
    deriver: Deriver,
    /// How many of the encodings are of numbers, which come first.
    n_numbers: usize,
    /// The features of the leading encodings: the numbers that are not derived.
    plain_numbers: Vec<u32>,
    /// The positions in `encodings` of the features that a sparse matrix cannot give as they are.
    non_numeric: Vec<usize>,
    walk: Walk,
    tile_bytes: usize,
    /// Whether converting a row's columns takes longer than walking it.
    is_wide: bool,
    trees: Roots,
    /// The trees of each output, if they all have width 1. A leaf's payload is then its value.
    by_output: Vec<Roots>,
    /// Otherwise its payload is where its values start in these, which are laid out as a row's
    /// totals are. A forest's leaves have few distinct values, so these stay in cache.
    vectors: Vec<f64>,
}

#[derive(Default)]
pub struct KeyTile {
    values: Vec<f64>,
    derived: DerivedTile,
    /// Of shape (groups of rows, columns, rows in a group).
    keys: Vec<i64>,
    leaves: Vec<[u32; LANES]>,
    pending: Vec<Pending>,
    /// The keys that sparse rows have set.
    written: Vec<usize>,
}

impl Walker {
    pub fn new(source: Trees<'_>) -> Self {
        let Trees { schema, derived, trees, depths } = source;
        let encodings = plan_columns(schema.features.len() + Derived::total_width(derived), trees);
        let deriver = source.deriver(encodings.used.iter().map(|encoding| encoding.feature));
        let n_nodes: usize = trees.iter().map(|tree| tree.nodes.len()).sum();
        assert!(n_nodes < u32::MAX as usize, "a model has under 2^32 nodes");
        let (mut steps, mut sets) = (Buffer::zeroed(n_nodes.max(1) + 1), Sets::default());
        let (mut roots, mut first) = (Vec::new(), 0);
        let (mut vectors, mut starts) = (Vec::new(), HashMap::new());
        let are_vectors = source.leaves() == Leaves::Vectors;
        for (tree, &depth) in trees.iter().zip(depths) {
            let mut reads_codes = false;
            let values = tree.values.chunks_exact(tree.width());
            for ((index, node), values) in (first..).zip(&tree.nodes).zip(values) {
                let bits: &[u64] = bytemuck::cast_slice(values);
                steps[index as usize] = match &node.split {
                    Some(split) => {
                        reads_codes |= matches!(split.rule, Rule::OneOf(_));
                        compile_split(split, first, &encodings, &mut sets)
                    }
                    None if are_vectors => {
                        let start = starts.entry(bits).or_insert_with(|| {
                            vectors.extend_from_slice(values);
                            (vectors.len() - values.len()) as u64
                        });
                        Step::leaf(index, *start)
                    }
                    None => Step::leaf(index, bits[0]),
                };
            }
            roots.push(Root { node: first, depth: depth as u32, reads_codes });
            first += tree.nodes.len() as u32;
        }
        let is_non_numeric = |&at: &usize| {
            let feature = schema.features.get(encodings.used[at].feature);
            feature.is_some_and(|feature| !feature.is_plain_number())
        };
        let non_numeric = (0..encodings.used.len()).filter(is_non_numeric).collect();
        let roots_of =
            |trees: Vec<u32>| Roots::new(trees.iter().map(|&tree| roots[tree as usize]).collect());
        let by_output = source.by_output().into_iter().map(roots_of).collect();
        let n_numbers = encodings.used.partition_point(|encoding| encoding.levels.is_none());
        let numbers = encodings.used[..n_numbers].iter().map(|encoding| encoding.feature as u32);
        let plain_numbers =
            numbers.take_while(|&at| (at as usize) < schema.features.len()).collect();
        let is_wide = encodings.used.len() > WIDE_COLUMNS.max(source.walking_cost() / COLUMN_COST);
        let walk = Walk::new(steps, sets, 1 + encodings.used.len(), 1 + n_numbers);
        let tile_bytes = (n_nodes * size_of::<Step>()).clamp(TILE_BYTES[0], TILE_BYTES[1]);
        Self {
            encodings,
            deriver,
            n_numbers,
            plain_numbers,
            non_numeric,
            walk,
            tile_bytes,
            is_wide,
            trees: Roots::new(roots),
            by_output,
            vectors,
        }
    }

    pub fn lanes_for(&self, table: &Table) -> Lanes {
        let is_few = table.n_rows() < FEW_ROWS && table.n_rows() <= self.trees.each.len();
        if is_few || (self.is_wide && table.is_row_major()) { Lanes::Trees } else { Lanes::Rows }
    }

    pub fn tile_rows(&self, lanes: Lanes) -> usize {
        let rows = self.tile_bytes / (self.walk.n_columns() * size_of::<i64>());
        match lanes {
            Lanes::Rows => (rows / LANES).clamp(1, TILE_ROWS / LANES) * LANES,
            Lanes::Trees => rows.clamp(1, FEW_ROWS),
        }
    }

    pub fn for_each_tree(
        &self,
        lanes: Lanes,
        table: &Table,
        rows: Range<usize>,
        tile: &mut KeyTile,
        mut visit: impl FnMut(usize, &[u32]),
    ) {
        let n_rows = rows.len();
        if lanes == Lanes::Rows {
            self.read::<LANES>(table, rows, tile);
            for (tree, &root) in self.trees.each.iter().enumerate() {
                let leaves = self.down_one_tree(root, n_rows, tile);
                leaves.iter_mut().for_each(|leaf| *leaf -= root.node);
                visit(tree, leaves);
            }
            return;
        }
        self.read::<1>(table, rows, tile);
        let mut leaves = [[0; FEW_ROWS]; TREE_LANES];
        for (first, roots) in (0..).step_by(TREE_LANES).zip(&self.trees.groups) {
            for (row, keys) in (0..n_rows).zip(tile.keys.chunks(self.walk.n_columns())) {
                let reached = self.walk.down_each_tree(roots, keys);
                for ((leaves, leaf), root) in leaves.iter_mut().zip(reached).zip(roots.nodes()) {
                    leaves[row] = leaf - root;
                }
            }
            (0..roots.nodes().len()).for_each(|lane| visit(first + lane, &leaves[lane][..n_rows]));
        }
    }

    pub fn add_scalars(
        &self,
        lanes: Lanes,
        table: &Table,
        rows: Range<usize>,
        tile: &mut KeyTile,
        totals: &mut [f64],
    ) {
        let n_rows = rows.len();
        let outputs = self.by_output.iter().zip(totals.chunks_exact_mut(n_rows));
        let add = |total: f64, &leaf: &u32| total + f64::from_bits(self.walk.payload(leaf));
        if lanes == Lanes::Rows {
            self.read::<LANES>(table, rows, tile);
            for (roots, totals) in outputs {
                for &root in &roots.each {
                    let leaves = self.down_one_tree(root, n_rows, tile);
                    totals
                        .iter_mut()
                        .zip(&*leaves)
                        .for_each(|(total, leaf)| *total = add(*total, leaf));
                }
            }
            return;
        }
        self.read::<1>(table, rows, tile);
        for (roots, totals) in outputs {
            for roots in &roots.groups {
                for (total, keys) in totals.iter_mut().zip(tile.keys.chunks(self.walk.n_columns()))
                {
                    let leaves = self.walk.down_each_tree(roots, keys);
                    *total = leaves[..roots.nodes().len()].iter().fold(*total, add);
                }
            }
        }
    }

    pub fn add_vectors(
        &self,
        lanes: Lanes,
        table: &Table,
        rows: Range<usize>,
        tile: &mut KeyTile,
        totals: &mut [f64],
    ) {
        let width = totals.len() / rows.len();
        self.for_each_tree(lanes, table, rows, tile, |tree, leaves| {
            let root = self.trees.each[tree].node;
            let starts = leaves.iter().map(|&leaf| self.walk.payload(root + leaf) as usize);
            add_leaves(totals, width, width, &self.vectors, starts);
        });
    }

    fn down_one_tree<'a>(&self, root: Root, n_rows: usize, tile: &'a mut KeyTile) -> &'a mut [u32] {
        tile.leaves.resize(n_rows.div_ceil(LANES), [0; LANES]);
        self.walk.down_one_tree(root, &tile.keys, &mut tile.leaves, &mut tile.pending);
        &mut tile.leaves.as_flattened_mut()[..n_rows]
    }

    /// Fills the tile with keys, in groups of `ROWS` rows.
    fn read<const ROWS: usize>(&self, table: &Table, rows: Range<usize>, tile: &mut KeyTile) {
        let (group_len, used) = (self.walk.n_columns() * ROWS, &self.encodings.used);
        let n_keys = rows.len().div_ceil(ROWS) * group_len;
        if tile.keys.len() < n_keys {
            tile.keys = vec![number_key(table.absent()); n_keys];
            tile.keys.chunks_mut(group_len).for_each(|group| group[..ROWS].fill(FLOOR));
        }
        self.deriver.fill(table, rows.clone(), &mut tile.derived);
        let read = |encoding: &Encoding, tile: &mut KeyTile| {
            tile.values.resize(rows.len(), 0.0);
            self.deriver.read(table, encoding.feature, &tile.derived, &mut tile.values);
            self.encode::<ROWS>(encoding, tile);
        };
        // A table never goes from columns back to rows, which would find stale keys.
        match table.sparse_rows(used.len()) {
            Some(matrix) => {
                self.scatter::<ROWS>(matrix, number_key(table.absent()), rows.clone(), tile);
                self.non_numeric.iter().for_each(|&at| read(&used[at], tile));
                let numbers = &used[..self.n_numbers];
                let beyond = numbers.partition_point(|each| each.feature < matrix.n_columns());
                numbers[beyond..].iter().for_each(|each| read(each, tile));
            }
            None if ROWS == 1 && table.is_row_major() => {
                self.gather(table, rows.clone(), tile);
                used[self.plain_numbers.len()..].iter().for_each(|each| read(each, tile));
            }
            None => used.iter().for_each(|each| read(each, tile)),
        }
    }

    /// Sets the keys of the plain numbers, a row at a time.
    fn gather(&self, table: &Table, rows: Range<usize>, tile: &mut KeyTile) {
        tile.values.resize(self.plain_numbers.len(), 0.0);
        for (row, keys) in rows.zip(tile.keys.chunks_mut(self.walk.n_columns())) {
            table.read_row(row, &self.plain_numbers, &mut tile.values);
            vectorised!(for (key, &value) in keys[1..].iter_mut().zip(&tile.values) {
                *key = number_key(value);
            });
        }
    }

    /// Replaces the keys of the tile's last sparse rows by those of these.
    fn scatter<const ROWS: usize>(
        &self,
        matrix: &SparseMatrix,
        absent: i64,
        rows: Range<usize>,
        tile: &mut KeyTile,
    ) {
        let keys = tile.keys.as_mut_slice();
        tile.written.drain(..).for_each(|at| keys[at] = absent);
        matrix.for_each_in_rows(rows.clone(), |row, feature, value| {
            let Some(Encoding { column, levels: None, .. }) = self.encodings.of(feature) else {
                return;
            };
            let row = row - rows.start;
            let at = (row / ROWS * self.walk.n_columns() + column) * ROWS + row % ROWS;
            keys[at] = number_key(value);
            tile.written.push(at);
        });
    }

    fn encode<const ROWS: usize>(&self, encoding: &Encoding, tile: &mut KeyTile) {
        match &encoding.levels {
            None => self.fill_column::<ROWS>(tile, encoding.column, number_key),
            Some(levels) => self.fill_column::<ROWS>(tile, encoding.column, |value| {
                let code = levels.codes.get(value as usize).copied().unwrap_or(UNNAMED_CODE);
                i64::from(if value.is_nan() { MISSING_CODE } else { code })
            }),
        }
    }

    fn fill_column<const ROWS: usize>(
        &self,
        tile: &mut KeyTile,
        column: usize,
        key: impl Fn(f64) -> i64,
    ) {
        let groups = tile.keys.as_chunks_mut::<ROWS>().0.chunks_mut(self.walk.n_columns());
        for (group, values) in groups.zip(tile.values.chunks(ROWS)) {
            for (slot, &value) in group[column].iter_mut().zip(values) {
                *slot = key(value);
            }
        }
    }

    #[cfg(test)]
    pub fn sets(&self) -> &Sets {
        self.walk.sets()
    }
}

fn plan_columns(n_columns: usize, trees: &[Tree]) -> Encodings {
    let (mut used, mut places) = (Vec::new(), vec![0; n_columns]);
    for split in trees.iter().flat_map(Tree::splits) {
        let feature = split.feature as usize;
        if places[feature] == 0 {
            used.push(Encoding { feature, column: 0, levels: None });
            places[feature] = used.len() as u32;
        }
        let Rule::OneOf(listed) = &split.rule else { continue };
        let levels = &mut used[places[feature] as usize - 1].levels;
        let Levels { codes, n_codes } = levels.get_or_insert(Levels { codes: vec![], n_codes: 2 });
        let needed = listed.last().map_or(0, |&last| last as usize + 1);
        codes.resize(needed.max(codes.len()), UNNAMED_CODE);
        for &level in listed {
            if codes[level as usize] == UNNAMED_CODE {
                codes[level as usize] = *n_codes as u32;
                *n_codes += 1;
            }
        }
    }
    used.sort_unstable_by_key(|encoding| (encoding.levels.is_some(), encoding.feature));
    // Column 0 is the one that leaves read.
    for (column, encoding) in (1..).zip(&mut used) {
        (places[encoding.feature], encoding.column) = (column as u32, column);
    }
    Encodings { used, places }
}

fn compile_split(split: &Split, root: u32, encodings: &Encodings, sets: &mut Sets) -> Step {
    let encoding = encodings.of(split.feature as usize).expect("each split is planned");
    let (column, left) = (encoding.column, root + split.left);
    match (&encoding.levels, &split.rule) {
        (None, Rule::Below(threshold)) => {
            Step::below(column, sort_key(*threshold), split.missing_left, left)
        }
        (Some(Levels { codes, n_codes }), Rule::OneOf(listed)) => {
            let named = listed.iter().map(|&level| codes[level as usize]);
            let members: Vec<_> = named.chain(split.missing_left.then_some(MISSING_CODE)).collect();
            Step::one_of(column, sets.push(&members, *n_codes), left)
        }
        _ => unreachable!("a model's rules match its features"),
    }
}
