//! Random draws as hashes of what they are for, so that no draw depends on the order of work.

/// Names a family of draws, such as "the rows of tree 7 under seed 0".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(u64);

impl Key {
    pub fn new(seed: u64) -> Self {
        Self(0).child(seed)
    }

    /// An independent family below this one.
    pub fn child(self, index: u64) -> Self {
        Self(self.bits(index))
    }

    /// Draw number `index`: the output function of SplitMix64 (Steele, Lea and Flood, 2014).
    #[inline(always)]
    pub fn bits(self, index: u64) -> u64 {
        let state = self.0.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let state = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let state = (state ^ (state >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        state ^ (state >> 31)
    }

    /// Draw number `index`, uniform on [0, 1).
    #[inline(always)]
    pub fn uniform(self, index: u64) -> f64 {
        f64::from_bits(1f64.to_bits() | self.bits(index) >> 12) - 1.0
    }

    /// Draw number `index`, uniform on `0..bound`.
    #[inline(always)]
    pub fn below(self, index: u64, bound: usize) -> usize {
        ((u128::from(self.bits(index)) * bound as u128) >> 64) as usize
    }

    /// Puts the items in random order (Fisher and Yates).
    pub fn shuffle<T>(self, items: &mut [T]) {
        (1..items.len()).for_each(|place| items.swap(place, self.below(place as u64, place + 1)));
    }
}
