//! Copies between lines of interleaved complex points in memory, and a tile that has one line in
//! each SIMD lane.

use super::columns::Columns;
use super::prefetch::{Prefetcher, Span};
use super::vector::{MAX_LANES, Vector};
use crate::arithmetic::{Point, Real};
use crate::butterflies::unroll;

/// The lines of one tile. Strides count in scalars.
#[derive(Clone, Copy)]
pub(super) struct Lines<T> {
    pub(super) first: *mut T,
    /// The offset of each line from `first`. Spare lanes repeat the last line.
    pub(super) offsets: [isize; MAX_LANES],
    pub(super) point_stride: isize,
    /// The distance between the two parts of a point. It is 1 unless they are strided reals.
    pub(super) part_stride: isize,
    /// Whether every lane has a line, and each starts right after the one before: by one point, or
    /// by one real if the reals are strided.
    pub(super) are_neighbours: bool,
}

/// Rows are transposed in blocks. Aligning the blocks takes one more block, which pays off only
/// from this many.
const BLOCKS_WORTH_ALIGNING: usize = 8;
/// The ends of an unaligned row need ordinary stores, which are slow among non-temporal ones. So
/// such a row is streamed only from this many blocks.
const BLOCKS_WORTH_STREAMING: usize = 64;

/// The first point of each block of `points` that covers rows of `count` points, and whether it is
/// aligned to its own width. The first and the last block may overlap their neighbours, so that the
/// others are aligned.
#[inline(always)]
fn blocks<T>(first: *mut T, count: usize, points: usize) -> impl Iterator<Item = (usize, bool)> {
    let bytes = size_of::<Point<T>>();
    let is_long = count >= BLOCKS_WORTH_ALIGNING * points;
    let lead = if is_long { first.addr() % (points * bytes) / bytes } else { 0 };
    (0..(count + lead).div_ceil(points)).map(move |block| {
        let start = (block * points).saturating_sub(lead).min(count - points);
        (start, (first.addr() + start * bytes).is_multiple_of(points * bytes))
    })
}

impl<T: Real> Lines<T> {
    /// These lines as columns, if they lie side by side.
    #[inline]
    pub(super) fn columns(&self, factors: [T; 2], streams: bool) -> Option<Columns<T>> {
        let columns = Columns { first: self.first, stride: self.point_stride, factors, streams };
        (self.are_neighbours && self.part_stride == 1).then_some(columns)
    }

    /// Puts point `e` of each line at `slots[e]` of the tile. `factors` are as for [`Columns`].
    ///
    /// # Safety
    /// Each line has a point for each slot, and each slot is in the tile.
    pub(super) unsafe fn load<V: Vector<Scalar = T>>(
        &self,
        tile: &mut [Point<V>],
        slots: &[usize],
        factors: [T; 2],
        prefetcher: &mut Prefetcher,
    ) {
        if let Some(columns) = self.columns(factors, false) {
            // SAFETY: the caller's promise.
            return unsafe { columns.load(tile, slots, prefetcher) };
        }
        if self.part_stride != 1 {
            // SAFETY: the caller's promise.
            return unsafe { self.load_reals(tile, slots, prefetcher) };
        }
        let (any, tile) = (tile[0].re, tile.as_mut_ptr());
        // SAFETY: the caller's promise.
        any.enable(
            #[inline(always)]
            move || unsafe {
                let &Self { first, ref offsets, point_stride, .. } = self;
                let sign = any.splat(factors[1]);
                if point_stride == 2 && slots.len() >= V::COLUMNS / 2 {
                    let offsets = *offsets;
                    for (start, _) in blocks(first, slots.len(), V::COLUMNS / 2) {
                        let columns = any.read_columns(
                            #[inline(always)]
                            |lane| first.add(2 * start).offset(offsets[V::line_of(lane)]),
                        );
                        unroll::<8>(
                            #[inline(always)]
                            |at| {
                                if at < V::COLUMNS / 2 {
                                    *tile.add(*slots.get_unchecked(start + at)) = Point {
                                        re: columns[2 * at],
                                        im: columns[2 * at + 1] * sign,
                                    };
                                }
                            },
                        );
                        prefetcher.step(V::COLUMNS / 2);
                    }
                } else {
                    for (at, &slot) in slots.iter().enumerate() {
                        let from = first.offset(at as isize * point_stride);
                        let point = any.gather(
                            #[inline(always)]
                            |line| from.offset(offsets[line]).cast::<Point<T>>().read(),
                        );
                        *tile.add(slot) = Point { re: point.re, im: point.im * sign };
                        prefetcher.step(1);
                    }
                }
            },
        );
    }

