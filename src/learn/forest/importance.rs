//! Breiman's permutation importance: how much worse a tree predicts the rows that it did not see,
//! once a feature's values are shuffled among them.

use std::cell::RefCell;

use super::record::{Record, damaged, fingerprint};
use super::rows::RowValues;
use crate::data::Table;
use crate::error::{Error, Result};
use crate::learn::ensemble::Truth;
use crate::loss::Targets;
use crate::model::Model;
use crate::runtime::random::Key;
use crate::runtime::{Monitor, Workers};
use crate::tree::Tree;

impl Record {
    /// The rise in error, by tree and feature. It is NaN for a tree with no row out of bag.
    /// `scales` holds the factor by which each tree's weight has multiplied its values.
    pub fn permutation_rises(
        &self,
        model: &Model,
        scales: &[f64],
        table: &Table,
        targets: Targets<'_>,
        monitor: &Monitor,
    ) -> Result<Vec<Vec<f64>>> {
        if table.n_rows() != self.n_rows
            || fingerprint(table, targets, monitor)? != self.fingerprint
        {
            return Err(Error::Value(format!(
                "X and y are not the {} training rows, and only those can be out of bag. Pass what \
                 fit was given, in the same order; for other rows, use \
                 sklearn.inspection.permutation_importance.",
                self.n_rows
            )));
        }
        if scales.len() != model.trees().len() {
            return Err(damaged());
        }
        let bootstrap = self.bootstrap()?;
        let shuffler = Shuffler {
            values: RowValues::read(table, 0..self.n_rows),
            truth: Truth { targets, weights: self.weights.as_deref(), width: model.n_outputs() },
            exposure: self.exposure.as_deref(),
            n_features: table.n_features(),
            monitor,
        };
        Workers::Pool(monitor).map(model.trees().iter().enumerate(), |(index, tree)| {
            let rows = bootstrap.out_of_bag(index).into_iter().map(|row| row as usize);
            let rows = rows.filter(|&row| scales[index] > 0.0 && shuffler.truth.weight(row) > 0.0);
            let key = bootstrap.shuffle_key(index);
            shuffler.rises(tree, scales[index], &rows.collect::<Vec<_>>(), key)
        })
    }
}

struct Shuffler<'a> {
    values: RowValues<'a>,
    truth: Truth<'a>,
    exposure: Option<&'a [f64]>,
    n_features: usize,
    monitor: &'a Monitor,
}

impl Shuffler<'_> {
    /// One shuffle serves every feature, and a row is walked again only for those on its path.
    fn rises(&self, tree: &Tree, scale: f64, rows: &[usize], key: Key) -> Result<Vec<f64>> {
        let mut donors = rows.to_vec();
        (1..rows.len()).for_each(|place| donors.swap(place, key.below(place as u64, place + 1)));
        let (mut rises, mut total) = (vec![0.0; self.n_features], 0.0);
        let mut path = RefCell::new(Vec::new());
        for (&row, donor) in rows.iter().zip(donors) {
            self.monitor.check()?;
            let error = |leaf: usize| match self.truth.targets {
                Targets::Classes(_) => self.truth.error(row, tree.value(leaf)),
                Targets::Values(_) => {
                    let exposure = self.exposure.map_or(1.0, |all| all[row]);
                    self.truth.error(row, &[tree.value(leaf)[0] / scale * exposure])
                }
            };
            let before = error(tree.leaf(|feature| {
                path.borrow_mut().push(feature);
                self.values.get(row, feature)
            }));
            let path = path.get_mut();
            path.sort_unstable();
            path.dedup();
            for shuffled in path.drain(..) {
                let leaf =
                    tree.leaf(|at| self.values.get(if at == shuffled { donor } else { row }, at));
                rises[shuffled] += self.truth.weight(row) * (error(leaf) - before);
            }
            total += self.truth.weight(row);
        }
        Ok(rises.into_iter().map(|rise| rise / total).collect())
    }
}
