//! Sections: values compressed apart from each other, so that threads can share the work.

use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{columns, malformed};
use crate::error::{Error, Result};
use crate::tree::Tree;

pub const COMPRESSION_LEVEL: i32 = 1;
/// A shorter section is written and read sooner than a compressor starts.
const SHORTEST_COMPRESSED: usize = 1 << 14;
/// A section that would shrink by more than this is stored plain. A reader can then refuse any
/// length out of proportion to the file before it allocates.
pub const MAX_RATIO: usize = 256;
const FRAME_LEN: usize = 2 * size_of::<u64>();

pub struct Section<'a> {
    plain_len: usize,
    /// Compressed if shorter than `plain_len`.
    stored: &'a [u8],
}

fn failed(cause: impl std::error::Error) -> Error {
    Error::Value(format!("cannot save: {cause}"))
}

pub fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    let plain = postcard::to_stdvec(value).map_err(failed)?;
    if plain.len() < SHORTEST_COMPRESSED {
        return Ok(frame(plain.len(), &plain));
    }
    let packed = zstd::bulk::compress(&plain, COMPRESSION_LEVEL).map_err(failed)?;
    let allowed = plain.len().div_ceil(MAX_RATIO)..plain.len();
    Ok(frame(plain.len(), if allowed.contains(&packed.len()) { &packed } else { &plain }))
}

/// The value that [`pack`] was given.
pub fn unpack_only<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match split(bytes)?.as_slice() {
        [section] => section.unpack(),
        _ => Err(malformed("an attachment is not one section")),
    }
}

/// Trees compress their own columns, so their section is stored plain.
pub fn pack_trees(trees: &[Tree]) -> Result<Vec<u8>> {
    let mut bytes = vec![0; FRAME_LEN];
    columns::write(trees, &mut bytes).map_err(failed)?;
    let len = (bytes.len() - FRAME_LEN) as u64;
    bytes[..FRAME_LEN].copy_from_slice([len.to_le_bytes(); 2].as_flattened());
    Ok(bytes)
}

pub fn frame(plain_len: usize, stored: &[u8]) -> Vec<u8> {
    [&(plain_len as u64).to_le_bytes(), &(stored.len() as u64).to_le_bytes(), stored].concat()
}

pub fn split(mut body: &[u8]) -> Result<Vec<Section<'_>>> {
    let mut sections = Vec::new();
    while !body.is_empty() {
        sections.push(take(&mut body).ok_or_else(|| malformed("a section's length is wrong"))?);
    }
    Ok(sections)
}

pub fn take_word(bytes: &mut &[u8]) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.split_off(..size_of::<u64>())?.first_chunk()?))
}

pub fn take_length(bytes: &mut &[u8]) -> Option<usize> {
    take_word(bytes)?.try_into().ok()
}

fn take<'a>(body: &mut &'a [u8]) -> Option<Section<'a>> {
    let (plain_len, stored_len) = (take_length(body)?, take_length(body)?);
    let stored = body.split_off(..stored_len)?;
    let allowed = stored_len..=stored_len.saturating_mul(MAX_RATIO);
    allowed.contains(&plain_len).then_some(Section { plain_len, stored })
}

impl<'a> Section<'a> {
    pub fn plain(&self) -> Result<Cow<'a, [u8]>> {
        if self.stored.len() == self.plain_len {
            return Ok(self.stored.into());
        }
        zstd::bulk::decompress(self.stored, self.plain_len).map(Cow::from).map_err(malformed)
    }

    pub fn unpack_trees(&self) -> Result<Vec<Tree>> {
        let plain = Some(self.stored).filter(|stored| stored.len() == self.plain_len);
        plain.and_then(columns::read).ok_or_else(|| malformed("a tree is malformed"))
    }

    pub fn unpack<T: DeserializeOwned>(&self) -> Result<T> {
        let plain = self.plain()?;
        match postcard::take_from_bytes(&plain).map_err(malformed)? {
            (value, []) if plain.len() == self.plain_len => Ok(value),
            _ => Err(malformed("a section's length is wrong")),
        }
    }
}
