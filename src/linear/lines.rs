//! The rows or the columns of a dense or sparse matrix, and the few products taken with them.

use crate::kernels::vectorised;

/// Sums are dealt to this many accumulators, so that their order is the same at every level.
const LANES: usize = 16;

#[derive(Clone, Copy)]
pub enum Lines<'a> {
    Dense { values: &'a [f64], len: usize },
    Sparse { starts: &'a [usize], positions: &'a [u32], values: &'a [f64] },
}

impl<'a> Lines<'a> {
    pub(super) fn line(self, index: usize) -> Line<'a> {
        match self {
            Self::Dense { values, len } => Line::Dense(&values[index * len..][..len]),
            Self::Sparse { starts, positions, values } => {
                let span = starts[index]..starts[index + 1];
                Line::Sparse(&positions[span.clone()], &values[span])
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

    pub fn dot(self, other: &[f64]) -> f64 {
        self.sum(other, other, |value, other, _| value * other)
    }

    pub fn add_to(self, out: &mut [f64], factor: f64) {
        match self {
            Self::Dense(values) => vectorised!(for (out, value) in out.iter_mut().zip(values) {
                *out += factor * value;
            }),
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
