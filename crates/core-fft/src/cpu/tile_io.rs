//! Between lines of plain points in memory, and a tile with a line in each lane.

use super::vector::{MOST_LANES, Vector};
use crate::arithmetic::Point;
use crate::butterflies::unroll;

/// The lines of one tile. Strides count in scalars, and a point is two neighbouring ones.
#[derive(Clone, Copy)]
pub(super) struct Lines<T> {
    /// Spare lanes repeat the last line.
    pub(super) starts: [*mut T; MOST_LANES],
    pub(super) count: usize,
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

/// The first point of each square that covers `count` points. The last may overlap the one before.
#[inline(always)]
fn squares<V: Vector>(count: usize) -> impl Iterator<Item = usize> {
    let points = V::LANES / 2;
    (0..count.div_ceil(points)).map(move |square| (square * points).min(count - points))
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
    ) {
        let (any, tile, Self { starts, point_stride, .. }) = (tile[0].re, tile.as_mut_ptr(), *self);
        // SAFETY: the caller's promise. A vector is as large as its lanes, and `any` proves that
        // one may be made.
        any.enable(
            #[inline(always)]
            || unsafe {
                let factors = factors.map(
                    #[inline(always)]
                    |factor| any.splat(factor),
                );
                if self.are_neighbours {
                    for (at, &slot) in slots.iter().enumerate() {
                        let from = starts[0].offset(at as isize * point_stride);
                        let [re, im] = read::<V>(from).deinterleave(read::<V>(from.add(V::LANES)));
                        *tile.add(slot) = Point { re, im }.scaled(factors);
                    }
                } else if point_stride == 2 && slots.len() >= V::LANES / 2 {
                    for first in squares::<V>(slots.len()) {
                        let mut rows = [any; MOST_LANES];
                        unroll::<MOST_LANES>(
                            #[inline(always)]
                            |lane| {
                                if lane < V::LANES {
                                    rows[lane] = read::<V>(starts[lane].add(2 * first));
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
                                    *tile.add(*slots.get_unchecked(first + at)) =
                                        point.scaled(factors);
                                }
                            },
                        );
                    }
                } else {
                    for (at, &slot) in slots.iter().enumerate() {
                        let mut points = [starts[0].cast::<[T; 2]>().read(); MOST_LANES];
                        unroll::<MOST_LANES>(
                            #[inline(always)]
                            |lane| {
                                if lane < V::LANES {
                                    points[lane] = starts[lane]
                                        .offset(at as isize * point_stride)
                                        .cast::<[T; 2]>()
                                        .read();
                                }
                            },
                        );
                        let from = points.as_mut_ptr().cast::<T>();
                        let [re, im] = read::<V>(from).deinterleave(read::<V>(from.add(V::LANES)));
                        *tile.add(slot) = Point { re, im }.scaled(factors);
                    }
                }
            },
        );
    }

    /// The reverse. If `streams`, whole and aligned vectors go past the cache.
    ///
    /// # Safety
    /// As for [`load`](Self::load), nothing else is using the lines, and after streaming the caller
    /// fences.
    pub(super) unsafe fn store<V: Vector<Scalar = T>>(
        &self,
        tile: &[Point<V>],
        slots: &[usize],
        factors: [T; 2],
        streams: bool,
    ) {
        let (any, tile, Self { starts, count, point_stride, .. }) =
            (tile[0].re, tile.as_ptr(), *self);
        // SAFETY: the caller's promise. A vector is as large as its lanes.
        any.enable(
            #[inline(always)]
            || unsafe {
                let factors = factors.map(
                    #[inline(always)]
                    |factor| any.splat(factor),
                );
                if self.are_neighbours {
                    for (at, &slot) in slots.iter().enumerate() {
                        let (to, Point { re, im }) = (
                            starts[0].offset(at as isize * point_stride),
                            (*tile.add(slot)).scaled(factors),
                        );
                        let [low, high] = re.interleave(im);
                        write(streams, to, low);
                        write(streams, to.add(V::LANES), high);
                    }
                } else if point_stride == 2 && slots.len() >= V::LANES / 2 {
                    for first in squares::<V>(slots.len()) {
                        let mut columns = [any; MOST_LANES];
                        unroll::<8>(
                            #[inline(always)]
                            |at| {
                                if at < V::LANES / 2 {
                                    let point = (*tile.add(*slots.get_unchecked(first + at)))
                                        .scaled(factors);
                                    (columns[2 * at], columns[2 * at + 1]) = (point.re, point.im);
                                }
                            },
                        );
                        let rows = transpose(columns);
                        unroll::<MOST_LANES>(
                            #[inline(always)]
                            |lane| {
                                // A spare lane holds what the last line does.
                                if lane < V::LANES {
                                    write(streams, starts[lane].add(2 * first), rows[lane]);
                                }
                            },
                        );
                    }
                } else {
                    for (at, &slot) in slots.iter().enumerate() {
                        let Point { re, im } = (*tile.add(slot)).scaled(factors);
                        let points = re.interleave(im);
                        for (lane, start) in starts[..count].iter().enumerate() {
                            let point = points.as_ptr().cast::<[T; 2]>().add(lane).read();
                            start.offset(at as isize * point_stride).cast::<[T; 2]>().write(point);
                        }
                    }
                }
            },
        );
    }

    /// Whether [`store`](Self::store) would write only whole and aligned lines of the cache.
    pub(super) fn can_stream(&self, points: usize, lanes: usize) -> bool {
        let is_whole = |scalars: usize| scalars.wrapping_mul(size_of::<T>()).is_multiple_of(64);
        let is_aligned = |start: &*mut T| start.addr().is_multiple_of(64);
        match self.are_neighbours {
            true => is_aligned(&self.starts[0]) && is_whole(self.point_stride as usize),
            false => {
                is_whole(lanes)
                    && self.point_stride == 2
                    && is_whole(2 * points)
                    && self.starts.iter().all(is_aligned)
            }
        }
    }
}
