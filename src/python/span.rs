//! Memory that is borrowed from another library.

use std::ops::Deref;
use std::sync::Arc;

use crate::data::Bytes;

/// # Safety
/// The `len` bytes from `start` must be neither changed nor freed while `owner` lives.
pub unsafe fn borrow(start: *const u8, len: usize, owner: impl Send + Sync + 'static) -> Bytes {
    Arc::new(Span { start, len, _owner: owner })
}

struct Span<Owner> {
    start: *const u8,
    len: usize,
    _owner: Owner,
}

// SAFETY: the memory is only read.
unsafe impl<Owner: Send> Send for Span<Owner> {}
// SAFETY: as for `Send`.
unsafe impl<Owner: Sync> Sync for Span<Owner> {}

impl<Owner> Deref for Span<Owner> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: the caller of `borrow` vouches for the bytes. Only an empty span may be null.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}
