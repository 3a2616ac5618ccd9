//! The total weight of each distinct value: a hash table kept so sparse that the first probe
//! nearly always hits, since every value of a low-cardinality column goes through it.

/// The bits of -0.0, which is stored as 0.0.
const VACANT: u64 = 1 << 63;
const MISSING: u64 = f64::NAN.to_bits();
const FIRST_SLOTS: usize = 256;
/// Beyond this many slots, cache misses cost more than collisions.
const SPARSE_SLOTS: usize = 4096;

#[derive(Clone, Debug)]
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

    /// Adds numbered (value, weight) pairs until there are more than `limit` values. Returns the
    /// number that follows the last pair added if it stops for that reason.
    pub fn add_until(
        &mut self,
        limit: usize,
        pairs: impl Iterator<Item = (usize, (f64, u64))>,
    ) -> usize {
        let mut slots = &mut self.slots[..];
        for (number, (value, weight)) in pairs {
            let bits = (value + 0.0).to_bits();
            let slot = &mut slots[home(bits) & (slots.len() - 1)];
            if slot.0 == bits {
                slot.1 += weight;
                continue;
            }
            self.add_slowly(if value.is_nan() { MISSING } else { bits }, weight);
            if self.n_values > limit {
                return number + 1;
            }
            slots = &mut self.slots[..];
        }
        usize::MAX
    }

    #[cold]
    fn add_slowly(&mut self, bits: u64, weight: u64) {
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
    let mut index = home(bits) & mask;
    while slots[index].0 != bits && slots[index].0 != VACANT {
        index = (index + 1) & mask;
    }
    &mut slots[index]
}

/// Round numbers differ only in their high bits, so those are folded down before multiplying.
#[inline(always)]
fn home(bits: u64) -> usize {
    ((bits ^ (bits >> 36)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 44) as usize
}
