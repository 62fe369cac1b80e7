//! Copies on the CPU whose innermost axis is contiguous in both tensors, but too short to repay a
//! call of `memcpy`.

use std::ops::RangeInclusive;

use core_types::internal::Bytes;

use crate::cpu::streaming::{PART, STREAMED_BYTES, fence, stream_parts};
use crate::cpu::{in_parallel, with_vectors};
use crate::walk::{Axis, Walk};

const RUN_BYTES: RangeInclusive<usize> = 16..=4096;
/// The fewest runs in one task.
const RUNS_PER_CHUNK: usize = 256;

pub(super) struct Runs {
    element_bytes: usize,
    run_bytes: usize,
    /// Whether to try non-temporal stores: the result is large, and its runs join up into whole
    /// cache lines.
    may_stream: bool,
    /// The axis that leads from one run to the next.
    next: Axis<2>,
    chunks: Walk<2>,
}

impl Runs {
    /// `None` unless the innermost axis is such a run. The copy must not convert its elements.
    pub(super) fn new(walk: &Walk<2>, element_bytes: usize) -> Option<Self> {
        let [run, next, ..] = walk.axes[..] else { return None };
        let run_bytes = run.size * element_bytes;
        (run.strides == [1, 1] && RUN_BYTES.contains(&run_bytes)).then(|| {
            let outer = Walk { axes: walk.axes[1..].into(), start: walk.start };
            let may_stream = outer.count() * run_bytes >= STREAMED_BYTES
                && run_bytes.is_multiple_of(PART)
                && next.strides[0] == run.size as isize
                && outer
                    .axes
                    .windows(2)
                    .all(|pair| pair[1].strides[0] == pair[0].strides[0] * pair[0].size as isize);
            Self {
                element_bytes,
                run_bytes,
                may_stream,
                next,
                chunks: outer.in_tiles(&[RUNS_PER_CHUNK]),
            }
        })
    }

    /// # Safety
    /// Both contain every position of the walk, are disjoint, and are not used elsewhere meanwhile.
    pub(super) unsafe fn copy(&self, source: Bytes, destination: Bytes) {
        let &Self { element_bytes, run_bytes, may_stream, next, .. } = self;
        let cost = run_bytes / element_bytes * next.size.min(RUNS_PER_CHUNK);
        in_parallel(self.chunks.count(), cost, |numbers| {
            let (source, destination) = (&source, &destination);
            with_vectors(
                #[inline(always)]
                move || {
                    for number in numbers {
                        let first = self.chunks.position(number);
                        let done = number % self.chunks.axes[0].size * RUNS_PER_CHUNK;
                        for run in 0..RUNS_PER_CHUNK.min(next.size - done) {
                            let [to, from] =
                                next.advance(first, run).map(|at| at as usize * element_bytes);
                            // SAFETY: the run is within the walk, and no other thread uses it.
                            unsafe {
                                let (from, to) =
                                    (source.start().add(from), destination.start().add(to));
                                match run_bytes {
                                    _ if may_stream && to.addr().is_multiple_of(PART) => {
                                        stream_parts(from, to, run_bytes)
                                    }
                                    ..32 => copy_run::<16>(from, to, run_bytes),
                                    _ => copy_run::<32>(from, to, run_bytes),
                                }
                            }
                        }
                    }
                },
            );
            fence();
        });
    }
}

/// Copies `STEP` bytes at a time. The last step overlaps the one before, so that none is partial.
///
/// # Safety
/// Both have `len` bytes, which is at least `STEP`, and they do not overlap.
#[inline(always)]
unsafe fn copy_run<const STEP: usize>(from: *const u8, to: *mut u8, len: usize) {
    for start in (0..len).step_by(STEP).map(|start| start.min(len - STEP)) {
        // SAFETY: the caller's promise.
        unsafe { to.add(start).copy_from_nonoverlapping(from.add(start), STEP) }
    }
}
