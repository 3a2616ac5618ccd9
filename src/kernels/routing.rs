//! Sends rows down a tree in row order, while a byte is enough to say which node each is in.
//!
//! That byte is the node's slot. A left child keeps its parent's slot, so a tree of 256 leaves
//! fits. Whatever a split needs is looked up by slot with byte shuffles, a vector of rows at a time.

use std::ops::Range;

use fearless_simd::{Bytes, Select, Simd, SimdBase, SimdMask};

use super::cell::Pair;
use super::{prefetch, vectorised};

pub const N_SLOTS: usize = 256;
/// The rows' slots are padded to a multiple of this.
pub const GROUP: usize = 256;
/// The rows in a word of a sample's bits.
pub const WORD: usize = 64;
/// The vectors of rows that share one loop over the columns.
const VECTORS: usize = 4;
/// How far ahead each column is fetched, in rows.
const AHEAD: usize = 3 * GROUP;
/// The bytes for a step's subsets. The last 32 of the table stay zero, for the other splits.
const SUBSET_BYTES: usize = N_SLOTS - 32;

type Table = [u8; N_SLOTS];

/// Which of a node's rows go right.
pub enum Test<'a> {
    All(bool),
    /// Those whose code is from the first bound to the second.
    Between(&'a [u8], [u8; 2]),
    /// Those whose code is not marked as going left.
    Subset(&'a [u8], &'a [bool]),
}

/// Splits that do not depend on one another, as tables by slot.
pub struct Step<'a> {
    n_slots: usize,
    columns: Vec<&'a [u8]>,
    /// The position among `columns`. A slot that has none gets the code 0.
    column: Table,
    low: Table,
    high: Table,
    /// The right child's slot, or else the slot itself.
    right: Table,
    /// Where the slot's bits begin in `subsets`.
    subset_start: Table,
    /// A bit for each code of each subset, set if it goes left.
    subsets: Table,
    n_subset_bytes: usize,
    /// The nodes of a symmetric tree's level share one.
    last_subset: &'a [bool],
}

impl<'a> Step<'a> {
    /// For rows whose slots are below `n_slots`.
    pub fn new(n_slots: usize) -> Self {
        Self {
            n_slots,
            columns: Vec::new(),
            column: [u8::MAX; _],
            low: [0; _],
            high: [u8::MAX; _],
            right: std::array::from_fn(|slot| slot as u8),
            subset_start: [SUBSET_BYTES as u8; _],
            subsets: [0; _],
            n_subset_bytes: 0,
            last_subset: &[],
        }
    }

    /// Adds a split, unless there is no room for its subset.
    pub fn add(&mut self, slot: u8, right: u8, test: &Test<'a>) -> bool {
        let slot = usize::from(slot);
        match *test {
            Test::All(false) => return true,
            Test::All(true) => {}
            Test::Between(codes, [low, high]) => {
                (self.column[slot], self.low[slot], self.high[slot]) =
                    (self.use_column(codes), low, high);
            }
            Test::Subset(codes, goes_left) => {
                let n_bytes = goes_left.len().div_ceil(8);
                if goes_left != self.last_subset {
                    if self.n_subset_bytes + n_bytes > SUBSET_BYTES {
                        return false;
                    }
                    for (code, &is_left) in goes_left.iter().enumerate() {
                        self.subsets[self.n_subset_bytes + code / 8] |=
                            u8::from(is_left) << (code % 8);
                    }
                    (self.n_subset_bytes, self.last_subset) =
                        (self.n_subset_bytes + n_bytes, goes_left);
                }
                self.subset_start[slot] = (self.n_subset_bytes - n_bytes) as u8;
                self.column[slot] = self.use_column(codes);
            }
        }
        self.right[slot] = right;
        true
    }

    fn use_column(&mut self, codes: &'a [u8]) -> u8 {
        let known = self.columns.iter().position(|known| known.as_ptr() == codes.as_ptr());
        known.unwrap_or_else(|| {
            self.columns.push(codes);
            self.columns.len() - 1
        }) as u8
    }

    /// Moves the rows from `first_row` on, whose slots these are.
    pub fn run(&self, first_row: usize, slots: &mut [u8]) {
        vectorised!(simd => self.run_on(simd, first_row, slots));
    }

