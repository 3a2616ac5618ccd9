//! Trees stored by column, so that like values lie together.
//!
//! A split's rows, cover and values nearly follow from its children's, so only the bits that differ
//! from that guess are stored. Values with no such bits are left out, as are a leaf's zeros.

use super::planes;
use crate::kernels::math::ROUNDER;
use crate::kernels::vectorised;
use crate::tree::{Node, Rule, Split, Tree};

const LEAF: u64 = 0;
const BELOW: u64 = 2;
const ONE_OF: u64 = 4;
/// Added to the kind of a split.
const MISSING_LEFT: u64 = 1;
const MASK_BITS: usize = u64::BITS as usize;

/// Each column has an entry for each tree, node or split that needs one. A tree's splits are listed
/// from the last, so that children are restored before their parents.
#[derive(Default)]
struct Columns<C> {
    /// For each tree: its width, its nodes, its first output and whether it [`is_counted`].
    shapes: C,
    kinds: C,
    /// How the left child differs from that of breadth-first order: nearly always in no bit.
    children: C,
    features: C,
    thresholds: C,
    /// For each set, its length and then the gaps between its level codes, from 0.
    levels: C,
    gains: C,
    leaves: Contents<C>,
    splits: Contents<C>,
}

/// What every node has.
#[derive(Default)]
struct Contents<C> {
    rows: C,
    covers: C,
    impurities: C,
    /// A bit for each of a node's values, set if it is listed.
    masks: C,
    values: C,
}

impl<C> Columns<C> {
    fn each(&mut self) -> Vec<&mut C> {
        let Self { shapes, kinds, children, features, thresholds, levels, gains, leaves, splits } =
            self;
        let mut columns = vec![shapes, kinds, children, features, thresholds, levels, gains];
        for Contents { rows, covers, impurities, masks, values } in [leaves, splits] {
            columns.extend([rows, covers, impurities, masks, values]);
        }
        columns
    }
}

/// Appends the trees to `out`.
pub fn write(trees: &[Tree], out: &mut Vec<u8>) -> std::io::Result<()> {
    let (mut columns, mut scratch) = (Columns::<Vec<u64>>::default(), Scratch::default());
    let n_nodes: usize = trees.iter().map(|tree| tree.nodes.len()).sum();
    columns.each().into_iter().for_each(|column| column.reserve(n_nodes / 2 + trees.len()));
    vectorised!(for tree in trees {
        // The usual width is compiled apart, without its loops.
        match tree.width() {
            1 => columns.push(tree, 1, &mut scratch),
            width => columns.push(tree, width, &mut scratch),
        }
    });
    let columns = Vec::from_iter(columns.each().into_iter().map(|column| column.as_slice()));
    planes::write(&columns, trees.iter().map(|tree| tree.values.len()).sum(), out)
}

/// `None` if the columns disagree. The trees themselves are still to be checked.
pub fn read(bytes: &[u8]) -> Option<Vec<Tree>> {
    let mut owned = Columns::<Vec<u64>>::default();
    let mut allowance = planes::read(bytes, &mut owned.each())?;
    let mut columns = Columns::<&[u64]>::default();
    columns.each().into_iter().zip(owned.each()).for_each(|(unread, whole)| *unread = whole);
    let (mut trees, mut scratch) = (Vec::new(), Scratch::default());
    while !columns.shapes.is_empty() {
        trees.push(vectorised!(match take(&mut columns.shapes) {
            Some(1) => columns.take_tree(1, &mut allowance, &mut scratch),
            Some(width) => columns.take_tree(width, &mut allowance, &mut scratch),
            None => None,
        })?);
    }
    columns.each().iter().all(|unread| unread.is_empty()).then_some(trees)
}

#[derive(Default)]
struct Scratch {
    leaves: Vec<usize>,
    splits: Vec<usize>,
    guesses: Vec<f64>,
}

impl Scratch {
    /// Lists the leaves and the splits apart, since a branch on the kind cannot be predicted.
    #[inline(always)]
    fn sort(&mut self, kinds: &[u64]) {
        self.leaves.resize(kinds.len(), 0);
        self.splits.resize(kinds.len(), 0);
        let mut n_leaves = 0;
        for (node, &kind) in kinds.iter().enumerate() {
            (self.leaves[n_leaves], self.splits[node - n_leaves]) = (node, node);
            n_leaves += usize::from(kind == LEAF);
        }
        self.leaves.truncate(n_leaves);
        self.splits.truncate(kinds.len() - n_leaves);
    }
}

/// The left child of a breadth-first tree's split.
fn usual_child(n_earlier_splits: usize) -> u64 {
    2 * n_earlier_splits as u64 + 1
}

