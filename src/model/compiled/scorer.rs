//! The bitvector scorer: compiles the trees, and turns a tile of rows into the masks they read.
//!
//! A feature's rows are sorted into slots: a number's between the thresholds that splits use, and a
//! category's by the levels that splits name. Its last slot holds the missing values.

use std::array;
use std::ops::Range;

use hashbrown::HashMap;

use super::Trees;
use super::layout::{Layout, passes_left};
use crate::data::{DerivedTile, Deriver, Table};
use crate::kernels::bitvector::{self, BitvectorTree, Fork, LeafCodes, Mask, ROWS, Tests};
use crate::kernels::search::EdgeSearch;
use crate::tree::{Rule, Split, Tree};

/// Trees whose leaves are added in one pass over the totals.
const TREES_IN_PASS: usize = 4;
/// Above this mean, a tree's forks cost more than walking a tile down it.
const MOST_FORKS: usize = 3000;

enum Slots {
    /// The mask of slot `i + 1` is made that of the rows at or above threshold `i`.
    Number { thresholds: Vec<f64>, search: EdgeSearch },
    /// The slot of each level. Slot 0 is for those that no split names.
    Category(Vec<u16>),
}

struct Feature {
    position: usize,
    slots: Slots,
    /// Its masks among the tests.
    first: usize,
    missing_slot: usize,
}

impl Feature {
    fn first_slot_from(&self, threshold: f64) -> usize {
        let Slots::Number { thresholds, .. } = &self.slots else {
            unreachable!("a model's rules match its features")
        };
        thresholds.partition_point(|&other| other <= threshold)
    }
}

fn place_of(split: &Split, features: &[Feature]) -> usize {
    features.partition_point(|feature| feature.position < split.feature as usize)
}

struct CompiledTree {
    bitvector: BitvectorTree,
    /// By code: the leaf, and its first value.
    leaves: Vec<u32>,
    values: Vec<f64>,
}

pub struct BitvectorScorer {
    features: Vec<Feature>,
    deriver: Deriver,
    n_tests: usize,
    trees: Vec<CompiledTree>,
    by_output: Vec<Vec<u32>>,
}

#[derive(Default)]
pub struct Masks {
    tests: Tests,
    children: Vec<Mask>,
    derived: DerivedTile,
}

impl BitvectorScorer {
    /// `None` if the trees are too large for bitvectors. The slots also decide the `other` splits.
    pub fn new(source: Trees<'_>, other: &[&Split]) -> Option<Self> {
        let layouts = source.trees.iter().zip(source.depths);
        let mut allowance = MOST_FORKS * source.trees.len();
        let lay_out = |(tree, &depth)| {
            let layout = Layout::new(tree, depth)?;
            allowance = allowance.checked_sub(layout.forks.len())?;
            Some(layout)
        };
        let layouts: Vec<Layout> = layouts.map(lay_out).collect::<Option<_>>()?;
        let splits = layouts.iter().flat_map(|layout| &layout.forks).map(|fork| fork.split);
        let features = plan_features(splits.chain(other.iter().copied()))?;
        let first_union = features.last().map_or(0, |last| last.first + last.missing_slot + 1);
        let most_unions = layouts.iter().map(|layout| layout.forks.len()).max().unwrap_or(0);
        let n_tests = u32::try_from(first_union + most_unions).ok()? as usize;
        let compile = |(layout, tree)| compile_tree(tree, layout, &features, first_union);
        let trees = layouts.into_iter().zip(source.trees).map(compile).collect();
        let deriver = source.deriver(features.iter().map(|feature| feature.position));
        Some(Self { features, deriver, n_tests, trees, by_output: source.by_output() })
    }

    pub fn n_features(&self) -> usize {
        self.features.len()
    }

    /// A numeric split's place among the features, and the first slot that goes right.
    pub fn locate(&self, split: &Split, threshold: f64) -> (usize, usize) {
        let at = place_of(split, &self.features);
        (at, self.features[at].first_slot_from(threshold))
    }

    /// Roughly the cycles that a tile takes, however few its rows.
    pub fn tile_cost(&self) -> usize {
        2 * self.n_tests + self.trees.iter().map(|tree| tree.bitvector.cost()).sum::<usize>()
    }

