//! The trees in the form that is walked, and the rows in the form that it reads.
//!
//! Every value becomes an integer key that already says which way a missing value goes, so a step
//! is one comparison or one bit test. Features that no split uses are never read.

use crate::data::{Schema, Table};
use crate::kernels::walk::{Keys, LANES, Sets, Step, Walk};
use crate::tree::{Rule, Split, Tree};

/// Keys of a missing number: below and above those of every other value.
const MISSING_LEFT: i64 = i64::MIN;
const MISSING_RIGHT: i64 = i64::MAX - 1;
/// Codes of a missing level, and of any level that no split names.
const MISSING_CODE: u32 = 0;
const UNNAMED_CODE: u32 = 1;

/// An integer that sorts as `value` does. The two zeros share one.
#[inline(always)]
fn ordered(value: f64) -> i64 {
    let bits = (value + 0.0).to_bits() as i64;
    bits ^ ((bits >> 63) & i64::MAX)
}

/// How one feature becomes columns of keys.
enum Encoding {
    /// The columns in which missing values go right and left, where some split wants them to.
    Number([Option<usize>; 2]),
    /// The levels that splits name are numbered afresh, to keep the sets short.
    Category { column: usize, codes: Vec<u32>, n_codes: usize },
}

pub struct Compiled {
    /// The features in use, in order.
    encodings: Vec<(usize, Encoding)>,
    n_columns: usize,
    sets: Sets,
    walks: Vec<Walk>,
}

/// Space for one tile of rows.
pub struct Tile {
    values: Vec<f64>,
    keys: Vec<Keys>,
    leaves: Vec<u32>,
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
        let encodings = encodings.into_iter().enumerate();
        let encodings = encodings.filter_map(|(feature, used)| Some((feature, used?))).collect();
        Self { encodings, n_columns, sets, walks }
    }

    pub fn new_tile(&self, rows: usize) -> Tile {
        let groups = rows.div_ceil(LANES);
        Tile {
            values: vec![0.0; groups * LANES],
            keys: vec![[0; LANES]; groups * self.n_columns],
            leaves: vec![0; rows],
        }
    }

    /// Calls `visit(tree, leaves)` for each tree in order, with the leaf of each of the rows.
    pub fn for_each_tree(
        &self,
        table: &Table,
        rows: std::ops::Range<usize>,
        tile: &mut Tile,
        mut visit: impl FnMut(usize, &[u32]),
    ) {
        for (feature, encoding) in &self.encodings {
            table.read(*feature, rows.start, &mut tile.values[..rows.len()]);
            self.encode(encoding, tile);
        }
        let leaves = &mut tile.leaves[..rows.len()];
        for (tree, walk) in self.walks.iter().enumerate() {
            walk.find_leaves(&tile.keys, self.n_columns, &self.sets, leaves);
            visit(tree, leaves);
        }
    }

    fn encode(&self, encoding: &Encoding, tile: &mut Tile) {
        match encoding {
            Encoding::Number(columns) => {
                for (column, missing) in columns.iter().zip([MISSING_RIGHT, MISSING_LEFT]) {
                    let Some(column) = *column else { continue };
                    let key = |value: f64| if value.is_nan() { missing } else { ordered(value) };
                    self.fill_column(tile, column, key);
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

/// Each feature's encoding if it is used, the first column of codes, and the number of columns.
fn plan_columns(schema: &Schema, trees: &[Tree]) -> (Vec<Option<Encoding>>, usize, usize) {
    let nodes = trees.iter().flat_map(|tree| &tree.nodes);
    let mut encodings: Vec<_> = schema.features.iter().map(|_| None).collect();
    let mut n_columns = 0;
    for split in nodes.filter_map(|node| node.split.as_ref()) {
        let encoding = encodings[split.feature as usize].get_or_insert(match split.rule {
            Rule::Below(_) => Encoding::Number([None; 2]),
            Rule::OneOf(_) => Encoding::Category { column: 0, codes: Vec::new(), n_codes: 2 },
        });
        match (encoding, &split.rule) {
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
    for encoding in encodings.iter_mut().flatten() {
        if let Encoding::Category { column, .. } = encoding {
            *column = n_columns;
            n_columns += 1;
        }
    }
    (encodings, first_code_column, n_columns)
}

fn compile_split(split: &Split, encodings: &[Option<Encoding>], sets: &mut Sets) -> Step {
    match (&encodings[split.feature as usize], &split.rule) {
        (Some(Encoding::Number(columns)), Rule::Below(threshold)) => {
            let column = columns[usize::from(split.missing_left)].expect("each split is planned");
            Step::split(column, ordered(*threshold), split.left)
        }
        (Some(Encoding::Category { column, codes, n_codes }), Rule::OneOf(levels)) => {
            let named = levels.iter().map(|&level| codes[level as usize]);
            let members: Vec<_> = named.chain(split.missing_left.then_some(MISSING_CODE)).collect();
            Step::split(*column, sets.push(&members, *n_codes), split.left)
        }
        _ => unreachable!("a model's rules match its features"),
    }
}
