//! Mends the thresholds of trees that were fitted to the lower edges of bins, in place of values.

use std::sync::Arc;

use super::Model;
use super::ranks::splits_on;
use crate::data::Table;
use crate::error::Result;
use crate::tree::Rule;

impl Model {
    /// The same predictions for `table`, with each threshold raised to the next value in it.
    ///
    /// A threshold midway between two edges would divide the values of a bin.
    pub fn with_thresholds_from(&self, table: &Table) -> Result<Self> {
        let (mut trees, mut values) = (self.trees.clone(), vec![0.0; table.n_rows()]);
        for feature in 0..table.n_features() {
            let mut splits = splits_on(&mut trees, feature).peekable();
            if splits.peek().is_none() {
                continue;
            }
            table.read(feature, 0, &mut values);
            let mut sorted: Vec<f64> = values.iter().copied().filter(|x| x.is_finite()).collect();
            sorted.sort_unstable_by(f64::total_cmp);
            for split in splits {
                if let Rule::Below(threshold) = &mut split.rule {
                    let next = sorted.partition_point(|value| value < threshold);
                    // One that is below every value only parts them from the missing ones.
                    if (1..sorted.len()).contains(&next) {
                        *threshold = sorted[next];
                    }
                }
            }
        }
        self.rebuilt(Arc::clone(&self.schema), self.derived.clone(), trees)
    }
}