    /// The reverse of [`load`](Self::load). A spare lane stores the last line again. With `streams`
    /// the stores are non-temporal.
    ///
    /// # Safety
    /// As for [`load`](Self::load), and nothing else is using the lines. With `streams`,
    /// [`can_stream`](Self::can_stream) is true, and the caller issues a store fence afterwards.
    pub(super) unsafe fn store<V: Vector<Scalar = T>>(
        &self,
        tile: &[Point<V>],
        slots: &[usize],
        factors: [T; 2],
        streams: bool,
        prefetcher: &mut Prefetcher,
    ) {
        if let Some(columns) = self.columns(factors, streams) {
            // SAFETY: the caller's promise.
            return unsafe { columns.store(tile, slots, prefetcher) };
        }
        if self.part_stride != 1 {
            // SAFETY: the caller's promise.
            return unsafe { self.store_reals(tile, slots, factors[0], prefetcher) };
        }
        let (any, tile) = (tile[0].re, tile.as_ptr());
        // SAFETY: the caller's promise. A vector is as large as its lanes.
        any.enable(
            #[inline(always)]
            move || unsafe {
                let &Self { first, ref offsets, point_stride, .. } = self;
                let factors = [any.splat(factors[0]), any.splat(factors[1])];
                if point_stride == 2 && slots.len() >= V::LANES / 2 {
                    let offsets = *offsets;
                    for (start, is_aligned) in blocks(first, slots.len(), V::LANES / 2) {
                        let mut columns = [any; MAX_LANES];
                        unroll::<8>(
                            #[inline(always)]
                            |at| {
                                if at < V::LANES / 2 {
                                    let point = (*tile.add(*slots.get_unchecked(start + at)))
                                        .scaled(factors);
                                    (columns[2 * at], columns[2 * at + 1]) = (point.re, point.im);
                                }
                            },
                        );
                        let rows = V::transposed(columns);
                        unroll::<MAX_LANES>(
                            #[inline(always)]
                            |lane| {
                                if lane < V::LANES {
                                    let to = first.add(2 * start).offset(offsets[V::line_of(lane)]);
                                    rows[lane].write(to, streams && is_aligned);
                                }
                            },
                        );
                        prefetcher.step(V::LANES / 2);
                    }
                } else {
                    for (at, &slot) in slots.iter().enumerate() {
                        let (to, Point { re, im }) = (
                            first.offset(at as isize * point_stride),
                            (*tile.add(slot)).scaled(factors),
                        );
                        let points = re.interleave(im);
                        for (line, &offset) in offsets[..V::LANES].iter().enumerate() {
                            to.offset(offset)
                                .cast::<[T; 2]>()
                                .write(points.as_ptr().cast::<[T; 2]>().add(line).read());
                        }
                        prefetcher.step(1);
                    }
                }
            },
        );
    }

    /// Whether [`store`](Self::store) would write nearly all the points as whole cache lines.
    #[inline]
    pub(super) fn can_stream(&self, points: usize, lanes: usize) -> bool {
        let is_whole =
            |scalars: isize| (scalars as usize).wrapping_mul(size_of::<T>()).is_multiple_of(64);
        let is_aligned = self.first.addr().is_multiple_of(64);
        if self.part_stride != 1 {
            return false;
        }
        if self.are_neighbours {
            return is_aligned && is_whole(self.point_stride);
        }
        let aligns = self.first.addr().is_multiple_of(2 * size_of::<T>())
            && points >= BLOCKS_WORTH_STREAMING * lanes / 2;
        (is_aligned || aligns)
            && self.point_stride == 2
            && is_whole(self.offsets.iter().fold(lanes as isize, |all, by| all | by))
    }

    /// The memory to prefetch for lines of `points` points. It is empty if the lines are too
    /// scattered.
    #[inline]
    pub(super) fn span(&self, points: usize) -> Span {
        let (scalar, last) = (size_of::<T>(), self.offsets[MAX_LANES - 1] as usize);
        match self.point_stride {
            _ if self.part_stride != 1 => Span::default(),
            // A cache line that is shared with the previous tile has been prefetched for that tile.
            stride if self.are_neighbours => Span::spaced(
                self.first.cast::<u8>().wrapping_add(63),
                stride * scalar as isize,
                points,
            ),
            2 if last < 4 * MAX_LANES * points => {
                Span::dense(self.first.cast(), (last + 2 * points) * scalar)
            }
            _ => Span::default(),
        }
    }
}
