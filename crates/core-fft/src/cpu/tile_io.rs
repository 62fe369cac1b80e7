//! Copies between lines of interleaved complex points in memory, and a tile that has one line in
//! each SIMD lane.

use super::prefetch::{Prefetcher, Span};
use super::vector::{MAX_LANES, Vector};
use crate::arithmetic::Point;
use crate::butterflies::unroll;

/// The lines of one tile. Strides count in scalars, and a point is two adjacent scalars.
#[derive(Clone, Copy)]
pub(super) struct Lines<T> {
    pub(super) first: *mut T,
    /// The offset of each lane's line from `first`. Spare lanes repeat the last line.
    pub(super) offsets: [isize; MAX_LANES],
    pub(super) point_stride: isize,
    /// Whether every lane has a line, and each starts one point after the one before.
    pub(super) are_neighbours: bool,
}

/// Transposes a square of vectors, by rounds of a perfect shuffle.
#[inline(always)]
fn transpose<V: Vector>(mut rows: [V; MAX_LANES]) -> [V; MAX_LANES] {
    unroll::<4>(
        #[inline(always)]
        |round| {
            if 1 << round < V::LANES {
                let old = rows;
                unroll::<8>(
                    #[inline(always)]
                    |at| {
                        if at < V::LANES / 2 {
                            [rows[2 * at], rows[2 * at + 1]] =
                                old[at].interleave(old[at + V::LANES / 2]);
                        }
                    },
                );
            }
        },
    );
    rows
}

#[inline(always)]
unsafe fn read<V: Vector>(from: *mut V::Scalar) -> V {
    // SAFETY: the caller guarantees that a whole vector is readable there, and holds another vector
    // of this type, which proves that the processor supports it.
    unsafe { from.cast::<V>().read_unaligned() }
}

#[inline(always)]
unsafe fn write<V: Vector>(streams: bool, to: *mut V::Scalar, vector: V) {
    // SAFETY: the caller guarantees that a whole vector is writable there, and aligned if
    // `streams`.
    unsafe { if streams { vector.stream(to) } else { to.cast::<V>().write_unaligned(vector) } }
}

/// Rows are transposed in square blocks. Aligning the blocks takes one more block, which pays off
/// only from this many.
const SQUARES_WORTH_ALIGNING: usize = 8;
/// The ends of an unaligned row need ordinary stores, which are slow among non-temporal ones. So
/// such a row is streamed only from this many blocks.
const SQUARES_WORTH_STREAMING: usize = 64;

/// The first point of each square block that covers rows of `count` points, and whether it is
/// aligned for a vector. The first and the last block may overlap their neighbours, so that the
/// others are aligned.
#[inline(always)]
fn squares<V: Vector>(first: *mut V::Scalar, count: usize) -> impl Iterator<Item = (usize, bool)> {
    let (points, bytes) = (V::LANES / 2, size_of::<Point<V::Scalar>>());
    let lead = if count >= SQUARES_WORTH_ALIGNING * points {
        first.addr() % size_of::<V>() / bytes
    } else {
        0
    };
    (0..(count + lead).div_ceil(points)).map(move |square| {
        let start = (square * points).saturating_sub(lead).min(count - points);
        (start, (first.addr() + start * bytes).is_multiple_of(size_of::<V>()))
    })
}

