//! Sends a whole tile of rows down a tree at once, as bits.
//!
//! A test is the mask of the rows that pass it, so a split divides its rows with two bitwise
//! operations. Each leaf has a code. The child that passes differs from its parent's code in a few
//! bits, and the other child keeps it. One mask gathers each bit of all the rows' codes, and
//! transposing those masks gives each row its code.

use std::array;
use std::ops::{BitAnd, BitOr, BitXor};

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Simd, SimdBase, SimdFrom, u64x8};

use super::{prefetch_all, vectorised};

const WORDS: usize = 8;
const BYTES: usize = 8 * WORDS;
pub const ROWS: usize = 8 * BYTES;
/// The bits in a code.
pub const MAX_PLANES: u32 = u16::BITS;

/// A bit for each row. Row `r` is bit `r / BYTES` of byte `r % BYTES`, so that neighbouring rows
/// never wait on one byte, and so that transposing gives the codes in order.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Mask([u64; WORDS]);

impl Mask {
    pub const NONE: Self = Self([0; WORDS]);
    const ALL: Self = Self([u64::MAX; WORDS]);
}

macro_rules! bitwise {
    ($($Trait:ident $method:ident),*) => {$(
        impl $Trait for Mask {
            type Output = Self;

            #[inline(always)]
            fn $method(mut self, other: Self) -> Self {
                for word in 0..WORDS {
                    self.0[word] = self.0[word].$method(other.0[word]);
                }
                self
            }
        }
    )*};
}
bitwise!(BitAnd bitand, BitOr bitor, BitXor bitxor);

/// Makes each mask that of the rows whose slot is its position.
pub fn sort_rows(slots: &[u16], masks: &mut [Mask]) {
    masks.fill(Mask::NONE);
    let masks: &mut [[u8; BYTES]] = bytemuck::cast_slice_mut(masks);
    for (bit, slots) in slots.chunks(BYTES).enumerate() {
        for (byte, &slot) in (0..BYTES).zip(slots) {
            masks[usize::from(slot)][byte] |= 1 << bit;
        }
    }
}

/// Joins to each mask all those that follow it.
pub fn accumulate_backward(masks: &mut [Mask]) {
    vectorised!({
        let mut later = Mask::NONE;
        for mask in masks.iter_mut().rev() {
            later = later | *mask;
            *mask = later;
        }
    })
}

/// What a tile's rows pass.
#[derive(Default)]
pub struct Tests {
    pub passed: Vec<Mask>,
    /// The rows that lack each feature, after a first mask that is always empty.
    pub missing: Vec<Mask>,
    pub any_missing: bool,
}

#[derive(Clone, Copy)]
pub struct Fork {
    /// The position in [`Tests::passed`].
    pub test: u32,
    /// The position in [`Tests::missing`] of the rows that pass as well.
    pub missing: u16,
    /// The rows to divide: 0 for all, `2i + 1` for those that failed fork `i`, and `2i + 2` for
    /// those that passed it.
    pub source: u16,
}

/// Consecutive forks that change the same bit of the code.
struct Run {
    len: u16,
    plane: u8,
    /// Whether a later fork divides the rows of any of these.
    is_divided: bool,
}

/// A tree, checked once so that scoring needs no bounds checks.
pub struct BitvectorTree {
    /// Tests to make first. Each is the union of some others, and they go from `first_union` on.
    unions: Vec<Box<[u32]>>,
    first_union: usize,
    forks: Vec<Fork>,
    runs: Vec<Run>,
    n_planes: u32,
    n_tests: usize,
    n_missing: usize,
}

/// Each row's code, which is below 2 to the power `n_planes`.
#[derive(Clone)]
pub struct LeafCodes {
    codes: [[u16; BYTES]; 8],
    n_planes: u32,
}

impl Default for LeafCodes {
    fn default() -> Self {
        Self { codes: [[0; BYTES]; 8], n_planes: 0 }
    }
}

