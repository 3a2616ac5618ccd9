//! Stores floats in 1, 4 or 8 bytes, the fewest that lose nothing but a NaN's payload.

use crate::kernels::vectorised;

const NAN_BYTE: u8 = u8::MAX;
/// Adding this to a small whole number leaves it in the lowest bits.
const TO_LOW_BITS: f64 = (1u64 << 52) as f64;

/// The discriminant is the size in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Width {
    /// Whole numbers from 0 to 254.
    #[default]
    Byte = 1,
    Single = 4,
    Double = 8,
}

impl Width {
    pub fn of_bits(bits: u8) -> Option<Self> {
        [Self::Byte, Self::Single, Self::Double].into_iter().find(|width| width.bits() == bits)
    }

    pub fn bits(self) -> u8 {
        8 * self as u8
    }

    /// Fills `out` from the start of `bytes`.
    pub fn widen(self, bytes: &[u8], out: &mut [f64]) {
        match self {
            Self::Byte => vectorised!(read(bytes, out, from_byte)),
            Self::Single => vectorised!(read(bytes, out, from_single)),
            Self::Double => vectorised!(read(bytes, out, f64::from_le_bytes)),
        }
    }
}

/// A column that widens when a value calls for it.
#[derive(Default)]
pub struct Narrow {
    pub width: Width,
    pub bytes: Vec<u8>,
}

impl Narrow {
    pub fn clear(&mut self) {
        self.width = Width::Byte;
        self.bytes.clear();
    }

    pub fn extend(&mut self, values: &[f64]) {
        let start = self.bytes.len();
        self.bytes.resize(start + values.len() * self.width as usize, 0);
        let out = &mut self.bytes[start..];
        let (is_exact, wider) = match self.width {
            Width::Byte => (vectorised!(write(values, out, to_byte, from_byte)), Width::Single),
            Width::Single => {
                (vectorised!(write(values, out, to_single, from_single)), Width::Double)
            }
            Width::Double => {
                (vectorised!(write(values, out, f64::to_le_bytes, f64::from_le_bytes)), self.width)
            }
        };
        if !is_exact {
            let mut earlier = vec![0.0; start / self.width as usize];
            self.width.widen(&self.bytes, &mut earlier);
            self.bytes.clear();
            self.width = wider;
            self.extend(&earlier);
            self.extend(values);
        }
    }
}

#[inline(always)]
fn to_byte(value: f64) -> [u8; 1] {
    [if value.is_nan() { NAN_BYTE } else { (value + TO_LOW_BITS).to_bits() as u8 }]
}

#[inline(always)]
fn from_byte([byte]: [u8; 1]) -> f64 {
    if byte == NAN_BYTE { f64::NAN } else { byte.into() }
}

#[inline(always)]
fn to_single(value: f64) -> [u8; 4] {
    (value as f32).to_le_bytes()
}

#[inline(always)]
fn from_single(bytes: [u8; 4]) -> f64 {
    f32::from_le_bytes(bytes).into()
}

#[inline(always)]
fn read<const N: usize>(bytes: &[u8], out: &mut [f64], from: impl Fn([u8; N]) -> f64) {
    for (slot, &item) in out.iter_mut().zip(bytes.as_chunks().0) {
        *slot = from(item);
    }
}

/// Returns whether every value reads back as it was.
#[inline(always)]
fn write<const N: usize>(
    values: &[f64],
    out: &mut [u8],
    to: impl Fn(f64) -> [u8; N],
    from: impl Fn([u8; N]) -> f64,
) -> bool {
    let mut changes = 0;
    for (slot, &value) in out.as_chunks_mut().0.iter_mut().zip(values) {
        *slot = to(value);
        changes |= if value.is_nan() { 0 } else { from(*slot).to_bits() ^ value.to_bits() };
    }
    changes == 0
}
