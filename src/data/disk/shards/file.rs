//! An open file whose errors name it.

use std::fs::{self, File};
#[cfg(windows)]
use std::io;
use std::io::ErrorKind;
#[cfg(unix)]
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result, at};

pub struct DataFile {
    pub file: File,
    /// Its directory, if it has no name.
    pub path: PathBuf,
}

impl DataFile {
    pub fn open(path: PathBuf) -> Result<Self> {
        // Opening a pipe would wait for a writer.
        if !fs::metadata(&path).map_err(at(&path))?.is_file() {
            return Err(Error::Value(format!("'{}' is not a regular file.", path.display())));
        }
        Ok(Self { file: File::open(&path).map_err(at(&path))?, path })
    }

    /// A file that goes when it is closed, even by the death of the process.
    pub fn nameless(directory: &Path) -> Result<Self> {
        create_directory(directory)?;
        let file = tempfile::tempfile_in(directory).map_err(at(directory))?;
        Ok(Self { file, path: directory.into() })
    }

    pub fn len(&self) -> Result<u64> {
        Ok(self.file.metadata().map_err(at(&self.path))?.len())
    }

    pub fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(out, offset).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => damaged(&self.path, "it is truncated"),
            _ => at(&self.path)(error),
        })
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, offset).map_err(at(&self.path))
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_all().map_err(at(&self.path))
    }
}

/// The positional calls of Unix, from those of Windows.
#[cfg(windows)]
trait FileExt: std::os::windows::fs::FileExt {
    fn read_exact_at(&self, out: &mut [u8], offset: u64) -> io::Result<()> {
        let mut done = 0;
        while done < out.len() {
            match self.seek_read(&mut out[done..], offset + done as u64)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                more => done += more,
            }
        }
        Ok(())
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut done = 0;
        while done < bytes.len() {
            match self.seek_write(&bytes[done..], offset + done as u64)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                more => done += more,
            }
        }
        Ok(())
    }
}

#[cfg(windows)]
impl FileExt for File {}

pub fn create_directory(directory: &Path) -> Result<()> {
    fs::create_dir_all(directory).map_err(at(directory))
}

/// The given directories, or else the system's temporary one.
pub fn or_temporary(directories: Vec<PathBuf>) -> Vec<PathBuf> {
    if directories.is_empty() { vec![std::env::temp_dir()] } else { directories }
}

pub fn damaged(path: &Path, cause: &str) -> Error {
    Error::Value(format!(
        "'{}' is damaged: {cause}. Copy it again, or write the dataset again.",
        path.display()
    ))
}
