//! Numbers the combinations of a few features' levels or buckets.

use serde::{Deserialize, Serialize};

use super::require;
use crate::data::binning::tiles::TILE_ROWS;
use crate::data::{Feature, Table};
use crate::error::{Error, Result};
use crate::kernels::search::EdgeSearch;
use crate::kernels::vectorised;

const MOST_PARTS: usize = 4;
/// With more, the code of a missing value would not fit 16 bits.
const MOST_EDGES: usize = u16::MAX as usize - 1;

/// Gives each value of a feature a code. The last code is that of a missing value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum KeyPart {
    /// A category's level, of which the schema has `n_levels`. An unseen one counts as missing.
    Levels { feature: usize, n_levels: u32 },
    /// Bucket `b` holds `edges[b - 1] <= x < edges[b]`. The edges strictly increase.
    Buckets { feature: usize, edges: Vec<f64> },
    /// What `Levels` becomes when the schema gains levels: `codes` has each level's former code,
    /// which for a new one is `n_levels`.
    Recoded { feature: usize, n_levels: u32, codes: Vec<u32> },
}

impl KeyPart {
    pub fn feature(&self) -> usize {
        let (Self::Levels { feature, .. }
        | Self::Buckets { feature, .. }
        | Self::Recoded { feature, .. }) = self;
        *feature
    }

    pub fn n_codes(&self) -> u64 {
        match self {
            Self::Levels { n_levels, .. } | Self::Recoded { n_levels, .. } => {
                u64::from(*n_levels) + 1
            }
            Self::Buckets { edges, .. } => edges.len() as u64 + 2,
        }
    }

    /// The part that gives the same codes once the feature's levels have moved to `moved`, among
    /// `n_now` levels.
    pub fn widened(&self, moved: &[u32], n_now: usize) -> Self {
        let (n_levels, former) = match self {
            Self::Buckets { .. } => return self.clone(),
            Self::Levels { n_levels, .. } => (*n_levels, (0..*n_levels).collect()),
            Self::Recoded { n_levels, codes, .. } => (*n_levels, codes.clone()),
        };
        let mut codes = vec![n_levels; n_now];
        moved.iter().zip(former).for_each(|(&level, code)| codes[level as usize] = code);
        Self::Recoded { feature: self.feature(), n_levels, codes }
    }

    pub(super) fn suits(&self, feature: &Feature) -> bool {
        match self {
            Self::Levels { n_levels, .. } => feature.n_levels() == Some(*n_levels as usize),
            Self::Buckets { .. } => feature.n_levels().is_none(),
            // A category with no levels may since have turned out to be a number.
            Self::Recoded { codes, .. } => feature.n_levels().unwrap_or(0) == codes.len(),
        }
    }

    fn check(&self) -> Result<()> {
        match self {
            Self::Levels { .. } => Ok(()),
            Self::Buckets { edges, .. } => {
                require(edges.len() <= MOST_EDGES, "a key has too many edges")?;
                let increase = edges.is_sorted_by(|a, b| a < b);
                let are_numbers = !edges.iter().any(|edge| edge.is_nan());
                require(increase && are_numbers, "a key's edges are out of order")
            }
            Self::Recoded { n_levels, codes, .. } => {
                require(codes.iter().all(|code| code <= n_levels), "a key's code is out of range")
            }
        }
    }
}

/// A key has a digit for each part, and the first part's is the most significant.
#[derive(Clone, Debug)]
pub struct KeySpace {
    parts: Vec<KeyPart>,
    /// One for each part that has buckets.
    searches: Vec<EdgeSearch>,
    size: u64,
}

impl PartialEq for KeySpace {
    fn eq(&self, other: &Self) -> bool {
        self.parts == other.parts
    }
}

impl KeySpace {
    pub fn new(parts: Vec<KeyPart>) -> Result<Self> {
        require((1..=MOST_PARTS).contains(&parts.len()), "a key has from 1 to 4 parts")?;
        parts.iter().try_for_each(KeyPart::check)?;
        let size = parts.iter().map(KeyPart::n_codes).try_fold(1, u64::checked_mul);
        let size = size.ok_or_else(|| Error::Value("a key does not fit 64 bits".into()))?;
        let search = |part: &KeyPart| match part {
            KeyPart::Buckets { edges, .. } => Some(EdgeSearch::new(edges)),
            _ => None,
        };
        Ok(Self { searches: parts.iter().filter_map(search).collect(), parts, size })
    }

    pub fn parts(&self) -> &[KeyPart] {
        &self.parts
    }

    /// Every key is below this.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Fills `out` with the keys of the rows from `first_row` on.
    pub fn keys(&self, table: &Table, first_row: usize, out: &mut [u64]) {
        let mut values = [0.0; TILE_ROWS];
        for (first, keys) in (first_row..).step_by(TILE_ROWS).zip(out.chunks_mut(TILE_ROWS)) {
            let values = &mut values[..keys.len()];
            keys.fill(0);
            for (part, search) in self.searched_parts() {
                table.read(part.feature(), first, values);
                append_digits(part, search, values, keys);
            }
        }
    }

    /// As [`Self::keys`], from each feature's values.
    pub(super) fn keys_of<'a>(&self, source: impl Fn(usize) -> &'a [f64], keys: &mut [u64]) {
        keys.fill(0);
        for (part, search) in self.searched_parts() {
            append_digits(part, search, source(part.feature()), keys);
        }
    }

    fn searched_parts(&self) -> impl Iterator<Item = (&KeyPart, Option<&EdgeSearch>)> {
        let mut searches = self.searches.iter();
        self.parts.iter().map(move |part| {
            (part, matches!(part, KeyPart::Buckets { .. }).then(|| searches.next()).flatten())
        })
    }
}

fn append_digits(part: &KeyPart, search: Option<&EdgeSearch>, values: &[f64], keys: &mut [u64]) {
    let radix = part.n_codes();
    match part {
        KeyPart::Levels { n_levels, .. } => {
            let missing = f64::from(*n_levels);
            let code = |level: f64| whole(if level < missing { level } else { missing });
            vectorised!(append(keys, radix, values, code));
        }
        KeyPart::Recoded { n_levels, codes, .. } => append(keys, radix, values, |level| {
            *codes.get(level as usize).filter(|_| !level.is_nan()).unwrap_or(n_levels)
        }),
        KeyPart::Buckets { .. } => {
            let (search, mut buckets) = (search.expect("buckets have a search"), [0; TILE_ROWS]);
            for (values, keys) in values.chunks(TILE_ROWS).zip(keys.chunks_mut(TILE_ROWS)) {
                search.find(values, &mut buckets[..values.len()]);
                vectorised!(append(keys, radix, &buckets, u32::from));
            }
        }
    }
}

/// A level's code as an integer. Unlike `as`, this compiles to vector code.
#[inline(always)]
fn whole(level: f64) -> u32 {
    (level + (1u64 << 52) as f64).to_bits() as u32
}

#[inline(always)]
fn append<T: Copy>(keys: &mut [u64], radix: u64, values: &[T], code: impl Fn(T) -> u32) {
    for (key, &value) in keys.iter_mut().zip(values) {
        *key = *key * radix + u64::from(code(value));
    }
}
