//! Finds the numeric columns that may only number the rows, and so would hide their copies.

use hashbrown::HashSet;

use crate::data::{FeatureKind, Table};
use crate::error::Result;
use crate::runtime::Workers;

/// The share of the rows that may repeat another's id.
const REPEATED_SHARE: f64 = 0.1;
const BLOCK_ROWS: usize = 256;

/// The columns of whole numbers or of instants in which nearly every row has its own value.
pub fn numeric_ids(table: &Table, workers: Workers) -> Result<Vec<usize>> {
    let verdicts = workers.map(0..table.n_features(), |feature| Ok(is_id(table, feature)))?;
    Ok((0..verdicts.len()).filter(|&feature| verdicts[feature]).collect())
}

fn is_id(table: &Table, feature: usize) -> bool {
    let (n_rows, kind) = (table.n_rows(), &table.schema().features[feature].kind);
    let is_sparse = table.stored(feature).is_some_and(|stored| 2 * stored.rows.len() < n_rows);
    if is_sparse || !matches!(kind, FeatureKind::Number | FeatureKind::Datetime) {
        return false;
    }
    let (mut seen, mut block) = (HashSet::new(), [0.0; BLOCK_ROWS]);
    (0..n_rows).step_by(BLOCK_ROWS).all(|first| {
        let values = &mut block[..BLOCK_ROWS.min(n_rows - first)];
        table.read(feature, first, values);
        if *kind == FeatureKind::Number && values.iter().any(|value| value.fract() != 0.0) {
            return false;
        }
        seen.extend(values.iter().map(|value| value.to_bits()));
        (first + values.len() - seen.len()) as f64 <= REPEATED_SHARE * n_rows as f64
    })
}
