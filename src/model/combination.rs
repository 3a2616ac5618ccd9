//! How the leaves that a row reaches become its raw scores.
//!
//! Trees are first added, in order, to the row's totals: its running sums or, for a median, each
//! tree's value. The totals can be combined after any number of trees.

use serde::{Deserialize, Serialize};

use super::Model;
use crate::kernels::vectorised;
use crate::loss::weighted_quantile;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Combination {
    /// The base score plus each tree's leaf, in order.
    Sum,
    /// The sum, divided once by the number of trees. The base scores are zero.
    Mean,
    /// The least leaf value at or below which lies half the weight. Each tree has a weight.
    WeightedMedian(Vec<f64>),
}

impl Model {
    /// What the sum of the trees is divided by.
    pub fn divisor(&self) -> f64 {
        if self.combination == Combination::Mean { self.trees.len() as f64 } else { 1.0 }
    }

    /// The number of totals for a row.
    pub(super) fn n_totals(&self) -> usize {
        match self.combination {
            Combination::Sum | Combination::Mean => self.n_outputs(),
            Combination::WeightedMedian(_) => self.trees.len(),
        }
    }

    pub(super) fn start_totals(&self, totals: &mut [f64]) {
        match self.base_scores.as_slice() {
            [first, rest @ ..] if rest.iter().all(|base| base.to_bits() == first.to_bits()) => {
                totals.fill(*first);
            }
            bases => {
                totals.chunks_exact_mut(bases.len()).for_each(|row| row.copy_from_slice(bases))
            }
        }
    }

    #[inline]
    pub(super) fn add_tree(&self, index: usize, leaves: &[u32], totals: &mut [f64]) {
        let (tree, n_totals) = (&self.trees[index], self.n_totals());
        let first = match self.combination {
            Combination::Sum | Combination::Mean => tree.first_output,
            Combination::WeightedMedian(_) => index,
        };
        let width = tree.width();
        let starts = leaves.iter().map(|&leaf| leaf as usize * width);
        add_leaves(&mut totals[first..], n_totals, width, &tree.values, starts);
    }

    /// Turns totals that hold the first `n_trees` trees into raw scores, which replace the first.
    pub(super) fn combine<'a>(&self, totals: &'a mut [f64], n_trees: usize) -> &'a mut [f64] {
        match &self.combination {
            Combination::Mean if n_trees > 1 => vectorised!(for total in totals.iter_mut() {
                *total /= n_trees as f64;
            }),
            Combination::Sum | Combination::Mean => {}
            Combination::WeightedMedian(weights) => {
                let mut votes = Vec::with_capacity(n_trees);
                for row in 0..totals.len() / weights.len() {
                    let values = totals[row * weights.len()..].iter().copied();
                    votes.clear();
                    votes.extend(values.zip(weights[..n_trees].iter().copied()));
                    totals[row] = weighted_quantile(&mut votes, 0.5);
                }
            }
        }
        let n_scores = totals.len() / self.n_totals() * self.n_outputs();
        &mut totals[..n_scores]
    }
}

/// Adds to each row of `totals`, which are `stride` apart, the `width` values from its start.
#[inline]
pub(super) fn add_leaves(
    totals: &mut [f64],
    stride: usize,
    width: usize,
    values: &[f64],
    starts: impl Iterator<Item = usize>,
) {
    // A loop of unknown length would take longer to start than a narrow leaf takes to add.
    macro_rules! by_width {
        ($($narrow:literal)*; $($wider:literal)*) => {
            match width {
                $($narrow => add_fixed::<$narrow>(totals, stride, values, starts),)*
                $($wider => vectorised!(add_fixed::<$wider>(totals, stride, values, starts)),)*
                _ => vectorised!(for (row, start) in starts.enumerate() {
                    let totals = &mut totals[row * stride..][..width];
                    for (total, value) in totals.iter_mut().zip(&values[start..][..width]) {
                        *total += value;
                    }
                }),
            }
        };
    }
    by_width!(1 2 3; 4 5 6 7 8 9 10 11 12 13 14 15 16)
}

