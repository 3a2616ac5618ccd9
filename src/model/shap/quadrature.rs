//! Gauss-Legendre rules on (0, 1). `n` points integrate a polynomial of degree `2n − 1` exactly.

use std::f64::consts::PI;

const NEWTON_STEPS: usize = 6;

#[derive(Clone, Copy)]
pub struct Point {
    pub at: f64,
    pub weight: f64,
}

pub fn gauss_legendre(n_points: usize) -> Vec<Point> {
    let point = |index: usize| {
        let mut root = cosine(PI * (index as f64 + 0.75) / (n_points as f64 + 0.5));
        for _ in 0..NEWTON_STEPS {
            let (value, slope) = legendre(n_points, root);
            root -= value / slope;
        }
        let (_, slope) = legendre(n_points, root);
        Point { at: (1.0 - root) / 2.0, weight: 1.0 / ((1.0 - root * root) * slope * slope) }
    };
    (0..n_points).map(point).collect()
}

/// The value and slope of a Legendre polynomial.
fn legendre(degree: usize, x: f64) -> (f64, f64) {
    let (mut lower, mut value) = (1.0, x);
    for order in (2..=degree).map(|order| order as f64) {
        (lower, value) = (value, ((2.0 * order - 1.0) * x * value - (order - 1.0) * lower) / order);
    }
    (value, degree as f64 * (x * value - lower) / (x * x - 1.0))
}

/// Taylor's series for angles up to π, since the platform's last bit may vary.
fn cosine(angle: f64) -> f64 {
    (1..16).rev().fold(1.0, |rest, k| 1.0 - rest * angle * angle / f64::from(2 * k * (2 * k - 1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn powers_are_integrated_exactly() {
        for n_points in (1..40).chain([250, 1000]) {
            let rule = gauss_legendre(n_points);
            for power in 0..2 * n_points as i32 {
                let sum: f64 = rule.iter().map(|point| point.weight * point.at.powi(power)).sum();
                assert!((sum - 1.0 / f64::from(power + 1)).abs() < 1e-13, "{n_points} {power}");
            }
        }
    }
}
