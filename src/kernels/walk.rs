//! Takes several walks at once, with no branch on the rows' values: rows down one tree, or one row
//! down several trees.
//!
//! A row is a list of integer keys. A leaf leads to itself, so walks that arrive early can keep
//! step with the rest, and their independent loads hide each other's latency.

use std::hint::select_unpredictable;

use bytemuck::{Pod, Zeroable};
use hashbrown::HashSet;

use super::{Buffer, prefetch};

/// Rows that go down a tree together: as many as the registers hold.
pub const LANES: usize = 8;
/// Trees that a row goes down together. Their nodes are further out in the cache, so more walks are
/// needed to hide the wait.
pub const TREE_LANES: usize = 12;
/// Steps that every row takes. Deeper nodes are seldom in cache, and the paths' lengths differ.
const SHALLOW_STEPS: usize = 8;
/// Steps below those between two droppings of the rows that have arrived.
const DEEP_STEPS: usize = 3;
/// Steps between checks that some tree's walk is still short of its leaf.
const STEPS_PER_CHECK: usize = 8;
/// Where sparse sets start, far above any bit that is stored.
const FIRST_SPARSE: i64 = 1 << 62;

/// Every key of column 0. It is above no test, so a leaf can read it and keep its payload in place
/// of a test.
pub const FLOOR: i64 = i64::MIN;
/// The key of a missing number. It is above every test, until adding one wraps it below them all.
pub const MISSING: i64 = i64::MAX;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Step {
    /// A row goes right if its key, plus the shift, is above this. In a column of codes it goes
    /// left if this plus its key is in [`Sets`].
    test: i64,
    /// The column times `2 * LANES`, plus a shift of 0 or 1.
    source: u32,
    left: u32,
}

impl Step {
    fn new(column: usize, test: i64, left: u32) -> Self {
        let source = u32::try_from(2 * column * LANES).expect("a model reads under 2^28 columns");
        Self { test, source, left }
    }

    /// Keys below `threshold` go left.
    pub fn below(column: usize, threshold: i64, missing_left: bool, left: u32) -> Self {
        let step = Self::new(column, threshold - 1 + i64::from(missing_left), left);
        Self { source: step.source + u32::from(missing_left), ..step }
    }

    /// The members of the set that starts at `set` go left.
    pub fn one_of(column: usize, set: i64, left: u32) -> Self {
        Self::new(column, set, left)
    }

    pub fn leaf(node: u32, payload: u64) -> Self {
        Self::new(0, payload as i64, node)
    }

    /// Where the column starts among the keys of a group of `ROWS` rows, which divides `LANES`.
    #[inline(always)]
    fn offset<const ROWS: usize>(&self) -> usize {
        self.source as usize / (2 * LANES / ROWS)
    }
}

/// Sets of codes, laid end to end on one number line. Dense ones are bits, and sparse ones share a
/// hash table, so that the memory follows the members and not the number of possible codes.
pub struct Sets {
    words: Vec<u64>,
    sparse: HashSet<i64>,
    sparse_span: i64,
}

impl Default for Sets {
    fn default() -> Self {
        // A step that tests no set looks up position 0, which must not fall to the hash table.
        Self { words: vec![0], sparse: HashSet::new(), sparse_span: 0 }
    }
}

impl Sets {
    /// Stores a subset of `0..n_codes`, and returns where it starts.
    pub fn push(&mut self, members: &[u32], n_codes: usize) -> i64 {
        let n_words = n_codes.div_ceil(64);
        if n_words > 32 + 4 * members.len() {
            let start = FIRST_SPARSE + self.sparse_span;
            self.sparse_span += n_codes as i64;
            self.sparse.extend(members.iter().map(|&code| start + i64::from(code)));
            return start;
        }
        let first = self.words.len();
        self.words.resize(first + n_words, 0);
        for &code in members {
            self.words[first + code as usize / 64] |= 1 << (code % 64);
        }
        first as i64 * 64
    }

    #[inline(always)]
    fn contains(&self, position: i64) -> bool {
        match usize::try_from(position as u64 / 64).ok().and_then(|word| self.words.get(word)) {
            Some(word) => word >> (position & 63) & 1 == 1,
            None => self.sparse_contains(position),
        }
    }

