//! Plain forms of bin codes, for tests to compare.

use crate::data::{Codes, FeatureBins};

/// The code of each of a numeric feature's values, by a plain search.
pub fn plain_codes(bins: &FeatureBins, values: &[f64]) -> Vec<u16> {
    let FeatureBins::Number { edges } = bins else { unreachable!() };
    let code = |value: &f64| {
        if value.is_nan() { bins.n_bins() } else { edges.partition_point(|edge| edge <= value) }
    };
    values.iter().map(|value| code(value) as u16).collect()
}

/// Every row's code, however it is stored.
pub fn widened(codes: &Codes, n_rows: usize) -> Vec<u16> {
    match codes {
        Codes::Byte(codes) => codes.iter().map(|&code| code.into()).collect(),
        Codes::Wide(codes) => codes.clone(),
        Codes::Sparse(sparse) => {
            assert!(sparse.rows.is_sorted_by(|a, b| a < b));
            assert!(!sparse.codes.contains(&sparse.default));
            let mut codes = vec![sparse.default; n_rows];
            sparse.rows.iter().zip(&sparse.codes).for_each(|(&row, &c)| codes[row as usize] = c);
            codes
        }
    }
}
