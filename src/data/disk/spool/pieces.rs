//! The raw columns of future blocks: in memory while they fit, and then in nameless files.

use std::ops::Range;
use std::path::PathBuf;

use crate::data::disk::shards::file::{DataFile, or_temporary};
use crate::data::disk::shards::narrow::{Narrow, Width};
use crate::data::disk::shards::part::room;
use crate::error::Result;
use crate::kernels::Buffer;
use crate::runtime::Workers;

/// Writes to one file wait for each other, so threads need several.
const MIN_FILES: usize = 4;

/// The rows of one block.
pub struct Piece {
    pub n_rows: usize,
    /// How many pieces were stored before it.
    pub serial: usize,
    columns: Vec<(Width, Start)>,
    /// Mapped, so that the system has it back at once. `None` if the piece is in the files.
    memory: Option<Buffer<u8>>,
}

/// Where a column's bytes begin.
#[derive(Clone, Copy)]
enum Start {
    Memory(usize),
    File(u64),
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
    n_pieces: usize,
}

impl Shelves {
    pub fn new(directories: Vec<PathBuf>, memory_bytes: usize) -> Self {
        Self {
            directories: or_temporary(directories),
            memory_bytes,
            files: Vec::new(),
            n_pieces: 0,
        }
    }

    pub fn store(&mut self, raw: &[Narrow], n_rows: usize, workers: Workers) -> Result<Piece> {
        let n_bytes = raw.iter().map(|column| column.bytes.len()).sum();
        let (columns, memory) = match self.memory_bytes.checked_sub(n_bytes) {
            Some(left) => {
                self.memory_bytes = left;
                let mut memory = Buffer::zeroed(n_bytes);
                (keep(raw, &mut memory, workers)?, Some(memory))
            }
            None => (self.spill(raw, workers)?, None),
        };
        self.n_pieces += 1;
        let columns = raw.iter().map(|column| column.width).zip(columns).collect();
        Ok(Piece { n_rows, serial: self.n_pieces - 1, columns, memory })
    }

    pub fn n_pieces(&self) -> usize {
        self.n_pieces
    }

    fn spill(&mut self, raw: &[Narrow], workers: Workers) -> Result<Vec<Start>> {
        let place = |(at, column): (usize, &Narrow)| self.reserve(at, column.bytes.len());
        let offsets = raw.iter().enumerate().map(place).collect::<Result<Vec<_>>>()?;
        workers.map(self.files.iter().enumerate(), |(first, (file, _))| {
            let mut own = raw.iter().zip(&offsets).skip(first).step_by(self.files.len());
            own.try_for_each(|(column, &offset)| file.write(offset, &column.bytes))
        })?;
        Ok(offsets.into_iter().map(Start::File).collect())
    }

    /// Lengthens a column's file, and returns where the new part starts.
    fn reserve(&mut self, column: usize, n_bytes: usize) -> Result<u64> {
        let n_files = MIN_FILES.next_multiple_of(self.directories.len());
        for directory in self.directories.iter().cycle().take(n_files).skip(self.files.len()) {
            self.files.push((DataFile::nameless(directory)?, 0));
        }
        let end = &mut self.files[column % n_files].1;
        Ok(std::mem::replace(end, *end + n_bytes as u64))
    }

    fn file(&self, column: usize) -> &DataFile {
        &self.files[column % self.files.len()].0
    }

    /// Adds bytes to a column's file, and returns where they start.
    pub fn append(&mut self, column: usize, bytes: &[u8]) -> Result<u64> {
        let offset = self.reserve(column, bytes.len())?;
        self.file(column).write(offset, bytes)?;
        Ok(offset)
    }

    pub fn read(&self, column: usize, offset: u64, out: &mut [u8]) -> Result<()> {
        self.file(column).read(offset, out)
    }

    /// Changes each value of a column. Its width may change, so it moves to the end of its file.
    pub fn rewrite(
        &mut self,
        piece: &mut Piece,
        column: usize,
        change: impl Fn(f64) -> f64,
    ) -> Result<()> {
        let (mut values, mut changed) = (vec![0.0; piece.n_rows], Narrow::default());
        self.load(piece, column, 0..piece.n_rows, &mut Vec::new())?.read(0, &mut values);
        values.iter_mut().for_each(|value| *value = change(*value));
        changed.extend(&values);
        piece.columns[column] = (changed.width, Start::File(self.append(column, &changed.bytes)?));
        Ok(())
    }

    pub fn load<'a>(
        &self,
        piece: &'a Piece,
        column: usize,
        rows: Range<usize>,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Raw<'a>> {
        let (width, start) = piece.columns[column];
        let (skipped, len) = (rows.start * width as usize, rows.len() * width as usize);
        match start {
            Start::Memory(start) => {
                let memory = piece.memory.as_deref().unwrap_or_default();
                Ok(Raw(width, &memory[start + skipped..][..len]))
            }
            Start::File(start) => {
                let bytes = room(buffer, len);
                self.read(column, start + skipped as u64, bytes)?;
                Ok(Raw(width, bytes))
            }
        }
    }
}

fn keep(raw: &[Narrow], memory: &mut [u8], workers: Workers) -> Result<Vec<Start>> {
    let n_bytes = memory.len();
    let (mut starts, mut copies, mut rest) = (Vec::new(), Vec::new(), memory);
    for column in raw {
        starts.push(Start::Memory(n_bytes - rest.len()));
        let own;
        (own, rest) = rest.split_at_mut(column.bytes.len());
        copies.push((own, &column.bytes));
    }
    workers.map(copies, |(own, bytes)| {
        own.copy_from_slice(bytes);
        Ok(())
    })?;
    Ok(starts)
}
