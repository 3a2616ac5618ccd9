//! Screens candidate columns against the gradients that a small model leaves.
//!
//! A candidate divides the rows into cells. If it matters, the gradients of two rows in one cell
//! agree in sign. Its screening score is the sum of their products over its standard error, which
//! on noise has mean zero for cells of any size.

use super::Recipe;
use crate::error::Result;
use crate::kernels::cell::Pair;
use crate::runtime::Workers;

/// Shrinks a cell's mean towards zero, as this many average rows would.
const PRIOR_ROWS: f32 = 5.0;
/// Of the candidates, this many for each one wanted stay in the running.
const SHORTLIST: usize = 5;

/// A row's or a cell's gradient, Hessian, squared gradient and fourth power of the gradient.
type Moments = [f32; 4];

/// Each row's cell, and the number of cells.
pub type Division = (Vec<u32>, usize);

pub struct GradientMoments {
    /// Of shape (rows, outputs).
    moments: Vec<Moments>,
    width: usize,
}

fn moments(gradient: f32, hessian: f32) -> Moments {
    let square = gradient * gradient;
    [gradient, hessian, square, square * square]
}

impl GradientMoments {
    /// `outputs` holds each output's gradients and Hessians. They are rescaled to a typical size of
    /// 1.
    pub fn new(outputs: &[Vec<Pair>], rows: &[u32]) -> Self {
        let n_rows = rows.len() as f64;
        let mut all = vec![Moments::default(); rows.len() * outputs.len()];
        for (output, pairs) in outputs.iter().enumerate() {
            let own = rows.iter().map(|&row| pairs[row as usize]);
            let own = own.map(|pair| [pair.gradient as f64, pair.hessian as f64]);
            let [squares, hessians] =
                own.clone().fold([1.0; 2], |[a, b], [g, h]| [a + g * g, b + h]);
            let [g_unit, h_unit] = [(squares / n_rows).sqrt(), hessians / n_rows];
            for (slot, [g, h]) in all[output..].iter_mut().step_by(outputs.len()).zip(own) {
                *slot = moments((g / g_unit) as f32, (h / h_unit) as f32);
            }
        }
        Self { moments: all, width: outputs.len() }
    }

    fn sums(&self, (cells, n_cells): &Division) -> Vec<Moments> {
        let width = self.width;
        let mut sums = vec![Moments::default(); n_cells * width];
        let add = |sum: &mut Moments, row: &Moments| {
            *sum = [sum[0] + row[0], sum[1] + row[1], sum[2] + row[2], sum[3] + row[3]]
        };
        if width == 1 {
            cells.iter().zip(&self.moments).for_each(|(&at, row)| add(&mut sums[at as usize], row));
        } else {
            for (&cell, row) in cells.iter().zip(self.moments.chunks_exact(width)) {
                let own = sums[cell as usize * width..].iter_mut();
                own.zip(row).for_each(|(sum, row)| add(sum, row));
            }
        }
        sums
    }

    /// The gradients with respect to a slope on `scores`, after fitting one slope to all the rows.
    pub fn of_slopes(&self, scores: &[f64]) -> Self {
        let scores = scores.iter().flat_map(|&score| std::iter::repeat_n(score as f32, self.width));
        let scale = |(own, score): (&Moments, f32)| moments(own[0] * score, own[1] * score * score);
        let moments = self.moments.iter().zip(scores).map(scale).collect();
        let (mut scaled, n_rows) = (Self { moments, ..*self }, self.moments.len() / self.width);
        scaled.explain(&(vec![0; n_rows], 1), 1.0);
        scaled
    }

    pub fn score(&self, division: &Division) -> f64 {
        let (mut agreement, mut variance) = (0.0, f64::MIN_POSITIVE);
        for sums in self.sums(division) {
            let (gradient, hessian) = (f64::from(sums[0]), f64::from(sums[1]));
            let (squares, fourths) = (f64::from(sums[2]), f64::from(sums[3]));
            let weight = 1.0 / (hessian + f64::from(PRIOR_ROWS));
            agreement += (gradient * gradient - squares) * weight;
            // The added part covers the rounding in a cell of one row.
            variance +=
                2.0 * ((squares * squares - fourths).max(0.0) + 1e-6 * fourths) * weight * weight;
        }
        agreement / variance.sqrt()
    }

    /// Updates each row's gradient by `share` of the Newton step that the rest of its cell would
    /// take.
    fn explain(&mut self, division: &Division, share: f32) {
        let (sums, width) = (self.sums(division), self.width);
        for (&cell, row) in division.0.iter().zip(self.moments.chunks_exact_mut(width)) {
            for (own, sum) in row.iter_mut().zip(&sums[cell as usize * width..]) {
                let step = (sum[0] - own[0]) / ((sum[1] - own[1]).max(0.0) + PRIOR_ROWS);
                *own = moments(own[0] - share * step * own[1], own[1]);
            }
        }
    }
}

/// A family of candidates to choose among.
pub trait Candidates: Sync {
    /// The share of a chosen candidate's fit that is taken out of the gradients before the next.
    const CLAIMED: f32;

    fn first(&self) -> Vec<Recipe>;

    /// Those that become worth trying once `chosen` is.
    fn after(&self, _chosen: &Recipe) -> Vec<Recipe> {
        Vec::new()
    }

    fn divide(&self, recipe: &Recipe) -> Division;
}

/// Every two of some items, each pair in their order.
pub fn pairs<T>(items: &[T]) -> impl Iterator<Item = (&T, &T)> {
    items.iter().enumerate().flat_map(|(at, b)| items[..at].iter().map(move |a| (a, b)))
}

struct Scored {
    recipe: Recipe,
    /// In standard errors.
    score: f64,
}

/// Greedily takes up to `most` candidates whose screening score is above `least`.
pub fn choose<C: Candidates>(
    candidates: &C,
    mut gradients: GradientMoments,
    (most, least): (usize, f64),
    workers: Workers,
) -> Result<Vec<Recipe>> {
    let (mut chosen, mut open, mut tried) = (Vec::new(), Vec::<Scored>::new(), Vec::new());
    let mut new = candidates.first();
    while chosen.len() < most {
        new.retain(|recipe| !tried.contains(recipe));
        tried.extend(new.iter().cloned());
        open.extend(workers.map(new.drain(..), |recipe| {
            Ok(Scored { score: gradients.score(&candidates.divide(&recipe)), recipe })
        })?);
        open.retain(|each| each.score > least);
        open.sort_by(|a, b| b.score.total_cmp(&a.score));
        open.truncate(SHORTLIST * most);
        let Some((best, rest)) = open.split_first_mut() else { break };
        // Scores seldom rise as others are chosen, so only the best needs scoring again.
        let division = candidates.divide(&best.recipe);
        best.score = gradients.score(&division).min(best.score);
        if best.score > least && rest.first().is_none_or(|next| best.score >= next.score) {
            gradients.explain(&division, C::CLAIMED);
            new = candidates.after(&best.recipe);
            chosen.push(open.remove(0).recipe);
        }
        workers.check()?;
    }
    Ok(chosen)
}
