//! The rows or the columns of a dense or sparse matrix, and the few products taken with them.

use crate::kernels::{prefetch, prefetch_all, vectorised};

/// Sums are dealt to this many accumulators, so that their order is the same at every level.
const LANES: usize = 16;

/// A float of 32 or 64 bits. Arithmetic is always in 64.
pub trait Number: Copy + Into<f64> + Sync {}

impl Number for f32 {}
impl Number for f64 {}

#[derive(Clone, Copy)]
pub struct Dense<'a, T = f64> {
    pub values: &'a [T],
    /// That of one line.
    pub len: usize,
}

impl<'a, T> Dense<'a, T> {
    #[inline(always)]
    pub(super) fn line(self, index: usize) -> &'a [T] {
        &self.values[index * self.len..][..self.len]
    }
}

#[derive(Clone, Copy)]
pub struct Sparse<'a, T = f64> {
    pub starts: &'a [usize],
    pub positions: &'a [u32],
    pub values: &'a [T],
}

impl<'a, T> Sparse<'a, T> {
    #[inline(always)]
    pub(super) fn entries(self, index: usize) -> (&'a [u32], &'a [T]) {
        let span = self.starts[index]..self.starts[index + 1];
        (&self.positions[span.clone()], &self.values[span])
    }
}

#[derive(Clone, Copy)]
pub enum Lines<'a> {
    Dense(Dense<'a>),
    Sparse(Sparse<'a>),
}

impl<'a> Lines<'a> {
    #[inline]
    pub(super) fn line(self, index: usize) -> Line<'a> {
        match self {
            Self::Dense(dense) => Line::Dense(dense.line(index)),
            Self::Sparse(sparse) => {
                let (positions, values) = sparse.entries(index);
                Line::Sparse(positions, values)
            }
        }
    }
}

#[derive(Clone, Copy)]
pub enum Line<'a> {
    Dense(&'a [f64]),
    Sparse(&'a [u32], &'a [f64]),
}

impl Line<'_> {
    /// The sum of `term(value, a, b)` over the line's entries and those of `a` and `b` beside them.
    #[inline(always)]
    pub fn sum(self, a: &[f64], b: &[f64], term: impl Fn(f64, f64, f64) -> f64) -> f64 {
        match self {
            Self::Dense(values) => vectorised!(dense_sum(values, a, b, &term)),
            Self::Sparse(positions, values) => (positions.iter().zip(values))
                .map(|(&at, &value)| term(value, a[at as usize], b[at as usize]))
                .sum(),
        }
    }

    /// Asks for the entries ahead of their use. The last may lie in a cache line of its own.
    #[inline]
    pub(super) fn prefetch(self) {
        let (Self::Dense(values) | Self::Sparse(_, values)) = self;
        prefetch_all(values);
        prefetch(values, values.len().wrapping_sub(1));
        if let Self::Sparse(positions, _) = self {
            prefetch_all(positions);
            prefetch(positions, positions.len().wrapping_sub(1));
        }
    }

    #[inline]
    pub fn dot(self, other: &[f64]) -> f64 {
        self.sum(other, other, |value, other, _| value * other)
    }

    #[inline]
    pub fn add_to(self, out: &mut [f64], factor: f64) {
        match self {
            Self::Dense(values) => vectorised!(add_scaled(values, factor, out)),
            Self::Sparse(positions, values) => {
                for (&at, value) in positions.iter().zip(values) {
                    out[at as usize] += factor * value;
                }
            }
        }
    }

    pub fn add_weighted_to(self, out: &mut [f64], factor: f64, weights: &[f64]) {
        match self {
            Self::Dense(values) => {
                vectorised!(for ((out, value), weight) in out.iter_mut().zip(values).zip(weights) {
                    *out += factor * value * weight;
                })
            }
            Self::Sparse(positions, values) => {
                for (&at, value) in positions.iter().zip(values) {
                    out[at as usize] += factor * value * weights[at as usize];
                }
            }
        }
    }
}

/// For a line so short that choosing the instruction set, which the caller does, would outweigh it.
#[inline(always)]
pub(super) fn short_times<T: Number>(line: &[T], vector: &[f64]) -> f64 {
    let (blocks, rest) = line.as_chunks::<4>();
    let mut sums = [0.0; 4];
    for (block, factors) in blocks.iter().zip(vector.as_chunks::<4>().0) {
        for lane in 0..4 {
            sums[lane] += block[lane].into() * factors[lane];
        }
    }
    let mut sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    for (&value, factor) in rest.iter().zip(&vector[4 * blocks.len()..]) {
        sum += value.into() * factor;
    }
    sum
}

#[inline(always)]
pub(super) fn add_scaled(line: &[f64], factor: f64, out: &mut [f64]) {
    for (out, value) in out.iter_mut().zip(line) {
        *out += factor * value;
    }
}

#[inline(always)]
fn dense_sum(values: &[f64], a: &[f64], b: &[f64], term: &impl Fn(f64, f64, f64) -> f64) -> f64 {
    let (blocks, rest) = values.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for ((block, a), b) in blocks.iter().zip(a.as_chunks::<LANES>().0).zip(b.as_chunks::<LANES>().0)
    {
        for lane in 0..LANES {
            sums[lane] += term(block[lane], a[lane], b[lane]);
        }
    }
    let done = values.len() - rest.len();
    let mut odd = [0.0; 4];
    for (at, ((&value, &a), &b)) in rest.iter().zip(&a[done..]).zip(&b[done..]).enumerate() {
        odd[at % 4] += term(value, a, b);
    }
    // Opaque, or the compiler shapes the loop's vectors after the sums below.
    let sums = std::hint::black_box(sums);
    for lane in 0..4 {
        odd[lane] += (sums[lane] + sums[lane + 4]) + (sums[lane + 8] + sums[lane + 12]);
    }
    (odd[0] + odd[2]) + (odd[1] + odd[3])
}
