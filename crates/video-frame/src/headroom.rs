//! Checking that enough memory is available before work starts.
//!
//! Rust aborts when a small allocation fails, and FFmpeg does not survive every such failure
//! either. So before a file or a decoder is opened, a large block is mapped and released untouched,
//! and a failure there becomes an ordinary error.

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

/// Returns `wanted` if there is enough address space for that many threads, and otherwise 1.
pub(crate) fn affordable_threads(wanted: usize) -> usize {
    if wanted > 1 && can_map(BASE_BYTES + wanted * THREAD_BYTES) { wanted } else { 1 }
}
