//! Which files in some directories belong to datasets, and to which.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::file::DataFile;
use super::header::{Header, is_ours};
use super::{BLOCKS_FILE, MANIFEST_FILE};
use crate::error::{Error, Result, at};

/// The temporary name of a dataset's blocks, while the dataset that it replaces still exists.
pub fn staged_name(id: u64) -> String {
    format!("{BLOCKS_FILE}.{id:016x}")
}

fn is_staged(name: &str) -> bool {
    let id = name.rsplit('.').next().and_then(|digits| u64::from_str_radix(digits, 16).ok());
    id.is_some_and(|id| name == staged_name(id))
}

/// `None` if the file is absent, damaged or too new.
pub fn header_of(path: &Path) -> Option<Header> {
    DataFile::open(path.into()).and_then(|file| Header::read(&file)).ok()
}

/// The file of blocks in each directory. They may still be staged, if a write was killed just after
/// its manifest was in place.
pub fn block_files(directories: &[PathBuf]) -> Vec<PathBuf> {
    let staged = directories
        .iter()
        .filter_map(|directory| header_of(&directory.join(MANIFEST_FILE)))
        .filter(|header| header.n_stripes as usize == directories.len())
        .map(|header| staged_name(header.id))
        .find(|name| directories.iter().any(|directory| directory.join(name).exists()));
    let file_in = |directory: &PathBuf| {
        let staged = staged.as_ref().map(|name| directory.join(name));
        staged.filter(|path| path.exists()).unwrap_or_else(|| directory.join(BLOCKS_FILE))
    };
    directories.iter().map(file_in).collect()
}

pub struct Occupant {
    pub path: PathBuf,
    pub header: Option<Header>,
}

impl Occupant {
    pub fn is_manifest(&self) -> bool {
        self.path.ends_with(MANIFEST_FILE)
    }

    pub fn is_of(&self, id: u64) -> bool {
        self.header.is_some_and(|header| header.id == id)
    }

    /// Whether all of its dataset's directories are at hand, and none holds its manifest.
    pub fn is_abandoned(&self, all: &[Self]) -> bool {
        self.header.is_some_and(|Header { id, n_stripes, .. }| {
            let mut fellows = all.iter().filter(|other| other.is_of(id));
            fellows.clone().count() == n_stripes as usize && !fellows.any(Self::is_manifest)
        })
    }
}

/// The files of any dataset in the directories. Another's file under one of our names is an error.
pub fn occupants(directories: &[PathBuf]) -> Result<Vec<Occupant>> {
    let mut found = Vec::new();
    for directory in directories {
        let entries = match fs::read_dir(directory) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            entries => entries.map_err(at(directory))?,
        };
        for entry in entries {
            let entry = entry.map_err(at(directory))?;
            let (name, path) = (entry.file_name(), entry.path());
            if name != MANIFEST_FILE && name != BLOCKS_FILE && !name.to_str().is_some_and(is_staged)
            {
                continue;
            }
            let is_file = entry.file_type().map_err(at(&path))?.is_file();
            if !is_file || !is_ours(&DataFile::open(path.clone())?)? {
                return Err(Error::Value(format!(
                    "'{}' is in the way, and is not known to be a file of a hornbeam dataset. \
                     Move it, or choose another directory.",
                    path.display()
                )));
            }
            found.push(Occupant { header: header_of(&path), path });
        }
    }
    Ok(found)
}
