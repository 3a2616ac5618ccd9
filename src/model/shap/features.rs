//! The features that a model splits on, numbered without gaps, so that the work on a wide table
//! does not grow with its unused columns.

use std::ops::Range;

use crate::data::Table;
use crate::model::Model;

pub struct UsedFeatures {
    /// The feature in each slot, in increasing order.
    pub features: Vec<usize>,
    /// Each used feature's slot.
    pub slots: Vec<u32>,
}

impl UsedFeatures {
    pub fn of(model: &Model) -> Self {
        let mut is_used = vec![false; model.schema().features.len()];
        let nodes = model.trees().iter().flat_map(|tree| &tree.nodes);
        for split in nodes.filter_map(|node| node.split.as_ref()) {
            is_used[split.feature as usize] = true;
        }
        let features: Vec<_> = (0..is_used.len()).filter(|&feature| is_used[feature]).collect();
        let mut slots = vec![0; is_used.len()];
        for (slot, &feature) in (0..).zip(&features) {
            slots[feature] = slot;
        }
        Self { features, slots }
    }

    /// The values of some rows, of shape (slots, lanes). Lanes beyond the rows hold zero.
    pub fn read(&self, table: &Table, rows: Range<usize>, lanes: usize) -> Vec<f64> {
        let mut values = vec![0.0; self.features.len() * lanes];
        for (&feature, column) in self.features.iter().zip(values.chunks_exact_mut(lanes)) {
            table.read(feature, rows.start, &mut column[..rows.len()]);
        }
        values
    }
}
