//! Columns of 64-bit words, stored by byte: every first byte, then every second, and so on.
//!
//! Each such plane is treated as it deserves. One that never varies is left out, the noise at the
//! end of a float is copied, and the rest are compressed if they are a good part of the whole.

use std::cell::RefCell;
use std::io;

use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::{CParameter, compress_bound};

use super::section::{COMPRESSION_LEVEL, MAX_RATIO, take_length, take_word};
use crate::kernels::vectorised;

/// A shorter plane would save too few bytes to repay building a code for it.
const SHORTEST_COMPRESSED: usize = 1024;
/// Of this many random bytes, about 160 are distinct.
const SAMPLE: usize = 256;
const DISTINCT_IN_NOISE: usize = 110;

/// Below this, as in a booster, compression would nearly double the time to save a fifth of the bytes.
const LEAST_SKEWED_PERCENT: usize = 40;

/// The shifts of the planes in which some bit varies.
fn shifts(varying: u64) -> impl Iterator<Item = u32> {
    (0..u64::BITS).step_by(8).filter(move |shift| (varying >> shift) as u8 != 0)
}

/// How a column's planes will be stored.
struct Survey<'a> {
    words: &'a [u64],
    first: u64,
    /// The bits in which some word differs from the first.
    varying: u64,
    /// Those of the planes that compression would shorten.
    skewed: u64,
}

impl<'a> Survey<'a> {
    fn of(words: &'a [u64]) -> Self {
        let (first, mut varying) = (words.first().copied().unwrap_or(0), 0);
        vectorised!(for word in words {
            varying |= word ^ first;
        });
        let is_skewed = |shift: &u32| {
            let mut is_seen = [false; 256];
            for word in words.iter().step_by(words.len() / SAMPLE).take(SAMPLE) {
                is_seen[usize::from((word >> shift) as u8)] = true;
            }
            is_seen.iter().filter(|&&is_seen| is_seen).count() < DISTINCT_IN_NOISE
        };
        let long = shifts(varying).filter(|_| words.len() >= SHORTEST_COMPRESSED);
        let skewed = long.filter(is_skewed).map(|shift| 0xff << shift).sum();
        Self { words, first, varying, skewed }
    }

    fn bytes_in(&self, planes: u64) -> usize {
        self.words.len() * shifts(planes).count()
    }
}

thread_local! {
    // Starting one of these takes longer than a small model's planes do.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

fn compress(plane: &[u8], packed: &mut Vec<u8>) -> io::Result<usize> {
    packed.clear();
    packed.reserve(compress_bound(plane.len()));
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_parameter(CParameter::CompressionLevel(COMPRESSION_LEVEL))?;
        // A plane has skewed bytes but few repeats, so little time goes to looking for those.
        compressor.set_parameter(CParameter::MinMatch(7))?;
        compressor.set_parameter(CParameter::HashLog(6))?;
        compressor.compress_to_buffer(plane, packed)
    })
}

fn decompress(packed: &[u8], plane: &mut [u8]) -> Option<()> {
    let written = DECOMPRESSOR.with_borrow_mut(|it| it.decompress_to_buffer(packed, plane)).ok()?;
    (written == plane.len()).then_some(())
}

/// Appends the columns to `out`. With the `n_implied` words that a reader will make from them, they
/// must be in proportion to their bytes, so zeros follow if need be.
pub fn write(columns: &[&[u64]], n_implied: usize, out: &mut Vec<u8>) -> io::Result<()> {
    let (start, mut packed) = (out.len(), Vec::new());
    let surveys = Vec::from_iter(columns.iter().map(|words| Survey::of(words)));
    let n_bytes: usize = surveys.iter().map(|it| it.bytes_in(it.varying)).sum();
    let n_skewed: usize = surveys.iter().map(|it| it.bytes_in(it.skewed)).sum();
    let is_compressed = 100 * n_skewed >= LEAST_SKEWED_PERCENT * n_bytes;
    // Each column has three words before its planes, and each of up to eight planes has one.
    out.reserve(n_bytes + columns.len() * size_of::<[u64; 3 + 8]>());
    for Survey { words, first, varying, skewed } in surveys {
        out.extend([words.len() as u64, first, varying].map(u64::to_le_bytes).as_flattened());
        for shift in shifts(varying) {
            out.extend((words.len() as u64).to_le_bytes());
            let at = out.len();
            out.resize(at + words.len(), 0);
            let plane = &mut out[at..];
            vectorised!(for (byte, word) in plane.iter_mut().zip(words) {
                *byte = ((word ^ first) >> shift) as u8;
            });
            let is_skewed = skewed >> shift & 1 == 1;
            if is_compressed && is_skewed && compress(plane, &mut packed)? < plane.len() {
                out.truncate(at - size_of::<u64>());
                out.extend((packed.len() as u64).to_le_bytes());
                out.extend(&packed);
            }
        }
    }
    let n_words = n_implied + columns.iter().map(|words| words.len()).sum::<usize>();
    out.resize(out.len().max(start + n_words.div_ceil(MAX_RATIO)), 0);
    Ok(())
}

/// Fills the columns, and returns how many more words may be made from them. `None` if the bytes
/// are not what [`write`] gives.
pub fn read(mut bytes: &[u8], columns: &mut [&mut Vec<u64>]) -> Option<usize> {
    let mut allowance = bytes.len().saturating_mul(MAX_RATIO);
    let mut unpacked = Vec::new();
    for words in columns {
        let len = take_length(&mut bytes)?;
        allowance = allowance.checked_sub(len)?;
        words.resize(len, take_word(&mut bytes)?);
        for shift in shifts(take_word(&mut bytes)?) {
            let stored_len = take_length(&mut bytes)?;
            let mut plane = bytes.split_off(..stored_len)?;
            if stored_len != len {
                unpacked.resize(len, 0);
                decompress(plane, &mut unpacked)?;
                plane = &unpacked;
            }
            let words = words.as_mut_slice();
            vectorised!(for (word, &byte) in words.iter_mut().zip(plane) {
                *word ^= u64::from(byte) << shift;
            });
        }
    }
    bytes.iter().all(|&byte| byte == 0).then_some(allowance)
}
