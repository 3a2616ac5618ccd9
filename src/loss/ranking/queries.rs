//! The rows of each query, wherever they lie in the table.

use std::f64::consts::LN_2;

use rayon::prelude::*;

use crate::kernels::math::{ln, sort_key};

pub struct Queries {
    /// Row numbers, query by query, least relevant first. Rows of weight 0 are left out, so no
    /// query is empty.
    rows: Vec<u32>,
    /// Where each query starts in `rows`, and where the last one ends.
    bounds: Vec<usize>,
    discounts: Vec<f64>,
}

impl Queries {
    pub fn new(groups: &[u32], labels: &[f64], weights: Option<&[f64]>) -> Self {
        let counts = |&row: &u32| weights.is_none_or(|weights| weights[row as usize] > 0.0);
        let mut rows: Vec<u32> = (0..groups.len() as u32).filter(counts).collect();
        rows.par_sort_by_key(|&row| (groups[row as usize], sort_key(labels[row as usize])));
        let (mut bounds, mut longest) = (vec![0], 0);
        for query in rows.chunk_by(|&a, &b| groups[a as usize] == groups[b as usize]) {
            bounds.push(bounds[bounds.len() - 1] + query.len());
            longest = query.len().max(longest);
        }
        let discounts = (0..longest).map(|place| LN_2 / ln(place as f64 + 2.0)).collect();
        Self { rows, bounds, discounts }
    }

    pub fn par_iter(&self) -> impl IndexedParallelIterator<Item = &[u32]> {
        self.bounds.par_windows(2).map(|bounds| &self.rows[bounds[0]..bounds[1]])
    }

    /// 1/log₂(place + 2), for every place in the longest query.
    pub fn discounts(&self) -> &[f64] {
        &self.discounts
    }
}
