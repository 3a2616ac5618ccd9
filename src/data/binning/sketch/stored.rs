//! The edges of a sparse column, from its stored values and the weight that they leave to the rest.
//! They are those of its dense copy, because the sketch comes to hold the same multiset.

use super::{Sketch, SketchSampling, TileWeights, between_all};
use crate::data::Stored;
use crate::data::binning::tiles::{TILE_ROWS, spans};

#[derive(Clone, Copy, Default)]
struct Weight {
    units: u64,
    in_sample: u64,
}

/// Every row's weights, to be looked up in any order.
pub struct StoredSketcher {
    rows: Vec<Weight>,
    total: Weight,
    max_bin: usize,
}

impl StoredSketcher {
    pub fn new(
        sampling: &SketchSampling,
        n_rows: usize,
        weights: Option<&[f64]>,
        max_bin: usize,
    ) -> Self {
        let (mut rows, mut part) = (Vec::with_capacity(n_rows), TileWeights::default());
        for tile in spans(0..n_rows, TILE_ROWS) {
            let weights = weights.map(|weights| &weights[tile.clone()]);
            sampling.weigh(tile.start as u64, tile.len(), weights, &mut part);
            let pairs = part.units.iter().zip(&part.in_sample);
            rows.extend(pairs.map(|(&units, &in_sample)| Weight { units, in_sample }));
        }
        let total = Weight {
            units: rows.iter().map(|row| row.units).sum(),
            in_sample: rows.iter().map(|row| row.in_sample).sum(),
        };
        Self { rows, total, max_bin }
    }

    pub fn edges(&self, stored: Stored<'_>) -> Vec<f64> {
        // Most columns of a wide matrix are this short, and a sketch would take longer to set up.
        if stored.rows.len() < self.max_bin {
            let mut values = Vec::with_capacity(stored.rows.len() + 1);
            self.for_each(stored, |value, _| values.push(value));
            return between_all(values);
        }
        let mut sketch = Sketch::new(self.max_bin);
        self.for_each(stored, |value, weight| sketch.add_one(value, weight.in_sample));
        let edges = sketch.edges();
        let Some(mut exact_pass) = sketch.exact_pass_if_short(&edges) else { return edges };
        self.for_each(stored, |value, weight| exact_pass.add(value, weight.units));
        exact_pass.edges().unwrap_or(edges)
    }

    /// Visits the stored values that have any weight, and then all the absent ones as one.
    fn for_each(&self, stored: Stored<'_>, mut visit: impl FnMut(f64, Weight)) {
        let mut rest = self.total;
        for (row, value) in stored.iter() {
            let weight = self.rows[row];
            rest.units -= weight.units;
            rest.in_sample -= weight.in_sample;
            if weight.units > 0 {
                visit(value, weight);
            }
        }
        if rest.units > 0 {
            visit(stored.absent, rest);
        }
    }
}
