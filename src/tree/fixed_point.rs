//! Turns one tree's gradients and Hessians into integers.
//!
//! The unit is a power of two, chosen so that the sum of all magnitudes just fits a cell. No sum
//! over any subset of rows can then overflow. Each row is rounded twice: finely, for leaf values,
//! and coarsely, for packed histograms. The coarse form is used only if it resolves a typical row.
//! Everything here follows from reductions that do not depend on the order of rows.
//!
//! The scale seldom changes from one tree to the next, so rows are measured and rounded in one
//! pass, with the last tree's. If the measures then call for another, the pass is repeated. Until
//! they agree, the sums may wrap around.

use std::ops::Add;

use serde::{Deserialize, Serialize};

use crate::kernels::cell::{Cell, FINE_BITS, Packed, Pair, Real};
use crate::kernels::math::{exponent, power_of_two, round_to_int};
use crate::kernels::vectorised;

/// Magnitudes are summed with this many bits below the largest.
const MEASURE_BITS: i64 = 40;
/// Room for rounding, which adds at most a unit for each of `MAX_PACKED_ROWS`.
const HEADROOM: f64 = 1.03;
const MAX_PACKED_ROWS: u64 = 1 << 25;

/// The largest magnitude, or NaN if any value is.
pub fn peak(values: &[f64]) -> f64 {
    // Non-negative floats order as their bits do, and a maximum of integers vectorises.
    vectorised!({
        let mut bits = 0;
        for value in values {
            bits = i64::max(bits, value.abs().to_bits() as i64);
        }
        f64::from_bits(bits as u64)
    })
}

/// A summary of the magnitudes of gradients, or of Hessians.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sizes {
    /// The largest, or NaN if any value is.
    pub peak: f64,
    /// In units of [`measure_bits`].
    sum: i128,
    nonzero: u64,
    /// Over the nonzero values, each taken as at least negligible.
    exponent_sum: i64,
}

fn measure_bits(peak: f64) -> i64 {
    (MEASURE_BITS - exponent(peak)).min(960)
}

impl Sizes {
    /// Measures up to 2²² values, with so many binary places.
    fn of(values: &[f64], bits: i64, negligible: f64) -> Self {
        let scale = power_of_two(bits);
        vectorised!({
            let (mut sum, mut nonzero, mut exponent_sum) = (0i64, 0, 0);
            for value in values {
                let size = value.abs();
                sum = sum.wrapping_add(round_to_int(size * scale));
                // All ones or all zeros. A branch here would stop the loop from vectorising.
                let counts = -i64::from(size > 0.0);
                nonzero -= counts;
                exponent_sum += exponent(size.greater(negligible)) & counts;
            }
            Self { peak: peak(values), sum: sum.into(), nonzero: nonzero as u64, exponent_sum }
        })
    }

    /// The sum of the magnitudes.
    pub fn total(self) -> f64 {
        self.sum as f64 * power_of_two(-measure_bits(self.peak))
    }

    /// The binary places of a packed cell.
    fn packed_bits(self) -> i64 {
        match self.sum {
            0 => 0,
            sum => (30 - exponent(sum as f64 * HEADROOM) + measure_bits(self.peak)).min(960),
        }
    }

    /// Whether a typical value keeps enough bits. Many rows average their rounding away, so they
    /// need fewer: from 12 bits for 4,000 rows down to 5 for half a million.
    fn resolved_by(self, packed_bits: i64) -> bool {
        let Some(log_rows) = self.nonzero.checked_ilog2() else { return true };
        let needed = (24 - i64::from(log_rows)).clamp(5, 12);
        let typical = self.exponent_sum as f64 / self.nonzero as f64 + 0.5;
        self.nonzero <= MAX_PACKED_ROWS && typical + packed_bits as f64 >= needed as f64
    }
}

impl Add for Sizes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            // Keeps a NaN, which `max` would hide.
            peak: std::cmp::max_by(self.peak, other.peak, f64::total_cmp),
            sum: self.sum + other.sum,
            nonzero: self.nonzero + other.nonzero,
            exponent_sum: self.exponent_sum + other.exponent_sum,
        }
    }
}

/// The real value of one unit of a cell's gradient, and of its Hessian.
#[derive(Clone, Copy, Debug)]
pub struct Units {
    pub gradient: f64,
    pub hessian: f64,
}

/// Sums over rows, at both precisions.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    pub fine: Pair,
    pub packed: Packed,
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let [gradient, hessian] =
            [(self.fine.gradient, other.fine.gradient), (self.fine.hessian, other.fine.hessian)]
                .map(|(a, b)| a.wrapping_add(b));
        let mut packed = self.packed;
        packed += other.packed;
        Self { fine: Pair { gradient, hessian }, packed }
    }
}

/// How one tree's rows are rounded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scale {
    /// The binary places with which the sizes of gradients and of Hessians are summed.
    measure_bits: [i64; 2],
    /// The binary places of a packed gradient and of a packed Hessian.
    bits: [i64; 2],
    /// Whether histograms may use packed cells.
    pub packs: bool,
}

impl Scale {
    pub fn measure(&self, gradients: &[f64], hessians: &[f64], negligible: f64) -> [Sizes; 2] {
        [0, 1]
            .map(|part| Sizes::of([gradients, hessians][part], self.measure_bits[part], negligible))
    }

    /// A better scale for the rows that this one measured, or else the same.
    pub fn revised(self, sizes: [Sizes; 2]) -> Self {
        let measure_bits = sizes.map(|sizes| measure_bits(sizes.peak));
        if measure_bits != self.measure_bits {
            return Self { measure_bits, ..self };
        }
        let bits = sizes.map(Sizes::packed_bits);
        Self {
            measure_bits,
            bits,
            packs: sizes[0].resolved_by(bits[0]) && sizes[1].resolved_by(bits[1]),
        }
    }

