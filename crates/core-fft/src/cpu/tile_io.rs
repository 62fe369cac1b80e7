//! Between lines of plain points in memory, and a tile with a line in each lane.

use super::prefetch::{Ahead, Span};
use super::vector::{MOST_LANES, Vector};
use crate::arithmetic::Point;
use crate::butterflies::unroll;

/// The lines of one tile. Strides count in scalars, and a point is two neighbouring ones.
#[derive(Clone, Copy)]
pub(super) struct Lines<T> {
    pub(super) first: *mut T,
    /// Where each lane's line starts, after the first. Spare lanes repeat the last line.
    pub(super) offsets: [isize; MOST_LANES],
    pub(super) point_stride: isize,
    /// Whether every lane has a line, and each starts one point after the one before.
    pub(super) are_neighbours: bool,
}

/// Rounds of a perfect shuffle turn the rows of a square into its columns.
#[inline(always)]
fn transpose<V: Vector>(mut rows: [V; MOST_LANES]) -> [V; MOST_LANES] {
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
    // SAFETY: the caller has a vector's scalars there, and another vector to prove that one may be made.
    unsafe { from.cast::<V>().read_unaligned() }
}

#[inline(always)]
unsafe fn write<V: Vector>(streams: bool, to: *mut V::Scalar, vector: V) {
    // SAFETY: the caller has room there, which is aligned if it streams.
    unsafe { if streams { vector.stream(to) } else { to.cast::<V>().write_unaligned(vector) } }
}

/// Below this many squares, one more costs more than alignment gains.
const SQUARES_WORTH_ALIGNING: usize = 8;
/// The ends of a row that is not aligned go through the cache, which is slow amid streaming.
const SQUARES_WORTH_STREAMING: usize = 64;

/// The first point of each square that covers rows of `count` points, and whether it is aligned as a
/// vector. The first and the last may overlap their neighbours, so that the rest are.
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
        ahead: &mut Ahead,
    ) {
        let (any, tile) = (tile[0].re, tile.as_mut_ptr());
        // SAFETY: the caller's promise.
        any.enable(
            #[inline(always)]
            move || unsafe {
                let (&Self { first, ref offsets, point_stride, .. }, mut local) = (self, *ahead);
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
                        let mut rows = [any; MOST_LANES];
                        unroll::<MOST_LANES>(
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
                        let mut points = [from.cast::<[T; 2]>().read(); MOST_LANES];
                        unroll::<MOST_LANES>(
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
                *ahead = local;
            },
        );
    }

    /// The reverse. A spare lane stores what the last line does. If it `streams`, it goes past the cache.
    ///
    /// # Safety
    /// As for [`load`](Self::load), and nothing else is using the lines. To stream, they
    /// [can](Self::can_stream), and the caller fences afterwards.
    pub(super) unsafe fn store<V: Vector<Scalar = T>>(
        &self,
        tile: &[Point<V>],
        slots: &[usize],
        factors: [T; 2],
        streams: bool,
        ahead: &mut Ahead,
    ) {
        let (any, tile) = (tile[0].re, tile.as_ptr());
        // SAFETY: the caller's promise. A vector is as large as its lanes.
        any.enable(
            #[inline(always)]
            move || unsafe {
                let (&Self { first, ref offsets, point_stride, .. }, mut local) = (self, *ahead);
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
                        let mut columns = [any; MOST_LANES];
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
                        unroll::<MOST_LANES>(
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
                *ahead = local;
            },
        );
    }

    /// Whether [`store`](Self::store) would write nearly all of it as whole lines of the cache.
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

    /// The memory of lines of `points`, if it is of a shape that can be fetched ahead.
    #[inline]
    pub(super) fn span(&self, points: usize) -> Span {
        let (scalar, last) = (size_of::<T>(), self.offsets[MOST_LANES - 1] as usize);
        match self.point_stride {
            // A line of the cache that a tile shares with the one before has been fetched for that.
            stride if self.are_neighbours => Span::spaced(
                self.first.cast::<u8>().wrapping_add(63),
                stride * scalar as isize,
                points,
            ),
            2 if last < 4 * MOST_LANES * points => {
                Span::dense(self.first.cast(), (last + 2 * points) * scalar)
            }
            _ => Span::default(),
        }
    }
}
