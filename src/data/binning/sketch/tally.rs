//! The total weight of each distinct value: a hash table kept so sparse that the first probe
//! nearly always hits, since every value of a low-cardinality column goes through it.

use serde::{Deserialize, Serialize};

use crate::kernels::math::ROUNDER;

/// The bits of -0.0, which is stored as 0.0.
const VACANT: u64 = 1 << 63;
const MISSING: u64 = f64::NAN.to_bits();
const FIRST_SLOTS: usize = 512;
/// Beyond this many slots, cache misses cost more than collisions.
const SPARSE_SLOTS: usize = 2048;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tally {
    /// A value's bits and its weight. The length is a power of two.
    slots: Vec<(u64, u64)>,
    n_values: usize,
    has_missing: bool,
}

impl Tally {
    pub fn new() -> Self {
        Self { slots: vec![(VACANT, 0); FIRST_SLOTS], n_values: 0, has_missing: false }
    }

    /// The number of distinct values other than NaN.
    pub fn n_values(&self) -> usize {
        self.n_values
    }

    pub fn has_missing(&self) -> bool {
        self.has_missing
    }

    /// Each value, NaN among them, and its weight, in no particular order.
    pub fn entries(&self) -> impl Iterator<Item = (f64, u64)> {
        let filled = self.slots.iter().filter(|&&(bits, _)| bits != VACANT);
        filled.map(|&(bits, weight)| (f64::from_bits(bits), weight))
    }

    /// Adds values until there are more than `limit`, and returns how many it took. A value whose
    /// index does not satisfy `exists` must weigh 0, and is passed over.
    pub fn add_until(
        &mut self,
        limit: usize,
        values: &[f64],
        weights: &[u64],
        exists: impl Fn(usize) -> bool,
    ) -> usize {
        let mut taken = 0;
        while self.n_values <= limit {
            taken += add_known(&mut self.slots, &values[taken..], &weights[taken..]);
            let Some(&value) = values.get(taken) else { break };
            if exists(taken) {
                self.add(value, weights[taken]);
            }
            taken += 1;
        }
        taken
    }

    pub fn add(&mut self, value: f64, weight: u64) {
        let bits = if value.is_nan() { MISSING } else { (value + 0.0).to_bits() };
        let slot = probe(&mut self.slots, bits);
        slot.1 += weight;
        if std::mem::replace(&mut slot.0, bits) == bits {
            return;
        }
        self.has_missing |= bits == MISSING;
        self.n_values += usize::from(bits != MISSING);
        let (slots_per_value, growth) =
            if self.slots.len() < SPARSE_SLOTS { (8, 4) } else { (2, 2) };
        if self.n_values * slots_per_value > self.slots.len() + slots_per_value {
            let mut grown = vec![(VACANT, 0); self.slots.len() * growth];
            for &slot in self.slots.iter().filter(|&&(bits, _)| bits != VACANT) {
                *probe(&mut grown, slot.0) = slot;
            }
            self.slots = grown;
        }
    }
}

/// The slot that holds `bits`, or the vacant one where they belong.
fn probe(slots: &mut [(u64, u64)], bits: u64) -> &mut (u64, u64) {
    let mask = slots.len() - 1;
    let mut index = home(f64::from_bits(bits), slots.len());
    while slots[index].0 != bits && slots[index].0 != VACANT {
        index = (index + 1) & mask;
    }
    &mut slots[index]
}

/// Adds values for as long as each is found at the first probe, and returns how many those were.
#[inline(never)]
fn add_known(slots: &mut [(u64, u64)], values: &[f64], weights: &[u64]) -> usize {
    let n_slots = slots.len();
    for (index, (&value, &weight)) in values.iter().zip(weights).enumerate() {
        let value = value + 0.0;
        let slot = &mut slots[home(value, n_slots)];
        if slot.0 != value.to_bits() {
            return index;
        }
        slot.1 += weight;
    }
    values.len()
}

/// Fibonacci hashing of the whole part and the fraction. Consecutive integers never collide.
#[inline(always)]
fn home(value: f64, n_slots: usize) -> usize {
    let rounded = value + ROUNDER;
    let fraction = value - (rounded - ROUNDER);
    let hash = (rounded.to_bits() ^ fraction.to_bits()).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (((hash >> 32) * n_slots as u64) >> 32) as usize
}