#[inline(always)]
fn count_of(share: f64, cover: f64) -> f64 {
    share * cover + ROUNDER - ROUNDER
}

/// Whether each value in a leaf is exactly a count over its cover, as shares of classes often are.
#[inline(always)]
fn is_counted(tree: &Tree, leaves: &[usize]) -> bool {
    let width = tree.width();
    for &leaf in leaves {
        let (cover, mut are_counts) = (tree.nodes[leaf].cover, true);
        for &share in &tree.values[leaf * width..][..width] {
            let count = count_of(share, cover);
            are_counts &= (count >= 0.0) & (count <= u32::MAX.into());
            are_counts &= (count / cover).to_bits() == share.to_bits();
        }
        if !are_counts {
            return false;
        }
    }
    true
}

/// Guesses a split's values, and returns the bits of its rows and cover. `later` and
/// `later_values` are those of the nodes after it, and `left` counts from the first of them.
#[inline(always)]
fn guess(
    (later, later_values): (&[Node], &[f64]),
    left: usize,
    is_counted: bool,
    values: &mut [f64],
) -> [u64; 2] {
    // Platforms differ in the bits of a NaN.
    let finite = |guess: f64| if guess.is_finite() { guess } else { 0.0 };
    // A misplaced child suggests nothing. The model's own checks will name that fault.
    let Some([a, b, ..]) = later.get(left..) else {
        values.fill(0.0);
        return [0; 2];
    };
    let (cover, rounder) = (a.cover + b.cover, if is_counted { ROUNDER } else { 0.0 });
    let (of_a, of_b) = later_values[left * values.len()..].split_at(values.len());
    for ((value, of_a), of_b) in values.iter_mut().zip(of_a).zip(of_b) {
        *value = finite((a.cover * of_a + b.cover * of_b + rounder - rounder) / cover);
    }
    [a.rows.wrapping_add(b.rows), finite(cover).to_bits()]
}

impl Columns<Vec<u64>> {
    #[inline(always)]
    fn push(&mut self, tree: &Tree, width: usize, scratch: &mut Scratch) {
        let Tree { nodes, values, first_output } = tree;
        let kind = |split: &Split| {
            let rule = if matches!(split.rule, Rule::Below(_)) { BELOW } else { ONE_OF };
            rule + MISSING_LEFT * u64::from(split.missing_left)
        };
        let first = self.kinds.len();
        self.kinds.extend(nodes.iter().map(|node| node.split.as_ref().map_or(LEAF, kind)));
        scratch.sort(&self.kinds[first..]);
        let Scratch { leaves, splits, guesses } = scratch;
        let is_counted = is_counted(tree, leaves);
        self.shapes
            .extend([width, nodes.len(), *first_output, is_counted.into()].map(|n| n as u64));

        guesses.clear();
        guesses.resize(width, 0.0);
        let guesses = &mut guesses[..width];
        for &leaf in leaves.iter() {
            let (node, values) = (&nodes[leaf], &values[leaf * width..][..width]);
            self.leaves.push(node, [0; 2], values, guesses, is_counted);
        }
        for (n_earlier, &at) in splits.iter().enumerate().rev() {
            let Some(split) = &nodes[at].split else { continue };
            self.push_split(split, n_earlier);
            let (values, later_values) = values[at * width..].split_at(width);
            let left = (split.left as usize).wrapping_sub(at + 1);
            let sums = guess((&nodes[at + 1..], later_values), left, is_counted, guesses);
            self.splits.push(&nodes[at], sums, values, guesses, false);
        }
    }

    #[inline(always)]
    fn push_split(&mut self, split: &Split, n_earlier: usize) {
        self.children.push(u64::from(split.left) ^ usual_child(n_earlier));
        self.features.push(split.feature.into());
        self.gains.push(split.gain.to_bits());
        match &split.rule {
            Rule::Below(threshold) => self.thresholds.push(threshold.to_bits()),
            Rule::OneOf(levels) => {
                let pairs = levels.iter().zip([0].iter().chain(levels));
                self.levels.push(levels.len() as u64);
                self.levels.extend(pairs.map(|(next, last)| u64::from(next - last)));
            }
        }
    }
}

