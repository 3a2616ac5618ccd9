//! Minimises a quadratic plus an elastic-net penalty. Coordinate descent (Friedman, Hastie and
//! Tibshirani, 2010) finds which coefficients are not zero. Where it crawls, as it does among
//! correlated columns, conjugate gradients move those coefficients together.

use super::lines::Line;
use super::quadratic::{Quadratic, short_dot};
use crate::error::Result;
use crate::runtime::Workers;

/// A sweep that leaves more than this share of the error is crawling.
const CRAWLING: f64 = 0.4;
/// Conjugate gradients hand back once they have cut the error to this share.
const ENOUGH: f64 = 0.05;

/// One coefficient of the working set.
pub struct Coordinate {
    pub value: f64,
    /// The quadratic's derivative at the starting values.
    pub slope: f64,
    pub l1: f64,
    pub l2: f64,
    /// The largest breach of the optimality condition that counts as none. Positive.
    pub tolerance: f64,
}

#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub max_sweeps: usize,
    pub workers: Workers<'a>,
}

/// Moves `coordinates` to the minimum. Returns the sweeps taken and the image of the move.
pub fn descend(
    quadratic: &impl Quadratic,
    coordinates: &mut [Coordinate],
    limits: Limits,
) -> Result<(usize, Vec<f64>)> {
    let image = vec![0.0; quadratic.image_len()];
    let mut descent = Descent { quadratic, coordinates, image, sweeps: 0, limits };
    let mut before = f64::INFINITY;
    while descent.may_sweep()? {
        let error = descent.sweep();
        if error <= 1.0 {
            break;
        }
        if error > CRAWLING * before {
            descent.conjugate_gradients((ENOUGH * error).max(0.5))?;
            before = f64::INFINITY;
        } else {
            before = error;
        }
    }
    Ok((descent.sweeps, descent.image))
}

struct Descent<'a, Q> {
    quadratic: &'a Q,
    coordinates: &'a mut [Coordinate],
    image: Vec<f64>,
    sweeps: usize,
    limits: Limits<'a>,
}

impl<Q: Quadratic> Descent<'_, Q> {
    fn may_sweep(&mut self) -> Result<bool> {
        self.limits.workers.check()?;
        let may = self.sweeps < self.limits.max_sweeps;
        self.sweeps += usize::from(may);
        Ok(may)
    }

    /// The derivative of all but the L1 penalty.
    fn slope(&self, at: usize) -> f64 {
        let Coordinate { value, slope, l2, .. } = self.coordinates[at];
        slope + self.quadratic.product(at, &self.image) + l2 * value
    }

    fn curvature(&self, at: usize) -> f64 {
        self.quadratic.diagonal(at) + self.coordinates[at].l2
    }

    /// Minimises along each coordinate in turn. Returns the worst breach met, in tolerances.
    fn sweep(&mut self) -> f64 {
        let mut error = 0f64;
        for at in 0..self.coordinates.len() {
            let Coordinate { value, l1, tolerance, .. } = self.coordinates[at];
            let curvature = self.curvature(at);
            let pull = curvature * value - self.slope(at);
            let is_free = pull.abs() > l1 && curvature > 0.0;
            let best = if is_free { (pull - l1.copysign(pull)) / curvature } else { 0.0 };
            if best != value {
                self.quadratic.add(at, best - value, &mut self.image);
                self.coordinates[at].value = best;
                error = error.max((best - value).abs() * curvature / tolerance);
            }
        }
        error
    }

    /// Descends among the coefficients that are not zero, where the penalty is smooth. A step ends
    /// where one reaches zero, which then stays there, so every step lowers the objective.
    fn conjugate_gradients(&mut self, target: f64) -> Result<()> {
        let free: Vec<usize> =
            (0..self.coordinates.len()).filter(|&at| self.coordinates[at].value != 0.0).collect();
        let downhill = |at: usize| {
            let Coordinate { value, l1, .. } = self.coordinates[at];
            -self.slope(at) - l1.copysign(value)
        };
        let mut residual: Vec<f64> = free.iter().map(|&at| downhill(at)).collect();
        let mut scaling: Vec<f64> = free.iter().map(|&at| self.curvature(at).recip()).collect();
        let (mut direction, mut bend) = (vec![0.0; free.len()], vec![0.0; free.len()]);
        let mut image = vec![0.0; self.image.len()];
        // Stopped steps are short: if most are stopped, sweeps do better.
        let (mut previous, mut patience) = (f64::INFINITY, 3);
        while patience > 0 && self.may_sweep()? {
            let size: f64 = residual.iter().zip(&scaling).map(|(r, scale)| r * r * scale).sum();
            image.fill(0.0);
            for (i, &at) in free.iter().enumerate() {
                direction[i] = residual[i] * scaling[i] + size / previous * direction[i];
                self.quadratic.add(at, direction[i], &mut image);
            }
            previous = size;
            let (mut room, mut stopper) = (f64::INFINITY, 0);
            for (i, &at) in free.iter().enumerate() {
                let Coordinate { value, l1, l2, .. } = self.coordinates[at];
                bend[i] = self.quadratic.product(at, &image) + l2 * direction[i];
                if l1 > 0.0 && value * direction[i] < 0.0 && -value / direction[i] < room {
                    (room, stopper) = (-value / direction[i], i);
                }
            }
            let best = short_dot(&residual, &direction) / short_dot(&direction, &bend);
            if !(best > 0.0 && best.is_finite()) {
                break;
            }
            let step = best.min(room);
            Line::Dense(&image).add_to(&mut self.image, step);
            let mut error = 0f64;
            for (i, &at) in free.iter().enumerate().filter(|&(i, _)| scaling[i] > 0.0) {
                self.coordinates[at].value += step * direction[i];
                residual[i] -= step * bend[i];
                error = error.max(residual[i].abs() / self.coordinates[at].tolerance);
            }
            if room <= best {
                self.coordinates[free[stopper]].value = 0.0;
                (scaling[stopper], previous) = (0.0, f64::INFINITY);
                patience -= 1;
            } else if error <= target {
                break;
            } else {
                patience += 1;
            }
        }
        Ok(())
    }
}
