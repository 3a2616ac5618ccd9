//! Writes a file so that a reader sees the old one or the new one whole, and it is on disk on return.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::runtime::disk::{sync_directory, temporary_in};

/// Parts below this size are joined, to save calls to the system.
const BUFFER_BYTES: usize = 1 << 15;

pub fn replace(path: &Path, parts: &[impl AsRef<[u8]>]) -> io::Result<()> {
    let old = match fs::metadata(path) {
        Ok(old) if old.is_file() => Some(old),
        // A pipe or a device is written to, never replaced.
        Ok(_) => return write(&File::create(path)?, parts),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let path = follow_links(path)?;
    let directory = path.parent().ok_or(ErrorKind::InvalidInput)?;
    let temporary = temporary_in(directory)?;
    let file = temporary.as_file();
    if let Some(old) = old {
        inherit(file, &old)?;
    }
    write(file, parts)?;
    // Otherwise the rename could reach the disk first, and a crash lose both files.
    file.sync_all()?;
    temporary.persist(&path)?;
    sync_directory(directory)
}

/// Takes the owner, group and mode of the old file, as far as the system allows.
fn inherit(file: &File, old: &Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, and others may choose only a group that they are in.
        let _ = fchown(file, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(file, None, Some(old.gid())));
    }
    // Last, because a change of owner can clear bits of the mode.
    file.set_permissions(old.permissions())
}

fn write(file: &File, parts: &[impl AsRef<[u8]>]) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(BUFFER_BYTES, file);
    parts.iter().try_for_each(|part| writer.write_all(part.as_ref()))?;
    writer.flush()
}

/// Unlike `fs::canonicalize`, this follows a link to a file that does not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    while path.is_symlink() {
        let target = fs::read_link(&path)?;
        path.pop();
        path.push(target);
    }
    Ok(path)
}