impl Contents<Vec<u64>> {
    #[inline(always)]
    fn push(
        &mut self,
        node: &Node,
        [rows, cover]: [u64; 2],
        values: &[f64],
        guesses: &[f64],
        as_counts: bool,
    ) {
        self.rows.push(node.rows ^ rows);
        self.covers.push(node.cover.to_bits() ^ cover);
        self.impurities.push(node.impurity.to_bits());
        for (values, guesses) in values.chunks(MASK_BITS).zip(guesses.chunks(MASK_BITS)) {
            let mut mask = 0;
            for (place, (value, guess)) in values.iter().zip(guesses).enumerate() {
                mask |= u64::from(value.to_bits() != guess.to_bits()) << place;
            }
            self.masks.push(mask);
            for place in places(mask) {
                self.values.push(match as_counts {
                    true => u64::from(count_of(values[place], node.cover) as u32),
                    false => values[place].to_bits() ^ guesses[place].to_bits(),
                });
            }
        }
    }
}

#[inline(always)]
fn places(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(place)
    })
}

#[inline(always)]
fn take<T: TryFrom<u64>>(column: &mut &[u64]) -> Option<T> {
    T::try_from(*column.split_off_first()?).ok()
}

impl Columns<&[u64]> {
    #[inline(always)]
    fn take_tree(
        &mut self,
        width: usize,
        allowance: &mut usize,
        scratch: &mut Scratch,
    ) -> Option<Tree> {
        let mut shape = || take::<usize>(&mut self.shapes);
        let (n_nodes, first_output) = (shape()?, shape()?);
        let is_counted = *[false, true].get(shape()?)?;
        let kinds = self.kinds.split_off(..n_nodes)?;
        scratch.sort(kinds);
        // These bound what the tree allocates by what the file holds.
        let n_values = n_nodes.checked_mul(width).filter(|&n_values| n_values > 0)?;
        *allowance = allowance.checked_sub(n_values)?;
        self.leaves.rows.get(..scratch.leaves.len())?;
        self.splits.rows.get(..scratch.splits.len())?;
        let blank = |_| Node { split: None, rows: 0, cover: 0.0, impurity: 0.0 };
        let (mut nodes, mut values) =
            (Vec::from_iter((0..n_nodes).map(blank)), vec![0.0; n_values]);

        for &leaf in &scratch.leaves {
            let values = &mut values[leaf * width..][..width];
            self.leaves.take(&mut nodes[leaf], [0; 2], values, is_counted)?;
        }
        for (n_earlier, &at) in scratch.splits.iter().enumerate().rev() {
            let split = self.take_split(kinds[at], n_earlier)?;
            let (node, later) = nodes[at..].split_first_mut()?;
            let (values, later_values) = values[at * width..].split_at_mut(width);
            let left = (split.left as usize).wrapping_sub(at + 1);
            let sums = guess((later, later_values), left, is_counted, values);
            self.splits.take(node, sums, values, false)?;
            node.split = Some(split);
        }
        Some(Tree { nodes, values, first_output })
    }

    #[inline(always)]
    fn take_split(&mut self, kind: u64, n_earlier: usize) -> Option<Split> {
        let rule = match kind & !MISSING_LEFT {
            BELOW => Rule::Below(f64::from_bits(take(&mut self.thresholds)?)),
            ONE_OF => Rule::OneOf(self.take_levels()?),
            _ => return None,
        };
        Some(Split {
            feature: take(&mut self.features)?,
            rule,
            missing_left: kind & MISSING_LEFT != 0,
            left: (take::<u64>(&mut self.children)? ^ usual_child(n_earlier)).try_into().ok()?,
            gain: f64::from_bits(take(&mut self.gains)?),
        })
    }

    fn take_levels(&mut self) -> Option<Box<[u32]>> {
        let len = take(&mut self.levels)?;
        let gaps = self.levels.split_off(..len)?;
        let (mut levels, mut level) = (Vec::with_capacity(len), 0u32);
        for &gap in gaps {
            level = level.checked_add(gap.try_into().ok()?)?;
            levels.push(level);
        }
        Some(levels.into())
    }
}

impl Contents<&[u64]> {
    /// Corrects the guesses, which `values` holds.
    #[inline(always)]
    fn take(
        &mut self,
        node: &mut Node,
        [rows, cover]: [u64; 2],
        values: &mut [f64],
        as_counts: bool,
    ) -> Option<()> {
        node.rows = take::<u64>(&mut self.rows)? ^ rows;
        node.cover = f64::from_bits(take::<u64>(&mut self.covers)? ^ cover);
        node.impurity = f64::from_bits(take(&mut self.impurities)?);
        for values in values.chunks_mut(MASK_BITS) {
            for place in places(take(&mut self.masks)?) {
                let value = values.get_mut(place)?;
                *value = match as_counts {
                    true => f64::from(take::<u32>(&mut self.values)?) / node.cover,
                    false => f64::from_bits(take::<u64>(&mut self.values)? ^ value.to_bits()),
                };
            }
        }
        Some(())
    }
}
