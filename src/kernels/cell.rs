//! Fixed-point sums of gradients and Hessians. Integers add exactly, in any order.

use std::fmt::Debug;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Sub, SubAssign};

use bytemuck::{Pod, Zeroable};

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
    /// The float that splits are scored in.
    type Real: Real;
    /// How many of this cell's units make one unit of a [`Packed`].
    const FINENESS: f64;

    fn unpack(self) -> Pair;
    /// The gradient and the Hessian, in this cell's units.
    fn reals(self) -> (Self::Real, Self::Real);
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Pair {
    pub gradient: i64,
    pub hessian: i64,
}

/// Sums below 2³¹ in one word: the gradient's in the high half. Hessians are never negative, so
/// nothing carries between the halves, and one addition updates both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Packed(i64);

impl Packed {
    #[inline(always)]
    pub fn new(gradient: i64, hessian: i64) -> Self {
        Self((gradient << 32) + hessian)
    }
}

impl Cell for Pair {
    type Real = f64;
    const FINENESS: f64 = (1 << FINE_BITS) as f64;

    #[inline(always)]
    fn unpack(self) -> Pair {
        self
    }

    #[inline(always)]
    fn reals(self) -> (f64, f64) {
        (int_to_float(self.gradient), int_to_float(self.hessian))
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
    type Real = f32;
    const FINENESS: f64 = 1.0;

    #[inline(always)]
    fn unpack(self) -> Pair {
        Pair { gradient: self.0 >> 32, hessian: i64::from(self.0 as u32) }
    }

    #[inline(always)]
    fn reals(self) -> (f32, f32) {
        ((self.0 >> 32) as i32 as f32, self.0 as i32 as f32)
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
    ($cell:ty: $($field:tt),+) => {
        impl Add for $cell {
            type Output = Self;
            #[inline(always)]
            fn add(self, other: Self) -> Self {
                Self { $($field: self.$field + other.$field),+ }
            }
        }
        impl Sub for $cell {
            type Output = Self;
            #[inline(always)]
            fn sub(self, other: Self) -> Self {
                Self { $($field: self.$field - other.$field),+ }
            }
        }
        impl AddAssign for $cell {
            #[inline(always)]
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }
        impl SubAssign for $cell {
            #[inline(always)]
            fn sub_assign(&mut self, other: Self) {
                *self = *self - other;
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
fieldwise_arithmetic!(Pair: gradient, hessian);
fieldwise_arithmetic!(Packed: 0);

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

    /// Moves `amount` toward zero, and stops there.
    #[inline(always)]
    fn shrunk(self, amount: Self) -> Self {
        self - self.lesser(amount).greater(Self::nearest(0.0) - amount)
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