impl<T: Copy> Lines<T> {
    /// Puts point `e` of each line, times `factors`, at `slots[e]` of the tile.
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
        let (any, tile) = (tile[0].re, tile.as_mut_ptr());
        // SAFETY: the caller's promise.
        any.enable(
            #[inline(always)]
            move || unsafe {
                let (&Self { first, ref offsets, point_stride, .. }, mut local) =
                    (self, *prefetcher);
                let factors = [any.splat(factors[0]), any.splat(factors[1])];
                if self.are_neighbours {
                    for (at, &slot) in slots.iter().enumerate() {
                        let from = first.offset(at as isize * point_stride);
                        let [re, im] = read::<V>(from).deinterleave(read(from.add(V::LANES)));
                        *tile.add(slot) = Point { re, im }.scaled(factors);
                        local.step(1);
                    }
                } else if point_stride == 2 && slots.len() >= V::LANES / 2 {
                    for (start, _) in squares::<V>(first, slots.len()) {
                        let mut rows = [any; MAX_LANES];
                        unroll::<MAX_LANES>(
                            #[inline(always)]
                            |lane| {
                                if lane < V::LANES {
                                    rows[lane] = read(first.add(2 * start).offset(offsets[lane]));
                                }
                            },
                        );
                        let columns = transpose(rows);
                        unroll::<8>(
                            #[inline(always)]
                            |at| {
                                if at < V::LANES / 2 {
                                    let point =
                                        Point { re: columns[2 * at], im: columns[2 * at + 1] };
                                    *tile.add(*slots.get_unchecked(start + at)) =
                                        point.scaled(factors);
                                }
                            },
                        );
                        local.step(V::LANES / 2);
                    }
                } else {
                    for (at, &slot) in slots.iter().enumerate() {
                        let from = first.offset(at as isize * point_stride);
                        let mut points = [from.cast::<[T; 2]>().read(); MAX_LANES];
                        unroll::<MAX_LANES>(
                            #[inline(always)]
                            |lane| {
                                if lane < V::LANES {
                                    points[lane] =
                                        from.offset(offsets[lane]).cast::<[T; 2]>().read();
                                }
                            },
                        );
                        let from = points.as_mut_ptr().cast::<T>();
                        let [re, im] = read::<V>(from).deinterleave(read(from.add(V::LANES)));
                        *tile.add(slot) = Point { re, im }.scaled(factors);
                        local.step(1);
                    }
                }
                *prefetcher = local;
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
        let (any, tile) = (tile[0].re, tile.as_ptr());
        // SAFETY: the caller's promise. A vector is as large as its lanes.
        any.enable(
            #[inline(always)]
            move || unsafe {
                let (&Self { first, ref offsets, point_stride, .. }, mut local) =
                    (self, *prefetcher);
                let factors = [any.splat(factors[0]), any.splat(factors[1])];
                if self.are_neighbours {
                    for (at, &slot) in slots.iter().enumerate() {
                        let (to, Point { re, im }) = (
                            first.offset(at as isize * point_stride),
                            (*tile.add(slot)).scaled(factors),
                        );
                        let [low, high] = re.interleave(im);
                        write(streams, to, low);
                        write(streams, to.add(V::LANES), high);
                        local.step(1);
                    }
                } else if point_stride == 2 && slots.len() >= V::LANES / 2 {
                    for (start, is_aligned) in squares::<V>(first, slots.len()) {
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
                        let rows = transpose(columns);
                        unroll::<MAX_LANES>(
                            #[inline(always)]
                            |lane| {
                                if lane < V::LANES {
                                    write(
                                        streams && is_aligned,
                                        first.add(2 * start).offset(offsets[lane]),
                                        rows[lane],
                                    );
                                }
                            },
                        );
                        local.step(V::LANES / 2);
                    }
                } else {
                    for (at, &slot) in slots.iter().enumerate() {
                        let (to, Point { re, im }) = (
                            first.offset(at as isize * point_stride),
                            (*tile.add(slot)).scaled(factors),
                        );
                        let points = re.interleave(im);
                        for (lane, &offset) in offsets[..V::LANES].iter().enumerate() {
                            to.offset(offset)
                                .cast::<[T; 2]>()
                                .write(points.as_ptr().cast::<[T; 2]>().add(lane).read());
                        }
                        local.step(1);
                    }
                }
                *prefetcher = local;
            },
        );
    }

    /// Whether [`store`](Self::store) would write nearly all the points as whole cache lines.
    #[inline]
    pub(super) fn can_stream(&self, points: usize, lanes: usize) -> bool {
        let is_whole =
            |scalars: isize| (scalars as usize).wrapping_mul(size_of::<T>()).is_multiple_of(64);
        let is_aligned = self.first.addr().is_multiple_of(64);
        if self.are_neighbours {
            return is_aligned && is_whole(self.point_stride);
        }
        let aligns = self.first.addr().is_multiple_of(2 * size_of::<T>())
            && points >= SQUARES_WORTH_STREAMING * lanes / 2;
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
