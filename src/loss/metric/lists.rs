//! Metrics of each query's ranked list. Rows of equal score count as the mean over all their
//! orders, so rows that arrive sorted by relevance cannot flatter a model.

use std::cmp::Reverse;
use std::ops::Add;

use rayon::prelude::*;
use serde::Deserialize;

use crate::kernels::ExactSum;
use crate::loss::ranking::{Gain, Order, Queries};

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ListKind {
    Ndcg(Gain),
    /// Mean average precision. A row is relevant if its label is above 0.
    Map,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct ListMetric {
    kind: ListKind,
    /// How many places count. `None` is all.
    top: Option<usize>,
    /// The value of a query with no relevant row.
    barren: f64,
}

/// A score's key, and its row's gain.
type Place = (Reverse<i64>, f64);

impl ListMetric {
    /// The mean over queries, each of which has the mean weight of its rows.
    pub fn mean(
        self,
        queries: &Queries,
        scores: &[f64],
        labels: &[f64],
        weights: Option<&[f64]>,
    ) -> f64 {
        let nothing = || (ExactSum::default(), ExactSum::default());
        // Boxed, since the fold moves it once for each query.
        let start = || Box::new((nothing(), Order::default(), Vec::new()));
        let parts = queries.par_iter().fold(start, |mut part, rows| {
            let ((sum, total), order, list) = &mut *part;
            let place = |&(key, row): &(_, u32)| (key, self.gain(labels[row as usize]));
            list.clear();
            list.extend(order.of(rows, scores).iter().map(place));
            let top = self.top.map_or(rows.len(), |top| top.min(rows.len()));
            let discounts = &queries.discounts()[..top];
            let value = match self.kind {
                _ if list.iter().all(|&(_, gain)| gain == 0.0) => self.barren,
                ListKind::Ndcg(gain) => {
                    discounted_gain(list, discounts) / gain.ideal(rows, labels, discounts)
                }
                ListKind::Map => average_precision(list, top),
            };
            let weight = weights.map_or(1.0, |weights| mean_weight(rows, weights));
            sum.push(weight * value);
            total.push(weight);
            part
        });
        let (sum, total) =
            parts.map(|part| part.0).reduce(nothing, |a, b| (a.0.add(b.0), a.1.add(b.1)));
        sum.value() / total.value()
    }

    fn gain(self, label: f64) -> f64 {
        match self.kind {
            ListKind::Ndcg(gain) => gain.of(label),
            ListKind::Map => f64::from(label > 0.0),
        }
    }
}

fn mean_weight(rows: &[u32], weights: &[f64]) -> f64 {
    let first = weights[rows[0] as usize];
    if rows.iter().all(|&row| weights[row as usize] == first) {
        return first;
    }
    rows.iter().map(|&row| weights[row as usize]).collect::<ExactSum>().value() / rows.len() as f64
}

/// The length and total gain of each run of equal scores.
fn ties(list: &[Place]) -> impl Iterator<Item = (usize, f64)> {
    list.chunk_by(|a, b| a.0 == b.0).map(|run| (run.len(), run.iter().map(|place| place.1).sum()))
}

fn discounted_gain(list: &[Place], discounts: &[f64]) -> f64 {
    let shared = ties(list).flat_map(|(n, gain)| std::iter::repeat_n(gain / n as f64, n));
    discounts.iter().zip(shared).map(|(discount, gain)| discount * gain).sum()
}

/// Ties follow McSherry and Najork (2008).
fn average_precision(list: &[Place], top: usize) -> f64 {
    let (mut start, mut hits, mut sum) = (0, 0.0, 0.0);
    for (n, relevant) in ties(list) {
        // Given that one row of the run is relevant, the chance that another is.
        let another = (relevant - 1.0) / (n - 1).max(1) as f64;
        for place in start..top.min(start + n) {
            let found = hits + 1.0 + (place - start) as f64 * another;
            sum += relevant / n as f64 * found / (place + 1) as f64;
        }
        (start, hits) = (start + n, hits + relevant);
    }
    sum / hits.min(top as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tie_is_the_mean_of_its_orders() {
        let labels = [0.0, 2.0, 0.0, 1.0];
        let queries = Queries::new(&[7; 4], &labels, None);
        for kind in [ListKind::Map, ListKind::Ndcg(Gain::Exponential)] {
            for top in [Some(1), Some(3), None] {
                let metric = ListMetric { kind, top, barren: 1.0 };
                let of =
                    |[a, b, c]: [f64; 3]| metric.mean(&queries, &[9.0, a, b, c], &labels, None);
                let orders = [[1, 2, 3], [1, 3, 2], [2, 1, 3], [2, 3, 1], [3, 1, 2], [3, 2, 1]];
                let mean = orders.map(|order| of(order.map(f64::from))).iter().sum::<f64>() / 6.0;
                assert!((of([0.0; 3]) - mean).abs() < 1e-15, "{metric:?}");
            }
        }
    }
}
