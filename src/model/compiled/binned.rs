//! The binned traversal, for large trees on many rows. The bitvector scorer takes the top levels,
//! where a split has many rows, and each row then goes on by the bins that it found.
//!
//! A feature has two columns of bins: missing values are last in one, and first in the other.

use std::ops::Range;

use hashbrown::HashSet;

use super::Trees;
use super::scorer::{BitvectorScorer, Masks};
use crate::data::{Table, spans};
use crate::kernels::bitvector;
use crate::kernels::traversal::{BinnedTree, Bins, LANES, MAX_COLUMNS, PackedNode};
use crate::tree::{Rule, Split, Tree};

/// One more level would cost the bitvector scorer about as much as a traversal step.
const BITVECTOR_LEVELS: usize = 8;
/// Enough rows to repay fetching a tree.
const TILE_ROWS: usize = 16 * bitvector::ROWS;
/// A model of very many trees or features takes fewer rows at a time, to stay within this.
const TILE_BYTES: usize = 8 << 20;
/// The masks of more thresholds than this would not stay in cache.
const MOST_THRESHOLDS: usize = 1 << 16;

pub struct BinnedTraversal {
    scorer: BitvectorScorer,
    trees: Vec<BinnedTree>,
    /// For each tree, its first output and each node's first value.
    scalars: Vec<(usize, Vec<f64>)>,
}

#[derive(Default)]
pub struct BinnedTile {
    masks: Masks,
    /// Of shape (groups of rows, columns).
    keys: Vec<Bins>,
    /// Of shape (trees, groups of rows).
    nodes: Vec<[u32; LANES]>,
}

impl BinnedTraversal {
    /// `None` unless the trees suit it, and a row would take fewer cycles than `to_beat`.
    pub fn new(source: Trees<'_>, to_beat: usize) -> Option<Self> {
        let n_steps = |depth: usize| depth.saturating_sub(BITVECTOR_LEVELS);
        let cost: usize = source.depths.iter().map(|&depth| 3 + 3 * n_steps(depth) / 2).sum();
        if cost >= to_beat || source.depths.iter().all(|&depth| n_steps(depth) == 0) {
            return None;
        }
        let depths = Vec::from_iter(source.depths.iter().map(|&depth| depth.min(BITVECTOR_LEVELS)));
        let tops = Trees { depths: &depths, ..source };
        let scorer = BitvectorScorer::new(tops, &distinct_splits(source.trees)?)?;
        let n_columns = 2 * scorer.n_features();
        if cost + scorer.mean_cost() >= to_beat || n_columns > MAX_COLUMNS {
            return None;
        }
        let binned = |(tree, &depth)| {
            BinnedTree::new(packed_nodes(tree, &scorer), n_columns, n_steps(depth))
        };
        let trees = source.trees.iter().zip(source.depths).map(binned).collect();
        let scalars = |tree: &Tree| {
            (tree.first_output, tree.values.iter().step_by(tree.width()).copied().collect())
        };
        Some(Self { scorer, trees, scalars: source.trees.iter().map(scalars).collect() })
    }

    pub fn n_features(&self) -> usize {
        self.scorer.n_features()
    }

    pub fn tile_rows(&self) -> usize {
        let row_bytes = size_of::<u32>() * (self.trees.len() + self.n_features());
        (TILE_BYTES / row_bytes).clamp(1, TILE_ROWS).next_multiple_of(bitvector::ROWS)
    }

    pub fn for_each_tree(
        &self,
        table: &Table,
        rows: Range<usize>,
        BinnedTile { masks, keys, nodes }: &mut BinnedTile,
        mut visit: impl FnMut(usize, &[u32]),
    ) {
        let (n_groups, n_columns) = (rows.len().div_ceil(LANES), 2 * self.n_features());
        keys.resize(n_groups * n_columns, [0; LANES]);
        nodes.resize(n_groups * self.trees.len(), [0; LANES]);
        for part in spans(rows.clone(), bitvector::ROWS) {
            let first = part.start - rows.start;
            let keys = &mut keys[first / LANES * n_columns..];
            self.scorer.test(table, part.clone(), masks, |feature, slots, missing| {
                let (whole, rest) = slots.as_chunks();
                let last = std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0));
                let groups = whole.iter().chain((!rest.is_empty()).then_some(&last));
                for (keys, &bins) in keys.chunks_exact_mut(n_columns).zip(groups) {
                    keys[2 * feature] = bins;
                    keys[2 * feature + 1] = bins.map(|bin| if bin == missing { 0 } else { bin });
                }
            });
            self.scorer.score_tested(part.len(), masks, |tree, reached| {
                let nodes = nodes[tree * n_groups..].as_flattened_mut();
                nodes[first..][..reached.len()].copy_from_slice(reached);
            });
        }
        for (at, (tree, nodes)) in self.trees.iter().zip(nodes.chunks_mut(n_groups)).enumerate() {
            tree.finish(keys, nodes);
            visit(at, &nodes.as_flattened()[..rows.len()]);
        }
    }

    pub fn add_scalars(
        &self,
        table: &Table,
        rows: Range<usize>,
        tile: &mut BinnedTile,
        totals: &mut [f64],
    ) {
        self.for_each_tree(table, rows, tile, |tree, leaves| {
            let (output, values) = &self.scalars[tree];
            for (total, &leaf) in totals[output * leaves.len()..].iter_mut().zip(leaves) {
                *total += values[leaf as usize];
            }
        });
    }
}

/// One split for each threshold in use. `None` if there are too many, or a split on a category.
fn distinct_splits(trees: &[Tree]) -> Option<Vec<&Split>> {
    let (mut seen, mut distinct) = (HashSet::new(), Vec::new());
    for split in trees.iter().flat_map(Tree::splits) {
        let Rule::Below(threshold) = split.rule else { return None };
        if seen.insert((split.feature, threshold.to_bits())) {
            distinct.push(split);
        }
        if distinct.len() > MOST_THRESHOLDS {
            return None;
        }
    }
    Some(distinct)
}

fn packed_nodes(tree: &Tree, scorer: &BitvectorScorer) -> Vec<PackedNode> {
    let packed = |(index, split): (u32, Option<&Split>)| match split {
        Some(split @ &Split { rule: Rule::Below(threshold), missing_left, left, .. }) => {
            let (feature, bin) = scorer.locate(split, threshold);
            PackedNode::below(2 * feature + usize::from(missing_left), bin, left)
        }
        _ => PackedNode::leaf(index),
    };
    (0..).zip(tree.nodes.iter().map(|node| node.split.as_ref())).map(packed).collect()
}
