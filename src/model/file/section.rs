//! Sections: values compressed apart from each other, so that threads can share the work.

use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::malformed;
use crate::error::{Error, Result};

const COMPRESSION_LEVEL: i32 = 1;
/// A section that would shrink by more than this is stored plain. A reader can then refuse any
/// length out of proportion to the file before it allocates.
const MAX_RATIO: usize = 256;

pub struct Section<'a> {
    plain_len: usize,
    /// Compressed if shorter than `plain_len`.
    stored: &'a [u8],
}

pub fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    let failed = |cause: &dyn std::error::Error| Error::Value(format!("cannot save: {cause}"));
    let plain = postcard::to_stdvec(value).map_err(|cause| failed(&cause))?;
    let packed = zstd::bulk::compress(&plain, COMPRESSION_LEVEL).map_err(|cause| failed(&cause))?;
    let allowed = plain.len().div_ceil(MAX_RATIO)..plain.len();
    Ok(frame(plain.len(), if allowed.contains(&packed.len()) { &packed } else { &plain }))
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

fn take<'a>(body: &mut &'a [u8]) -> Option<Section<'a>> {
    let mut length =
        || usize::try_from(u64::from_le_bytes(*body.split_off(..8)?.first_chunk()?)).ok();
    let (plain_len, stored_len) = (length()?, length()?);
    let stored = body.split_off(..stored_len)?;
    let allowed = stored_len..=stored_len.saturating_mul(MAX_RATIO);
    allowed.contains(&plain_len).then_some(Section { plain_len, stored })
}

impl Section<'_> {
    pub fn plain(&self) -> Result<Cow<'_, [u8]>> {
        if self.stored.len() == self.plain_len {
            return Ok(self.stored.into());
        }
        zstd::bulk::decompress(self.stored, self.plain_len).map(Cow::from).map_err(malformed)
    }

    pub fn unpack<T: DeserializeOwned>(&self) -> Result<T> {
        let plain = self.plain()?;
        match postcard::take_from_bytes(&plain).map_err(malformed)? {
            (value, []) if plain.len() == self.plain_len => Ok(value),
            _ => Err(malformed("a section's length is wrong")),
        }
    }
}