impl LeafCodes {
    pub fn as_slice(&self) -> &[u16] {
        self.codes.as_flattened()
    }
}

impl BitvectorTree {
    /// Each fork comes with the bit of the code that it changes.
    pub fn new(steps: &[(Fork, u8)], unions: Vec<Box<[u32]>>, first_union: usize) -> Self {
        let forks: Vec<Fork> = steps.iter().map(|&(fork, _)| fork).collect();
        let mut is_divided = vec![false; forks.len()];
        for (index, fork) in forks.iter().enumerate().filter(|(_, fork)| fork.source > 0) {
            is_divided[..index][usize::from(fork.source - 1) / 2] = true;
        }
        let mut divided = is_divided.as_slice();
        let run = |steps: &[(Fork, u8)]| Run {
            len: u16::try_from(steps.len()).expect("a source numbers the forks in 16 bits"),
            plane: steps[0].1,
            is_divided: divided.split_off(..steps.len()).is_some_and(|own| own.contains(&true)),
        };
        let runs: Vec<Run> = steps.chunk_by(|a, b| a.1 == b.1).map(run).collect();
        let n_planes = runs.iter().map(|run| u32::from(run.plane) + 1).max().unwrap_or(0);
        assert!(n_planes <= MAX_PLANES);
        let tests = forks.iter().map(|fork| fork.test).chain(unions.iter().flatten().copied());
        let n_tests = tests.map(|test| test as usize + 1).fold(0, usize::max);
        let n_missing = forks.iter().map(|fork| usize::from(fork.missing) + 1).fold(0, usize::max);
        Self { unions, first_union, forks, runs, n_planes, n_tests, n_missing }
    }

    pub fn n_codes(&self) -> usize {
        1 << self.n_planes
    }

    /// Roughly the cycles that scoring a tile takes.
    pub fn cost(&self) -> usize {
        let unions: usize = self.unions.iter().map(|members| 10 + 2 * members.len()).sum();
        100 + 5 * self.forks.len() + 12 * self.runs.len() + unions
    }

    /// Finds each row's code. `children` is working space.
    pub fn find_codes(&self, tests: &mut Tests, children: &mut Vec<Mask>, out: &mut LeafCodes) {
        children.resize(children.len().max(2 * self.forks.len() + 1), Mask::ALL);
        children[0] = Mask::ALL;
        assert!(tests.passed.len() >= self.n_tests && tests.missing.len() >= self.n_missing);
        vectorised!(simd => {
            for (at, members) in (self.first_union..).zip(&self.unions) {
                let mut union = Mask::NONE;
                for &member in members {
                    // SAFETY: `n_tests`, checked above, is beyond every member.
                    union = union | unsafe { *tests.passed.get_unchecked(member as usize) };
                }
                tests.passed[at] = union;
            }
            let mut planes = [[Mask::NONE; 8]; 2];
            match tests.any_missing {
                true => self.divide::<true>(tests, children, planes.as_flattened_mut()),
                false => self.divide::<false>(tests, children, planes.as_flattened_mut()),
            }
            write_codes(simd, &planes, self.n_planes, out);
        })
    }

    #[inline(always)]
    fn divide<const MISSING: bool>(&self, tests: &Tests, children: &mut [Mask], out: &mut [Mask]) {
        let (passed, missing) = (tests.passed.as_slice(), tests.missing.as_slice());
        // SAFETY: `find_codes` checked the tests against the furthest that any fork names. `new`
        // checked that each source is an earlier fork's child, and there is room for every fork's
        // children.
        let pass = |fork: Fork, children: &[Mask]| unsafe {
            let mut test = *passed.get_unchecked(fork.test as usize);
            if MISSING {
                test = test | *missing.get_unchecked(usize::from(fork.missing));
            }
            let rows = *children.get_unchecked(usize::from(fork.source));
            (rows, rows & test)
        };
        let mut first = 0;
        for run in &self.runs {
            let forks = &self.forks[first..first + usize::from(run.len)];
            let mut changed = out[usize::from(run.plane)];
            if run.is_divided {
                for (index, &fork) in (first..).zip(forks) {
                    let (rows, passing) = pass(fork, children);
                    changed = changed ^ passing;
                    // SAFETY: `find_codes` made room for every fork's two children.
                    unsafe {
                        *children.get_unchecked_mut(2 * index + 1) = rows ^ passing;
                        *children.get_unchecked_mut(2 * index + 2) = passing;
                    }
                }
            } else {
                for &fork in forks {
                    changed = changed ^ pass(fork, children).1;
                }
            }
            out[usize::from(run.plane)] = changed;
            first += forks.len();
        }
    }
}

