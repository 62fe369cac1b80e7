//! Each thread's own memory for tiles, rows and patches.

use std::cell::Cell;

/// More than this is given back after each use.
const MOST_KEPT_BYTES: usize = 4 << 20;
const ALIGNMENT: usize = 64;

thread_local!(static KEPT: Cell<Vec<u64>> = Cell::default());

/// Lends `bytes` that are aligned for any vector, and hold anything. A callback may use this too.
pub fn with_scratch<R>(bytes: usize, body: impl FnOnce(&mut [u8]) -> R) -> R {
    let (mut words, needed) = (KEPT.take(), (bytes + ALIGNMENT).div_ceil(8));
    if words.len() < needed {
        words = vec![0; needed];
    }
    let all: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
    let start = all.as_ptr().align_offset(ALIGNMENT);
    let result = body(&mut all[start..start + bytes]);
    if bytes <= MOST_KEPT_BYTES {
        KEPT.set(words);
    }
    result
}
