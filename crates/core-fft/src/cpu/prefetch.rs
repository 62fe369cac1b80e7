//! Fetching the next data a little at a time, all through the work on the current data.
//!
//! One core can have only a few lines of the cache on their way, so memory must never be left idle.

use core_tensor::internal::prefetch;

const LINE_BYTES: usize = 64;
/// Credit counts in this fraction of a piece.
const WHOLE: isize = 1 << 10;

/// Evenly spaced pieces, each of two lines of the cache.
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
pub(super) struct Ahead {
    /// In what is to be read, and in what is to be written.
    next: [*const u8; 2],
    strides: [isize; 2],
    /// What the pieces that are left are worth, and what they will be once all that is due is fetched.
    left: isize,
    due: isize,
    credit_per_point: isize,
    /// Whether an engine points this at each next tile; otherwise its caller knows better.
    pub(super) is_by_tiles: bool,
    /// Whether what is written will not be needed soon.
    pub(super) may_stream: bool,
}

impl Ahead {
    pub(super) fn by_tiles(may_stream: bool) -> Self {
        Self { is_by_tiles: true, may_stream, ..Self::default() }
    }

    /// Covers the spans by the time that this many points of tiles have been visited. They go in
    /// step, so the shorter is overrun; and one alone is cut in two.
    #[inline]
    pub(super) fn aim(&mut self, [mut a, mut b]: [Span; 2], visits: usize) {
        if a.count == 0 || b.count == 0 || a == b {
            a = if a.count == 0 { b } else { a };
            a.count = a.count.div_ceil(2);
            b = Span { next: a.next.wrapping_offset(a.count as isize * a.stride), ..a };
        }
        let worth = WHOLE * a.count.max(b.count) as isize;
        (self.next, self.strides, self.left, self.due) =
            ([a.next, b.next], [a.stride, b.stride], worth, worth);
        self.credit_per_point = (worth as f32 / visits.max(1) as f32) as isize + 1;
    }

    /// Is told of each visit to `points` of a tile.
    #[inline(always)]
    pub(super) fn step(&mut self, points: usize) {
        self.due = (self.due - points as isize * self.credit_per_point).max(0);
        while self.left > self.due {
            self.left -= WHOLE;
            for side in [0, 1] {
                prefetch(self.next[side]);
                prefetch(self.next[side].wrapping_add(LINE_BYTES));
                self.next[side] = self.next[side].wrapping_offset(self.strides[side]);
            }
        }
    }
}
