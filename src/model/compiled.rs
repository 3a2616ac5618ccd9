//! The trees in the form that is walked, and the rows in the form that it reads.
//!
//! Every value becomes an integer key that already says which way a missing value goes, so a step
//! is one comparison or one bit test. Features that no split uses are never read.
//!
//! The key of zero is 0, so a sparse row is written over a tile of zeros and then wiped off again.

use std::ops::Range;

use crate::data::{FeatureKind, Schema, SparseMatrix, Table};
use crate::kernels::math::sort_key;
use crate::kernels::walk::{Keys, LANES, Sets, Step, Walk};
use crate::tree::{Rule, Split, Tree};

/// Enough rows to repay fetching a tree, and few enough for their keys to stay in cache.
const TILE_ROWS: usize = 128;
/// A model that reads very many features takes fewer rows at a time, to stay within this.
const TILE_BYTES: usize = 8 << 20;
/// Keys of a missing number: below and above those of every other value.
const MISSING_LEFT: i64 = i64::MIN;
const MISSING_RIGHT: i64 = i64::MAX - 1;
/// Codes of a missing level, and of any level that no split names.
const MISSING_CODE: u32 = 0;
const UNNAMED_CODE: u32 = 1;

#[inline(always)]
fn number_key(value: f64, missing: i64) -> i64 {
    if value.is_nan() { missing } else { sort_key(value) }
}

/// How one feature becomes columns of keys.
enum Encoding {
    /// The columns in which missing values go right and left, where some split wants them to.
    Number([Option<usize>; 2]),
    /// The levels that splits name are numbered afresh, to keep the sets short.
    Category { column: usize, codes: Vec<u32>, n_codes: usize },
}

/// The features in use.
struct Encodings {
    /// In order of feature.
    used: Vec<(usize, Encoding)>,
    /// For each feature, one more than its position in `used`, or 0.
    places: Vec<u32>,
}

impl Encodings {
    #[inline(always)]
    fn of(&self, feature: usize) -> Option<&Encoding> {
        let position = self.places[feature].checked_sub(1)?;
        Some(&self.used[position as usize].1)
    }
}

pub struct Compiled {
    encodings: Encodings,
    /// The positions in `encodings` of the features that a sparse matrix cannot give as they are.
    non_numeric: Vec<usize>,
    n_columns: usize,
    sets: Sets,
    walks: Vec<Walk>,
}

/// Space for one tile of rows.
pub struct Tile {
    values: Vec<f64>,
    keys: Vec<Keys>,
    leaves: Vec<u32>,
    /// The keys that sparse rows have set, counted through all of `keys`.
    written: Vec<usize>,
}

impl Compiled {
    pub fn new(schema: &Schema, trees: &[Tree], depths: &[usize]) -> Self {
        let (encodings, first_code_column, n_columns) = plan_columns(schema, trees);
        let mut sets = Sets::default();
        let mut compile = |(tree, &depth): (&Tree, _)| {
            let steps = (0..).zip(&tree.nodes).map(|(index, node)| match &node.split {
                Some(split) => compile_split(split, &encodings, &mut sets),
                None => Step::leaf(index),
            });
            Walk::new(steps.collect(), depth, first_code_column)
        };
        let walks = trees.iter().zip(depths).map(&mut compile).collect();
        let kind = |at: usize| &schema.features[encodings.used[at].0].kind;
        let non_numeric =
            (0..encodings.used.len()).filter(|&at| *kind(at) != FeatureKind::Number).collect();
        Self { encodings, non_numeric, n_columns, sets, walks }
    }

    pub fn tile_rows(&self) -> usize {
        (TILE_BYTES / (self.n_columns * size_of::<Keys>())).clamp(1, TILE_ROWS / LANES) * LANES
    }

    pub fn new_tile(&self, rows: usize) -> Tile {
        let groups = rows.div_ceil(LANES);
        Tile {
            values: vec![0.0; groups * LANES],
            keys: vec![[0; LANES]; groups * self.n_columns],
            leaves: vec![0; rows],
            written: Vec::new(),
        }
    }

    /// Calls `visit(tree, leaves)` for each tree in order, with the leaf of each of the rows.
    pub fn for_each_tree(
        &self,
        table: &Table,
        rows: Range<usize>,
        tile: &mut Tile,
        mut visit: impl FnMut(usize, &[u32]),
    ) {
        let used = &self.encodings.used;
        let read = |(feature, encoding): &(usize, Encoding), tile: &mut Tile| {
            table.read(*feature, rows.start, &mut tile.values[..rows.len()]);
            self.encode(encoding, tile);
        };
        // A table never goes from columns back to rows, which would find stale keys.
        match table.sparse_rows(used.len()) {
            Some(matrix) => {
                self.scatter(matrix, rows.clone(), tile);
                self.non_numeric.iter().for_each(|&at| read(&used[at], tile));
            }
            None => used.iter().for_each(|each| read(each, tile)),
        }
        let leaves = &mut tile.leaves[..rows.len()];
        for (tree, walk) in self.walks.iter().enumerate() {
            walk.find_leaves(&tile.keys, self.n_columns, &self.sets, leaves);
            visit(tree, leaves);
        }
    }

