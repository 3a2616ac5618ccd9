//! The header, whose layout is the same in every version of the format. It has a checksum of its
//! own, so that a flipped bit is never taken for a newer format or a short file.

use std::cmp::Ordering;

use bytemuck::{Pod, Zeroable};

use crate::error::{Error, Result};

const MAGIC: [u8; 8] = *b"HORNBEAM";
pub const VERSION: u32 = 2;
const HEADER_LEN: usize = size_of::<Header>();

/// Numbers are little-endian.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    magic: [u8; 8],
    version: [u8; 4],
    body_len: [u8; 8],
    body_checksum: [u8; 4],
    checksum: [u8; 4],
}

impl Header {
    pub fn version(&self) -> u32 {
        u32::from_le_bytes(self.version)
    }

    /// Of the fields between the magic and the checksum itself.
    fn expected_checksum(&self) -> [u8; 4] {
        checksum(&bytemuck::bytes_of(self)[MAGIC.len()..HEADER_LEN - self.checksum.len()])
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32fast::hash(bytes).to_le_bytes()
}

/// Puts a header before the sections.
pub fn seal(version: u32, mut sections: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    let mut body = crc32fast::Hasher::new();
    sections.iter().for_each(|section| body.update(section));
    let mut header = Header {
        magic: MAGIC,
        version: version.to_le_bytes(),
        body_len: sections.iter().map(|section| section.len() as u64).sum::<u64>().to_le_bytes(),
        body_checksum: body.finalize().to_le_bytes(),
        checksum: [0; 4],
    };
    header.checksum = header.expected_checksum();
    sections.insert(0, bytemuck::bytes_of(&header).into());
    sections
}

pub fn read_header(bytes: &[u8]) -> Result<&Header> {
    let has_magic = bytes.iter().zip(&MAGIC).all(|(byte, magic)| byte == magic);
    let header = bytes.get(..HEADER_LEN).map(bytemuck::from_bytes::<Header>);
    let intact = header.is_some_and(|header| header.checksum == header.expected_checksum());
    if !has_magic && !intact {
        return Err(Error::Value("this is not a hornbeam model file".into()));
    }
    let header = header.ok_or_else(|| truncated(bytes.len(), "too few for its header"))?;
    if !has_magic || !intact {
        return Err(damaged("its header fails its checksum"));
    }
    match header.version() {
        1..=VERSION => Ok(header),
        0 => Err(damaged("it has no format version")),
        newer => Err(Error::Value(format!(
            "the model file has a newer format (version {newer}) than this hornbeam reads \
             (version {VERSION}). Upgrade hornbeam."
        ))),
    }
}

/// Returns the body, once its length and checksum are known to be right.
pub fn open(bytes: &[u8]) -> Result<&[u8]> {
    let header = read_header(bytes)?;
    let body = &bytes[HEADER_LEN..];
    let expected = u64::from_le_bytes(header.body_len).saturating_add(HEADER_LEN as u64);
    match (bytes.len() as u64).cmp(&expected) {
        Ordering::Less => Err(truncated(bytes.len(), &format!("not {expected}"))),
        Ordering::Greater => Err(damaged("there are bytes after its end")),
        _ if checksum(body) != header.body_checksum => Err(damaged("it fails its checksum")),
        _ => Ok(body),
    }
}

fn truncated(len: usize, wanted: &str) -> Error {
    Error::Value(format!(
        "the model file is truncated: it has {len} bytes, {wanted}. Copy or save it again."
    ))
}

fn damaged(cause: &str) -> Error {
    Error::Value(format!("the model file is damaged: {cause}. Copy or save it again."))
}
