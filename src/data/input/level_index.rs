//! The code of each level of a text feature, found in a time that their number does not change.

use std::ops::Range;
use std::sync::OnceLock;

use hashbrown::HashMap;

use crate::data::input::chunk::{Chunk, Whole};
use crate::data::input::column::NO_LEVEL;
use crate::data::input::levels::pieces;
use crate::data::input::spelling::Spellings;
use crate::data::input::text::{Strings, TextChunk, View, inline_view, is_inline};
use crate::error::Result;
use crate::runtime::Workers;

/// What is kept from call to call. The last two are built when a label first needs them.
#[derive(Default)]
pub(in crate::data) struct LevelMaps {
    /// By view, which hashes and compares as one word.
    short: HashMap<u128, u32>,
    long: HashMap<Box<[u8]>, u32>,
    spellings: OnceLock<Spellings>,
    numbers: OnceLock<Option<HashMap<u64, u32>>>,
}

impl LevelMaps {
    pub fn new(levels: &[String]) -> Self {
        let mut maps = Self::default();
        for (code, level) in (0..).zip(levels) {
            match inline_view(level.as_bytes()) {
                Some(view) => maps.short.insert(u128::from_ne_bytes(view), code),
                None => maps.long.insert(level.as_bytes().into(), code),
            };
        }
        maps
    }
}

#[derive(Clone, Copy)]
pub(in crate::data) struct LevelIndex<'a> {
    pub levels: &'a [String],
    pub maps: &'a LevelMaps,
    /// Whether a label may be another spelling of a level.
    pub is_lenient: bool,
    /// The code of an unknown label.
    pub unknown: u32,
}

impl<'a> LevelIndex<'a> {
    pub fn find(self, label: &[u8]) -> u32 {
        let code = match inline_view(label) {
            Some(view) => self.maps.short.get(&u128::from_ne_bytes(view)),
            None => self.maps.long.get(label),
        };
        code.copied().unwrap_or_else(|| self.find_respelt(label, &mut String::new()))
    }

    #[cold]
    fn find_respelt(self, label: &[u8], scratch: &mut String) -> u32 {
        let label = str::from_utf8(label).ok().filter(|_| self.is_lenient);
        let spellings = || self.maps.spellings.get_or_init(|| Spellings::new(self.levels));
        label.and_then(|label| spellings().find(label, scratch)).unwrap_or(self.unknown)
    }

    /// The code of a number, if the levels are those of a category of floats. Whole numbers alone
    /// are not taken for one: as text they are codes, in which "07" is not "7".
    pub fn by_number(self) -> Option<impl Fn(f64) -> u32 + 'a> {
        // Adding zero turns -0 into 0.
        let key = |number: f64| (number + 0.0).to_bits();
        let numbers = self.maps.numbers.get_or_init(|| {
            let keyed = |(code, level): (u32, &String)| Some((key(level.parse().ok()?), code));
            let numbers: HashMap<_, _> =
                (0..).zip(self.levels).map(keyed).collect::<Option<_>>()?;
            let has_point = self.levels.iter().any(|level| level.contains('.'));
            (has_point && numbers.len() == self.levels.len()).then_some(numbers)
        });
        let numbers = numbers.as_ref()?;
        Some(move |number| numbers.get(&key(number)).copied().unwrap_or(NO_LEVEL))
    }

    pub fn codes(self, chunks: &[TextChunk], workers: Workers) -> Result<Vec<u32>> {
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
    fn code_strings(self, strings: &Strings, rows: Range<usize>, codes: &mut [u32]) {
        if let Some(validity) = &strings.validity {
            validity.mask(rows.start, codes, NO_LEVEL);
        }
        let find = |view: &View| match is_inline(view) {
            true => self.maps.short.get(&u128::from_ne_bytes(*view)),
            false => self.maps.long.get(strings.text(view)),
        };
        let mut scratch = String::new();
        for (code, view) in codes.iter_mut().zip(&strings.views()[rows]) {
            if *code != NO_LEVEL {
                let respelt = || self.find_respelt(strings.text(view), &mut scratch);
                *code = find(view).copied().unwrap_or_else(respelt);
            }
        }
    }

    /// Looks up the dictionary or the rows, whichever are fewer.
    fn code_keys(self, keys: &Chunk, dictionary: &Strings, rows: Range<usize>, codes: &mut [u32]) {
        let look_up = |key: usize| dictionary.get(key).map_or(NO_LEVEL, |label| self.find(label));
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
