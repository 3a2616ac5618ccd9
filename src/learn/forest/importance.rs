//! Breiman's permutation importance: how much worse a tree predicts the rows that it did not see,
//! once a feature's values are shuffled among them.

use super::record::{Record, damaged, fingerprint};
use super::row_major::RowValues;
use crate::data::{Table, Targets};
use crate::error::{Error, Result};
use crate::learn::ensemble::Truth;
use crate::model::Model;
use crate::runtime::random::Key;
use crate::runtime::{Monitor, Workers};
use crate::tree::{Split, Tree};

const BLOCK_ROWS: usize = 64;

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
        let mut weights = self.weights.clone();
        // Heavy rows are out of bag less often, and count for that much more when they are.
        if let (Some(weights), Some(shares)) = (&mut weights, bootstrap.shares_out_of_bag()) {
            let rows = weights.iter_mut().zip(shares).filter(|(_, share)| *share > 0.0);
            rows.for_each(|(weight, share)| *weight /= share);
        }
        let shuffler = Shuffler {
            values: RowValues::read(table),
            truth: Truth { targets, weights: weights.as_deref(), width: model.n_outputs() },
            exposure: self.exposure.as_deref(),
            owners: table.schema().owners(),
            n_features: table.schema().columns().len(),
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
    /// The column of each feature. A list's parts are shuffled together.
    owners: Vec<usize>,
    n_features: usize,
    monitor: &'a Monitor,
}

impl Shuffler<'_> {
    /// One shuffle serves every feature. A row is walked again only from the first split at which
    /// the shuffled value sends it the other way.
    fn rises(&self, tree: &Tree, scale: f64, rows: &[usize], key: Key) -> Result<Vec<f64>> {
        let mut donors = rows.to_vec();
        key.shuffle(&mut donors);
        let goes_left =
            |row, split: &Split| split.goes_left(self.values.get(row, split.feature as usize));
        let owner = |split: &Split| self.owners[split.feature as usize];
        let error = |row, leaf: u32| {
            let values = tree.value(leaf as usize);
            let exposure = self.exposure.map_or(1.0, |all| all[row]);
            match self.truth.targets {
                Targets::Classes(_) => self.truth.error(row, values),
                Targets::Values(_) => self.truth.error(row, &[values[0] / scale * exposure]),
            }
        };
        let mut rises = vec![0.0; self.n_features];
        let mut turns = vec![Vec::new(); BLOCK_ROWS];
        for (rows, donors) in rows.chunks(BLOCK_ROWS).zip(donors.chunks(BLOCK_ROWS)) {
            self.monitor.check()?;
            let mut leaves = vec![0; rows.len()];
            tree.descend(&mut leaves, |walk, split| {
                let is_left = goes_left(rows[walk], split);
                if goes_left(donors[walk], split) != is_left {
                    turns[walk].push((owner(split), split.child(!is_left)));
                }
                is_left
            });
            let (mut detours, mut ends) = (Vec::new(), Vec::new());
            for (walk, turns) in turns.iter_mut().enumerate() {
                // Children follow their parents, so a feature's first turn has the least node.
                turns.sort_unstable();
                turns.dedup_by_key(|&mut (feature, _)| feature);
                detours.extend(turns.iter().map(|&(feature, _)| (walk, feature)));
                ends.extend(turns.drain(..).map(|(_, node)| node));
            }
            tree.descend(&mut ends, |detour, split| {
                let (walk, shuffled) = detours[detour];
                goes_left(if owner(split) == shuffled { donors[walk] } else { rows[walk] }, split)
            });
            for ((walk, shuffled), end) in detours.into_iter().zip(ends) {
                let row = rows[walk];
                let rise = error(row, end) - error(row, leaves[walk]);
                rises[shuffled] += self.truth.weight(row) * rise;
            }
        }
        let total: f64 = rows.iter().map(|&row| self.truth.weight(row)).sum();
        Ok(rises.into_iter().map(|rise| rise / total).collect())
    }
}
