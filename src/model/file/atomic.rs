//! Writes a file so that a reader sees the old one or the new one whole, and no crash loses the old.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

/// Parts below this size are joined, to save calls to the system.
const BUFFER_BYTES: usize = 1 << 15;

pub fn replace(path: &Path, parts: &[impl AsRef<[u8]>]) -> io::Result<()> {
    let old_permissions = match fs::metadata(path) {
        Ok(old) if old.is_file() => Some(old.permissions()),
        // A pipe or a device is written to, never replaced.
        Ok(_) => return write(&File::create(path)?, parts),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let path = follow_links(path)?;
    let directory = path.parent().ok_or(ErrorKind::InvalidInput)?;
    // Created as any file is, under the umask. It deletes itself unless it is renamed.
    let temporary = tempfile::Builder::new()
        .prefix(".hornbeam-")
        .suffix(".tmp")
        .make_in(directory, |path| File::create_new(path))?;
    let file = temporary.as_file();
    match old_permissions {
        None => write(file, parts)?,
        Some(permissions) => {
            file.set_permissions(permissions)?;
            write(file, parts)?;
            // Otherwise the rename could reach the disk first, and a crash lose both files.
            file.sync_all()?;
        }
    }
    temporary.persist(&path)?;
    Ok(())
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
