//! Lays a tree out for the bitvector scorer: the order of its splits, and the codes of its leaves.

use std::sync::LazyLock;

use crate::kernels::bitvector::MAX_PLANES;
use crate::tree::{Rule, Split, Tree};

/// Bits beyond the fewest that could number the leaves, so that most forks change only one.
const SPARE_PLANES: u32 = 2;

/// The changes to try on a code, fewest bits first.
static CHANGES: LazyLock<Vec<u16>> = LazyLock::new(|| {
    let mut changes: Vec<u16> = (1..=u16::MAX).collect();
    changes.sort_by_key(|change| change.count_ones());
    changes
});

pub struct Placed<'a> {
    pub split: &'a Split,
    /// As in [`crate::kernels::bitvector::Fork`].
    pub source: u16,
    pub plane: u8,
}

pub struct Layout<'a> {
    pub forks: Vec<Placed<'a>>,
    /// The leaf of each code. A code that no row can have gives node 0.
    pub leaves: Vec<u32>,
}

/// A row passes a number's test by reaching the threshold, and a category's by being listed.
pub fn passes_left(split: &Split) -> bool {
    matches!(split.rule, Rule::OneOf(_))
}

fn child(split: &Split, has_passed: bool) -> usize {
    split.left as usize + usize::from(has_passed != passes_left(split))
}

impl<'a> Layout<'a> {
    /// Nodes at `depth` count as leaves. `None` if the tree is too large for bitvectors.
    pub fn new(tree: &'a Tree, depth: usize) -> Option<Self> {
        let needed = tree.nodes.len().div_ceil(2).next_power_of_two().ilog2();
        let n_planes = depth.min((needed + SPARE_PLANES).min(MAX_PLANES) as usize);
        let symmetric = (depth == n_planes).then(|| Self::symmetric(tree, depth)).flatten();
        symmetric.or_else(|| Self::general(tree, depth, n_planes))
    }

    /// Where all of a level's splits ask the same, the answers are the code, whatever the path.
    fn symmetric(tree: &'a Tree, depth: usize) -> Option<Self> {
        let (mut forks, mut leaves) = (Vec::new(), vec![0u32]);
        let split_at = |node: u32| tree.nodes[node as usize].split.as_ref();
        let question = |split: &'a Split| (split.feature, split.missing_left, &split.rule);
        for plane in 0..depth as u8 {
            let mut splits = leaves.iter().filter_map(|&node| split_at(node));
            let split = splits.next()?;
            if splits.any(|other| question(other) != question(split)) {
                return None;
            }
            forks.push(Placed { split, source: 0, plane });
            let after = |has_passed| {
                let next =
                    move |&node| split_at(node).map_or(node, |s| child(s, has_passed) as u32);
                leaves.iter().map(next)
            };
            leaves = after(false).chain(after(true)).collect();
        }
        Some(Self { forks, leaves })
    }

    fn general(tree: &'a Tree, depth: usize, n_planes: usize) -> Option<Self> {
        let mut leaves = vec![None; 1 << n_planes];
        leaves[0] = Some(0);
        let (mut forks, mut repeats) = (Vec::new(), Vec::new());
        // Each node with its code and its source.
        let mut level = vec![(0, 0u16, 0u16)];
        for usual_plane in (0..n_planes).cycle().take(depth) {
            let mut splits = Vec::new();
            for (node, code, source) in level.drain(..) {
                let Some(split) = &tree.nodes[node].split else { continue };
                let is_free = |change: &u16| leaves.get(usize::from(code ^ change)) == Some(&None);
                let change = Some(1 << usual_plane).filter(is_free);
                let change = change.or_else(|| CHANGES.iter().copied().find(is_free))?;
                leaves[usize::from(code)] = Some(child(split, false) as u32);
                leaves[usize::from(code ^ change)] = Some(child(split, true) as u32);
                let mut planes = (0..n_planes as u8).filter(|plane| change >> plane & 1 == 1);
                splits.push((Placed { split, source, plane: planes.next()? }, code, change));
                repeats.extend(planes.map(|plane| Placed { split, source, plane }));
            }
            if splits.is_empty() {
                break;
            }
            splits.sort_by_key(|(placed, ..)| placed.plane);
            for (placed, code, change) in splits {
                let passing = u16::try_from(2 * forks.len() + 2).ok()?;
                level.push((child(placed.split, false), code, passing - 1));
                level.push((child(placed.split, true), code ^ change, passing));
                forks.push(placed);
            }
        }
        // A fork changes one bit, so a split that must change more is made again.
        repeats.sort_by_key(|placed| placed.plane);
        forks.append(&mut repeats);
        Some(Self { forks, leaves: leaves.into_iter().map(Option::unwrap_or_default).collect() })
    }
}
