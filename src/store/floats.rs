//! A float for each row of a segment, in memory or in a temporary file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};

use crate::error::{Error, Result};
use crate::runtime::lock;

/// A file without a name, so that not even a killed process leaves it behind. It is made when it
/// is first written.
pub struct Spill {
    directory: PathBuf,
    /// With its length.
    file: Mutex<Option<(File, u64)>>,
}

impl Spill {
    pub fn new(directory: &Path) -> Self {
        Self { directory: directory.into(), file: Mutex::default() }
    }

    fn with_file<T>(&self, task: impl FnOnce(&mut File, &mut u64) -> io::Result<T>) -> Result<T> {
        let run = || {
            let mut guard = lock(&self.file);
            let (file, len) = match &mut *guard {
                Some(open) => open,
                unmade => unmade.insert((tempfile::tempfile_in(&self.directory)?, 0)),
            };
            task(file, len)
        };
        run().map_err(|source| Error::Io { path: self.directory.clone(), source })
    }
}

#[derive(Default)]
struct Contents {
    /// Empty if they are spilled.
    held: Vec<f64>,
    /// Their place in the file, and their checksum.
    spilled: Option<(u64, u32)>,
}

/// Zeros, until they are first changed.
pub struct Floats {
    len: usize,
    spill: Option<Arc<Spill>>,
    contents: RwLock<Contents>,
}

pub struct Reading<'a>(RwLockReadGuard<'a, Contents>, Option<Vec<f64>>);

impl Deref for Reading<'_> {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        self.1.as_ref().unwrap_or(&self.0.held)
    }
}

impl Floats {
    pub fn new(len: usize, spill: Option<Arc<Spill>>) -> Self {
        Self { len, spill, contents: RwLock::default() }
    }

    pub fn holding(held: Vec<f64>) -> Self {
        Self {
            len: held.len(),
            spill: None,
            contents: RwLock::new(Contents { held, spilled: None }),
        }
    }

    pub fn read(&self) -> Result<Reading<'_>> {
        let contents = self.contents.read().unwrap_or_else(PoisonError::into_inner);
        let fetched = contents.held.is_empty().then(|| self.fetch(contents.spilled)).transpose()?;
        Ok(Reading(contents, fetched))
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut [f64]) -> T) -> Result<T> {
        let contents = &mut *self.contents.write().unwrap_or_else(PoisonError::into_inner);
        if contents.held.is_empty() {
            contents.held = self.fetch(contents.spilled)?;
        }
        let result = change(&mut contents.held);
        let Some(spill) = &self.spill else { return Ok(result) };
        let values = std::mem::take(&mut contents.held);
        let bytes: &[u8] = bytemuck::cast_slice(&values);
        let place = spill.with_file(|file, len| {
            let place = contents.spilled.map_or(*len, |(place, _)| place);
            *len = u64::max(*len, place + bytes.len() as u64);
            file.seek(SeekFrom::Start(place))?;
            file.write_all(bytes).map(|()| place)
        })?;
        contents.spilled = Some((place, crc32fast::hash(bytes)));
        Ok(result)
    }

    fn fetch(&self, spilled: Option<(u64, u32)>) -> Result<Vec<f64>> {
        let mut values = vec![0.0; self.len];
        let Some((spill, (place, checksum))) = self.spill.as_ref().zip(spilled) else {
            return Ok(values);
        };
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
        spill.with_file(|file, _| {
            file.seek(SeekFrom::Start(place))?;
            file.read_exact(bytes)
        })?;
        if crc32fast::hash(bytes) != checksum {
            let directory = spill.directory.display();
            return Err(Error::Value(format!("a temporary file in {directory} was damaged.")));
        }
        Ok(values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spilled_floats_come_back_unless_a_bit_flips() {
        let spill = Arc::new(Spill::new(&std::env::temp_dir()));
        let [a, b] = [2, 3].map(|len| Floats::new(len, Some(Arc::clone(&spill))));
        for _ in 0..2 {
            a.change(|values| values[1] += 1.0).unwrap();
            b.change(|values| values[0] -= 2.0).unwrap();
        }
        assert_eq!([&*a.read().unwrap(), &b.read().unwrap()], [&[0.0, 2.0][..], &[-4.0, 0.0, 0.0]]);
        spill.with_file(|file, _| file.rewind().and_then(|()| file.write_all(&[1]))).unwrap();
        assert!(a.read().err().unwrap().to_string().contains("was damaged"));
    }

    #[test]
    fn a_missing_directory_is_named() {
        let floats = Floats::new(1, Some(Arc::new(Spill::new(Path::new("no/such/place")))));
        assert!(floats.change(|_| ()).unwrap_err().to_string().contains("no/such/place"));
    }
}
