//! Takes groups of binned rows down the lower levels of a tree, in step and with no branch.
//!
//! Bins make a node 8 bytes and a key 2, so that a large tree and thousands of rows share the
//! cache, and a step is two loads and a comparison.

/// Rows taken together: enough to hide the latency of the second-level cache.
pub const LANES: usize = 16;
pub const MAX_COLUMNS: usize = (1 << u16::BITS) / LANES;
/// Steps between checks that some row is still short of its leaf.
const STEPS_PER_CHECK: usize = 6;

/// One column's keys for a group of rows.
pub type Bins = [u16; LANES];

/// A node, in one word so that it takes one load.
#[derive(Clone, Copy)]
pub struct PackedNode(u64);

impl PackedNode {
    fn new(test: u16, offset: u16, left: u32) -> Self {
        Self(u64::from(test) | u64::from(offset) << 16 | u64::from(left) << 32)
    }

    /// Keys below `bin`, which is not 0, go left.
    pub fn below(column: usize, bin: usize, left: u32) -> Self {
        let narrow = |number| u16::try_from(number).expect("columns and bins are few");
        Self::new(narrow(bin - 1), narrow(column * LANES), left)
    }

    /// It leads to itself.
    pub fn leaf(node: u32) -> Self {
        Self::new(u16::MAX, 0, node)
    }

    fn is_leaf(self) -> bool {
        self.0 as u16 == u16::MAX
    }

    /// The column's offset among a group's keys.
    fn offset(self) -> usize {
        (self.0 as u32 >> 16) as usize
    }

    fn next(self, key: u16) -> usize {
        (self.0 >> 32) as usize + usize::from(key > self.0 as u16)
    }
}

/// A tree, checked once so that its steps need no bounds checks.
pub struct BinnedTree {
    packed_nodes: Vec<PackedNode>,
    n_columns: usize,
    n_steps: usize,
}

impl BinnedTree {
    /// No row needs more than `n_steps` from where it starts.
    pub fn new(packed_nodes: Vec<PackedNode>, n_columns: usize, n_steps: usize) -> Self {
        let is_valid = |packed: &PackedNode| {
            packed.next(u16::MAX) < packed_nodes.len() && packed.offset() / LANES < n_columns
        };
        assert!(!packed_nodes.is_empty() && packed_nodes.iter().all(is_valid));
        Self { packed_nodes, n_columns, n_steps }
    }

    /// Moves each row from its node to its leaf. `keys` has shape (groups of rows, columns).
    pub fn finish(&self, keys: &[Bins], nodes: &mut [[u32; LANES]]) {
        let packed_nodes = self.packed_nodes.as_slice();
        for (group, out) in keys.chunks_exact(self.n_columns).zip(nodes) {
            let keys = group.as_flattened();
            let mut nodes = out.map(|node| usize::min(node as usize, packed_nodes.len() - 1));
            let mut remaining = self.n_steps;
            loop {
                let stride = remaining.min(STEPS_PER_CHECK);
                for _ in 0..stride {
                    for (lane, node) in nodes.iter_mut().enumerate() {
                        // SAFETY: the first node is clamped, and `new` checked each node's children
                        // and column.
                        *node = unsafe {
                            let packed = *packed_nodes.get_unchecked(*node);
                            packed.next(*keys.get_unchecked(packed.offset() + lane))
                        };
                    }
                }
                remaining -= stride;
                if remaining == 0 || nodes.iter().all(|&node| packed_nodes[node].is_leaf()) {
                    break;
                }
            }
            *out = nodes.map(|node| node as u32);
        }
    }
}
