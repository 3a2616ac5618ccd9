//! The linear score of an embedding or of a set of tags: a ridge regression on its parts.

use super::linear::standardised;
use super::ridge::{Design, Lanes, Problem};
use super::view::{N_FOLDS, Response, TrainingView};
use crate::data::{Background, Chunk, Derived, Origin, Term};
use crate::error::Result;
use crate::runtime::Workers;

/// A tag with this many typical rows has its effect halved.
const TAG_PENALTY: f32 = 4.0;

/// Of shape (rows, columns).
struct Dense {
    values: Vec<f32>,
    n_columns: usize,
}

impl Design for Dense {
    fn n_columns(&self) -> usize {
        self.n_columns
    }

    fn n_entries(&self) -> usize {
        self.values.len()
    }

    #[inline(always)]
    fn for_each_entry(&self, row: usize, mut visit: impl FnMut(usize, f32)) {
        for (at, &value) in self.values[row * self.n_columns..][..self.n_columns].iter().enumerate()
        {
            visit(at, value);
        }
    }
}

/// For each response that the column predicts: the item for new rows, and the training rows'
/// column, in which a row's fold is left out.
pub fn fit(
    view: &TrainingView<'_>,
    column: usize,
    folds: &[u8],
    workers: Workers,
) -> Result<(Vec<Derived>, Vec<Chunk>)> {
    let schema = view.table.schema();
    let are_tags = matches!(schema.features[column].origin, Origin::Tags(_));
    let read = |feature: usize| {
        let values = view.values(feature);
        // Tags are not scaled, so that the rare ones are shrunk most.
        let term =
            if are_tags { centred(feature, &values) } else { standardised(feature, &values) };
        Ok(term.map(|term| (term, Vec::from_iter(values.iter().map(|&x| term.value(x) as f32)))))
    };
    let (terms, parts): (Vec<Term>, Vec<Vec<f32>>) =
        workers.map(schema.parts_of(column), read)?.into_iter().flatten().unzip();
    let mut design =
        Dense { values: Vec::with_capacity(folds.len() * terms.len()), n_columns: terms.len() };
    (0..folds.len()).for_each(|row| design.values.extend(parts.iter().map(|part| part[row])));
    drop(parts);

    let weights = &Vec::from_iter(view.sizes.iter().map(|size| size / view.typical_size));
    let penalty = if are_tags { TAG_PENALTY } else { terms.len() as f32 };
    let with_slopes = |slopes: Vec<Lanes>| {
        let weighted = |(&term, lanes): (&Term, &Lanes)| Term {
            weight: term.weight * f64::from(lanes[N_FOLDS]),
            ..term
        };
        let item = Derived::Linear(
            terms.iter().zip(&slopes).map(weighted).collect(),
            Background::default(),
        );
        item.check(schema).ok()?;
        let left_out = |(row, &fold): (usize, &u8)| {
            let mut sum = 0.0;
            design.for_each_entry(row, |at, x| sum += x * slopes[at][usize::from(fold)]);
            sum
        };
        Some((item, view.column_of(&Vec::from_iter(folds.iter().enumerate().map(left_out)))))
    };
    let fitted = workers.map(&view.responses, |Response { amounts, mean, .. }| {
        let excess = amounts.iter().zip(&view.sizes).map(|(amount, size)| amount / size - mean);
        let problem = Problem { targets: &Vec::from_iter(excess), weights, folds, penalty };
        Ok(problem.solve(&design, workers)?.and_then(with_slopes))
    })?;
    Ok(fitted.into_iter().flatten().unzip())
}

/// A tag's term, if some row has a list.
fn centred(feature: usize, values: &[f64]) -> Option<Term> {
    let present = values.iter().filter(|value| !value.is_nan());
    let centre = present.clone().sum::<f64>() / present.count() as f64;
    centre.is_finite().then_some(Term { feature, low: 0.0, high: 1.0, centre, weight: 1.0 })
}
