//! Each thread's own memory for tiles, rows and patches.

use std::cell::Cell;

use super::room::{SPARE_BYTES, allocate_or_refuse, can_map};
use crate::Result;

/// More than this is given back after each use.
const MOST_KEPT_BYTES: usize = 4 << 20;
const ALIGNMENT: usize = 64;

thread_local!(static KEPT: Cell<Vec<u64>> = Cell::default());

/// Lends `bytes` that are aligned for any vector, and hold anything. A callback may use this too.
///
/// # Errors
/// If the system refuses the memory.
pub fn with_scratch<R>(bytes: usize, body: impl FnOnce(&mut [u8]) -> R) -> Result<R> {
    let (mut words, needed) = (KEPT.take(), bytes.saturating_add(ALIGNMENT).div_ceil(8));
    if words.len() < needed {
        drop(words);
        words = allocate_or_refuse(bytes, || {
            bytemuck::try_zeroed_vec(needed).ok().filter(|_| can_map(SPARE_BYTES))
        })?;
    }
    let all: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
    let start = all.as_ptr().align_offset(ALIGNMENT);
    let result = body(&mut all[start..start + bytes]);
    if bytes <= MOST_KEPT_BYTES {
        KEPT.set(words);
    }
    Ok(result)
}

/// Frees what this thread keeps.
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
