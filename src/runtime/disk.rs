//! The steps by which a file reaches the disk whole before it has its name.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use tempfile::NamedTempFile;

/// Created as any file is, under the umask. It deletes itself unless it is renamed.
pub fn temporary_in(directory: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(".hornbeam-")
        .suffix(".tmp")
        .make_in(directory, |path| File::create_new(path))
}

/// Puts the names in a directory on disk.
pub fn sync_directory(directory: &Path) -> io::Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(directory).and_then(|names| names.sync_all()) {
        // Windows, some network file systems and a directory that may not be read have no way to.
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        result => result,
    }
}
