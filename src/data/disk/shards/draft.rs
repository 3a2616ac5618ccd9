//! The files of a dataset that is not whole yet, and how they take the place of an earlier one's.
//!
//! One rename, that of the manifest, passes from the old dataset to the new. Nothing that the old
//! one needs is touched before it, and the new one opens at every step after it.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::directories::{Occupant, header_of, occupants, staged_name};
use super::file::DataFile;
use super::header::Header;
use super::open::manifest_file;
use super::{BLOCKS_FILE, MANIFEST_FILE};
use crate::error::{Error, Result, at};
use crate::runtime::disk::{sync_directory, temporary_in};

/// Its files go when it is dropped, unless it was published.
pub struct Draft {
    header: Header,
    directories: Vec<PathBuf>,
    files: Vec<PathBuf>,
}

impl Draft {
    /// Returns a file of blocks for each directory too.
    pub fn begin(directories: &[PathBuf], version: u32) -> Result<(Self, Vec<DataFile>)> {
        // A forked child has its parent's hash keys.
        let id = RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()));
        let header = Header { version, id, stripe: 0, n_stripes: directories.len() as u32 };
        let directories = directories.iter().map(|d| std::path::absolute(d).map_err(at(d)));
        let mut draft =
            Self { header, directories: directories.collect::<Result<_>>()?, files: Vec::new() };
        // What a killed write left could be what fills the disk.
        let earlier = occupants(&draft.directories)?;
        earlier.iter().filter(|file| file.is_abandoned(&earlier)).try_for_each(remove)?;

        let mut files = Vec::new();
        for (stripe, directory) in (0..).zip(&draft.directories) {
            let mut path = directory.join(BLOCKS_FILE);
            if path.exists() {
                path = directory.join(staged_name(id));
            }
            let bytes = Header { stripe, ..header }.to_bytes();
            let file = create(directory, &path, &bytes, false).map_err(at(&path))?;
            draft.files.push(path.clone());
            files.push(DataFile { file, path });
        }
        Ok((draft, files))
    }

    /// `files` are those that [`Self::begin`] gave, written and synced.
    pub fn publish(mut self, manifest: &[u8], files: &mut [DataFile]) -> Result<()> {
        let (home, id) = (&self.directories[0], self.header.id);
        let path = home.join(MANIFEST_FILE);
        let mut earlier = occupants(&self.directories)?;
        if earlier.iter().filter(|file| file.is_of(id)).count() < files.len() {
            return Err(Error::Value(format!(
                "the new dataset in '{}' lost a file while it was written. Write it again, with \
                 no other writer there.",
                home.display()
            )));
        }
        self.sync()?;
        create(home, &path, &manifest_file(self.header, manifest), true).map_err(at(&path))?;
        self.files.clear();
        self.sync()?;

        // An old manifest in another directory goes first, so that none outlives its blocks.
        earlier.retain(|file| !file.is_of(id) && file.path != path);
        earlier.iter().filter(|file| file.is_manifest()).try_for_each(remove)?;
        self.sync()?;
        for file in files {
            let path = file.path.with_file_name(BLOCKS_FILE);
            fs::rename(&file.path, &path).map_err(at(&path))?;
            file.path = path;
        }
        earlier.retain(|file| !file.is_manifest() && !file.path.ends_with(BLOCKS_FILE));
        earlier.iter().try_for_each(remove)?;
        self.sync()
    }

    fn sync(&self) -> Result<()> {
        self.directories.iter().try_for_each(|each| sync_directory(each).map_err(at(each)))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // Another writer may have replaced a file.
        let is_own = |path: &&PathBuf| header_of(path).is_some_and(|own| own.id == self.header.id);
        for path in self.files.iter().filter(is_own) {
            // The error that ended the write is the one to report.
            let _ = fs::remove_file(path);
        }
    }
}

/// The file has its first bytes on disk before it has its name.
fn create(directory: &Path, path: &Path, bytes: &[u8], replace: bool) -> io::Result<File> {
    let temporary = temporary_in(directory)?;
    temporary.as_file().write_all(bytes)?;
    temporary.as_file().sync_all()?;
    Ok(if replace { temporary.persist(path) } else { temporary.persist_noclobber(path) }?)
}

fn remove(file: &Occupant) -> Result<()> {
    fs::remove_file(&file.path).map_err(at(&file.path))
}
