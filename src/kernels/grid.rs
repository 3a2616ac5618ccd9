//! A cheap map from floats to cells that keeps their order: a larger value never gets an earlier
//! cell. Searching and ranking use it to skip most comparisons. It affects only their speed.

use super::math::ROUNDER;
use super::vectorised;

#[derive(Clone, Copy, Debug)]
pub struct Grid {
    logarithmic: bool,
    /// The high bits of the magnitude below which a logarithmic grid sees zero.
    floor: i32,
    origin: f64,
    scale: f64,
    n_cells: usize,
}

impl Grid {
    /// The grid of `n_cells` (at least 4), even or logarithmic, that best separates `sorted`.
    pub fn spanning(sorted: &[f64], n_cells: usize) -> Self {
        let finite = &sorted[..sorted.partition_point(|&value| value < f64::INFINITY)];
        let finite = &finite[finite.partition_point(|&value| value == f64::NEG_INFINITY)..];
        let zero = finite.partition_point(|&value| value < 0.0);
        let near_zero = [finite[..zero].last(), finite[zero..].iter().find(|&&value| value > 0.0)];
        let least = near_zero.into_iter().flatten().map(|value| high_bits(value.abs())).min();
        let floor = (least.unwrap_or(0) - (1 << 20)).max(0);
        let [even, logarithmic] = [false, true].map(|logarithmic| {
            let [origin, end] = [finite.first(), finite.last()]
                .map(|value| value.map_or(0.0, |&value| position(value, logarithmic, floor)));
            // A scale of zero would turn an infinite offset into NaN, out of order.
            let scale = (n_cells - 3) as f64 / (end - origin).min(f64::MAX);
            Self { logarithmic, floor, origin, scale, n_cells }
        });
        let crowding = even.crowding(sorted);
        if crowding > 0 && logarithmic.crowding(sorted) < crowding { logarithmic } else { even }
    }

    /// Writes each value's cell. NaN gets the number of cells: one past the last.
    pub fn locate(&self, values: &[f64], cells: &mut [u32]) {
        // A loop for each kind of grid, so that neither pays for the other.
        match self.logarithmic {
            true => vectorised!(self.locate_as(true, values, cells)),
            false => vectorised!(self.locate_as(false, values, cells)),
        }
    }

    #[inline(always)]
    fn locate_as(self, logarithmic: bool, values: &[f64], cells: &mut [u32]) {
        let grid = Self { logarithmic, ..self };
        for (cell, &value) in cells.iter_mut().zip(values) {
            *cell = grid.cell(value);
        }
    }

    #[inline(always)]
    pub fn cell(&self, value: f64) -> u32 {
        let offset = (position(value, self.logarithmic, self.floor) - self.origin) * self.scale;
        let last = (self.n_cells - 2) as f64;
        // An infinite scale can give NaN, which this sends to the first cell.
        let offset = if offset > -1.0 { offset } else { -1.0 };
        let offset = if offset < last { offset } else { last };
        let offset = if value.is_nan() { last + 1.0 } else { offset };
        (offset + (ROUNDER + 1.0)).to_bits() as u32
    }

    /// The number of pairs of values that share a cell.
    fn crowding(&self, sorted: &[f64]) -> usize {
        let mut cells = vec![0; sorted.len()];
        self.locate(sorted, &mut cells);
        cells.chunk_by(|a, b| a == b).map(|shared| shared.len() * (shared.len() - 1) / 2).sum()
    }
}

#[inline(always)]
fn high_bits(value: f64) -> i32 {
    (value.to_bits() >> 32) as i32
}

/// A magnitude's high bits grow as its logarithm.
#[inline(always)]
fn position(value: f64, logarithmic: bool, floor: i32) -> f64 {
    let magnitude = f64::from((high_bits(value.abs()) - floor).max(0));
    if logarithmic { magnitude.copysign(value) } else { value }
}
