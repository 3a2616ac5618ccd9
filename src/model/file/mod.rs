//! The model file, which `docs/internals/model-file.md` describes.
//!
//! A model always gives the same bytes. Any bytes give a valid model or an error that says what is
//! wrong with them, in memory bounded by a multiple of their length.

mod atomic;
mod columns;
mod derived;
mod envelope;
mod format_1;
mod planes;
mod section;
#[cfg(test)]
pub(super) mod tests;
mod trees;

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use section::{pack as pack_attachment, unpack_only as unpack_attachment};

use super::Model;
use crate::data::Schema;
use crate::error::{Error, Result, at};
use crate::runtime::Workers;
use section::Section;

/// The bytes read before the header is checked: all of a small file.
const FIRST_READ: usize = 1 << 14;

/// A binary value, to which the metadata refers by its position.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Attachment<B, S, M> {
    Bytes(B),
    Schema(S),
    Model(M),
}

pub type Borrowed<'a> = Attachment<&'a [u8], &'a Schema, &'a Model>;
/// A file's metadata and attachments.
pub type Decoded<'a> = (String, Vec<Attachment<Cow<'a, [u8]>, Schema, Model>>);
/// How the first section lists an attachment. A model has this many sections of trees.
type Entry = Attachment<(), (), usize>;

fn malformed(cause: impl Display) -> Error {
    Error::Value(format!("the model file's checksum is right, but its content is invalid: {cause}"))
}

/// The bytes of a file, in pieces. `metadata` is kept as it is, for the caller.
pub fn pack(metadata: &str, attachments: &[Borrowed], workers: Workers) -> Result<Vec<Vec<u8>>> {
    let packed = workers.map(attachments, |attachment| {
        Ok(match *attachment {
            Attachment::Bytes(bytes) => {
                (Entry::Bytes(()), vec![section::frame(bytes.len(), bytes)])
            }
            Attachment::Schema(schema) => (Entry::Schema(()), vec![section::pack(schema)?]),
            Attachment::Model(model) => {
                let sections = trees::pack(model, workers)?;
                (Entry::Model(sections.len() - 1), sections)
            }
        })
    })?;
    let (entries, sections): (Vec<_>, Vec<_>) = packed.into_iter().unzip();
    let first = section::pack(&(metadata, entries))?;
    let sections = [first].into_iter().chain(sections.into_iter().flatten());
    Ok(envelope::seal(envelope::VERSION, sections.collect()))
}

/// Whether there is at most one section of trees, so that more threads would not help.
pub fn is_quick_to_pack(attachments: &[Borrowed]) -> bool {
    let n_batches = |attachment: &Borrowed| match attachment {
        Attachment::Model(model) => trees::batches(&model.trees).len(),
        _ => 0,
    };
    attachments.iter().map(n_batches).sum::<usize>() < 2
}

/// A file whose checksums are right, and whose attachments are still packed.
pub struct Opened<'a> {
    pub version: u32,
    metadata: String,
    /// Each attachment's entry, its first section, and its sections of trees.
    attachments: Vec<(Entry, Section<'a>, Vec<Section<'a>>)>,
}

impl<'a> Opened<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let version = envelope::read_header(bytes)?.version();
        let mut sections = section::split(envelope::open(bytes)?)?.into_iter();
        let mut next = || sections.next().ok_or_else(|| malformed("a section is missing"));
        let first = next()?;
        if version == 1 {
            let attachments = vec![(Entry::Model(sections.len()), first, sections.collect())];
            return Ok(Self { version, metadata: String::new(), attachments });
        }
        let (metadata, entries): (String, Vec<Entry>) = first.unpack()?;
        let take = |entry| {
            let n_batches = if let Entry::Model(count) = entry { count } else { 0 };
            Ok((entry, next()?, (0..n_batches).map(|_| next()).collect::<Result<_>>()?))
        };
        let attachments = entries.into_iter().map(take).collect::<Result<_>>()?;
        match sections.next() {
            None => Ok(Self { version, metadata, attachments }),
            Some(_) => Err(malformed("a section belongs to nothing")),
        }
    }

    /// As [`is_quick_to_pack`].
    pub fn is_quick(&self) -> bool {
        self.attachments.iter().map(|(_, _, batches)| batches.len()).sum::<usize>() < 2
    }

    pub fn unpack(self, workers: Workers) -> Result<Decoded<'a>> {
        if let (1, [(_, first, batches)]) = (self.version, self.attachments.as_slice()) {
            return format_1::decode(first, batches, workers);
        }
        let attachments = workers.map(self.attachments, |(entry, first, batches)| {
            Ok(match entry {
                Entry::Bytes(()) => Attachment::Bytes(first.plain()?),
                Entry::Schema(()) => {
                    let schema: Schema = first.unpack()?;
                    schema.validate().map_err(malformed)?;
                    Attachment::Schema(schema)
                }
                Entry::Model(_) => {
                    Attachment::Model(trees::unpack(first.unpack()?, &batches, workers)?)
                }
            })
        })?;
        Ok((self.metadata, attachments))
    }
}

/// A file whose only attachment is `model`.
pub fn encode(model: &Model, metadata: &str, workers: Workers) -> Result<Vec<u8>> {
    Ok(pack(metadata, &[Attachment::Model(model)], workers)?.concat())
}

/// The model and the metadata that [`encode`] was given.
pub fn decode(bytes: &[u8], workers: Workers) -> Result<(Model, String)> {
    let (metadata, mut attachments) = Opened::new(bytes)?.unpack(workers)?;
    match attachments.pop() {
        Some(Attachment::Model(model)) => Ok((model, metadata)),
        _ => Err(malformed("it holds no tree model")),
    }
}

/// Replaces the file at `path` all at once, or leaves it as it was.
pub fn write(path: &Path, pieces: &[impl AsRef<[u8]>]) -> Result<()> {
    atomic::replace(path, pieces).map_err(at(path))
}

/// Reads the bytes for [`Opened`]. Of a file that is no model, it reads only the start.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let failed = at(path);
    let mut file = File::open(path).map_err(failed)?;
    let mut bytes = Vec::with_capacity(FIRST_READ);
    file.by_ref().take(FIRST_READ as u64).read_to_end(&mut bytes).map_err(failed)?;
    envelope::read_header(&bytes)?;
    if bytes.len() == FIRST_READ {
        file.read_to_end(&mut bytes).map_err(failed)?;
    }
    Ok(bytes)
}
