//! Prefetches the next data a little at a time, spread over the computation on the current data.
//!
//! A core can have only a few cache misses in flight, so a burst of prefetches would stall and then
//! leave the memory idle.

use core_tensor::internal::prefetch;

const LINE_BYTES: usize = 64;
/// Progress is counted in fixed point, and this is one whole piece.
const WHOLE: isize = 1 << 10;

/// Evenly spaced pieces of memory, each of two cache lines.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Span {
    next: *const u8,
    stride: isize,
    count: usize,
}

impl Span {
    pub(super) fn dense(start: *const u8, bytes: usize) -> Self {
        Self::spaced(start, 2 * LINE_BYTES as isize, bytes.div_ceil(2 * LINE_BYTES))
    }

    pub(super) fn spaced(start: *const u8, stride: isize, count: usize) -> Self {
        Self { next: start, stride, count }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Prefetcher {
    /// The next address to prefetch in the input, and in the output.
    next: [*const u8; 2],
    strides: [isize; 2],
    /// The pieces that are left to prefetch of each.
    left: usize,
    /// How far the prefetches lag behind the computation, in units of `1 / WHOLE` pieces.
    credit: isize,
    credit_per_point: isize,
    /// Whether the engine aims the prefetcher at each next tile. Otherwise the engine's caller has
    /// aimed it, or left it idle.
    pub(super) is_by_tiles: bool,
    /// Whether non-temporal stores are allowed, because the output will not be read soon.
    pub(super) may_stream: bool,
}

impl Prefetcher {
    pub(super) fn by_tiles(may_stream: bool) -> Self {
        Self { is_by_tiles: true, may_stream, ..Self::default() }
    }

    /// Paces the prefetches so that both spans are covered after `visits` points have been
    /// processed. The spans advance together, so prefetching runs past the end of the shorter. A
    /// single span is split into two halves.
    #[inline]
    pub(super) fn aim(&mut self, [mut a, mut b]: [Span; 2], visits: usize) {
        if a.count == 0 || b.count == 0 || a == b {
            a = if a.count == 0 { b } else { a };
            a.count = a.count.div_ceil(2);
            b = Span { next: a.next.wrapping_offset(a.count as isize * a.stride), ..a };
        }
        (self.next, self.strides) = ([a.next, b.next], [a.stride, b.stride]);
        (self.left, self.credit) = (a.count.max(b.count), 0);
        let worth = WHOLE as usize * self.left;
        self.credit_per_point = worth.div_ceil(visits.max(1)) as isize;
    }

    /// Records that `points` more points have been processed, and issues the prefetches that are
    /// due. Its state stays in memory, because a kernel has no registers to spare.
    #[inline(always)]
    pub(super) fn step(&mut self, points: usize) {
        self.credit += points as isize * self.credit_per_point;
        while self.credit > 0 {
            self.credit -= WHOLE;
            if self.left == 0 {
                (self.credit, self.credit_per_point) = (0, 0);
                return;
            }
            self.left -= 1;
            for side in [0, 1] {
                prefetch(self.next[side]);
                prefetch(self.next[side].wrapping_add(LINE_BYTES));
                self.next[side] = self.next[side].wrapping_offset(self.strides[side]);
            }
        }
    }
}
