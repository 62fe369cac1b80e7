//! Refusing work for which the system would refuse the memory.
//!
//! Rust aborts when a small allocation fails, and FFmpeg does not survive all such failures either.
//! So before a file or a decoder is opened, a generous block is reserved and given back untouched.

use std::io;

use core_types::internal::can_map;

use crate::error::Fault;

/// Covers a demuxer, the tables of a decoder, and our own lists.
const BASE_BYTES: usize = 48 << 20;
/// A thread takes address space for its stack and for an arena of the allocator.
const THREAD_BYTES: usize = 72 << 20;

pub(crate) fn check() -> Result<(), Fault> {
    if can_map(BASE_BYTES) { Ok(()) } else { Err(Fault::Io(io::ErrorKind::OutOfMemory.into())) }
}

/// `wanted` if there is room for that many threads, and otherwise one.
pub(crate) fn affordable_threads(wanted: usize) -> usize {
    if wanted > 1 && can_map(BASE_BYTES + wanted * THREAD_BYTES) { wanted } else { 1 }
}
