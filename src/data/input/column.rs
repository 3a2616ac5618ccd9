//! One feature's values, ready to be read as `f64`.

use crate::data::input::chunk::{Chunk, Whole};

/// The code of a missing value, or of a level that the schema lacks.
pub(in crate::data) const NO_LEVEL: u32 = u32::MAX;

#[inline]
pub(in crate::data) fn value_of_code(code: u32) -> f64 {
    if code == NO_LEVEL { f64::NAN } else { code.into() }
}

pub(in crate::data) fn value_of_level(level: Option<usize>) -> f64 {
    level.map_or(f64::NAN, |level| level as f64)
}

/// The unit in which a column counts time.
#[derive(Clone, Copy, Debug)]
pub enum Tick {
    Seconds(u32),
    PerSecond(u32),
}

impl Tick {
    /// NumPy's "not a time".
    const MISSING: i64 = i64::MIN;

    /// Whole seconds and their fraction are converted apart, so that every unit rounds alike.
    pub(in crate::data) fn seconds(self, count: Whole) -> f64 {
        match (count, self) {
            (Whole::Integer(Self::MISSING) | Whole::Missing | Whole::Other, _) => f64::NAN,
            (Whole::Integer(count), Self::Seconds(length)) => count as f64 * f64::from(length),
            (Whole::Integer(count), Self::PerSecond(rate)) => {
                let rate = i64::from(rate);
                (count / rate) as f64 + (count % rate) as f64 / rate as f64
            }
        }
    }
}

pub(in crate::data) enum Column {
    /// Each chunk with the row that follows its last. A `tick` marks counts of time.
    Borrowed {
        chunks: Vec<(usize, Chunk)>,
        tick: Option<Tick>,
    },
    Codes(Vec<u32>),
    /// Codes cut to fewer bits, in which all ones still stand for [`NO_LEVEL`].
    ByteCodes(Vec<u8>),
    ShortCodes(Vec<u16>),
    Missing,
}

impl Column {
    pub fn borrowing(chunks: impl IntoIterator<Item = Chunk>, tick: Option<Tick>) -> Self {
        let mut end = 0;
        let with_end = |chunk: Chunk| {
            end += chunk.n_rows;
            (end, chunk)
        };
        Self::Borrowed { chunks: chunks.into_iter().map(with_end).collect(), tick }
    }

    /// Codes in the fewest bytes that hold them.
    pub fn of_levels(codes: Vec<u32>, n_levels: usize) -> Self {
        match n_levels {
            0..=0xff => Self::ByteCodes(codes.iter().map(|&code| code as u8).collect()),
            0x100..=0xffff => Self::ShortCodes(codes.iter().map(|&code| code as u16).collect()),
            _ => Self::Codes(codes),
        }
    }

    pub fn read(&self, first_row: usize, mut out: &mut [f64]) {
        match self {
            Self::Borrowed { chunks, tick } => {
                let mut row = first_row;
                while !out.is_empty() {
                    let (end, chunk) = &chunks[chunks.partition_point(|(end, _)| *end <= row)];
                    let (part, rest) = out.split_at_mut(out.len().min(end - row));
                    read_chunk(chunk, *tick, row + chunk.n_rows - end, part);
                    row += part.len();
                    out = rest;
                }
            }
            Self::Codes(codes) => read_codes(&codes[first_row..], NO_LEVEL, out),
            Self::ByteCodes(codes) => read_codes(&codes[first_row..], u8::MAX, out),
            Self::ShortCodes(codes) => read_codes(&codes[first_row..], u16::MAX, out),
            Self::Missing => out.fill(f64::NAN),
        }
    }
}

fn read_codes<T: Copy + PartialEq + Into<f64>>(codes: &[T], missing: T, out: &mut [f64]) {
    for (&code, slot) in codes[..out.len()].iter().zip(out) {
        *slot = if code == missing { f64::NAN } else { code.into() };
    }
}

fn read_chunk(chunk: &Chunk, tick: Option<Tick>, first_row: usize, out: &mut [f64]) {
    let Some(tick) = tick else { return chunk.read(first_row, out) };
    chunk.visit_whole(first_row..first_row + out.len(), |row, counts| {
        for (slot, &count) in out[row - first_row..].iter_mut().zip(counts) {
            *slot = tick.seconds(count);
        }
    });
}
