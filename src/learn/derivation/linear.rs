//! The ridge regression of each response on some features. It gives trees the direction along which
//! the target changes most, which they could only approach by steps.

use super::quantiles::{Quantiles, sample_indices};
use super::view::{N_FOLDS, TrainingView};
use crate::data::{Background, Derived, Term};
use crate::error::Result;
use crate::linear::{Cholesky, Line};
use crate::runtime::Workers;

/// More rows would hardly turn the direction.
const MOST_ROWS: usize = 1 << 15;
/// The share of each feature's values that is clipped at each end.
const TAIL: f64 = 0.002;

/// A term of variance 1, if the feature varies.
pub fn standardised(feature: usize, values: &[f64]) -> Option<Term> {
    let [low, high] = Quantiles::of(values).bounds(TAIL);
    let unit = Term { feature, low, high, centre: low, weight: 1.0 / (high - low) };
    let present = values.iter().filter(|value| !value.is_nan()).map(|&value| unit.value(value));
    let count = present.clone().count() as f64;
    let mean = present.clone().sum::<f64>() / count;
    let variance = present.map(|value| (value - mean) * (value - mean)).sum::<f64>() / count;
    let weight = unit.weight / variance.sqrt();
    weight.is_normal().then_some(Term { centre: low + mean * (high - low), weight, ..unit })
}

/// For each response: the item for new rows, and each row's value when its fold is left out.
pub fn fit(
    view: &TrainingView<'_>,
    features: &[usize],
    folds: &[u8],
    workers: Workers,
) -> Result<(Vec<Derived>, Vec<Vec<f32>>)> {
    let standardise = |&feature: &usize| {
        let values = view.values(feature);
        let with_values =
            |term: Term| (term, values.iter().map(|&x| term.value(x) as f32).collect());
        Ok(standardised(feature, &values).map(with_values))
    };
    let (terms, columns): (Vec<Term>, Vec<Vec<f32>>) =
        workers.map(features, standardise)?.into_iter().flatten().unzip();
    let products = workers.map(0..N_FOLDS as u8, |fold| {
        let rows = sample_indices(folds.len(), MOST_ROWS).filter(|&row| folds[row] == fold);
        Products::new(view, &columns, &Vec::from_iter(rows), workers)
    })?;
    // The last leaves out no fold.
    let slopes = workers.map(0..=N_FOLDS, |left_out| {
        let kept = products.iter().enumerate().filter(|&(fold, _)| fold != left_out);
        Ok(Products::solve(&Vec::from_iter(kept.map(|(_, products)| products))))
    })?;

    let of_response = |at: usize| {
        let weighted = terms.iter().zip(&slopes[N_FOLDS][at]);
        let weighted = weighted.map(|(&term, slope)| Term { weight: term.weight * slope, ..term });
        let item = Derived::Linear(weighted.collect(), Background::default());
        item.check(view.table.schema()).ok()?;
        let mut values = vec![0.0; folds.len()];
        for (place, column) in columns.iter().enumerate() {
            let slopes: [f32; N_FOLDS] = std::array::from_fn(|fold| slopes[fold][at][place] as f32);
            for ((sum, x), &fold) in values.iter_mut().zip(column).zip(folds) {
                *sum += slopes[usize::from(fold)] * x;
            }
        }
        Some((item, values))
    };
    let fitted = workers.map(0..view.responses.len(), |at| Ok(of_response(at)))?;
    Ok(fitted.into_iter().flatten().unzip())
}

/// One fold's weighted sums of products.
struct Products {
    /// The rows of the lower triangle, among the columns.
    gram: Vec<Vec<f64>>,
    /// Of shape (responses, columns).
    with_responses: Vec<Vec<f64>>,
}

impl Products {
    fn new(
        view: &TrainingView<'_>,
        columns: &[Vec<f32>],
        rows: &[usize],
        workers: Workers,
    ) -> Result<Self> {
        let size = |row: usize| view.sizes[row] / view.typical_size;
        let taken = |column: &Vec<f32>| rows.iter().map(|&row| f64::from(column[row])).collect();
        let columns: Vec<Vec<f64>> = columns.iter().map(taken).collect();
        let against = |weighted: Vec<f64>, count: usize| {
            columns[..count].iter().map(|column| Line::Dense(column).dot(&weighted)).collect()
        };
        let of_column = |(at, column): (usize, &Vec<f64>)| {
            workers.check()?;
            Ok(against(rows.iter().zip(column).map(|(&row, x)| size(row) * x).collect(), at + 1))
        };
        let with_responses = view.responses.iter().map(|response| {
            let excess = |&row: &usize| {
                response.amounts[row] / view.typical_size - response.mean * size(row)
            };
            against(rows.iter().map(excess).collect(), columns.len())
        });
        let gram = columns.iter().enumerate().map(of_column).collect::<Result<_>>()?;
        Ok(Self { gram, with_responses: with_responses.collect() })
    }

    /// Each response's slopes. The penalty is one typical row for each column.
    fn solve(folds: &[&Self]) -> Vec<Vec<f64>> {
        let total = |part: &dyn Fn(&Self) -> &[f64]| {
            let mut sums = vec![0.0; part(folds[0]).len()];
            folds.iter().for_each(|fold| Line::Dense(part(fold)).add_to(&mut sums, 1.0));
            sums
        };
        let (n_columns, mut factor) = (folds[0].gram.len(), Cholesky::default());
        for at in 0..n_columns {
            let row = total(&|fold| &fold.gram[at]);
            factor.push(row[..at].into(), row[at] + n_columns as f64);
        }
        let slopes = |at: usize| {
            let mut slopes = total(&|fold| &fold.with_responses[at]);
            factor.solve(&mut slopes);
            slopes
        };
        (0..folds[0].with_responses.len()).map(slopes).collect()
    }
}
