//! Thread-local scratch memory, for the tiles, rows and patches of CPU routines.

use std::cell::Cell;

use super::memory_pressure::{HEADROOM_BYTES, allocate_or_refuse, can_map};
use crate::Result;

/// A larger scratch buffer is freed after each use, instead of being kept for the next.
const MAX_KEPT_BYTES: usize = 4 << 20;
const ALIGNMENT: usize = 64;

thread_local!(static KEPT: Cell<Vec<u64>> = Cell::default());

/// Calls `body` with `bytes` of scratch memory, which is aligned for any SIMD vector and has
/// unspecified contents. Calls may nest.
///
/// # Errors
/// If the system refuses the memory.
pub fn with_scratch<R>(bytes: usize, body: impl FnOnce(&mut [u8]) -> R) -> Result<R> {
    let (mut words, needed) = (KEPT.take(), bytes.saturating_add(ALIGNMENT).div_ceil(8));
    if words.len() < needed {
        drop(words);
        words = allocate_or_refuse(bytes, || {
            bytemuck::try_zeroed_vec(needed).ok().filter(|_| can_map(HEADROOM_BYTES))
        })?;
    }
    let all: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
    let start = all.as_ptr().align_offset(ALIGNMENT);
    let result = body(&mut all[start..start + bytes]);
    if bytes <= MAX_KEPT_BYTES {
        KEPT.set(words);
    }
    Ok(result)
}

/// Frees this thread's scratch buffer.
pub(super) fn release_scratch() {
    drop(KEPT.take());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[test]
    fn scratch_that_the_system_refuses_is_an_error() {
        for bytes in [usize::MAX / 4, usize::MAX] {
            assert!(matches!(with_scratch(bytes, |_| ()), Err(Error::OutOfMemory { .. })));
        }
        assert_eq!(with_scratch(100, |scratch| scratch.len()).unwrap(), 100);
    }
}
