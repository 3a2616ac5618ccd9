//! Memory for data that is read out of order.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::error::Error;

/// Asks for `values[index]` ahead of its use. Any index is harmless.
#[inline(always)]
pub fn prefetch<T>(values: &[T], index: usize) {
    let address = values.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has the instruction.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no register or memory.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Streams all of `values` into cache, which is quicker than meeting them in scattered order.
#[inline]
pub fn prefetch_all<T>(values: &[T]) {
    for index in (0..values.len()).step_by(64 / size_of::<T>()) {
        prefetch(values, index);
    }
}

/// Copies with non-temporal stores. Ordinary ones wait for other cores to give up each cache line
/// that they have read, which takes seven times as long between cores that share no cache.
pub fn stream<T: Pod>(from: &[T], to: &mut [T]) {
    let (from, to) = (bytemuck::cast_slice::<T, u8>(from), bytemuck::cast_slice_mut::<T, u8>(to));
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};
        let (head, vectors, tail) = bytemuck::pod_align_to_mut::<u8, __m128i>(to);
        let (first, rest) = from.split_at(head.len());
        let (middle, last) = rest.split_at(size_of_val(vectors));
        head.copy_from_slice(first);
        tail.copy_from_slice(last);
        // SAFETY: each store is to a borrowed, aligned vector, and the fence comes before any read.
        unsafe {
            for (vector, &bytes) in vectors.iter_mut().zip(middle.as_chunks::<16>().0) {
                _mm_stream_si128(vector, bytemuck::cast(bytes));
            }
            _mm_sfence();
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    to.copy_from_slice(from);
}

/// Zeroed values that start on a cache line. Linux is asked for huge pages, since gathering rows
/// through small ones misses the TLB at almost every row.
pub struct Buffer<T> {
    pages: MmapMut,
    values: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    /// Without the memory it unwinds with an [`Error`], which the job then ends with.
    pub fn zeroed(len: usize) -> Self {
        let n_bytes = len.saturating_mul(size_of::<T>());
        let pages = MmapMut::map_anon(n_bytes).unwrap_or_else(|_| {
            let what =
                format!("{} MB more. Pass fewer rows or columns.", n_bytes.div_ceil(1_000_000));
            std::panic::resume_unwind(Box::new(Error::Memory(what)))
        });
        // Only advice: the buffer works without it.
        #[cfg(target_os = "linux")]
        let _ = pages.advise(memmap2::Advice::HugePage);
        Self { pages, values: PhantomData }
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.pages)
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.pages)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streaming_copies_at_any_alignment_and_length() {
        let from = Vec::from_iter(1..=100u8);
        for (start, len) in (0..20).flat_map(|start| (0..100).map(move |len| (start, len))) {
            let (mut found, mut expected) = ([0; 128], [0; 128]);
            stream(&from[..len], &mut found[start..][..len]);
            expected[start..][..len].copy_from_slice(&from[..len]);
            assert_eq!(found, expected);
        }
    }
}
