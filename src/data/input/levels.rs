//! From a category's labels to its codes.
//!
//! Each piece of a column first numbers the labels that it meets. Only those few are then sorted,
//! or searched for among a schema's, so the result does not depend on how the rows were divided.

use std::ops::Range;

use hashbrown::HashMap;

use crate::data::input::chunk::{Chunk, Value, Whole};
use crate::data::input::column::NO_LEVEL;
use crate::data::input::text::{Strings, TextChunk, is_inline};
use crate::error::Result;
use crate::runtime::Workers;

/// A few milliseconds of work: enough to outweigh merging, and little enough for Ctrl-C.
const ROWS_PER_PIECE: usize = 1 << 18;

/// A chunk whose rows hold labels.
pub(in crate::data) trait Labelled: Sync {
    type Label<'a>: Copy + Ord + Send + Sync
    where
        Self: 'a;

    fn len(&self) -> usize;

    /// Returns the labels in `rows`, and sets each row's code to its label's position among them.
    /// The codes start as zeros.
    fn number(&self, rows: Range<usize>, codes: &mut [u32]) -> Vec<Self::Label<'_>>;
}

/// A column whose codes still refer to the labels of their own piece.
pub(in crate::data) struct Numbered<L> {
    codes: Vec<u32>,
    /// The number of rows in each piece, and its labels.
    pieces: Vec<(usize, Vec<L>)>,
}

pub(in crate::data) fn number<'a, C: Labelled>(
    chunks: &'a [C],
    workers: Workers,
) -> Result<Numbered<C::Label<'a>>> {
    let mut codes = vec![0; chunks.iter().map(C::len).sum()];
    let pieces = workers.map(pieces(chunks, &mut codes), |(chunk, rows, codes)| {
        Ok((codes.len(), chunk.number(rows, codes)))
    })?;
    Ok(Numbered { codes, pieces })
}

/// Divides a column and its codes into tasks.
pub(in crate::data) fn pieces<'a, 'b, C: Labelled>(
    chunks: &'a [C],
    mut codes: &'b mut [u32],
) -> impl Iterator<Item = (&'a C, Range<usize>, &'b mut [u32])> {
    chunks.iter().flat_map(move |chunk| {
        let own;
        (own, codes) = std::mem::take(&mut codes).split_at_mut(chunk.len());
        let starts = (0..).step_by(ROWS_PER_PIECE);
        let pieces = own.chunks_mut(ROWS_PER_PIECE).zip(starts);
        pieces.map(move |(codes, start)| (chunk, start..start + codes.len(), codes))
    })
}

/// The position of a label among sorted ones.
pub(in crate::data) fn find_text(levels: &[impl AsRef<[u8]>], label: &[u8]) -> Option<usize> {
    levels.binary_search_by(|level| level.as_ref().cmp(label)).ok()
}

/// The code of a number among integer levels, or NaN if it is none of them.
#[inline]
pub(in crate::data) fn code_of_number(levels: &[i64], number: f64) -> f64 {
    let Whole::Integer(label) = Whole::from_float(number) else { return f64::NAN };
    levels.binary_search(&label).map_or(f64::NAN, |level| level as f64)
}

impl<L: Copy + Ord + Send + Sync> Numbered<L> {
    /// The distinct labels, sorted.
    pub fn levels(&self, workers: Workers) -> Vec<L> {
        let mut levels: Vec<L> = self.pieces.iter().flat_map(|(_, met)| met).copied().collect();
        workers.sort(&mut levels);
        levels.dedup();
        levels
    }

    /// Each row's code, given the position of a label among the levels.
    pub fn into_codes(
        mut self,
        workers: Workers,
        position_of: impl Fn(L) -> Option<usize> + Sync,
    ) -> Result<Vec<u32>> {
        let mut rest = self.codes.as_mut_slice();
        let mut pieces = Vec::new();
        for (n_rows, labels) in self.pieces {
            let own;
            (own, rest) = rest.split_at_mut(n_rows);
            pieces.push((own, labels));
        }
        workers.map(pieces, |(codes, labels)| {
            let code_of = |label| position_of(label).map_or(NO_LEVEL, |position| position as u32);
            let finals: Vec<u32> = labels.into_iter().map(code_of).collect();
            for code in codes {
                *code = finals.get(*code as usize).copied().unwrap_or(NO_LEVEL);
            }
            Ok(())
        })?;
        Ok(self.codes)
    }
}

fn add<L>(labels: &mut Vec<L>, label: L) -> u32 {
    labels.push(label);
    (labels.len() - 1) as u32
}

impl Labelled for Chunk {
    /// `None` stands for every value that is not a 64-bit integer.
    type Label<'a> = Option<i64>;

    fn len(&self) -> usize {
        self.n_rows
    }

    fn number(&self, rows: Range<usize>, codes: &mut [u32]) -> Vec<Option<i64>> {
        let (mut labels, mut met, mut other) = (Vec::new(), HashMap::new(), None);
        self.visit_whole(rows.clone(), |row, values| {
            for (code, &value) in codes[row - rows.start..].iter_mut().zip(values) {
                *code = match value {
                    Whole::Integer(label) => {
                        *met.entry(label).or_insert_with(|| add(&mut labels, Some(label)))
                    }
                    Whole::Other => *other.get_or_insert_with(|| add(&mut labels, None)),
                    Whole::Missing => NO_LEVEL,
                };
            }
        });
        labels
    }
}

impl Labelled for TextChunk {
    type Label<'a> = &'a [u8];

    fn len(&self) -> usize {
        self.n_rows()
    }

    fn number(&self, rows: Range<usize>, codes: &mut [u32]) -> Vec<&[u8]> {
        match &self.keys {
            Some(keys) => number_keys(keys, &self.strings, rows, codes),
            None => number_strings(&self.strings, rows, codes),
        }
    }
}

fn number_strings<'a>(
    strings: &'a Strings,
    rows: Range<usize>,
    codes: &mut [u32],
) -> Vec<&'a [u8]> {
    if let Some(validity) = &strings.validity {
        validity.mask(rows.start, codes, NO_LEVEL);
    }
    let (mut labels, mut short, mut long) = (Vec::new(), HashMap::new(), HashMap::new());
    for (code, view) in codes.iter_mut().zip(&strings.views()[rows]) {
        if *code == NO_LEVEL {
            continue;
        }
        let new = || add(&mut labels, strings.text(view));
        // A short string lies within its view, which hashes and compares as one word.
        *code = if is_inline(view) {
            *short.entry(u128::from_ne_bytes(*view)).or_insert_with(new)
        } else {
            *long.entry(strings.text(view)).or_insert_with(new)
        };
    }
    labels
}

fn number_keys<'a>(
    keys: &Chunk,
    dictionary: &'a Strings,
    rows: Range<usize>,
    codes: &mut [u32],
) -> Vec<&'a [u8]> {
    let mut labels = Vec::new();
    let mut met = vec![None; dictionary.views().len()];
    keys.visit_whole(rows.clone(), |row, keys| {
        for (code, &key) in codes[row - rows.start..].iter_mut().zip(keys) {
            *code = match key {
                Whole::Integer(key) if (0..met.len() as i64).contains(&key) => *met[key as usize]
                    .get_or_insert_with(|| {
                        dictionary.get(key as usize).map_or(NO_LEVEL, |text| add(&mut labels, text))
                    }),
                _ => NO_LEVEL,
            };
        }
    });
    labels
}
