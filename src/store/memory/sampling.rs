//! Draws the rows of a tree by the size of their gradients.

use std::ops::{Add, Range};

use rayon::prelude::*;

use super::tree_rows::MemoryRows;
use crate::kernels::vectorised;
use crate::runtime::random::Key;
use crate::store::Importances;

/// Writes the length of each row's gradients and Hessians, each as a share of its total.
fn measure(outputs: &[MemoryRows<'_>], totals: &[[f64; 2]], rows: Range<usize>, out: &mut [f64]) {
    out.fill(0.0);
    for (output, totals) in outputs.iter().zip(totals) {
        for (values, &total) in output.workspace.unrounded(rows.clone()).into_iter().zip(totals) {
            if total > 0.0 {
                vectorised!(for (sum, value) in out.iter_mut().zip(values) {
                    *sum += (value / total) * (value / total);
                });
            }
        }
    }
    vectorised!(for sum in out.iter_mut() {
        *sum = sum.sqrt();
    });
}

pub fn importances(outputs: &[MemoryRows<'_>], totals: &[[f64; 2]]) -> Importances {
    let blocks = outputs[0].shared.training().blocks();
    let counts = blocks.fold(Importances::default, |mut counts, rows| {
        let mut importances = vec![0.0; rows.len()];
        measure(outputs, totals, rows, &mut importances);
        counts.count(&importances);
        counts
    });
    counts.reduce(Importances::default, Add::add)
}

/// For each row, one over its chance if it is drawn, and otherwise zero.
pub fn draw(outputs: &[MemoryRows<'_>], totals: &[[f64; 2]], threshold: f64, key: Key) -> Vec<f64> {
    let set = outputs[0].shared.training();
    let mut factors = vec![0.0; set.n_rows()];
    set.blocks().zip(factors.par_chunks_mut(set.block_rows)).for_each(|(rows, factors)| {
        measure(outputs, totals, rows.clone(), factors);
        for (row, factor) in rows.zip(factors) {
            let chance = (*factor / threshold).min(1.0);
            *factor = if key.uniform(row as u64) < chance { 1.0 / chance } else { 0.0 };
        }
    });
    factors
}
