//! A slope on a number for each level of a category, as when each store answers to price in its own
//! way. Trees find that late or never, since neither column says anything alone.

use std::sync::Arc;

use super::Recipe;
use super::quantiles::Quantiles;
use super::screening::GradientMoments;
use super::statistics::{Cells, key_part};
use super::view::{Response, TrainingView, gather};
use crate::data::{Chunk, Derived, KeyPart, KeySpace, Lookup};
use crate::error::Result;
use crate::kernels::math::ln;
use crate::runtime::Workers;

const BUCKETS: usize = 24;
const ROWS_FOR_EDGES: usize = 2048;
/// Shrinks a level's slope towards the common one, as this many typical rows would.
const PRIOR_ROWS: f64 = 4.0;
/// Trees cross fewer levels with a number well enough themselves.
const FEWEST_LEVELS: usize = 8;
/// The standard deviation of the logistic distribution.
const LOGIT_SPREAD: f64 = 1.814;

/// A number in buckets. Each has a score from its rank, about what a standard normal would have
/// there, so that no outlier or sentinel can tilt a slope.
struct RankScores {
    part: KeyPart,
    /// Zero for a missing value.
    of_buckets: Vec<f64>,
    of_rows: Vec<f64>,
}

impl RankScores {
    fn new(feature: usize, values: &[f64]) -> Self {
        let mut edges = Quantiles::of_sample(values, ROWS_FOR_EDGES).edges(BUCKETS);
        edges.retain(|edge| values.iter().any(|value| value < edge));
        let bucket = |value: &f64| match value.is_nan() {
            true => edges.len() + 1,
            false => edges.partition_point(|edge| edge <= value),
        };
        let buckets = Vec::from_iter(values.iter().map(bucket));
        let mut counts = vec![0.0; edges.len() + 2];
        buckets.iter().for_each(|&bucket| counts[bucket] += 1.0);
        counts.pop();
        let (total, mut below) = (counts.iter().sum::<f64>(), 0.0);
        let score = |count: &f64| {
            let middle = (below + count / 2.0 + 0.5) / (total + 1.0);
            below += count;
            ln(middle / (1.0 - middle)) / LOGIT_SPREAD
        };
        let scores = Vec::from_iter(counts.iter().map(score));
        let mean = scores.iter().zip(&counts).map(|(a, b)| a * b).sum::<f64>() / total.max(1.0);
        let of_buckets = Vec::from_iter(scores.iter().map(|score| score - mean).chain([0.0]));
        let of_rows = buckets.iter().map(|&bucket| of_buckets[bucket]).collect();
        Self { part: KeyPart::Buckets { feature, edges }, of_buckets, of_rows }
    }
}

/// Over some rows of size s, score z and amount a: Σs, Σsz, Σsz², Σa and Σaz.
type Moments = [f64; 5];

fn add(a: Moments, b: Moments) -> Moments {
    std::array::from_fn(|at| a[at] + b[at])
}

/// The covariance of the response with the score, and the score's variance, both times the size.
fn centred([size, scores, squares, amount, products]: Moments) -> [f64; 2] {
    let mean = if size > 0.0 { scores / size } else { 0.0 };
    [products - mean * amount, (squares - mean * scores).max(0.0)]
}

pub struct Slopes<'a> {
    view: &'a TrainingView<'a>,
    part: KeyPart,
    levels: Cells,
    scores: RankScores,
}

impl<'a> Slopes<'a> {
    pub fn new(view: &'a TrainingView<'a>, category: usize, number: usize) -> Result<Self> {
        let part = key_part(view, category).0;
        let levels = Cells::of_part(view, part.clone())?;
        Ok(Self { view, part, levels, scores: RankScores::new(number, &view.values(number)) })
    }

    fn moments(&self, response: &Response, row: usize) -> Moments {
        let (size, score) = (self.view.sizes[row], self.scores.of_rows[row]);
        let amount = response.amounts[row] - response.mean * size;
        [size, size * score, size * score * score, amount, amount * score]
    }