    #[cold]
    #[inline(never)]
    fn sparse_contains(&self, position: i64) -> bool {
        self.sparse.contains(&position)
    }

    #[cfg(test)]
    pub fn n_words(&self) -> usize {
        self.words.len() + self.sparse.len()
    }
}

/// Where a tree is among the steps.
#[derive(Clone, Copy)]
pub struct Root {
    pub node: u32,
    pub depth: u32,
    pub reads_codes: bool,
}

/// Up to [`TREE_LANES`] trees that are walked together. Spare lanes repeat the first.
pub struct RootGroup {
    nodes: [u32; TREE_LANES],
    len: usize,
    highest_node: u32,
    depth: u32,
    reads_codes: bool,
}

impl RootGroup {
    /// Groups some trees, in order.
    pub fn all(roots: &[Root]) -> Vec<Self> {
        let group = |roots: &[Root]| Self {
            nodes: std::array::from_fn(|lane| roots.get(lane).unwrap_or(&roots[0]).node),
            len: roots.len(),
            highest_node: roots.iter().map(|root| root.node).fold(0, u32::max),
            depth: roots.iter().map(|root| root.depth).fold(0, u32::max),
            reads_codes: roots.iter().any(|root| root.reads_codes),
        };
        roots.chunks(TREE_LANES).map(group).collect()
    }

    pub fn nodes(&self) -> &[u32] {
        &self.nodes[..self.len]
    }
}

/// A row that has yet to reach its leaf.
#[derive(Clone, Copy, Default)]
pub struct Pending {
    node: u32,
    row: u32,
    /// The position of its first key.
    first_key: u32,
    has_moved: bool,
}

/// Trees laid end to end, checked once so that walking them needs no bounds checks.
pub struct Walk {
    /// The nodes, and a spare that a leaf would reach only by a wrong key.
    steps: Buffer<Step>,
    sets: Sets,
    n_columns: usize,
    /// The source from which columns hold codes.
    first_code: u32,
}

impl Walk {
    /// Columns from `first_code_column` on hold codes. The last step is a spare, and no leaf.
    pub fn new(
        steps: Buffer<Step>,
        sets: Sets,
        n_columns: usize,
        first_code_column: usize,
    ) -> Self {
        let is_valid =
            |step: &Step| step.left as usize + 1 < steps.len() && step.offset::<1>() < n_columns;
        assert!((1..=n_columns).contains(&first_code_column));
        assert!(steps.iter().all(is_valid));
        Self { steps, sets, n_columns, first_code: Step::new(first_code_column, 0, 0).source }
    }

    pub fn n_columns(&self) -> usize {
        self.n_columns
    }

    #[cfg(test)]
    pub fn sets(&self) -> &Sets {
        &self.sets
    }

    #[inline(always)]
    pub fn payload(&self, leaf: u32) -> u64 {
        self.steps[leaf as usize].test as u64
    }

    /// Finds each row's leaf in one tree. `keys` has shape (groups of rows, columns, `LANES`).
    pub fn down_one_tree(
        &self,
        root: Root,
        keys: &[i64],
        leaves: &mut [[u32; LANES]],
        pending: &mut Vec<Pending>,
    ) {
        assert!(keys.len() >= leaves.len() * self.n_columns * LANES);
        assert!((root.node as usize) < self.steps.len());
        match root.reads_codes {
            true => self.walk_rows::<true>(root, keys, leaves, pending),
            false => self.walk_rows::<false>(root, keys, leaves, pending),
        }
    }

    /// Finds one row's leaf in each of some trees. `keys` has one for each column.
    #[inline(always)]
    pub fn down_each_tree(&self, roots: &RootGroup, keys: &[i64]) -> [u32; TREE_LANES] {
        assert!(keys.len() == self.n_columns && (roots.highest_node as usize) < self.steps.len());
        match roots.reads_codes {
            true => self.walk_trees::<true>(roots, keys),
            false => self.walk_trees::<false>(roots, keys),
        }
    }

