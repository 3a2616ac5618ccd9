//! The features and derived columns that a model splits on, numbered without gaps, so that the work
//! on a wide table does not grow with its unused columns.

use std::ops::Range;

use crate::data::{DerivedTile, Deriver, Table};
use crate::model::Model;

pub struct UsedFeatures {
    /// The feature in each slot, in increasing order.
    pub features: Vec<usize>,
    /// Each used feature's slot.
    pub slots: Vec<u32>,
    pub deriver: Deriver,
}

impl UsedFeatures {
    pub fn of(model: &Model) -> Self {
        let is_used = model.columns_in_use();
        let features: Vec<_> = (0..is_used.len()).filter(|&feature| is_used[feature]).collect();
        let mut slots = vec![0; is_used.len()];
        for (slot, &feature) in (0..).zip(&features) {
            slots[feature] = slot;
        }
        let n_features = model.schema().features.len();
        let deriver = Deriver::new(n_features, model.derived(), features.iter().copied());
        Self { features, slots, deriver }
    }

    /// The values of some rows, of shape (slots, lanes). Lanes beyond the rows hold zero.
    pub fn read(
        &self,
        table: &Table,
        rows: Range<usize>,
        lanes: usize,
        tile: &mut DerivedTile,
    ) -> Vec<f64> {
        self.deriver.fill(table, rows.clone(), tile);
        let mut values = vec![0.0; self.features.len() * lanes];
        for (&feature, column) in self.features.iter().zip(values.chunks_exact_mut(lanes)) {
            self.deriver.read(table, feature, tile, &mut column[..rows.len()]);
        }
        values
    }
}
