//! The raw columns of future blocks: in memory while they fit, and then in nameless files.

use std::ops::Range;
use std::path::PathBuf;

use crate::data::shards::file::{DataFile, or_temporary};
use crate::data::shards::narrow::{Narrow, Width};
use crate::data::shards::part::room;
use crate::error::Result;
use crate::kernels::Buffer;
use crate::runtime::Workers;

/// Writes to one file wait for each other, so threads need several.
const MIN_FILES: usize = 4;

/// The rows of one block.
pub struct Piece {
    pub n_rows: usize,
    /// Each column's width, and where it starts in the memory or the file that holds it.
    columns: Vec<(Width, u64)>,
    /// Mapped, so that the system has it back at once. `None` if the piece is in the files.
    memory: Option<Buffer<u8>>,
}

/// Some rows of one column.
#[derive(Clone, Copy)]
pub struct Raw<'a>(Width, &'a [u8]);

impl Raw<'_> {
    pub fn read(self, first_row: usize, out: &mut [f64]) {
        self.0.widen(&self.1[first_row * self.0 as usize..], out);
    }
}

pub struct Shelves {
    directories: Vec<PathBuf>,
    /// What pieces may still take of memory.
    memory_bytes: usize,
    /// Each with its length. They take a piece's columns in turn.
    files: Vec<(DataFile, u64)>,
}

impl Shelves {
    pub fn new(directories: Vec<PathBuf>, memory_bytes: usize) -> Self {
        Self { directories: or_temporary(directories), memory_bytes, files: Vec::new() }
    }

    pub fn store(&mut self, raw: &[Narrow], n_rows: usize, workers: Workers) -> Result<Piece> {
        let n_bytes = raw.iter().map(|column| column.bytes.len()).sum();
        match self.memory_bytes.checked_sub(n_bytes) {
            Some(left) => {
                self.memory_bytes = left;
                keep(raw, n_bytes, n_rows, workers)
            }
            None => self.spill(raw, n_rows, workers),
        }
    }

    fn spill(&mut self, raw: &[Narrow], n_rows: usize, workers: Workers) -> Result<Piece> {
        let n_files = MIN_FILES.next_multiple_of(self.directories.len());
        for directory in self.directories.iter().cycle().take(n_files).skip(self.files.len()) {
            self.files.push((DataFile::nameless(directory)?, 0));
        }
        let place = |(at, column): (usize, &Narrow)| {
            let end = &mut self.files[at % n_files].1;
            (column.width, std::mem::replace(end, *end + column.bytes.len() as u64))
        };
        let columns: Vec<_> = raw.iter().enumerate().map(place).collect();
        workers.map(self.files.iter().enumerate(), |(first, (file, _))| {
            let mut own = raw.iter().zip(&columns).skip(first).step_by(n_files);
            own.try_for_each(|(column, &(_, offset))| file.write(offset, &column.bytes))
        })?;
        Ok(Piece { n_rows, columns, memory: None })
    }

    pub fn load<'a>(
        &self,
        piece: &'a Piece,
        column: usize,
        rows: Range<usize>,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Raw<'a>> {
        let (width, start) = piece.columns[column];
        let (start, len) =
            (start + (rows.start * width as usize) as u64, rows.len() * width as usize);
        if let Some(memory) = &piece.memory {
            return Ok(Raw(width, &memory[start as usize..][..len]));
        }
        let bytes = room(buffer, len);
        self.files[column % self.files.len()].0.read(start, bytes)?;
        Ok(Raw(width, bytes))
    }
}

fn keep(raw: &[Narrow], n_bytes: usize, n_rows: usize, workers: Workers) -> Result<Piece> {
    let mut memory = Buffer::zeroed(n_bytes);
    let (mut columns, mut copies, mut rest) = (Vec::new(), Vec::new(), &mut memory[..]);
    for column in raw {
        columns.push((column.width, (n_bytes - rest.len()) as u64));
        let own;
        (own, rest) = rest.split_at_mut(column.bytes.len());
        copies.push((own, &column.bytes));
    }
    workers.map(copies, |(own, bytes)| {
        own.copy_from_slice(bytes);
        Ok(())
    })?;
    Ok(Piece { n_rows, columns, memory: Some(memory) })
}