    #[inline(always)]
    fn walk_rows<const CODES: bool>(
        &self,
        root: Root,
        keys: &[i64],
        leaves: &mut [[u32; LANES]],
        pending: &mut Vec<Pending>,
    ) {
        let (depth, group_len) = (root.depth as usize, self.n_columns * LANES);
        for (group, leaves) in keys.chunks_exact(group_len).zip(&mut *leaves) {
            let mut nodes = [root.node as usize; LANES];
            for _ in 0..depth.min(SHALLOW_STEPS) {
                for (lane, node) in nodes.iter_mut().enumerate() {
                    // SAFETY: the caller checked the root, and the group has every column.
                    *node = unsafe { self.next::<CODES, LANES>(*node, group, lane) };
                }
            }
            *leaves = nodes.map(|node| node as u32);
        }
        if depth <= SHALLOW_STEPS {
            return;
        }
        // From here, each pass takes every row that is left one step, and asks for its next node.
        let leaves = leaves.as_flattened_mut();
        pending.clear();
        pending.extend(leaves.iter().enumerate().map(|(row, &node)| Pending {
            node,
            row: row as u32,
            first_key: (row / LANES * group_len + row % LANES) as u32,
            has_moved: true,
        }));
        let mut remaining = depth - SHALLOW_STEPS;
        while remaining > 0 && !pending.is_empty() {
            for _ in 0..remaining.min(DEEP_STEPS) {
                for walk in pending.iter_mut() {
                    // SAFETY: the node came from `next`, and the caller checked the row's keys.
                    let node = unsafe {
                        self.next::<CODES, LANES>(walk.node as usize, keys, walk.first_key as usize)
                    };
                    prefetch(&self.steps, node);
                    walk.has_moved = node != walk.node as usize;
                    walk.node = node as u32;
                }
                remaining -= 1;
            }
            // Apart from the steps, since a store whose place awaits a step holds up later loads.
            let mut kept = 0;
            for index in 0..pending.len() {
                let walk = pending[index];
                leaves[walk.row as usize] = walk.node;
                pending[kept] = walk;
                kept += usize::from(walk.has_moved);
            }
            pending.truncate(kept);
        }
    }

    // Apart from its caller, so that the lanes have the registers to themselves.
    #[inline(never)]
    fn walk_trees<const CODES: bool>(&self, roots: &RootGroup, keys: &[i64]) -> [u32; TREE_LANES] {
        let mut nodes = roots.nodes.map(|node| node as usize);
        let mut remaining = roots.depth as usize;
        loop {
            let stride = remaining.min(STEPS_PER_CHECK);
            for _ in 0..stride {
                for node in &mut nodes {
                    // SAFETY: the caller checked the roots, and the keys reach the last column.
                    *node = unsafe { self.next::<CODES, 1>(*node, keys, 0) };
                }
            }
            remaining -= stride;
            if remaining == 0 || nodes.iter().all(|&node| self.steps[node].left as usize == node) {
                return nodes.map(|node| node as u32);
            }
        }
    }

    /// The node after one step, which is again a position in `steps`.
    ///
    /// # Safety
    /// `node` must be a position in `steps`, and `keys` must reach `(n_columns - 1) * ROWS`
    /// beyond `first_key`.
    #[inline(always)]
    unsafe fn next<const CODES: bool, const ROWS: usize>(
        &self,
        node: usize,
        keys: &[i64],
        first_key: usize,
    ) -> usize {
        // SAFETY: by the caller's promise, and because `new` checked each offset.
        let (step, key) = unsafe {
            let step = self.steps.get_unchecked(node);
            (step, *keys.get_unchecked(first_key + step.offset::<ROWS>()))
        };
        let mut goes_right = key.wrapping_add(i64::from(step.source & 1)) > step.test;
        if CODES {
            let is_code = step.source >= self.first_code;
            let position = select_unpredictable(is_code, step.test.wrapping_add(key), 0);
            goes_right = select_unpredictable(is_code, !self.sets.contains(position), goes_right);
        }
        step.left as usize + usize::from(goes_right)
    }
}
