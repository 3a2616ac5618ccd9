//! Draws the validation rows by a hash of their contents, so that copies of a row stay together.

use std::sync::Arc;

use serde::Deserialize;

use super::segment_rows::Rows;
use super::set::{Lanes, Set, Visit};
use crate::data::{Codes, Targets};
use crate::error::Result;
use crate::runtime::Monitor;
use crate::runtime::random::Key;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Holdout {
    pub share: f64,
    /// Rows with the same bins in these features stay together. Without any, each stands alone.
    pub features: Option<Vec<usize>>,
    /// Whether they must have the same target too.
    pub by_target: bool,
}

/// The validation rows, or the rows to train on.
#[derive(Clone)]
pub struct Side {
    /// For each segment, a bit for each row.
    held: Arc<Vec<Vec<u64>>>,
    is_held: bool,
}

impl Side {
    /// The weights of a segment's rows, with zero for those of the other side.
    pub fn weights(&self, segment: usize, n_rows: usize, weights: Option<&[f64]>) -> Vec<f64> {
        let is_own =
            |row: usize| (self.held[segment][row / 64] >> (row % 64) & 1 == 1) == self.is_held;
        let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
        (0..n_rows).map(|row| if is_own(row) { weight(row) } else { 0.0 }).collect()
    }
}

impl Holdout {
    /// The rows to train on, then the validation rows.
    pub(super) fn sides(
        &self,
        key: Key,
        set: &Set<'_>,
        lanes: &Lanes,
        monitor: &Monitor,
    ) -> Result<[Side; 2]> {
        let features: Arc<[usize]> = self.features.as_deref().unwrap_or_default().into();
        let mark = |marked: &mut Vec<(usize, Vec<u64>)>, Visit { index, rows, .. }: Visit<'_>| {
            let word = |hashes: &[u64]| {
                let bits = hashes.iter().map(|&hash| u64::from(key.uniform(hash) < self.share));
                bits.rev().fold(0, |word, bit| word << 1 | bit)
            };
            marked.push((index, self.hashes(&rows).chunks(64).map(word).collect()));
            Ok(())
        };
        let mut marked =
            set.pass(lanes, monitor, &|_| Arc::clone(&features), &Vec::new, &mark)?.concat();
        marked.sort_unstable();
        let held = Arc::new(Vec::from_iter(marked.into_iter().map(|(_, words)| words)));
        Ok([false, true].map(|is_held| Side { held: Arc::clone(&held), is_held }))
    }

    fn hashes(&self, rows: &Rows<'_>) -> Vec<u64> {
        let Some(features) = &self.features else {
            return (rows.first_row..).take(rows.n_rows).collect();
        };
        // A sum of a term for each feature, so that a sparse column need touch only its entries.
        let (mut hashes, mut common) = (vec![0u64; rows.n_rows], 0u64);
        for &feature in features {
            let term = |code: u16| Key::new(feature as u64).bits(code.into());
            let mut add = |row: usize, term: u64| hashes[row] = hashes[row].wrapping_add(term);
            match &rows.columns[feature].codes {
                Codes::Byte(codes) => {
                    codes.iter().enumerate().for_each(|(row, &code)| add(row, term(code.into())))
                }
                Codes::Wide(codes) => {
                    codes.iter().enumerate().for_each(|(row, &code)| add(row, term(code)))
                }
                Codes::Sparse(sparse) => {
                    common = common.wrapping_add(term(sparse.default));
                    for (&row, &code) in sparse.rows.iter().zip(&sparse.codes) {
                        add(row as usize, term(code).wrapping_sub(term(sparse.default)));
                    }
                }
            }
        }
        let target = |row: usize| match rows.targets {
            Targets::Values(values) if self.by_target => values.column(0)[row].to_bits(),
            _ => 0,
        };
        let finish =
            |(row, hash): (usize, u64)| Key::new(hash.wrapping_add(common)).bits(target(row));
        hashes.into_iter().enumerate().map(finish).collect()
    }
}
