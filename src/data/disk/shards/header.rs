//! The start of each of a dataset's files, whose layout is the same in every version of the format.

use bytemuck::{Pod, Zeroable};

use super::file::{DataFile, damaged};
use crate::error::{Error, Result};

const MAGIC: [u8; 8] = *b"HBSHARDS";
/// The newest. A dataset is written in the oldest that can hold its schema.
const VERSION: u32 = 2;
pub const HEADER_LEN: u64 = size_of::<Stored>() as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub version: u32,
    /// Random, and shared by the files of one dataset.
    pub id: u64,
    /// The position of the file's directory among the dataset's.
    pub stripe: u32,
    pub n_stripes: u32,
}

/// Numbers are little-endian.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Stored {
    magic: [u8; 8],
    version: [u8; 4],
    id: [u8; 8],
    stripe: [u8; 4],
    n_stripes: [u8; 4],
    checksum: [u8; 4],
}

impl Stored {
    /// Of the fields between the magic and the checksum itself.
    fn expected_checksum(&self) -> [u8; 4] {
        let fields = MAGIC.len()..size_of::<Self>() - self.checksum.len();
        crc32fast::hash(&bytemuck::bytes_of(self)[fields]).to_le_bytes()
    }

    fn read(file: &DataFile) -> Result<Self> {
        let mut stored = Self::zeroed();
        file.read(0, bytemuck::bytes_of_mut(&mut stored))?;
        Ok(stored)
    }

    fn is_intact(&self) -> bool {
        self.checksum == self.expected_checksum()
    }

    /// The magic or the checksum matches. One flipped bit cannot spoil both.
    fn is_ours(&self) -> bool {
        self.magic == MAGIC || self.is_intact()
    }
}

impl Header {
    pub fn to_bytes(self) -> Vec<u8> {
        let mut stored = Stored {
            magic: MAGIC,
            version: self.version.to_le_bytes(),
            id: self.id.to_le_bytes(),
            stripe: self.stripe.to_le_bytes(),
            n_stripes: self.n_stripes.to_le_bytes(),
            checksum: [0; 4],
        };
        stored.checksum = stored.expected_checksum();
        bytemuck::bytes_of(&stored).to_vec()
    }

    pub fn read(file: &DataFile) -> Result<Self> {
        let (stored, name) = (Stored::read(file)?, file.path.display());
        if !stored.is_ours() {
            return Err(Error::Value(format!("'{name}' is not a file of a hornbeam dataset.")));
        }
        if stored.magic != MAGIC || !stored.is_intact() {
            return Err(damaged(&file.path, "its header fails its checksum"));
        }
        let header = Self {
            version: u32::from_le_bytes(stored.version),
            id: u64::from_le_bytes(stored.id),
            stripe: u32::from_le_bytes(stored.stripe),
            n_stripes: u32::from_le_bytes(stored.n_stripes),
        };
        if header.version > VERSION {
            return Err(Error::Value(format!(
                "'{name}' has a newer format (version {}) than this hornbeam reads (version \
                 {VERSION}). Upgrade hornbeam, or write the dataset again.",
                header.version
            )));
        }
        if header.version == 0 || header.stripe >= header.n_stripes {
            return Err(damaged(&file.path, "its header is unsound"));
        }
        Ok(header)
    }
}

/// Whether hornbeam wrote a file, in any version, even if it is damaged since.
pub fn is_ours(file: &DataFile) -> Result<bool> {
    Ok(file.len()? >= HEADER_LEN && Stored::read(file)?.is_ours())
}
