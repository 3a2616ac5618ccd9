//! What the fuzz targets share.

mod exercise;

pub use exercise::{exercise, rows_for};

/// Parts an input, so that a piece can grow or shrink with no length to keep right. `seed.py` has
/// the same.
const SEPARATOR: &[u8] = b"<PIECE>";

/// There is at least one.
pub fn pieces(mut input: &[u8]) -> Vec<&[u8]> {
    let mut pieces = Vec::new();
    while let Some(end) = input.windows(SEPARATOR.len()).position(|bytes| bytes == SEPARATOR) {
        pieces.push(&input[..end]);
        input = &input[end + SEPARATOR.len()..];
    }
    pieces.push(input);
    pieces
}

/// A header of either of our formats: the magic, the fields and their checksum.
pub fn header(magic: &[u8; 8], fields: &[u8]) -> Vec<u8> {
    [magic, fields, &crc32fast::hash(fields).to_le_bytes()].concat()
}

/// The length and the checksum that go before a body.
pub fn summary(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u64).to_le_bytes()[..], &crc32fast::hash(body).to_le_bytes()].concat()
}

/// Keeps parallel code on the fuzzer's thread, so that an input always has the same coverage.
pub fn stay_on_this_thread() {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
}
