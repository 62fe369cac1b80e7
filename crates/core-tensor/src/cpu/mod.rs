//! What the routines of the CPU share.

pub(crate) mod block;
pub(crate) mod cells;
pub(crate) mod convert;
pub(crate) mod maths;
pub(crate) mod streaming;

use std::ops::Range;

use core_types::Result;
use core_types::internal::{FirstUse, for_each, split_work, try_for_each};

/// The fewest elements for which it is worth waking a thread.
pub(crate) const TASK_ELEMENTS: usize = 1 << 16;

/// Splits `count` items, each about as costly as `cost` elements, into a few ranges for each
/// thread.
fn tasks(count: usize, cost: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    split_work(count, TASK_ELEMENTS.div_ceil(cost.max(1)), 1)
}

/// Shares `count` items, each about as costly as `cost` elements, among the threads.
pub(crate) fn in_parallel(count: usize, cost: usize, body: impl Fn(Range<usize>) + Sync) {
    for_each(tasks(count, cost), body);
}

/// As [`in_parallel`], for work that can fail.
pub(crate) fn try_in_parallel(
    count: usize,
    cost: usize,
    body: impl Fn(Range<usize>) -> Result<()> + Sync,
) -> Result<()> {
    try_for_each(tasks(count, cost), body)
}

/// `fearless_simd` detects the processor's features behind a lock, which a fork could leave locked.
/// This runs the detection before the first tensor exists.
pub(crate) fn detect_vectors() -> Result<()> {
    static DETECTION: FirstUse = FirstUse::new();
    DETECTION.ensure("tensor", || _ = std::hint::black_box(fearless_simd::Level::new()))
}

/// Runs `body`, which must be inlined, with the widest SIMD instructions that the processor has.
#[inline(always)]
pub(crate) fn with_vectors<R>(body: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        use fearless_simd::{Level, Simd};
        if let Some(simd) = Level::new().as_avx512() {
            return simd.vectorize(body);
        } else if let Some(simd) = Level::new().as_avx2() {
            return simd.vectorize(body);
        }
    }
    body()
}

/// Runs `$body` with `$word` as the unsigned integer of `$size` bytes.
macro_rules! with_word {
    ($size:expr, $word:ident => $body:expr) => {
        with_word!($size, $word => $body; 1 u8, 2 u16, 4 u32, 8 u64, 16 u128)
    };
    ($size:expr, $word:ident => $body:expr; $($bytes:literal $integer:ty),*) => {
        match $size {
            $($bytes => {
                type $word = $integer;
                $body
            })*
            other => unreachable!("no dtype has {other} bytes"),
        }
    };
}
pub(crate) use with_word;