    /// Roughly the cycles that each row adds, beyond reading it.
    pub fn row_cost(&self) -> usize {
        5 * self.features.len() + self.trees.len()
    }

    /// Roughly the cycles that a row takes in a full tile.
    pub fn mean_cost(&self) -> usize {
        self.row_cost() + self.tile_cost() / ROWS
    }

    pub fn for_each_tree(
        &self,
        table: &Table,
        rows: Range<usize>,
        masks: &mut Masks,
        visit: impl FnMut(usize, &[u32]),
    ) {
        self.test(table, rows.clone(), masks, |_, _, _| ());
        self.score_tested(rows.len(), masks, visit);
    }

    /// As [`BitvectorScorer::for_each_tree`], for rows that have been tested.
    pub fn score_tested(
        &self,
        n_rows: usize,
        masks: &mut Masks,
        mut visit: impl FnMut(usize, &[u32]),
    ) {
        let (mut codes, mut leaves) = (LeafCodes::default(), [0; ROWS]);
        let leaves = &mut leaves[..n_rows];
        for (index, tree) in self.trees.iter().enumerate() {
            tree.bitvector.find_codes(&mut masks.tests, &mut masks.children, &mut codes);
            for (leaf, &code) in leaves.iter_mut().zip(codes.as_slice()) {
                *leaf = tree.leaves[usize::from(code)];
            }
            visit(index, leaves);
        }
    }

    pub fn add_scalars(
        &self,
        table: &Table,
        rows: Range<usize>,
        masks: &mut Masks,
        totals: &mut [f64],
    ) {
        self.test(table, rows.clone(), masks, |_, _, _| ());
        let mut codes: [LeafCodes; TREES_IN_PASS] = Default::default();
        for (trees, totals) in self.by_output.iter().zip(totals.chunks_exact_mut(rows.len())) {
            let (passes, rest) = trees.as_chunks();
            for trees in passes {
                self.add(trees, masks, &mut codes, totals);
            }
            for &tree in rest {
                self.add(&[tree], masks, array::from_mut(&mut codes[0]), totals);
            }
        }
    }

    fn add<const N: usize>(
        &self,
        trees: &[u32; N],
        masks: &mut Masks,
        codes: &mut [LeafCodes; N],
        totals: &mut [f64],
    ) {
        let trees = trees.map(|index| &self.trees[index as usize]);
        for (tree, codes) in trees.iter().zip(codes.iter_mut()) {
            bitvector::expect_values(&tree.values);
            tree.bitvector.find_codes(&mut masks.tests, &mut masks.children, codes);
        }
        bitvector::add_values(trees.map(|tree| tree.values.as_slice()), codes, totals);
    }

    /// Makes the masks, and calls `keep(place, slots, missing slot)` for each numeric feature.
    pub fn test(
        &self,
        table: &Table,
        rows: Range<usize>,
        masks: &mut Masks,
        mut keep: impl FnMut(usize, &[u16], u16),
    ) {
        let Masks { tests, derived, .. } = masks;
        self.deriver.fill(table, rows.clone(), derived);
        tests.passed.resize(self.n_tests, Mask::NONE);
        tests.missing.resize(self.features.len() + 1, Mask::NONE);
        tests.any_missing = false;
        let (mut buffer, mut slots) = ([0.0; ROWS], [0; ROWS]);
        let (buffer, slots) = (&mut buffer[..rows.len()], &mut slots[..rows.len()]);
        for (at, (feature, missing)) in
            self.features.iter().zip(&mut tests.missing[1..]).enumerate()
        {
            let values = self.deriver.column(feature.position, derived).unwrap_or_else(|| {
                table.read(feature.position, rows.start, buffer);
                buffer
            });
            let masks = &mut tests.passed[feature.first..][..=feature.missing_slot];
            match &feature.slots {
                Slots::Number { search, .. } => {
                    search.find(values, slots);
                    keep(at, slots, feature.missing_slot as u16);
                    bitvector::sort_rows(slots, masks);
                    bitvector::accumulate_backward(&mut masks[..feature.missing_slot]);
                    *missing = masks[feature.missing_slot];
                    tests.any_missing |= *missing != Mask::NONE;
                }
                Slots::Category(of_level) => {
                    for (slot, &value) in slots.iter_mut().zip(values) {
                        let named = of_level.get(value as usize).copied().unwrap_or(0);
                        *slot = if value.is_nan() { feature.missing_slot as u16 } else { named };
                    }
                    bitvector::sort_rows(slots, masks);
                }
            }
        }
    }
}