    /// From a level's moments and a score: the overall mean, moved by what the level's slope adds
    /// to the common one.
    fn estimator(&self, response: &Response) -> impl Fn(Moments, f64) -> f32 + use<> {
        let rows = 0..self.levels.of_rows.len();
        let all = rows.map(|row| self.moments(response, row)).fold(Moments::default(), add);
        let (prior, [covariance, variance]) = (PRIOR_ROWS * self.view.typical_size, centred(all));
        let (common, mean) = (covariance / (variance + prior), response.mean);
        move |moments, score| {
            let [covariance, variance] = centred(moments);
            (mean + (covariance - common * variance) / (variance + prior) * score) as f32
        }
    }

    /// The columns of the training rows, in which no row sees itself.
    pub fn out_of_fold(&self, folds: &[u8]) -> Vec<Chunk> {
        let of_response = |response: &Response| {
            let (moments, estimate) = (|row| self.moments(response, row), self.estimator(response));
            let value = |row: usize, seen| estimate(seen, self.scores.of_rows[row]);
            self.view.column_of(&self.view.out_of_fold(&self.levels, folds, moments, value))
        };
        self.view.responses.iter().map(of_response).collect()
    }

    /// The values for new rows, by level and bucket.
    pub fn lookup(self) -> Result<Derived> {
        let (Cells { of_rows, keys }, responses) = (&self.levels, &self.view.responses);
        let of_response = |response: &Response| {
            let mut sums = vec![Moments::default(); keys.len()];
            for (row, &level) in of_rows.iter().enumerate() {
                sums[level as usize] = add(sums[level as usize], self.moments(response, row));
            }
            (sums, self.estimator(response))
        };
        let fits = Vec::from_iter(responses.iter().map(of_response));
        let mut order = Vec::from_iter(0..keys.len());
        order.sort_unstable_by_key(|&level| keys[level]);
        let (mut listed, mut values) = (Vec::new(), Vec::new());
        for level in order {
            for (bucket, &score) in (0..).zip(&self.scores.of_buckets) {
                listed.push(keys[level] * self.scores.part.n_codes() + bucket);
                values.extend(fits.iter().map(|(sums, estimate)| estimate(sums[level], score)));
            }
        }
        let (statistics, default): (_, Vec<f32>) =
            responses.iter().map(|each| (each.statistic, each.mean as f32)).unzip();
        let space = KeySpace::new(vec![self.part, self.scores.part])?;
        Ok(Derived::Lookup(Arc::new(Lookup::new(space, statistics, listed, values, &default)?)))
    }
}

/// The (category, number) pairs with the best screening scores for a slope in each level.
/// `gradients` are those of the rows at `places`.
pub fn suggest(
    view: &TrainingView<'_>,
    (categories, numbers): (&[usize], &[usize]),
    (gradients, places): (&GradientMoments, &[u32]),
    (most, least): (usize, f64),
    workers: Workers,
) -> Result<Vec<Recipe>> {
    let division = |&category: &usize| {
        let Cells { of_rows, keys } = Cells::of_part(view, key_part(view, category).0)?;
        Ok((category, (gather(&of_rows, places), keys.len())))
    };
    let mut divisions = workers.map(categories, division)?;
    divisions.retain(|(_, (_, n_levels))| *n_levels >= FEWEST_LEVELS);
    let rate = |&number: &usize| {
        let scores = RankScores::new(number, &gather(&view.values(number), places));
        let tilted = gradients.of_slopes(&scores.of_rows);
        let scored = divisions.iter().map(|(at, levels)| (tilted.score(levels), *at, number));
        Ok(Vec::from_iter(scored.filter(|&(score, ..)| score > least)))
    };
    let mut scored = workers.map(numbers.iter().filter(|_| !divisions.is_empty()), rate)?.concat();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    Ok(scored
        .iter()
        .take(most)
        .map(|&(_, category, number)| Recipe::Slopes(category, number))
        .collect())
}
