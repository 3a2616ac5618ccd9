//! What a learner keeps beside its model, under the same limits on size as any section.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{malformed, section};
use crate::error::Result;

pub fn pack_attachment(value: &impl Serialize) -> Result<Vec<u8>> {
    section::pack(value)
}

pub fn unpack_attachment<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match section::split(bytes)?.as_slice() {
        [section] => section.unpack(),
        _ => Err(malformed("an attachment is not one section")),
    }
}