    #[inline(always)]
    fn run_on<S: Simd>(&self, simd: S, first_row: usize, slots: &mut [u8]) {
        let (lanes, zero) = (S::u8s::LEN, S::u8s::splat(simd, 0));
        let powers = S::u8s::from_fn(simd, |lane| 1 << (lane % 8));
        let mut padded = [0; GROUP];
        for (index, slots) in slots.chunks_exact_mut(VECTORS * lanes).enumerate() {
            let rows = first_row + index * slots.len()..first_row + (index + 1) * slots.len();
            let own = load::<S>(simd, slots);
            let column = look_up::<S, VECTORS>(simd, &self.column, self.n_slots, own);
            let mut codes = [zero; VECTORS];
            for (at, all) in self.columns.iter().enumerate() {
                for line in 0..VECTORS * lanes / 64 {
                    prefetch(all, rows.start + AHEAD + 64 * line);
                }
                let these = match all.get(rows.clone()) {
                    Some(these) => these,
                    None => pad(all, rows.start, &mut padded),
                };
                let these = load::<S>(simd, these);
                for k in 0..VECTORS {
                    codes[k] = column[k].simd_eq(at as u8).select(these[k], codes[k]);
                }
            }
            let low = look_up::<S, VECTORS>(simd, &self.low, self.n_slots, own);
            let high = look_up::<S, VECTORS>(simd, &self.high, self.n_slots, own);
            let mut next = look_up::<S, VECTORS>(simd, &self.right, self.n_slots, own);
            for k in 0..VECTORS {
                next[k] =
                    codes[k].max(low[k]).min(high[k]).simd_eq(codes[k]).select(next[k], own[k]);
            }
            if self.n_subset_bytes > 0 {
                let mut places = look_up::<S, VECTORS>(simd, &self.subset_start, self.n_slots, own);
                for k in 0..VECTORS {
                    places[k] += codes[k] >> 3;
                }
                let bytes = look_up::<S, VECTORS>(simd, &self.subsets, self.n_subset_bytes, places);
                for k in 0..VECTORS {
                    let bit = powers.swizzle_dyn_within_blocks((codes[k] & 7).to_bytes());
                    next[k] = (bytes[k] & bit).simd_eq(0).select(next[k], own[k]);
                }
            }
            for k in 0..VECTORS {
                next[k].store_slice(&mut slots[k * lanes..][..lanes]);
            }
        }
    }
}

#[cold]
fn pad<'p>(all: &[u8], start: usize, padded: &'p mut [u8; GROUP]) -> &'p [u8] {
    let rest = &all[start.min(all.len())..];
    padded[..rest.len()].copy_from_slice(rest);
    padded
}

#[inline(always)]
fn load<S: Simd>(simd: S, bytes: &[u8]) -> [S::u8s; VECTORS] {
    let (lanes, mut vectors) = (S::u8s::LEN, [S::u8s::splat(simd, 0); VECTORS]);
    let bytes = &bytes[..VECTORS * lanes];
    for k in 0..VECTORS {
        vectors[k] = S::u8s::from_slice(simd, &bytes[k * lanes..][..lanes]);
    }
    vectors
}

/// The table's entry at each place. It may give zero in place of an entry from `len` on.
#[inline(always)]
fn look_up<S: Simd, const N: usize>(
    simd: S,
    table: &Table,
    len: usize,
    places: [S::u8s; N],
) -> [S::u8s; N] {
    let (lanes, mut found) = (S::u8s::LEN, [S::u8s::splat(simd, 0); N]);
    // SSE2 has no byte shuffle.
    if cfg!(target_arch = "x86_64") && lanes == 16 {
        for k in 0..N {
            found[k] = S::u8s::from_fn(simd, |lane| table[usize::from(places[k].as_slice()[lane])]);
        }
        return found;
    }
    for (index, part) in table.chunks_exact(lanes).take(len.div_ceil(lanes)).enumerate() {
        let part = S::u8s::from_slice(simd, part);
        for k in 0..N {
            found[k] |= part.swizzle_dyn_precise((places[k] - (index * lanes) as u8).to_bytes());
        }
    }
    found
}

/// Writes a bit for each of these rows, set if it passes the test, and returns how many do.
#[inline(always)]
pub fn mark(
    rows: Range<usize>,
    test: impl Fn(usize) -> bool + Copy,
    marks: &mut Vec<u64>,
) -> usize {
    marks.resize(rows.len().div_ceil(WORD), 0);
    vectorised!(simd => {
        let mut count = 0;
        for (index, word) in marks.iter_mut().enumerate() {
            let (first, mut passes) = (rows.start + index * WORD, [0; WORD]);
            for (at, passes) in passes[..WORD.min(rows.end - first)].iter_mut().enumerate() {
                *passes = u8::from(test(first + at));
            }
            *word = marks_of(simd, &passes);
            count += word.count_ones() as usize;
        }
        count
    })
}