#[inline(always)]
fn add_fixed<const WIDTH: usize>(
    totals: &mut [f64],
    stride: usize,
    values: &[f64],
    starts: impl Iterator<Item = usize>,
) {
    for (row, start) in starts.enumerate() {
        let (totals, values) = (&mut totals[row * stride..][..WIDTH], &values[start..][..WIDTH]);
        // Summed aside, so that the compiler need not fear that totals and values overlap.
        let mut sums = [0.0; WIDTH];
        for lane in 0..WIDTH {
            sums[lane] = totals[lane] + values[lane];
        }
        totals.copy_from_slice(&sums);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Table;
    use crate::loss::Link;
    use crate::model::testing::{leaf, schema};
    use crate::runtime::Workers;
    use crate::tree::Tree;

    /// A tree of one leaf for each entry of `leaves`.
    fn constants(link: Link, leaves: &[&[f64]]) -> Model {
        let tree = |values: &&[f64]| Tree {
            nodes: vec![leaf()],
            values: values.to_vec(),
            first_output: 0,
        };
        let base_scores = vec![0.0; leaves[0].len()];
        Model::new(schema(&[None]), link, base_scores, leaves.iter().map(tree).collect()).unwrap()
    }

    fn predict(model: &Model) -> (Vec<f64>, u32) {
        let table = Table::from_numbers(vec![vec![0.0]]);
        let (mut responses, mut class) = (vec![0.0; model.n_responses()], [0]);
        model.predict(&table, &mut responses, Workers::Inline).unwrap();
        model.predict_class(&table, &mut class, Workers::Inline).unwrap();
        (responses, class[0])
    }

    #[test]
    fn a_mean_of_shares_is_decided_by_its_costs() {
        let model = constants(Link::Shares, &[&[1.0, 0.0], &[0.5, 0.5]]);
        let model = model.combined_by(Combination::Mean).unwrap();
        assert_eq!(predict(&model), (vec![0.75, 0.25], 0));
        let tied = model.with_costs(vec![0.0, 1.0, 3.0, 0.0]).unwrap();
        assert_eq!(predict(&tied).1, 0);
        let wary = tied.with_costs(vec![0.0, 1.0, 4.0, 0.0]).unwrap();
        assert_eq!(predict(&wary), (vec![0.75, 0.25], 1));
    }

    #[test]
    fn a_median_follows_the_weights() {
        for (weights, median) in [([1.0; 3], 5.0), ([3.0, 1.0, 1.0], 9.0), ([1.0, 2.0, 1.0], 1.0)] {
            let model = constants(Link::Identity, &[&[9.0], &[1.0], &[5.0]]);
            let model = model.combined_by(Combination::WeightedMedian(weights.into())).unwrap();
            assert_eq!(predict(&model).0, [median]);
        }
    }

    #[test]
    fn parts_that_do_not_fit_are_refused() {
        let number = || constants(Link::Identity, &[&[1.0]]);
        let classes = || constants(Link::Shares, &[&[1.0, 0.0]]);
        let median = |weights: &[f64]| Combination::WeightedMedian(weights.into());
        let no_trees = Model::new(schema(&[None]), Link::Identity, vec![0.0], vec![]).unwrap();
        let narrow = constants(Link::Shares, &[&[1.0, 0.0], &[1.0]]);
        for (outcome, fault) in [
            (no_trees.combined_by(Combination::Mean), "needs a tree"),
            (narrow.combined_by(Combination::Mean), "every output"),
            (classes().combined_by(median(&[1.0])), "one output"),
            (number().combined_by(median(&[1.0, 1.0])), "a weight for each"),
            (number().combined_by(median(&[f64::NAN])), "positive and finite"),
            (number().with_costs(vec![0.0]), "only a classifier"),
            (classes().with_costs(vec![0.0; 3]), "a row and a column"),
            (classes().with_costs(vec![f64::INFINITY; 4]), "not finite"),
        ] {
            assert!(outcome.err().unwrap().to_string().contains(fault), "{fault}");
        }
    }
}
