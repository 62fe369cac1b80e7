//! Fetching the next data a little at a time, while butterflies keep the processor busy.

use super::vector::prefetch;

const PIECE_BYTES: usize = 128;

/// Pieces of two lines of the cache, evenly spaced.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Span {
    next: *const u8,
    stride: isize,
    count: usize,
}

impl Span {
    pub(super) fn dense(start: *const u8, bytes: usize) -> Self {
        Self::spaced(start, PIECE_BYTES as isize, bytes.div_ceil(PIECE_BYTES))
    }

    pub(super) fn spaced(start: *const u8, stride: isize, count: usize) -> Self {
        Self { next: start, stride, count }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Ahead {
    /// What is to be read, and what is to be written.
    spans: [Span; 2],
    /// In 256ths of a piece.
    pieces_per_step: usize,
    credit: usize,
    /// Whether an engine points this at each next tile; otherwise its caller knows better.
    pub(super) is_by_tiles: bool,
}

impl Ahead {
    pub(super) fn by_tiles() -> Self {
        Self { is_by_tiles: true, ..Self::default() }
    }

    /// Covers the spans in about `steps`.
    pub(super) fn over(mut spans: [Span; 2], steps: f64) -> Self {
        if spans[0] == spans[1] {
            spans[1] = Span::default();
        }
        let pieces = spans[0].count.max(spans[1].count) as f64;
        let pieces_per_step = (256.0 * pieces / steps.max(1.0)).ceil() as usize;
        Self { spans, pieces_per_step, credit: 0, is_by_tiles: false }
    }

    #[inline(always)]
    pub(super) fn step(&mut self) {
        self.credit += self.pieces_per_step;
        while self.credit >= 256 {
            self.credit -= 256;
            for span in &mut self.spans {
                if span.count > 0 {
                    prefetch(span.next);
                    prefetch(span.next.wrapping_add(PIECE_BYTES / 2));
                    (span.next, span.count) =
                        (span.next.wrapping_offset(span.stride), span.count - 1);
                }
            }
        }
    }
}