/// The features that the splits read, in order. `None` if they or their slots overflow 16 bits.
fn plan_features<'a>(splits: impl Iterator<Item = &'a Split>) -> Option<Vec<Feature>> {
    let mut uses: HashMap<u32, (Vec<f64>, Vec<u32>)> = HashMap::new();
    for split in splits {
        let (thresholds, levels) = uses.entry(split.feature).or_default();
        match &split.rule {
            Rule::Below(threshold) => thresholds.push(*threshold),
            Rule::OneOf(listed) => levels.extend(listed),
        }
    }
    u16::try_from(uses.len()).ok()?;
    let mut uses = Vec::from_iter(uses);
    uses.sort_unstable_by_key(|&(position, _)| position);
    let mut end = 0;
    let plan = |(position, (mut thresholds, levels)): (u32, (Vec<f64>, Vec<u32>))| {
        thresholds.sort_unstable_by(f64::total_cmp);
        thresholds.dedup();
        thresholds.shrink_to_fit();
        let mut of_level = vec![0; levels.iter().max().map_or(0, |&last| last as usize + 1)];
        levels.iter().for_each(|&level| of_level[level as usize] = 1);
        let n_named = of_level.iter().filter(|&&slot| slot > 0).count();
        let missing_slot = usize::from(u16::try_from(thresholds.len() + n_named + 1).ok()?);
        let slots = if thresholds.is_empty() {
            let named = of_level.iter_mut().filter(|slot| **slot > 0);
            named.zip(1..).for_each(|(slot, number)| *slot = number);
            Slots::Category(of_level)
        } else {
            Slots::Number { search: EdgeSearch::new(&thresholds), thresholds }
        };
        let first = end;
        end += missing_slot + 1;
        Some(Feature { position: position as usize, slots, first, missing_slot })
    };
    uses.into_iter().map(plan).collect()
}

fn compile_tree(
    tree: &Tree,
    layout: Layout,
    features: &[Feature],
    first_union: usize,
) -> CompiledTree {
    let (mut steps, mut unions) = (Vec::new(), Vec::<(usize, Box<[u32]>)>::new());
    for placed in &layout.forks {
        let split = placed.split;
        let at = place_of(split, features);
        let feature = &features[at];
        let missing_passes = split.missing_left == passes_left(split);
        let mut fork = Fork { test: 0, missing: 0, source: placed.source };
        match (&feature.slots, &split.rule) {
            (_, Rule::Below(threshold)) => {
                fork.test = (feature.first + feature.first_slot_from(*threshold)) as u32;
                fork.missing = if missing_passes { at as u16 + 1 } else { 0 };
            }
            (Slots::Category(of_level), Rule::OneOf(levels)) => {
                let slots = levels.iter().map(|&level| usize::from(of_level[level as usize]));
                let slots = slots.chain(missing_passes.then_some(feature.missing_slot));
                match Box::from_iter(slots.map(|slot| (feature.first + slot) as u32)) {
                    members if members.len() == 1 => fork.test = members[0],
                    members => unions.push((steps.len(), members)),
                }
            }
            _ => unreachable!("a model's rules match its features"),
        }
        steps.push((fork, placed.plane));
    }
    // In order of size, the ends of their loops are easier to predict.
    unions.sort_by_key(|(_, members)| members.len());
    for (test, &(step, _)) in (first_union as u32..).zip(&unions) {
        steps[step].0.test = test;
    }
    let unions = unions.into_iter().map(|(_, members)| members).collect();
    let (bitvector, mut leaves) = (BitvectorTree::new(&steps, unions, first_union), layout.leaves);
    leaves.truncate(bitvector.n_codes());
    let values = leaves.iter().map(|&leaf| tree.value(leaf as usize)[0]).collect();
    CompiledTree { bitvector, leaves, values }
}
