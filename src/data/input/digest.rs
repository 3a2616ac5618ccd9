//! A hash of a table's values, to notice a different table. It is not cryptographic.

use crate::data::{Table, spans};
use crate::error::Result;
use crate::runtime::Workers;
use crate::runtime::random::Key;

const BLOCK_ROWS: usize = 1 << 12;

impl Table {
    /// Equal for equal values and levels, however they are stored. Zeros take no time if absent.
    pub fn digest(&self, workers: Workers) -> Result<u64> {
        let of_features = workers.map(0..self.n_features(), |feature| Ok(self.hash(feature)))?;
        let schema = serde_json::to_vec(self.schema()).expect("a schema is plain data");
        let words = schema.into_iter().map(u64::from).chain(of_features);
        Ok(words.fold(Key::new(self.n_rows() as u64), Key::child).bits(0))
    }

    fn hash(&self, feature: usize) -> u64 {
        let absent = self.absent();
        let add = |sum: u64, (row, value): (usize, f64)| {
            let bits = if value.is_nan() { f64::NAN.to_bits() } else { value.to_bits() };
            let is_absent = if value.is_nan() { absent.is_nan() } else { value == absent };
            sum.wrapping_add(if is_absent { 0 } else { Key::new(row as u64).bits(bits) })
        };
        if let Some(stored) = self.stored(feature) {
            return stored.iter().fold(0, add);
        }
        let mut block = [0.0; BLOCK_ROWS];
        spans(0..self.n_rows(), BLOCK_ROWS).fold(0, |sum, rows| {
            let values = &mut block[..rows.len()];
            self.read_identity(feature, rows.start, values);
            rows.zip(values.iter().copied()).fold(sum, add)
        })
    }
}
