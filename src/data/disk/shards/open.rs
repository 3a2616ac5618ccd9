//! Finds a dataset's files in its directories, and checks that they are whole and belong together.

use std::fs;
use std::path::{Path, PathBuf};

use super::directories::block_files;
use super::file::{DataFile, damaged};
use super::header::{HEADER_LEN, Header};
use super::manifest::Manifest;
use super::{MANIFEST_FILE, Shards, Storage, Stripes};
use crate::error::{Error, Result, at};

impl Shards {
    /// Takes the directories in any order. Blocks are checked as they are decoded.
    pub fn open(directories: &[PathBuf]) -> Result<Self> {
        let mut found = Vec::new();
        for (directory, path) in directories.iter().zip(block_files(directories)) {
            fs::metadata(directory).map_err(at(directory))?;
            let file = DataFile::open(path)?;
            found.push((Header::read(&file)?, file, directory));
        }
        found.sort_by_key(|(header, ..)| header.stripe);
        let Some(&(first, ref first_file, home)) = found.first() else {
            return Err(Error::Value("directories is empty. Name the dataset's.".into()));
        };
        for [(before, other, _), (header, file, _)] in found.windows(2).map(|w| [&w[0], &w[1]]) {
            require_same_dataset((*before, other), (*header, file))?;
            if before.stripe == header.stripe {
                return Err(Error::Value(format!(
                    "'{}' and '{}' are the same part of a dataset. Name each directory once.",
                    other.path.display(),
                    file.path.display()
                )));
            }
        }
        if found.len() != first.n_stripes as usize {
            return Err(Error::Value(format!(
                "'{}' is part of a dataset in {} directories, but only {} given. Name them all.",
                first_file.path.display(),
                first.n_stripes,
                if found.len() == 1 { "1 is".into() } else { format!("{} are", found.len()) }
            )));
        }
        let manifest = read_manifest(home, (first, first_file))?;
        let stripes = Stripes::new(found.into_iter().map(|(_, file, _)| file).collect(), &manifest);
        for (file, &expected) in stripes.files.iter().zip(&stripes.ends) {
            let found = file.len()?;
            if found != expected {
                let cause = if found < expected { "it is truncated" } else { "it is too long" };
                return Err(damaged(
                    &file.path,
                    &format!("{cause}: {found} bytes, not {expected}"),
                ));
            }
        }
        Ok(Self::new(manifest, Storage::Files(stripes)))
    }
}

fn require_same_dataset(a: (Header, &DataFile), b: (Header, &DataFile)) -> Result<()> {
    if (a.0.id, a.0.n_stripes) == (b.0.id, b.0.n_stripes) {
        return Ok(());
    }
    Err(Error::Value(format!(
        "'{}' and '{}' belong to different datasets. Name the directories of one, or write it again.",
        a.1.path.display(),
        b.1.path.display()
    )))
}

fn read_manifest(directory: &Path, blocks: (Header, &DataFile)) -> Result<Manifest> {
    let path = directory.join(MANIFEST_FILE);
    if !path.try_exists().map_err(at(&path))? {
        return Err(Error::Value(format!(
            "'{}' is missing, so the dataset in '{}' was never finished. Write it again with \
             overwrite=True.",
            path.display(),
            directory.display()
        )));
    }
    let file = DataFile::open(path)?;
    require_same_dataset((Header::read(&file)?, &file), blocks)?;

    let mut prefix = [0; 12];
    file.read(HEADER_LEN, &mut prefix)?;
    let (length, checksum) = prefix.split_at(size_of::<u64>());
    let start = HEADER_LEN + prefix.len() as u64;
    let found = file.len()?.saturating_sub(start);
    if found.to_le_bytes() != length {
        return Err(damaged(&file.path, "it is truncated, or too long"));
    }
    let mut body = vec![0; found as usize];
    file.read(start, &mut body)?;
    if crc32fast::hash(&body).to_le_bytes() != checksum {
        return Err(damaged(&file.path, "it fails its checksum"));
    }
    let Ok((manifest, [])) = postcard::take_from_bytes::<Manifest>(&body) else {
        return Err(damaged(&file.path, "it cannot be parsed"));
    };
    let unsound = |what| damaged(&file.path, &format!("its record of the {what} is unsound"));
    manifest.validate().map_err(unsound)?;
    Ok(manifest)
}

/// The bytes that [`read_manifest`] reads.
pub fn manifest_file(header: Header, body: &[u8]) -> Vec<u8> {
    let (length, checksum) = (body.len() as u64, crc32fast::hash(body));
    [&header.to_bytes()[..], &length.to_le_bytes(), &checksum.to_le_bytes(), body].concat()
}
