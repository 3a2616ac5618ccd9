//! Puts blocks where they belong, and publishes a dataset only once it is whole.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::file::{DataFile, at, create_directory, or_temporary};
use super::header::{Header, is_ours};
use super::manifest::Manifest;
use super::open::manifest_file;
use super::{BLOCKS_FILE, MANIFEST_FILE, Shards, Storage, Stripes};
use crate::error::{Error, Result};
use crate::runtime::Workers;

/// A file is synced each time it grows by this much, so that Ctrl-C never waits long for a disk.
const SYNC_BYTES: u64 = 128 << 20;

#[derive(Clone, Debug, Default)]
pub enum Destination {
    #[default]
    Memory,
    /// Nameless files in these directories, or else in the system's temporary one.
    Temporary(Vec<PathBuf>),
    Directories {
        directories: Vec<PathBuf>,
        overwrite: bool,
    },
}

impl Destination {
    /// Fails if writing would be refused. It changes nothing.
    pub fn check(&self) -> Result<()> {
        self.files_to_replace().map(drop)
    }

    /// Manifests come first, so that a dataset is invalid before it is incomplete.
    fn files_to_replace(&self) -> Result<Vec<PathBuf>> {
        let Self::Directories { directories, overwrite } = self else { return Ok(Vec::new()) };
        check_distinct(directories)?;
        let mut files = Vec::new();
        for name in [MANIFEST_FILE, BLOCKS_FILE] {
            for directory in directories {
                let path = directory.join(name);
                let is_file = match fs::symlink_metadata(&path) {
                    Err(error) if error.kind() == ErrorKind::NotFound => continue,
                    found => found.map_err(at(directory))?.is_file(),
                };
                if !is_file || !is_ours(&DataFile::open(path.clone())?)? {
                    return Err(Error::Value(format!(
                        "'{}' is in the way, and is not known to be a file of a hornbeam dataset. \
                         Move it, or choose another directory.",
                        path.display()
                    )));
                }
                if !overwrite {
                    return Err(Error::Value(format!(
                        "'{}' already holds a dataset, or part of one. Pass overwrite=True to \
                         replace it, or choose another directory.",
                        directory.display()
                    )));
                }
                files.push(path);
            }
        }
        Ok(files)
    }
}

fn check_distinct(directories: &[PathBuf]) -> Result<()> {
    if directories.is_empty() {
        return Err(Error::Value("directories is empty. Name at least one.".into()));
    }
    let mut seen = hashbrown::HashSet::new();
    for directory in directories {
        // One that does not exist yet has no canonical name.
        let name = fs::canonicalize(directory).or_else(|_| std::path::absolute(directory));
        if !seen.insert(name.map_err(at(directory))?) {
            return Err(Error::Value(format!(
                "'{}' is given twice. Name each directory once.",
                directory.display()
            )));
        }
    }
    Ok(())
}

pub struct Writer {
    storage: Storage,
    /// `None` unless the files have names.
    draft: Option<Draft>,
}

/// The files of a dataset that is not whole yet. They go when this is dropped.
struct Draft {
    header: Header,
    directories: Vec<PathBuf>,
    files: Vec<PathBuf>,
}

impl Writer {
    pub fn new(destination: &Destination, version: u32) -> Result<Self> {
        let (files, draft) = match destination {
            Destination::Memory => {
                return Ok(Self { storage: Storage::Memory(Vec::new()), draft: None });
            }
            Destination::Temporary(directories) => {
                let directories = or_temporary(directories.clone());
                (directories.iter().map(|d| DataFile::nameless(d)).collect::<Result<_>>()?, None)
            }
            Destination::Directories { directories, .. } => {
                directories.iter().try_for_each(|directory| create_directory(directory))?;
                for path in destination.files_to_replace()? {
                    fs::remove_file(&path).map_err(at(&path))?;
                }
                let mut draft = Draft::new(directories, version)?;
                let files = (0..draft.header.n_stripes).map(|stripe| {
                    let header = Header { stripe, ..draft.header };
                    draft.create(stripe as usize, BLOCKS_FILE, &header.to_bytes())
                });
                (files.collect::<Result<_>>()?, Some(draft))
            }
        };
        Ok(Self { storage: Storage::Files(Stripes::empty(files)), draft })
    }

    pub fn append(&mut self, block: Vec<u8>) -> Result<()> {
        match &mut self.storage {
            Storage::Memory(blocks) => blocks.push(block),
            Storage::Files(stripes) => {
                let length = block.len() as u64;
                let (file, offset) = stripes.place(length);
                file.write(offset, &block)?;
                if self.draft.is_some() && offset % SYNC_BYTES + length >= SYNC_BYTES {
                    file.sync()?;
                }
            }
        }
        Ok(())
    }

    pub fn finish(self, manifest: Manifest, workers: Workers) -> Result<Shards> {
        if let (Some(mut draft), Storage::Files(stripes)) = (self.draft, &self.storage) {
            workers.map(&stripes.files, DataFile::sync)?;
            workers.check()?;
            let body = postcard::to_stdvec(&manifest).expect("a manifest is plain data");
            draft.create(0, MANIFEST_FILE, &manifest_file(draft.header, &body))?;
            draft.files.clear();
        }
        Ok(Shards::new(manifest, self.storage))
    }
}

impl Draft {
    fn new(directories: &[PathBuf], version: u32) -> Result<Self> {
        // A forked child has its parent's hash keys.
        let id = RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()));
        let header = Header { version, id, stripe: 0, n_stripes: directories.len() as u32 };
        let directories = directories.iter().map(|d| std::path::absolute(d).map_err(at(d)));
        Ok(Self { header, directories: directories.collect::<Result<_>>()?, files: Vec::new() })
    }

    /// The file has its first bytes before it has its name, and never takes another's name.
    fn create(&mut self, stripe: usize, name: &str, bytes: &[u8]) -> Result<DataFile> {
        let directory = &self.directories[stripe];
        let path = directory.join(name);
        let create = || {
            // Created as any file is, under the umask. It deletes itself unless it is renamed.
            let temporary = tempfile::Builder::new()
                .prefix(".hornbeam-")
                .suffix(".tmp")
                .make_in(directory, |path| File::create_new(path))?;
            temporary.as_file().write_all(bytes)?;
            temporary.as_file().sync_all()?;
            Ok(temporary.persist_noclobber(&path)?)
        };
        let file = create().map_err(at(&path))?;
        self.files.push(path.clone());
        #[cfg(unix)]
        File::open(directory).and_then(|names| names.sync_all()).map_err(at(directory))?;
        Ok(DataFile { file, path })
    }

    /// Another writer may have replaced the file.
    fn owns(&self, path: &Path) -> bool {
        let header = DataFile::open(path.into()).and_then(|file| Header::read(&file));
        header.is_ok_and(|header| header.id == self.header.id)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        for path in self.files.iter().rev().filter(|path| self.owns(path)) {
            // The error that ended the write is the one to report.
            let _ = fs::remove_file(path);
        }
    }
}