#[inline(always)]
fn marks_of<S: Simd>(simd: S, passes: &[u8; WORD]) -> u64 {
    passing(
        simd,
        passes,
        #[inline(always)]
        |passes| passes.simd_eq(1),
    )
}

/// Fills `out` with the bytes whose bits are set.
pub fn keep_marked(bytes: &[u8], marks: &[u64], out: &mut [u8]) {
    vectorised!(simd => keep_marked_on(simd, bytes, marks, out));
}

#[inline(always)]
fn keep_marked_on<S: Simd>(simd: S, bytes: &[u8], marks: &[u64], out: &mut [u8]) {
    let (lanes, mut len) = (S::u8s::LEN, 0);
    for (index, (word, &bits)) in bytes.chunks(WORD).zip(marks).enumerate() {
        prefetch(bytes, index * WORD + 2 * AHEAD);
        // Whole vectors are stored, so the last few bytes are copied one by one.
        if word.len() < WORD || len + WORD > out.len() {
            for (_, &byte) in word.iter().enumerate().filter(|&(at, _)| bits >> at & 1 == 1) {
                out[len] = byte;
                len += 1;
            }
            continue;
        }
        for part in 0..WORD / lanes {
            let bits = bits >> (part * lanes) & (u64::MAX >> (WORD - lanes));
            let all = S::u8s::from_slice(simd, &word[part * lanes..][..lanes]);
            all.compress(S::mask8s::from_bitmask(simd, bits)).store_slice(&mut out[len..][..lanes]);
            len += bits.count_ones() as usize;
        }
    }
}

/// How many of the bytes are this one.
pub fn count_equal(bytes: &[u8], wanted: u8) -> usize {
    vectorised!(simd => count_equal_on(simd, bytes, wanted))
}

#[inline(always)]
fn count_equal_on<S: Simd>(simd: S, bytes: &[u8], wanted: u8) -> usize {
    let (len, mut count) = (VECTORS * S::u8s::LEN, 0);
    let (whole, rest) = bytes.split_at(bytes.len() / len * len);
    // Each lane counts in a byte.
    for run in whole.chunks(len * (255 / VECTORS)) {
        let mut counts = [S::u8s::splat(simd, 0); VECTORS];
        for group in run.chunks_exact(len) {
            let group = load::<S>(simd, group);
            for k in 0..VECTORS {
                counts[k] = group[k].simd_eq(wanted).select(counts[k] + 1, counts[k]);
            }
        }
        for &lane in (counts[0] + counts[1] + counts[2] + counts[3]).as_slice() {
            count += u32::from(lane);
        }
    }
    for &byte in rest {
        count += u32::from(byte == wanted);
    }
    count as usize
}

/// A bit for each of a word's rows that passes the test.
#[inline(always)]
fn passing<S: Simd>(simd: S, slots: &[u8; WORD], test: impl Fn(S::u8s) -> S::mask8s) -> u64 {
    let mut bits = 0;
    for (index, slots) in slots.chunks_exact(S::u8s::LEN).enumerate() {
        bits |= test(S::u8s::from_slice(simd, slots)).to_bitmask() << (index * S::u8s::LEN);
    }
    bits
}

/// Some rows' slots, and a bit for each that is in the sample. Only those are counted and listed.
#[derive(Clone, Copy)]
pub struct Slotted<'a> {
    pub slots: &'a [u8],
    pub sample: &'a [u64],
}

