//! The cp at which each split is pruned, in O(n log n) time at any depth.
//!
//! A branch's splits fall into groups that are pruned together. From the leaves up, each split
//! starts a group, and takes in the groups below it that save more risk for each split than it
//! does: they would outlast it, and cannot.

use crate::tree::Tree;

/// A fall in risk below this share of the node's is rounding.
const NOISE: f64 = 1e-13;

/// Splits that are pruned together, as a node of a skew heap that has the strongest on top.
#[derive(Clone, Copy, Default)]
struct Group {
    saving: f64,
    n_splits: f64,
    below: [Heap; 2],
}

/// The tree node that heads the top group.
type Heap = Option<u32>;

impl Group {
    fn strength(&self) -> f64 {
        self.saving / self.n_splits
    }
}

fn merge(groups: &mut [Group], [mut first, mut second]: [Heap; 2]) -> Heap {
    let (mut top, mut last) = (None, None);
    loop {
        let strength =
            |heap: Heap| heap.map_or(f64::NEG_INFINITY, |at| groups[at as usize].strength());
        if first.is_none() || strength(second) > strength(first) {
            std::mem::swap(&mut first, &mut second);
        }
        *last.map_or(&mut top, |last: u32| &mut groups[last as usize].below[0]) = first;
        let (Some(at), Some(_)) = (first, second) else { return top };
        let below = &mut groups[at as usize].below;
        (first, last) = (below[1], Some(at));
        below[1] = below[0];
    }
}

/// For each node, the least cp that makes it a leaf or removes it. It is 0 at a leaf.
pub fn complexities(tree: &Tree, risks: &[f64]) -> Vec<f64> {
    let left_of = |node: usize| tree.nodes[node].split.as_ref().map(|split| split.left as usize);
    let splits = (0..risks.len()).filter_map(|node| Some((node, left_of(node)?)));
    let mut groups = vec![Group::default(); risks.len()];
    let mut complexities = vec![0.0; risks.len()];
    for (node, left) in splits.clone().rev() {
        let saving = risks[node] - risks[left] - risks[left + 1];
        let saving = if saving.abs() > NOISE * risks[node] { saving } else { 0.0 };
        let mut group = Group { saving, n_splits: 1.0, below: [None; 2] };
        let heaps = [left, left + 1].map(|child| left_of(child).map(|_| child as u32));
        let mut heap = merge(&mut groups, heaps);
        while let Some(top) = heap.map(|at| groups[at as usize])
            && top.strength() > group.strength()
        {
            group.saving += top.saving;
            group.n_splits += top.n_splits;
            heap = merge(&mut groups, top.below);
        }
        groups[node] = Group { below: [heap, None], ..group };
        if group.saving > 0.0 {
            complexities[node] = (group.strength() / risks[0]).min(1.0);
        }
    }
    for (node, left) in splits {
        for child in [left, left + 1] {
            complexities[child] = complexities[child].min(complexities[node]);
        }
    }
    complexities
}
