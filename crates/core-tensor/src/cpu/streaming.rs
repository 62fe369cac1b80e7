//! Writing past the caches, and asking for memory ahead of its use.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

pub(crate) const CACHE_LINE: usize = 64;
/// A result this large has left the caches by the time that it is read. Written past them, its old
/// contents need not be fetched first.
pub(crate) const STREAMED_BYTES: usize = 4 << 20;

/// Copies `from` to `to`, and calls `each_line` as it goes. [`fence`] must follow before another
/// thread reads `to`.
#[inline(always)]
pub(crate) fn stream(from: &[u8], to: &mut [u8], mut each_line: impl FnMut()) {
    let head = to.as_ptr().align_offset(CACHE_LINE).min(to.len());
    let (to_head, to) = to.split_at_mut(head);
    let ((lines, tail), (to_lines, to_tail)) = (from[head..].as_chunks(), to.as_chunks_mut());
    if head > 0 {
        to_head.copy_from_slice(&from[..head]);
    }
    for (line, to) in lines.iter().zip(to_lines) {
        stream_line(line, to);
        each_line();
    }
    if !tail.is_empty() {
        to_tail.copy_from_slice(tail);
    }
}

/// `to` is aligned.
#[inline(always)]
fn stream_line(from: &[u8; CACHE_LINE], to: &mut [u8; CACHE_LINE]) {
    #[cfg(target_arch = "x86_64")]
    for part in 0..4 {
        // SAFETY: every x86-64 has these, and both parts are within their lines.
        unsafe {
            let bytes = _mm_loadu_si128(from.as_ptr().cast::<__m128i>().add(part));
            _mm_stream_si128(to.as_mut_ptr().cast::<__m128i>().add(part), bytes);
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    to.copy_from_slice(from);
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
