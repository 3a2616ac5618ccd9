//! Two ways to multiply by a loss's Hessian `Q`, with the intercepts always at their best.

use super::lines::{Dense, Line, Lines};

/// Below this share of its uncentred curvature, what centring leaves of a column is rounding.
const CONSTANT: f64 = 1e-13;

/// A change of coefficients is held as its image: any vector, linear in the change, from which
/// the product with `Q` is quickly read. Coordinates are numbered within the working set.
pub trait Quadratic {
    fn image_len(&self) -> usize;
    fn diagonal(&self, coordinate: usize) -> f64;
    fn add(&self, coordinate: usize, step: f64, image: &mut [f64]);
    fn product(&self, coordinate: usize, image: &[f64]) -> f64;
}

/// `Q` itself, for tall tables: a step costs the number of columns, whatever the rows.
pub struct Gram<'a> {
    pub matrix: &'a [f64],
    pub size: usize,
    pub working: &'a [usize],
}

impl Quadratic for Gram<'_> {
    fn image_len(&self) -> usize {
        self.size
    }

    fn diagonal(&self, coordinate: usize) -> f64 {
        self.matrix[self.working[coordinate] * (self.size + 1)]
    }

    fn add(&self, coordinate: usize, step: f64, image: &mut [f64]) {
        let rows = Dense { values: self.matrix, len: self.size };
        Line::Dense(rows.line(self.working[coordinate])).add_to(image, step);
    }

    fn product(&self, coordinate: usize, image: &[f64]) -> f64 {
        image[self.working[coordinate]]
    }
}

/// `Q` through the columns, which are never centred. A row's Hessian over its scores is
/// `diag(weights)`, less `weights * shares'` under the softmax. The image holds the change in the
/// intercepts, then in the mean score under `shares`, then in each score.
pub struct ColumnQuadratic<'a> {
    lines: Vec<(usize, Line<'a>)>,
    n_rows: usize,
    n_scores: usize,
    weights: &'a [f64],
    shares: Option<&'a [f64]>,
    diagonal: Vec<f64>,
    /// For each coordinate, its second derivatives with the intercepts.
    couplings: Vec<f64>,
    /// For each coordinate, how far the intercepts fall when it rises by one.
    centres: Vec<f64>,
}

impl<'a> ColumnQuadratic<'a> {
    /// `working` numbers a coefficient as `score * n_columns + column`. `weights` and `shares` are
    /// scores by rows, and `inverse` is the pseudo-inverse of the intercepts' Hessian.
    pub fn new(
        columns: Lines<'a>,
        n_columns: usize,
        working: &[usize],
        weights: &'a [f64],
        shares: Option<&'a [f64]>,
        inverse: &[f64],
    ) -> Self {
        let n_scores = inverse.len().isqrt();
        let n_rows = weights.len() / n_scores;
        let lines: Vec<_> =
            working.iter().map(|at| (at / n_columns, columns.line(at % n_columns))).collect();
        let (mut diagonal, mut couplings, mut centres) = (Vec::new(), Vec::new(), Vec::new());
        for &(score, line) in &lines {
            let (own, first) = (&weights[score * n_rows..], couplings.len());
            let uncentred = if let Some(shares) = shares {
                let against = |shares| line.sum(own, shares, |x, weight, p| -x * weight * p);
                couplings.extend(shares.chunks(n_rows).map(against));
                couplings[first + score] += line.dot(own);
                line.sum(own, &shares[score * n_rows..], |x, weight, p| x * x * weight * (1.0 - p))
            } else {
                couplings.push(line.dot(own));
                line.sum(own, own, |x, weight, _| x * x * weight)
            };
            let coupling = &couplings[first..];
            centres.extend(inverse.chunks(n_scores).map(|row| short_dot(row, coupling)));
            let centred = uncentred - short_dot(coupling, &centres[first..]);
            diagonal.push(if centred > CONSTANT * uncentred { centred } else { 0.0 });
        }
        Self { lines, n_rows, n_scores, weights, shares, diagonal, couplings, centres }
    }
}

impl Quadratic for ColumnQuadratic<'_> {
    fn image_len(&self) -> usize {
        self.n_scores + (1 + self.n_scores) * self.n_rows
    }

    fn diagonal(&self, coordinate: usize) -> f64 {
        self.diagonal[coordinate]
    }

    fn add(&self, coordinate: usize, step: f64, image: &mut [f64]) {
        let (score, line) = self.lines[coordinate];
        let (intercepts, rest) = image.split_at_mut(self.n_scores);
        let (means, scores) = rest.split_at_mut(self.n_rows);
        for (intercept, centre) in
            intercepts.iter_mut().zip(&self.centres[coordinate * self.n_scores..])
        {
            *intercept -= step * centre;
        }
        line.add_to(&mut scores[score * self.n_rows..], step);
        if let Some(shares) = self.shares {
            line.add_weighted_to(means, step, &shares[score * self.n_rows..]);
        }
    }

    fn product(&self, coordinate: usize, image: &[f64]) -> f64 {
        let (score, line) = self.lines[coordinate];
        let (intercepts, rest) = image.split_at(self.n_scores);
        let (means, scores) = rest.split_at(self.n_rows);
        let weights = &self.weights[score * self.n_rows..];
        let against = |changes| line.sum(weights, changes, |x, weight, change| x * weight * change);
        against(&scores[score * self.n_rows..]) - self.shares.map_or(0.0, |_| against(means))
            + short_dot(intercepts, &self.couplings[coordinate * self.n_scores..])
    }
}

pub(super) fn short_dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}