    pub fn units<C: Cell>(&self) -> Units {
        let [gradient, hessian] = self.bits.map(|bits| power_of_two(-bits) / C::FINENESS);
        Units { gradient, hessian }
    }

    /// Replaces the bits of weighted floats with fine integers, and writes the packed ones.
    ///
    /// With `repeats`, whole-number weights, a row is rounded once and then multiplied, so that it
    /// sums exactly as repeated rows would and ties fall the same way.
    pub fn round(
        &self,
        gradients: &mut [i64],
        hessians: &mut [i64],
        repeats: Option<&[f64]>,
        packed: &mut [Packed],
    ) -> Totals {
        vectorised!(match repeats {
            None => self.round_rows::<false>(gradients, hessians, &[], packed),
            Some(repeats) => self.round_rows::<true>(gradients, hessians, repeats, packed),
        })
    }

    #[inline(always)]
    fn round_rows<const REPEATS: bool>(
        &self,
        gradients: &mut [i64],
        hessians: &mut [i64],
        repeats: &[f64],
        packed: &mut [Packed],
    ) -> Totals {
        let [coarse, fine] =
            [0, FINE_BITS].map(|more| self.bits.map(|bits| power_of_two(bits + more)));
        // Without packing, the packed sums could overflow.
        let coarse = if self.packs { coarse } else { [0.0; 2] };
        let (n_rows, packed) = (packed.len(), bytemuck::cast_slice_mut::<Packed, i64>(packed));
        let (gradients, hessians) = (&mut gradients[..n_rows], &mut hessians[..n_rows]);
        let repeats = if REPEATS { &repeats[..n_rows] } else { repeats };
        let (mut gradient, mut hessian, mut total) = (0i64, 0i64, 0i64);
        for row in 0..n_rows {
            let count = if REPEATS { repeats[row].greater(1.0) } else { 1.0 };
            let round = |value: f64| {
                round_to_int(if REPEATS {
                    (value / count).round_ties_even() * count
                } else {
                    value
                })
            };
            let (g, h) =
                (f64::from_bits(gradients[row] as u64), f64::from_bits(hessians[row] as u64));
            // A row in the sample keeps a unit of Hessian, so that no bin with rows looks empty.
            let least = if h > 0.0 { count } else { 0.0 };
            gradients[row] = round(g * fine[0]);
            hessians[row] = round((h * fine[1]).greater(least));
            packed[row] = Packed::word(round(g * coarse[0]), round((h * coarse[1]).greater(least)));
            gradient = gradient.wrapping_add(gradients[row]);
            hessian = hessian.wrapping_add(hessians[row]);
            total = total.wrapping_add(packed[row]);
        }
        Totals { fine: Pair { gradient, hessian }, packed: bytemuck::cast(total) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::random::Key;

    fn rounded(gradients: &[f64], hessians: &[f64], repeats: Option<&[f64]>) -> (Scale, Totals) {
        let revise = |scale: Scale| scale.revised(scale.measure(gradients, hessians, 0.0));
        let scale = revise(revise(Scale::default()));
        assert_eq!(revise(scale), scale);
        let [mut g, mut h] =
            [gradients, hessians].map(|values| bytemuck::cast_slice(values).to_vec());
        let totals =
            scale.round(&mut g, &mut h, repeats, &mut vec![Packed::default(); gradients.len()]);
        (scale, totals)
    }

    fn draws(n: u64) -> Vec<f64> {
        (0..n).map(|row| Key::new(n).uniform(row)).collect()
    }

    #[test]
    fn sums_fill_their_cells_without_overflow_at_any_scale() {
        for (n, size) in [(1, 1.0), (1024, 1e-200), (100_000, 1e200)] {
            let gradients: Vec<f64> = draws(n).iter().map(|draw| -draw * size).collect();
            let (scale, totals) = rounded(&gradients, &vec![1.0; n as usize], None);
            assert!(scale.packs);
            let packed = totals.packed.unpack();
            assert!(
                (1 << 29..1 << 31).contains(&-packed.gradient)
                    && (1 << 29..1 << 31).contains(&packed.hessian)
            );
            let units = scale.units::<Pair>();
            assert_eq!(totals.fine.hessian as f64 * units.hessian, n as f64);
            assert!(
                (totals.fine.gradient as f64 * units.gradient / gradients.iter().sum::<f64>()
                    - 1.0)
                    .abs()
                    < 1e-12
            );
        }
    }

    #[test]
    fn an_outlier_in_either_part_needs_wide_cells() {
        let (plain, mut outlying) = (draws(1000), draws(1000));
        outlying[7] = 1e9;
        assert!(!rounded(&outlying, &plain, None).0.packs);
        assert!(!rounded(&plain, &outlying, None).0.packs);
    }

    #[test]
    fn whole_weights_sum_as_repeated_rows_do() {
        let values = draws(500);
        let counts: Vec<f64> = (0..500).map(|row| f64::from(row % 4)).collect();
        let weighted: Vec<f64> =
            values.iter().zip(&counts).map(|(value, count)| value * count).collect();
        let repeated: Vec<f64> = values
            .iter()
            .zip(&counts)
            .flat_map(|(&value, &count)| vec![value; count as usize])
            .collect();
        assert_eq!(
            rounded(&weighted, &weighted, Some(&counts)).1.packed,
            rounded(&repeated, &repeated, None).1.packed
        );
    }
}
