//! The standard distributions of the error in a logarithm of time.

use serde::Deserialize;

use crate::kernels::math::{exp, ln, sigmoid};

/// ln √(2π).
const LN_NORMAL_AREA: f64 = 0.918_938_533_204_672_7;
/// Mills's ratio at x ≥ 0, times x + 4, is this polynomial in (x − 4)/(x + 4) to 3 parts in 10¹⁴.
/// It is the interpolant at Chebyshev's points, lowest power first.
const MILLS: [f64; 20] = [
    1.893219063308448,
    -1.523770910819975,
    0.9704095548750182,
    -0.4675409629995762,
    0.15139176206565105,
    -0.018900450821928417,
    -0.00872229207774069,
    0.004087855177564848,
    0.00033422345112228403,
    -0.0005792660742713451,
    -4.70200241124985e-06,
    8.808389547994008e-05,
    1.6036527085816484e-06,
    -1.4817070768913254e-05,
    -1.2887885532109063e-06,
    2.5332527002319683e-06,
    4.0694576455280167e-07,
    -3.7209247238934014e-07,
    -5.6799035519361493e-08,
    3.292225301265717e-08,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Distribution {
    Normal,
    Logistic,
    /// That of the least of many values, under which the time has Weibull's distribution.
    Extreme,
}

/// The normal distribution's upper tail over its density, for x ≥ 0.
#[inline(always)]
fn mills_ratio(x: f64) -> f64 {
    let reciprocal = 1.0 / (x + 4.0);
    let u = (x - 4.0) * reciprocal;
    // Four interleaved sums keep more products in flight than one.
    let fourth = (u * u) * (u * u);
    let mut sums = [0.0; 4];
    for terms in MILLS.as_chunks::<4>().0.iter().rev() {
        for (sum, term) in sums.iter_mut().zip(terms) {
            *sum = *sum * fourth + term;
        }
    }
    ((sums[0] + u * sums[1]) + (u * u) * (sums[2] + u * sums[3])) * reciprocal
}

/// ln(1 + eˣ).
#[inline(always)]
fn softplus(x: f64) -> f64 {
    x.max(0.0) + ln(1.0 + exp(-x.abs()))
}

impl Distribution {
    #[inline(always)]
    pub fn ln_density(self, z: f64) -> f64 {
        match self {
            Self::Normal => -0.5 * z * z - LN_NORMAL_AREA,
            Self::Logistic => z - 2.0 * softplus(z),
            Self::Extreme => z - exp(z),
        }
    }

    /// The logarithm of the chance of a value above `z`.
    #[inline(always)]
    pub fn ln_above(self, z: f64) -> f64 {
        match self {
            Self::Normal => {
                let (ratio, ln_density) = (mills_ratio(z.abs()), self.ln_density(z));
                if z > 0.0 { ln_density + ln(ratio) } else { ln(1.0 - exp(ln_density) * ratio) }
            }
            Self::Logistic => -softplus(z),
            Self::Extreme => -exp(z),
        }
    }

    /// The logarithm of the chance of a value below `z`.
    pub fn ln_below(self, z: f64) -> f64 {
        match self {
            Self::Normal | Self::Logistic => self.ln_above(-z),
            // The subtraction below would lose every digit.
            Self::Extreme if z < -12.0 => z - exp(z) / 2.0,
            Self::Extreme => ln(1.0 - exp(-exp(z))),
        }
    }

    /// The first two derivatives of −[`Self::ln_density`].
    #[inline(always)]
    pub fn density_slopes(self, z: f64) -> (f64, f64) {
        match self {
            Self::Normal => (z, 1.0),
            Self::Logistic => {
                let below = sigmoid(z);
                (2.0 * below - 1.0, 2.0 * below * (1.0 - below))
            }
            Self::Extreme => (exp(z) - 1.0, exp(z)),
        }
    }

    /// The first two derivatives of −[`Self::ln_above`]. The first is the hazard.
    #[inline(always)]
    pub fn tail_slopes(self, z: f64) -> (f64, f64) {
        match self {
            Self::Normal => {
                let (ratio, density) = (mills_ratio(z.abs()), exp(self.ln_density(z).max(-200.0)));
                let (over, under) =
                    if z > 0.0 { (1.0, ratio) } else { (density, 1.0 - density * ratio) };
                let hazard = over / under;
                (hazard, hazard * (hazard - z))
            }
            Self::Logistic => {
                let below = sigmoid(z);
                (below, below * (1.0 - below))
            }
            Self::Extreme => (exp(z), exp(z)),
        }
    }

    /// Beyond this, a gradient stays as it is here. Otherwise one row's could swamp all others.
    #[inline(always)]
    pub fn highest(self) -> f64 {
        if self == Self::Extreme { 10.0 } else { 1e4 }
    }
}
