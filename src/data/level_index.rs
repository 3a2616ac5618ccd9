//! The code of each level of a text feature, found in a time that their number does not change.

use std::ops::Range;

use hashbrown::HashMap;

use super::chunk::{Chunk, Whole};
use super::column::NO_LEVEL;
use super::levels::pieces;
use super::text::{Strings, TextChunk, View, inline_view, is_inline};
use crate::error::Result;
use crate::runtime::Workers;

#[derive(Default)]
pub(super) struct LevelIndex {
    /// By view, which hashes and compares as one word.
    short: HashMap<u128, u32>,
    long: HashMap<Box<[u8]>, u32>,
}

impl LevelIndex {
    pub fn new(levels: &[String]) -> Self {
        let mut index = Self::default();
        for (code, level) in (0..).zip(levels) {
            match inline_view(level.as_bytes()) {
                Some(view) => index.short.insert(u128::from_ne_bytes(view), code),
                None => index.long.insert(level.as_bytes().into(), code),
            };
        }
        index
    }

    pub fn find(&self, label: &[u8]) -> Option<usize> {
        let code = match inline_view(label) {
            Some(view) => self.short.get(&u128::from_ne_bytes(view)),
            None => self.long.get(label),
        };
        code.map(|&code| code as usize)
    }

    pub fn codes(&self, chunks: &[TextChunk], workers: Workers) -> Result<Vec<u32>> {
        let mut codes = vec![0; chunks.iter().map(TextChunk::n_rows).sum()];
        workers.map(pieces(chunks, &mut codes), |(chunk, rows, codes)| {
            match &chunk.keys {
                Some(keys) => self.code_keys(keys, &chunk.strings, rows, codes),
                None => self.code_strings(&chunk.strings, rows, codes),
            }
            Ok(())
        })?;
        Ok(codes)
    }

    /// The codes start as zeros.
    fn code_strings(&self, strings: &Strings, rows: Range<usize>, codes: &mut [u32]) {
        if let Some(validity) = &strings.validity {
            validity.mask(rows.start, codes, NO_LEVEL);
        }
        let find = |view: &View| match is_inline(view) {
            true => self.short.get(&u128::from_ne_bytes(*view)),
            false => self.long.get(strings.text(view)),
        };
        for (code, view) in codes.iter_mut().zip(&strings.views()[rows]) {
            if *code != NO_LEVEL {
                *code = find(view).copied().unwrap_or(NO_LEVEL);
            }
        }
    }

    /// Looks up the dictionary or the rows, whichever are fewer.
    fn code_keys(&self, keys: &Chunk, dictionary: &Strings, rows: Range<usize>, codes: &mut [u32]) {
        let look_up = |key: usize| {
            let level = dictionary.get(key).and_then(|label| self.find(label));
            level.map_or(NO_LEVEL, |level| level as u32)
        };
        let n_keys = dictionary.views().len();
        let by_key: Vec<u32> =
            (0..if n_keys < rows.len() { n_keys } else { 0 }).map(look_up).collect();
        keys.visit_whole(rows.clone(), |row, keys| {
            for (code, &key) in codes[row - rows.start..].iter_mut().zip(keys) {
                *code = match key {
                    Whole::Integer(key @ 0..) => {
                        by_key.get(key as usize).copied().unwrap_or_else(|| look_up(key as usize))
                    }
                    _ => NO_LEVEL,
                };
            }
        });
    }
}
