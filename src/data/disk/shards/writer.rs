//! Puts blocks where they belong, and publishes a dataset only once it is whole.

use std::fs;
use std::path::PathBuf;

use super::directories::occupants;
use super::draft::Draft;
use super::file::{DataFile, create_directory, or_temporary};
use super::manifest::Manifest;
use super::{Shards, Storage, Stripes};
use crate::error::{Error, Result, at};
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
        let Self::Directories { directories, overwrite } = self else { return Ok(()) };
        check_distinct(directories)?;
        match occupants(directories)?.first().and_then(|file| file.path.parent()) {
            Some(directory) if !overwrite => Err(Error::Value(format!(
                "'{}' already holds a dataset, or part of one. Pass overwrite=True to replace it, \
                 or choose another directory.",
                directory.display()
            ))),
            _ => Ok(()),
        }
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
                destination.check()?;
                let (draft, files) = Draft::begin(directories, version)?;
                (files, Some(draft))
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

    pub fn finish(mut self, manifest: Manifest, workers: Workers) -> Result<Shards> {
        if let (Some(draft), Storage::Files(stripes)) = (self.draft, &mut self.storage) {
            workers.map(&stripes.files, DataFile::sync)?;
            workers.check()?;
            let body = postcard::to_stdvec(&manifest).expect("a manifest is plain data");
            draft.publish(&body, &mut stripes.files)?;
        }
        Ok(Shards::new(manifest, self.storage))
    }
}