    /// Replaces the keys of the tile's last sparse rows by those of these.
    fn scatter(&self, matrix: &SparseMatrix, rows: Range<usize>, tile: &mut Tile) {
        let keys = tile.keys.as_flattened_mut();
        tile.written.drain(..).for_each(|at| keys[at] = 0);
        matrix.for_each_in_rows(rows.clone(), |row, feature, value| {
            let Some(Encoding::Number(columns)) = self.encodings.of(feature) else { return };
            let row = row - rows.start;
            for (column, missing) in columns.iter().zip([MISSING_RIGHT, MISSING_LEFT]) {
                let Some(column) = *column else { continue };
                let at = (row / LANES * self.n_columns + column) * LANES + row % LANES;
                keys[at] = number_key(value, missing);
                tile.written.push(at);
            }
        });
    }

    fn encode(&self, encoding: &Encoding, tile: &mut Tile) {
        match encoding {
            Encoding::Number(columns) => {
                for (column, missing) in columns.iter().zip([MISSING_RIGHT, MISSING_LEFT]) {
                    let Some(column) = *column else { continue };
                    self.fill_column(tile, column, |value| number_key(value, missing));
                }
            }
            Encoding::Category { column, codes, .. } => self.fill_column(tile, *column, |value| {
                let code = codes.get(value as usize).copied().unwrap_or(UNNAMED_CODE);
                i64::from(if value.is_nan() { MISSING_CODE } else { code })
            }),
        }
    }

    fn fill_column(&self, tile: &mut Tile, column: usize, key: impl Fn(f64) -> i64) {
        let groups = tile.keys.chunks_exact_mut(self.n_columns);
        for (group, values) in groups.zip(tile.values.as_chunks::<LANES>().0) {
            for (slot, &value) in group[column].iter_mut().zip(values) {
                *slot = key(value);
            }
        }
    }

    #[cfg(test)]
    pub fn sets(&self) -> &Sets {
        &self.sets
    }
}

/// The encodings, the first column of codes, and the number of columns.
fn plan_columns(schema: &Schema, trees: &[Tree]) -> (Encodings, usize, usize) {
    let nodes = trees.iter().flat_map(|tree| &tree.nodes);
    let (mut used, mut places) = (Vec::new(), vec![0; schema.features.len()]);
    let mut n_columns = 0;
    for split in nodes.filter_map(|node| node.split.as_ref()) {
        let feature = split.feature as usize;
        if places[feature] == 0 {
            let encoding = match split.rule {
                Rule::Below(_) => Encoding::Number([None; 2]),
                Rule::OneOf(_) => Encoding::Category { column: 0, codes: Vec::new(), n_codes: 2 },
            };
            used.push((feature, encoding));
            places[feature] = used.len() as u32;
        }
        match (&mut used[places[feature] as usize - 1].1, &split.rule) {
            (Encoding::Number(columns), _) => {
                columns[usize::from(split.missing_left)].get_or_insert_with(|| {
                    n_columns += 1;
                    n_columns - 1
                });
            }
            (Encoding::Category { codes, n_codes, .. }, Rule::OneOf(levels)) => {
                let needed = levels.last().map_or(0, |&last| last as usize + 1);
                codes.resize(needed.max(codes.len()), UNNAMED_CODE);
                for &level in levels {
                    if codes[level as usize] == UNNAMED_CODE {
                        codes[level as usize] = *n_codes as u32;
                        *n_codes += 1;
                    }
                }
            }
            _ => unreachable!("a model's rules match its features"),
        }
    }
    // Leaves read column 0 as a number, so there is one even where no split is numeric.
    let first_code_column = n_columns.max(1);
    n_columns = first_code_column;
    used.sort_unstable_by_key(|&(feature, _)| feature);
    for (place, (feature, encoding)) in (1..).zip(&mut used) {
        places[*feature] = place;
        if let Encoding::Category { column, .. } = encoding {
            *column = n_columns;
            n_columns += 1;
        }
    }
    (Encodings { used, places }, first_code_column, n_columns)
}

fn compile_split(split: &Split, encodings: &Encodings, sets: &mut Sets) -> Step {
    match (encodings.of(split.feature as usize), &split.rule) {
        (Some(Encoding::Number(columns)), Rule::Below(threshold)) => {
            let column = columns[usize::from(split.missing_left)].expect("each split is planned");
            Step::split(column, sort_key(*threshold), split.left)
        }
        (Some(Encoding::Category { column, codes, n_codes }), Rule::OneOf(levels)) => {
            let named = levels.iter().map(|&level| codes[level as usize]);
            let members: Vec<_> = named.chain(split.missing_left.then_some(MISSING_CODE)).collect();
            Step::split(*column, sets.push(&members, *n_codes), split.left)
        }
        _ => unreachable!("a model's rules match its features"),
    }
}
