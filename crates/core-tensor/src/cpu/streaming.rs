//! Writing past the caches, and asking for memory ahead of its use.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

/// In bytes.
pub const CACHE_LINE: usize = 64;
/// A result this large has left the caches by the time that it is read. Written past them, its old
/// contents need not be fetched first.
pub(crate) const STREAMED_BYTES: usize = 4 << 20;

/// Copies `from` to `to`, and calls `each_line` as it goes. [`fence`] must follow before another
/// thread reads `to`.
#[inline(always)]
pub(crate) fn stream(from: &[u8], to: &mut [u8], mut each_line: impl FnMut()) {
    let head = to.as_ptr().align_offset(CACHE_LINE).min(to.len());
    let (to_head, to) = to.split_at_mut(head);
    let ((lines, tail), (to_lines, to_tail)) =
        (from[head..].as_chunks::<CACHE_LINE>(), to.as_chunks_mut::<CACHE_LINE>());
    if head > 0 {
        to_head.copy_from_slice(&from[..head]);
    }
    for (line, to) in lines.iter().zip(to_lines) {
        // SAFETY: both are whole lines, and `to` is aligned.
        unsafe { stream_parts(line.as_ptr(), to.as_mut_ptr(), CACHE_LINE) };
        each_line();
    }
    if !tail.is_empty() {
        to_tail.copy_from_slice(tail);
    }
}

/// The least that can be written past the caches. Neighbouring parts must follow until a line is whole.
pub(crate) const PART: usize = 16;

/// # Safety
/// Both have `len` bytes, and are apart. `len` and the address of `to` are multiples of [`PART`].
#[inline(always)]
pub(crate) unsafe fn stream_parts(from: *const u8, to: *mut u8, len: usize) {
    for start in (0..len).step_by(PART) {
        // SAFETY: the caller's promise; and every x86-64 has these.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            _mm_stream_si128(to.add(start).cast(), _mm_loadu_si128(from.add(start).cast()));
            #[cfg(not(target_arch = "x86_64"))]
            to.add(start).copy_from_nonoverlapping(from.add(start), PART);
        }
    }
}

/// Orders earlier writes past the caches before all later ones.
#[inline]
pub fn fence() {
    // SAFETY: every x86-64 has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        _mm_sfence();
    }
}

/// Starts to fetch a line into the second cache.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
#[allow(clippy::not_unsafe_ptr_arg_deref, reason = "any address will do")]
pub fn prefetch(address: *const u8) {
    // SAFETY: every x86-64 has it, and it never faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
}
