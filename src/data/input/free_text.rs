//! The strings of a feature that is read as text, which derived columns take their words from.

use std::borrow::Cow;
use std::sync::Arc;

use crate::data::input::chunk::Whole;
use crate::data::input::text::TextChunk;

#[derive(Clone)]
pub enum FreeText {
    /// Each chunk with its first row.
    Borrowed(Vec<(usize, TextChunk)>),
    Owned(Arc<[Option<Box<str>>]>),
    /// The same string in every row.
    Constant(String),
}

impl FreeText {
    pub(in crate::data) fn borrowing(chunks: &[TextChunk]) -> Self {
        let mut end = 0;
        let with_start = |chunk: &TextChunk| {
            end += chunk.n_rows();
            (end - chunk.n_rows(), chunk.clone())
        };
        Self::Borrowed(chunks.iter().map(with_start).collect())
    }

    /// `None` for a null.
    pub fn get(&self, row: usize) -> Option<Cow<'_, str>> {
        let chunks = match self {
            Self::Constant(text) => return Some(text.into()),
            Self::Owned(strings) => return strings[row].as_deref().map(Cow::from),
            Self::Borrowed(chunks) => chunks,
        };
        let (start, chunk) = &chunks[chunks.partition_point(|&(start, _)| start <= row) - 1];
        let mut key = [Whole::Integer((row - start) as i64)];
        if let Some(keys) = &chunk.keys {
            keys.read(row - start, &mut key);
        }
        let [Whole::Integer(position @ 0..)] = key else { return None };
        let bytes = chunk.strings.get(position as usize)?;
        // The strict check is the faster of the two.
        Some(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from))
    }
}
