//! Refusing work for which the system would refuse the memory.
//!
//! Rust aborts when a small allocation fails, and FFmpeg does not survive all such failures either.
//! So before a file or a decoder is opened, a generous block is reserved and given back untouched.

use std::io;

use crate::error::Fault;

/// Covers a demuxer, a decoder's tables and our own lists. The allocator maps a block of this size
/// anew each time, so the system is really asked.
const BASE_BYTES: usize = 48 << 20;
/// A thread takes address space for its stack and for an arena of the allocator.
const THREAD_BYTES: usize = 72 << 20;

/// Whether the system would grant this many more bytes.
pub(crate) fn has_room(bytes: usize) -> bool {
    let mut block = Vec::<u8>::new();
    let is_granted = block.try_reserve_exact(bytes).is_ok();
    std::hint::black_box(block);
    is_granted
}

pub(crate) fn check() -> Result<(), Fault> {
    if has_room(BASE_BYTES) { Ok(()) } else { Err(Fault::Io(io::ErrorKind::OutOfMemory.into())) }
}

/// `wanted` if there is room for that many threads, and otherwise one.
pub(crate) fn affordable_threads(wanted: usize) -> usize {
    if wanted > 1 && has_room(BASE_BYTES + wanted * THREAD_BYTES) { wanted } else { 1 }
}
