//! Replaces a file so that a reader, or a crash, sees the old one or the new one whole.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let permissions = match fs::metadata(path) {
        Ok(old) if old.is_file() => Some(old.permissions()),
        // A pipe or a device is written to, never replaced.
        Ok(_) => return fs::write(path, bytes),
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
    let mut file = temporary.as_file();
    if let Some(permissions) = permissions {
        file.set_permissions(permissions)?;
    }
    file.write_all(bytes)?;
    file.sync_all()?;
    temporary.persist(&path)?;
    Ok(())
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
