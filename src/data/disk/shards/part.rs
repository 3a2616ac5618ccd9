//! One column of one block: packed, compressed where that pays, and checksummed.

use serde::{Deserialize, Serialize};
use zstd::zstd_safe::{CCtx, DCtx, compress_bound};

use super::narrow::{Narrow, Width};
use super::packing::{Code, highest, pack, packed_len, unpack};

/// It skips entropy coding, and so decompresses twice as fast as level 1.
const LEVEL: i32 = -1;
/// Decompressing is slower than reading from a fast disk, so it must at least halve a part.
const LEAST_RATIO: usize = 2;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Part {
    /// As stored. A part is compressed if and only if this is less than its packed length.
    pub length: u32,
    pub checksum: u32,
    /// For each row: up to 16 for codes, and 8, 32 or 64 for floats.
    pub bits: u8,
}

/// What is wrong with a part.
pub type Fault = &'static str;

pub struct Encoded {
    pub part: Part,
    pub bytes: Vec<u8>,
    /// The highest code plus one, or 0 for floats.
    pub n_codes: usize,
}

#[derive(Default)]
pub struct PartEncoder(CCtx<'static>);

impl PartEncoder {
    pub fn codes(&mut self, codes: &[u16]) -> Encoded {
        let highest = highest(codes);
        let bits = (usize::BITS - highest.leading_zeros()) as u8;
        self.seal(pack(codes, bits), bits, highest + 1)
    }

    pub fn floats(&mut self, values: &[f64]) -> Encoded {
        let mut column = Narrow::default();
        column.extend(values);
        self.seal(column.bytes, column.width.bits(), 0)
    }

    fn seal(&mut self, packed: Vec<u8>, bits: u8, n_codes: usize) -> Encoded {
        let mut compressed = Vec::with_capacity(compress_bound(packed.len()));
        let length = self.0.compress(&mut compressed, &packed, LEVEL);
        let pays = length.is_ok_and(|length| length * LEAST_RATIO <= packed.len());
        let bytes = if pays { compressed } else { packed };
        let part = Part { length: bytes.len() as u32, checksum: crc32fast::hash(&bytes), bits };
        Encoded { part, bytes, n_codes }
    }
}

impl Part {
    /// Whether the part can be decoded as codes below `n_codes`, or as floats.
    pub fn is_sound(self, n_rows: usize, n_codes: Option<usize>) -> bool {
        let packed_len = match n_codes {
            Some(n_codes) => (self.bits <= 16 && (1 << self.bits) / 2 < n_codes)
                .then(|| packed_len(self.bits, n_rows)),
            None => Width::of_bits(self.bits).map(|width| width as usize * n_rows),
        };
        packed_len.is_some_and(|packed_len| self.length as usize <= packed_len)
    }
}

/// Decodes parts that are known to be sound.
#[derive(Default)]
pub struct PartDecoder {
    context: DCtx<'static>,
    packed: Vec<u8>,
}

impl PartDecoder {
    pub fn codes<T: Code>(
        &mut self,
        part: Part,
        bytes: &[u8],
        n_codes: usize,
        out: &mut [T],
    ) -> Result<(), Fault> {
        unpack(self.open(part, bytes, packed_len(part.bits, out.len()))?, part.bits, out);
        if n_codes < 1 << part.bits && highest(out) >= n_codes {
            return Err("holds a code that is out of range");
        }
        Ok(())
    }

    pub fn floats(&mut self, part: Part, bytes: &[u8], out: &mut [f64]) -> Result<(), Fault> {
        let width = Width::of_bits(part.bits).expect("a sound part has a width");
        width.widen(self.open(part, bytes, width as usize * out.len())?, out);
        Ok(())
    }

    fn open<'a>(&'a mut self, part: Part, bytes: &'a [u8], len: usize) -> Result<&'a [u8], Fault> {
        if crc32fast::hash(bytes) != part.checksum {
            return Err("fails its checksum");
        }
        if bytes.len() == len {
            return Ok(bytes);
        }
        let packed = room(&mut self.packed, len);
        match self.context.decompress(packed, bytes) {
            Ok(found) if found == len => Ok(packed),
            _ => Err("cannot be decompressed"),
        }
    }
}

/// The first `len` bytes of a buffer that never shrinks, and so is seldom zeroed.
pub fn room(buffer: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if buffer.len() < len {
        *buffer = vec![0; len];
    }
    &mut buffer[..len]
}
