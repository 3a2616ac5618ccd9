//! Ratios, products, sums and differences of two numeric features.

use super::Recipe;
use super::quantiles::{Quantiles, sample_indices};
use super::screening::{Candidates, Division, pairs};
use super::view::{TrainingView, gather};
use crate::data::{Background, Derived, Term};
use crate::kernels::search::EdgeSearch;
use crate::kernels::vectorised;

const BUCKETS: usize = 12;
/// The values that a candidate's buckets are cut from.
const SAMPLED: usize = 192;
/// A feature with fewer values gains nothing from arithmetic.
const FEWEST_VALUES: usize = 5;

/// A missing value counts as its feature's median.
pub fn sum(view: &TrainingView<'_>, a: usize, b: usize, factor: f64) -> Derived {
    let term = |(feature, weight): (usize, f64)| {
        let values = view.values(feature);
        let finite = values.iter().copied().filter(|value| value.is_finite());
        let centre = Quantiles::of_sample(&values, SAMPLED).quantile(0.5);
        let (low, high) = (finite.clone().fold(centre, f64::min), finite.fold(centre, f64::max));
        Term { feature, low: low + 0.0, high: high + 0.0, centre, weight }
    };
    Derived::Linear([(a, 1.0), (b, factor)].map(term).into(), Background::default())
}

/// Divides rows by the quantiles of their values.
fn into_buckets(values: &[f64]) -> Division {
    let edges = Quantiles::of_sample(values, SAMPLED).edges(BUCKETS);
    let mut buckets = vec![0; values.len()];
    EdgeSearch::new(&edges).find(values, &mut buckets);
    (buckets.into_iter().map(u32::from).collect(), edges.len() + 2)
}

struct Number {
    feature: usize,
    values: Vec<f64>,
    /// The width of the middle four fifths of the values, or else of them all.
    scale: f64,
    is_positive: bool,
    /// The most that rounding can have moved a value: half of its last decimal place.
    rounding: f64,
}

pub struct Arithmetic(Vec<Number>);

impl Arithmetic {
    /// Among the first `most` of `features` that suit, on the view's rows at `places`.
    pub fn new(view: &TrainingView<'_>, features: &[usize], most: usize, places: &[u32]) -> Self {
        let number = |&feature: &usize| {
            let values = gather(&view.values(feature), places);
            let quantiles = Quantiles::of_sample(&values, 1 << 11);
            let [low, high] = quantiles.bounds(0.1);
            let is_positive = quantiles.range()[0] > 0.0;
            let rounding = last_place(&quantiles.distinct()) / 2.0;
            let number = Number { feature, values, scale: high - low, is_positive, rounding };
            (quantiles.distinct().len() >= FEWEST_VALUES).then_some(number)
        };
        Self(features.iter().filter_map(number).take(most).collect())
    }

    fn values(&self, feature: usize) -> &[f64] {
        let number = self.0.iter().find(|number| number.feature == feature);
        &number.expect("a candidate is made of these features").values
    }

    #[inline(always)]
    fn combine(&self, a: usize, b: usize, operation: impl Fn(f64, f64) -> f64) -> Division {
        let mut values = self.values(a).to_vec();
        vectorised!(for (a, &b) in values.iter_mut().zip(self.values(b)) {
            *a = operation(*a, b);
        });
        into_buckets(&values)
    }
}

/// The coarsest power of ten, from 1 down, of which every value is a multiple to float32's precision.
fn last_place(values: &[f64]) -> f64 {
    let blur = f64::from(f32::EPSILON);
    let divides = |&count: &f64| {
        values.iter().map(|value| value * count).all(|x| (x - x.round()).abs() <= blur * x.abs())
    };
    let mut counts = std::iter::successors(Some(1.0), |count| Some(count * 10.0)).take(16);
    counts.find(divides).map_or(0.0, f64::recip)
}

/// Whether one value is within a rounding of the result in nearly every row, as with minutes over
/// their charge at a fixed tariff. A difference of one in the last place is more than that.
fn is_constant(a: &Number, b: &Number, recipe: &Recipe) -> bool {
    let ends = |(&x, &y): (&f64, &f64)| {
        let (value, [by_a, by_b]) = match *recipe {
            Recipe::Ratio(first, _) if first == a.feature => (x / y, [1.0 / y, x / y / y]),
            Recipe::Ratio(..) => (y / x, [y / x / x, 1.0 / x]),
            Recipe::Sum(.., factor) => (x + factor * y, [1.0, factor]),
            _ => (x * y, [y, x]),
        };
        let slack = 0.99 * (by_a * a.rounding).abs().max((by_b * b.rounding).abs());
        (value - slack, value + slack)
    };
    let rows = sample_indices(a.values.len(), SAMPLED).map(|at| (&a.values[at], &b.values[at]));
    let (lows, highs): (Vec<f64>, Vec<f64>) = rows.map(ends).unzip();
    Quantiles::of(&lows).quantile(0.95) <= Quantiles::of(&highs).quantile(0.05)
        && Quantiles::of(&lows).len() > SAMPLED.min(a.values.len()) / 2
}

fn of_pair(a: &Number, b: &Number) -> Vec<Recipe> {
    let (over, under) = if a.is_positive && !b.is_positive { (b, a) } else { (a, b) };
    let mut recipes =
        vec![Recipe::Ratio(over.feature, under.feature), Recipe::Product(a.feature, b.feature)];
    let balanced = a.scale / b.scale;
    // Features on like scales may well be in the same unit.
    let is_alike = (0.05..20.0).contains(&balanced);
    let is_level = (0.8..1.25).contains(&balanced);
    let factors =
        [is_alike.then_some(1.0), (balanced.is_normal() && !is_level).then_some(balanced)];
    for factor in factors.into_iter().flatten() {
        recipes.extend([factor, -factor].map(|factor| Recipe::Sum(a.feature, b.feature, factor)));
    }
    recipes.retain(|recipe| !is_constant(a, b, recipe));
    recipes
}

impl Candidates for Arithmetic {
    const CLAIMED: f32 = 1.0;

    fn first(&self) -> Vec<Recipe> {
        pairs(&self.0).flat_map(|(a, b)| of_pair(a, b)).collect()
    }

    fn divide(&self, recipe: &Recipe) -> Division {
        match *recipe {
            Recipe::Ratio(a, b) => self.combine(a, b, |a, b| a / (b + 0.0)),
            Recipe::Product(a, b) => self.combine(a, b, |a, b| a * b),
            Recipe::Sum(a, b, factor) => self.combine(a, b, |a, b| a + factor * b),
            _ => unreachable!("a candidate is arithmetic"),
        }
    }
}
