//! Walks several rows down a tree at once, with no branch on their values.
//!
//! A row is a list of integer keys. A leaf leads to itself, so rows that arrive early can keep
//! step with the rest, and their independent loads hide each other's latency.

use std::hint::select_unpredictable;

use hashbrown::HashSet;

/// Rows walked together: as many as the registers hold.
pub const LANES: usize = 8;
/// Steps between checks that some row is still short of its leaf.
const STEPS_PER_CHECK: usize = 8;
/// Where sparse sets start, far above any bit that is stored.
const FIRST_SPARSE: i64 = 1 << 62;

/// One column's keys for a group of rows. Every key is below `i64::MAX`.
pub type Keys = [i64; LANES];

#[derive(Clone, Copy)]
pub struct Step {
    /// A row goes right if its key is at least this. In a column of codes it goes left if
    /// this plus its key is in [`Sets`].
    test: i64,
    /// The column times `LANES`.
    offset: u32,
    left: u32,
}

impl Step {
    pub fn split(column: usize, test: i64, left: u32) -> Self {
        let offset = u32::try_from(column * LANES).expect("a model reads under 2^29 columns");
        Self { test, offset, left }
    }

    pub fn leaf(node: u32) -> Self {
        Self::split(0, i64::MAX, node)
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

/// A tree, checked once so that walking it needs no bounds checks.
pub struct Walk {
    /// The tree's nodes, and a spare that a leaf would reach only by a key out of range.
    steps: Box<[Step]>,
    depth: usize,
    n_columns: usize,
    /// The offset from which columns hold codes, if the tree reads any that do.
    first_code: Option<u32>,
}

impl Walk {
    /// Columns from `first_code_column` on hold codes. Column 0 never does, as leaves read it.
    pub fn new(mut steps: Vec<Step>, depth: usize, first_code_column: usize) -> Self {
        assert!(first_code_column > 0 && steps.iter().all(|s| (s.left as usize) < steps.len()));
        steps.push(Step::leaf(0));
        let last_column = steps.iter().map(|step| step.offset as usize / LANES).max().unwrap_or(0);
        let first_code =
            (last_column >= first_code_column).then_some((first_code_column * LANES) as u32);
        Self { steps: steps.into(), depth, n_columns: last_column + 1, first_code }
    }

    /// Finds each row's leaf. `keys` has shape (groups of rows, `n_columns`).
    pub fn find_leaves(&self, keys: &[Keys], n_columns: usize, sets: &Sets, leaves: &mut [u32]) {
        let reaches = |step: &Step, key: i64| key >= step.test;
        match self.first_code {
            None => self.walk_groups(keys, n_columns, leaves, reaches),
            Some(first_code) => self.walk_groups(keys, n_columns, leaves, |step, key| {
                let is_code = step.offset >= first_code;
                let position = select_unpredictable(is_code, step.test.wrapping_add(key), 0);
                select_unpredictable(is_code, !sets.contains(position), reaches(step, key))
            }),
        }
    }

    #[inline(always)]
    fn walk_groups(
        &self,
        keys: &[Keys],
        n_columns: usize,
        leaves: &mut [u32],
        goes_right: impl Fn(&Step, i64) -> bool + Copy,
    ) {
        let group = |index: usize| keys[index * n_columns..][..n_columns].as_flattened();
        let (full, rest) = leaves.as_chunks_mut::<LANES>();
        for (index, leaves) in full.iter_mut().enumerate() {
            *leaves = self.walk(group(index), goes_right);
        }
        for (lane, leaf) in rest.iter_mut().enumerate() {
            [*leaf] = self.walk(&group(full.len())[lane..], goes_right);
        }
    }

    /// Walks the `N` rows whose first keys are at the start of `keys`.
    #[inline(always)]
    fn walk<const N: usize>(
        &self,
        keys: &[i64],
        goes_right: impl Fn(&Step, i64) -> bool,
    ) -> [u32; N] {
        assert!(keys.len() >= (self.n_columns - 1) * LANES + N);
        let mut nodes = [0usize; N];
        let mut remaining = self.depth;
        loop {
            let stride = remaining.min(STEPS_PER_CHECK);
            for _ in 0..stride {
                for (lane, node) in nodes.iter_mut().enumerate() {
                    // SAFETY: a node is 0, or a step's `left` plus 0 or 1. `new` checked each
                    // `left` and added one more step.
                    let step = unsafe { self.steps.get_unchecked(*node) };
                    // SAFETY: no offset is above `(n_columns - 1) * LANES`, and `lane < N`.
                    let key = unsafe { *keys.get_unchecked(step.offset as usize + lane) };
                    *node = step.left as usize + usize::from(goes_right(step, key));
                }
            }
            remaining -= stride;
            if remaining == 0 || nodes.iter().all(|&node| self.steps[node].left as usize == node) {
                return nodes.map(|node| node as u32);
            }
        }
    }
}