impl Slotted<'_> {
    pub fn count(self, slot: u8) -> usize {
        vectorised!(simd => self.count_on(simd, slot))
    }

    #[inline(always)]
    fn count_on<S: Simd>(self, simd: S, slot: u8) -> usize {
        let mut count = 0;
        for (slots, sample) in self.slots.as_chunks().0.iter().zip(self.sample) {
            count += (passing(
                simd,
                slots,
                #[inline(always)]
                |own| own.simd_eq(slot),
            ) & sample)
                .count_ones();
        }
        count as usize
    }

    /// Writes the offsets of the rows in the sample, and returns how many they are.
    pub fn list_sample(self, out: &mut [u16]) -> usize {
        vectorised!(simd => self.pick(simd, #[inline(always)] |own| own.simd_eq(own), out))
    }

    /// Writes the offsets of the rows in each of the `wanted` slots, from the position that goes
    /// with it, in increasing order. They come to `n_wanted`. `out` and `scratch` need room for
    /// [`WORD`] more.
    pub fn list(self, wanted: &[(u8, u16)], n_wanted: usize, out: &mut [u16], scratch: &mut [u16]) {
        vectorised!(simd => self.list_on(simd, wanted, n_wanted, out, scratch));
    }

    #[inline(always)]
    fn list_on<S: Simd>(
        self,
        simd: S,
        wanted: &[(u8, u16)],
        n_wanted: usize,
        out: &mut [u16],
        scratch: &mut [u16],
    ) {
        // Picking from a vector of rows costs about as much as sorting two that were picked.
        if wanted.len().saturating_sub(1) * 2 * self.slots.len() <= n_wanted * S::u16s::LEN {
            for &(slot, start) in wanted {
                self.pick(
                    simd,
                    #[inline(always)]
                    |own| own.simd_eq(slot),
                    &mut out[start.into()..],
                );
            }
            return;
        }
        let (mut is_wanted, mut next, mut len) = ([0; N_SLOTS], [0u32; N_SLOTS], 0);
        for &(slot, start) in wanted {
            let slot = usize::from(slot);
            (is_wanted[slot], next[slot], len) = (1, start.into(), len.max(slot + 1));
        }
        self.pick(
            simd,
            #[inline(always)]
            |own| look_up::<S, 1>(simd, &is_wanted, len, [own])[0].simd_eq(1),
            scratch,
        );
        for &offset in &scratch[..n_wanted] {
            let next = &mut next[usize::from(self.slots[usize::from(offset)])];
            out[*next as usize] = offset;
            *next += 1;
        }
    }

    #[inline(always)]
    fn pick<S: Simd>(
        self,
        simd: S,
        test: impl Fn(S::u8s) -> S::mask8s + Copy,
        out: &mut [u16],
    ) -> usize {
        let (lanes, mut len) = (S::u16s::LEN, 0);
        let mut offsets = S::u16s::from_fn(simd, |lane| lane as u16);
        for (slots, sample) in self.slots.as_chunks().0.iter().zip(self.sample) {
            let bits = passing(simd, slots, test) & sample;
            for part in 0..WORD / lanes {
                let bits = bits >> (part * lanes) & (u64::MAX >> (WORD - lanes));
                let picked = offsets.compress(S::mask16s::from_bitmask(simd, bits));
                picked.store_slice(&mut out[len..][..lanes]);
                len += bits.count_ones() as usize;
                offsets += lanes as u16;
            }
        }
        len
    }
}

/// The first `n_slots` slots' sums and numbers of rows, over the `picked` ones of at most 16,384
/// rows, or else over all of them.
pub fn sum_by_slot(
    slots: &[u8],
    [gradients, hessians]: [&[i64]; 2],
    picked: Option<&[u16]>,
    n_slots: usize,
) -> Vec<(Pair, u64)> {
    /// Neighbouring rows add to different copies, so that they do not wait for one another.
    const COPIES: usize = 4;
    /// Rows are counted in the bits above the Hessians' sum.
    const COUNT_SHIFT: u32 = 51;
    let mut sums = [[(0u64, 0i64); COPIES]; N_SLOTS];
    let mut add = |copy: usize, slot: u8, gradient: i64, hessian: i64| {
        let sum = &mut sums[usize::from(slot)][copy];
        *sum = (sum.0 + (hessian as u64 + (1 << COUNT_SHIFT)), sum.1 + gradient);
    };
    let mut singly = 0..0;
    if picked.is_none() {
        let groups = gradients.as_chunks::<COPIES>().0.iter().zip(hessians.as_chunks::<COPIES>().0);
        for ((gradients, hessians), slots) in groups.zip(slots.as_chunks::<COPIES>().0) {
            (0..COPIES).for_each(|copy| add(copy, slots[copy], gradients[copy], hessians[copy]));
        }
        singly = gradients.len() / COPIES * COPIES..gradients.len();
    }
    let picked = picked.unwrap_or_default().iter().map(|&at| usize::from(at));
    picked.chain(singly).for_each(|at| add(at % COPIES, slots[at], gradients[at], hessians[at]));
    let pair = |&(both, gradient): &(u64, i64)| Pair {
        gradient,
        hessian: (both % (1 << COUNT_SHIFT)) as i64,
    };
    let total = |copies: &[(u64, i64); COPIES]| {
        (copies.iter().map(pair).sum(), copies.iter().map(|sum| sum.0 >> COUNT_SHIFT).sum())
    };
    sums[..n_slots].iter().map(total).collect()
}
