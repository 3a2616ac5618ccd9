//! Fixed-point sums of gradients and Hessians. Integers add exactly, in any order.

use std::fmt::Debug;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Sub, SubAssign};

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::math::int_to_float;

/// The bits that a [`Pair`] has below the unit of a [`Packed`].
pub const FINE_BITS: i64 = 20;

/// What a histogram holds for one bin.
pub trait Cell:
    Pod
    + Debug
    + Default
    + Eq
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + AddAssign
    + SubAssign
{
    /// A cell is two of these: its Hessian, then its gradient.
    type Half: Pod + Send + Sync + Add<Output = Self::Half> + Sub<Output = Self::Half>;
    /// The float that splits are scored in.
    type Real: Real;
    /// How many of this cell's units make one unit of a [`Packed`].
    const FINENESS: f64;

    fn unpack(self) -> Pair;
    fn real(half: Self::Half) -> Self::Real;
    /// The same cells, if this is their type.
    fn from_packed(cells: &[Packed]) -> Option<&[Self]>;
    fn load(rows: &RowCells<'_>, row: usize) -> Self;
    fn prefetch(rows: &RowCells<'_>, row: usize);
}

/// Every row's gradient and Hessian, at both precisions.
#[derive(Clone, Copy)]
pub struct RowCells<'a> {
    pub gradients: &'a [i64],
    pub hessians: &'a [i64],
    pub packed: &'a [Packed],
}

/// Sums below 2⁵¹, which a 64-bit float holds exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C, align(16))]
pub struct Pair {
    pub hessian: i64,
    pub gradient: i64,
}

/// Sums below 2³¹, in one word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C, align(8))]
pub struct Packed {
    hessian: i32,
    gradient: i32,
}

impl Packed {
    #[cfg(test)]
    pub fn new(gradient: i64, hessian: i64) -> Self {
        bytemuck::cast(Self::word(gradient, hessian))
    }

    /// A cell as an integer, over which loops vectorise.
    #[inline(always)]
    pub fn word(gradient: i64, hessian: i64) -> i64 {
        (gradient << 32).wrapping_add(hessian)
    }
}

// One addition updates both halves: Hessians are never negative, so nothing carries between them.
const _: () = assert!(cfg!(target_endian = "little"));

impl AddAssign for Packed {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        let word = bytemuck::cast_mut::<Self, i64>(self);
        *word = word.wrapping_add(bytemuck::cast(other));
    }
}

impl SubAssign for Packed {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        *bytemuck::cast_mut::<Self, i64>(self) -= bytemuck::cast::<Self, i64>(other);
    }
}

impl SubAssign for Pair {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl AddAssign for Pair {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Cell for Pair {
    type Half = i64;
    type Real = f64;
    const FINENESS: f64 = (1 << FINE_BITS) as f64;

    #[inline(always)]
    fn unpack(self) -> Pair {
        self
    }

    #[inline(always)]
    fn real(half: i64) -> f64 {
        int_to_float(half)
    }

    fn from_packed(_: &[Packed]) -> Option<&[Self]> {
        None
    }

    #[inline(always)]
    fn load(rows: &RowCells<'_>, row: usize) -> Self {
        Self { gradient: rows.gradients[row], hessian: rows.hessians[row] }
    }

    #[inline(always)]
    fn prefetch(rows: &RowCells<'_>, row: usize) {
        super::prefetch(rows.gradients, row);
        super::prefetch(rows.hessians, row);
    }
}

impl Cell for Packed {
    type Half = i32;
    type Real = f32;
    const FINENESS: f64 = 1.0;

    #[inline(always)]
    fn unpack(self) -> Pair {
        Pair { gradient: self.gradient.into(), hessian: self.hessian.into() }
    }

    #[inline(always)]
    fn real(half: i32) -> f32 {
        half as f32
    }

    fn from_packed(cells: &[Packed]) -> Option<&[Self]> {
        Some(cells)
    }

    #[inline(always)]
    fn load(rows: &RowCells<'_>, row: usize) -> Self {
        rows.packed[row]
    }

    #[inline(always)]
    fn prefetch(rows: &RowCells<'_>, row: usize) {
        super::prefetch(rows.packed, row);
    }
}

macro_rules! fieldwise_arithmetic {
    ($cell:ty) => {
        impl Add for $cell {
            type Output = Self;
            #[inline(always)]
            fn add(self, other: Self) -> Self {
                Self {
                    gradient: self.gradient + other.gradient,
                    hessian: self.hessian + other.hessian,
                }
            }
        }
        impl Sub for $cell {
            type Output = Self;
            #[inline(always)]
            fn sub(self, other: Self) -> Self {
                Self {
                    gradient: self.gradient - other.gradient,
                    hessian: self.hessian - other.hessian,
                }
            }
        }
        impl Sum for $cell {
            #[inline(always)]
            fn sum<I: Iterator<Item = Self>>(cells: I) -> Self {
                cells.fold(Self::default(), Add::add)
            }
        }
    };
}
fieldwise_arithmetic!(Pair);
fieldwise_arithmetic!(Packed);

pub trait Real:
    Copy
    + Send
    + Sync
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    fn nearest(value: f64) -> Self;
    fn single(self) -> f32;

    #[inline(always)]
    fn lesser(self, other: Self) -> Self {
        if self < other { self } else { other }
    }

    #[inline(always)]
    fn greater(self, other: Self) -> Self {
        if self > other { self } else { other }
    }

    /// The nearest value from −`bound` to `bound`.
    #[inline(always)]
    fn within(self, bound: Self) -> Self {
        self.lesser(bound).greater(Self::nearest(0.0) - bound)
    }
}

impl Real for f32 {
    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn single(self) -> f32 {
        self
    }
}

impl Real for f64 {
    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn single(self) -> f32 {
        self as f32
    }
}
