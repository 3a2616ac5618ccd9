//! A table of target statistics or counts, keyed by a combination of features' values.

use std::sync::OnceLock;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::{Background, KeySpace, require};
use crate::error::Result;

/// Keys index an array directly if it has at most this many slots for each row of the table.
const SLOTS_PER_ROW: u64 = 32;

/// What a column holds. This affects only its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Statistic {
    Count,
    Mean,
    /// The mean for the class or the target with this number.
    MeanOf(u32),
}

#[derive(Clone, Debug)]
pub struct Lookup {
    space: KeySpace,
    statistics: Vec<Statistic>,
    keys: Vec<u64>,
    /// Of shape (keys + 1, width). The last row is the default.
    rows: Vec<f32>,
    pub(super) background: Background,
    index: OnceLock<Index>,
}

/// Each key's row.
#[derive(Clone, Debug)]
enum Index {
    Direct(Vec<u32>),
    Hashed(HashMap<u64, u32>),
}

impl PartialEq for Lookup {
    fn eq(&self, other: &Self) -> bool {
        self.width() == other.width()
            && (0..self.width()).all(|place| self.has_column_of(place, other, place))
    }
}

impl Lookup {
    /// `statistics` has an entry for each column. `keys` strictly increase, `values` has the shape
    /// (keys, columns), and `default` is the row of every other key. NaN is a missing value.
    pub fn new(
        space: KeySpace,
        statistics: Vec<Statistic>,
        keys: Vec<u64>,
        mut values: Vec<f32>,
        default: &[f32],
    ) -> Result<Self> {
        let width = statistics.len();
        require(width > 0, "a lookup has no columns")?;
        require(u32::try_from(keys.len()).is_ok(), "a lookup has too many keys")?;
        require(keys.is_sorted_by(|a, b| a < b), "a lookup's keys are out of order")?;
        let in_range = keys.last().is_none_or(|&last| last < space.size());
        require(in_range, "a lookup's key is out of range")?;
        require(
            default.len() == width && keys.len().checked_mul(width) == Some(values.len()),
            "a lookup's values do not match its keys",
        )?;
        values.reserve_exact(width);
        values.extend_from_slice(default);
        Ok(Self {
            space,
            statistics,
            keys,
            rows: values,
            background: Background::default(),
            index: OnceLock::new(),
        })
    }

    pub fn space(&self) -> &KeySpace {
        &self.space
    }

    pub fn statistics(&self) -> &[Statistic] {
        &self.statistics
    }

    pub fn width(&self) -> usize {
        self.statistics.len()
    }

    pub fn keys(&self) -> &[u64] {
        &self.keys
    }

    /// Of shape (keys, width).
    pub fn values(&self) -> &[f32] {
        &self.rows[..self.rows.len() - self.width()]
    }

    pub fn default_row(&self) -> &[f32] {
        &self.rows[self.rows.len() - self.width()..]
    }

    /// The same table with only the columns at some places, of which there is at least one.
    pub fn select(&self, places: &[usize]) -> Self {
        let rows = self.rows.chunks_exact(self.width());
        Self {
            space: self.space.clone(),
            statistics: places.iter().map(|&place| self.statistics[place]).collect(),
            keys: self.keys.clone(),
            rows: rows.flat_map(|row| places.iter().map(|&place| row[place])).collect(),
            background: self.background.clone(),
            index: OnceLock::new(),
        }
    }

    /// Whether the column at `place` is, bit for bit, the one that `other` has at `other_place`.
    pub fn has_column_of(&self, place: usize, other: &Self, other_place: usize) -> bool {
        (&self.space, self.statistics[place], &self.keys)
            == (&other.space, other.statistics[other_place], &other.keys)
            && self.column_bits(place).eq(other.column_bits(other_place))
    }

    fn column_bits(&self, place: usize) -> impl Iterator<Item = u32> {
        self.rows[place..].iter().step_by(self.width()).map(|value| value.to_bits())
    }

    /// Fills `out`, of shape (width, keys). Each key is overwritten with the number of its row.
    pub(super) fn look_up(&self, keys: &mut [u64], out: &mut [f64]) {
        let default = self.keys.len() as u32;
        match self.index.get_or_init(|| self.build_index()) {
            Index::Direct(rows) => {
                keys.iter_mut().for_each(|key| *key = rows[*key as usize].into())
            }
            Index::Hashed(rows) => {
                keys.iter_mut().for_each(|key| *key = (*rows.get(key).unwrap_or(&default)).into());
            }
        }
        let width = self.width();
        for (place, column) in out.chunks_exact_mut(keys.len()).enumerate() {
            for (slot, &row) in column.iter_mut().zip(&*keys) {
                *slot = self.rows[row as usize * width + place].into();
            }
        }
    }

    fn build_index(&self) -> Index {
        let (numbered, default) = (self.keys.iter().copied().zip(0..), self.keys.len() as u32);
        if self.space.size() > SLOTS_PER_ROW * (u64::from(default) + 1) {
            return Index::Hashed(numbered.collect());
        }
        let mut rows = vec![default; self.space.size() as usize];
        numbered.for_each(|(key, row)| rows[key as usize] = row);
        Index::Direct(rows)
    }
}