#[inline(always)]
fn write_codes<S: Simd>(simd: S, planes: &[[Mask; 8]; 2], n_planes: u32, out: &mut LeafCodes) {
    out.n_planes = n_planes;
    let codes = out.codes.as_flattened_mut();
    for (code, &low) in codes.iter_mut().zip(&transposed(simd, &planes[0])) {
        *code = u16::from(low);
    }
    if n_planes > 8 {
        for (code, &high) in codes.iter_mut().zip(&transposed(simd, &planes[1])) {
            *code |= u16::from(high) << 8;
        }
    }
}

/// A byte for each row, whose bit `p` is the row's bit in plane `p`.
#[inline(always)]
fn transposed<S: Simd>(simd: S, masks: &[Mask; 8]) -> [u8; ROWS] {
    #[inline(always)]
    fn swap_blocks<S: Simd, const SIZE: usize>(planes: &mut [u64x8<S>; 8], low_bits: u8) {
        for pair in 0..4 {
            let upper = pair / SIZE * 2 * SIZE + pair % SIZE;
            let differing = (planes[upper] >> SIZE as u32) ^ planes[upper + SIZE];
            let swapped = differing & u64::from_ne_bytes([low_bits; 8]);
            planes[upper + SIZE] ^= swapped;
            planes[upper] ^= swapped << SIZE as u32;
        }
    }
    let (mut planes, mut out) = ([u64x8::splat(simd, 0); 8], [[0; WORDS]; 8]);
    for (plane, mask) in planes.iter_mut().zip(masks) {
        *plane = u64x8::simd_from(simd, mask.0);
    }
    swap_blocks::<S, 4>(&mut planes, 0x0f);
    swap_blocks::<S, 2>(&mut planes, 0x33);
    swap_blocks::<S, 1>(&mut planes, 0x55);
    for (words, plane) in out.iter_mut().zip(planes) {
        *words = plane.into();
    }
    bytemuck::cast(out)
}

/// Adds each row's value in each of `N` tables, in order, to its total.
#[inline]
pub fn add_values<const N: usize>(tables: [&[f64]; N], codes: &[LeafCodes; N], totals: &mut [f64]) {
    assert!(totals.len() <= ROWS && (0..N).all(|at| tables[at].len() >> codes[at].n_planes > 0));
    let codes: [&[u16]; N] = array::from_fn(|at| codes[at].as_slice());
    // SAFETY: only `find_codes` writes codes, and it sets no bit from `n_planes` up.
    let value = |at: usize, code: u16| unsafe { *tables[at].get_unchecked(usize::from(code)) };
    let (groups, rest) = totals.as_chunks_mut::<4>();
    for (index, group) in groups.iter_mut().enumerate().take(ROWS / 4) {
        let mut sums = *group;
        for (at, codes) in codes.iter().enumerate() {
            (0..4).for_each(|lane| sums[lane] += value(at, codes[4 * index + lane]));
        }
        *group = sums;
    }
    for (row, total) in (4 * groups.len()..).zip(rest) {
        (0..N).for_each(|at| *total += value(at, codes[at][row]));
    }
}

/// Starts to fetch a table that [`add_values`] will soon read in scattered order.
#[inline]
pub fn expect_values(table: &[f64]) {
    prefetch_all(&table[..table.len().min(256)]);
}
