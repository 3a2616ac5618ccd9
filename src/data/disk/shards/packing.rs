//! Codes in as many bits as the highest needs, laid out so that plain loops vectorise.
//!
//! A code is cut into fields of 8, 4, 2 and 1 bits, lowest first, and each field has a plane. In a
//! plane of `m` bytes, byte `i` holds the fields of rows `i`, `m + i`, `2m + i` and so on.

use std::ops::{BitOr, Shl};

use crate::kernels::vectorised;

pub trait Code: Copy + Default + Ord + From<u8> + Into<usize>
where
    Self: BitOr<Output = Self> + Shl<u32, Output = Self>,
{
}

impl Code for u8 {}
impl Code for u16 {}

#[derive(Clone, Copy)]
struct Plane {
    /// The field's lowest bit in a code.
    shift: u32,
    width: u32,
    n_bytes: usize,
}

fn planes(bits: u8, n_rows: usize) -> impl Iterator<Item = Plane> {
    let mut shift = 0;
    std::iter::from_fn(move || {
        let width = 1 << (u32::from(bits) - shift).min(8).checked_ilog2()?;
        shift += width;
        Some(Plane { shift: shift - width, width, n_bytes: (n_rows * width as usize).div_ceil(8) })
    })
}

pub fn packed_len(bits: u8, n_rows: usize) -> usize {
    planes(bits, n_rows).map(|plane| plane.n_bytes).sum()
}

pub fn highest<T: Code>(codes: &[T]) -> usize {
    #[inline(always)]
    fn find<T: Code>(codes: &[T]) -> T {
        let mut highest = T::default();
        for &code in codes {
            highest = highest.max(code);
        }
        highest
    }
    vectorised!(find(codes)).into()
}

/// `codes` must not be empty.
pub fn pack(codes: &[u16], bits: u8) -> Vec<u8> {
    let mut bytes = vec![0; packed_len(bits, codes.len())];
    let mut rest = &mut bytes[..];
    for plane in planes(bits, codes.len()) {
        let own;
        (own, rest) = rest.split_at_mut(plane.n_bytes);
        vectorised!(plane.pack(codes, own));
    }
    bytes
}

/// `codes` must not be empty, and their type must have room for `bits`.
pub fn unpack<T: Code>(mut bytes: &[u8], bits: u8, codes: &mut [T]) {
    if bits == 0 {
        codes.fill(T::default());
    }
    for plane in planes(bits, codes.len()) {
        let own;
        (own, bytes) = bytes.split_at(plane.n_bytes);
        vectorised!(plane.unpack(own, codes));
    }
}

impl Plane {
    #[inline(always)]
    fn mask(self) -> u8 {
        u8::MAX >> (8 - self.width)
    }

    #[inline(always)]
    fn pack(self, codes: &[u16], bytes: &mut [u8]) {
        for (index, codes) in codes.chunks(self.n_bytes).enumerate() {
            let place = index as u32 * self.width;
            for (byte, &code) in bytes.iter_mut().zip(codes) {
                *byte |= ((code >> self.shift) as u8 & self.mask()) << place;
            }
        }
    }

    #[inline(always)]
    fn unpack<T: Code>(self, bytes: &[u8], codes: &mut [T]) {
        for (index, codes) in codes.chunks_mut(self.n_bytes).enumerate() {
            let field = |byte: u8| T::from(byte >> (index as u32 * self.width) & self.mask());
            let pairs = codes.iter_mut().zip(bytes);
            if self.shift == 0 {
                for (code, &byte) in pairs {
                    *code = field(byte);
                }
            } else {
                for (code, &byte) in pairs {
                    *code = *code | field(byte) << self.shift;
                }
            }
        }
    }
}
