//! Lines that lie side by side in memory, so that a vector holds the same point of each with no
//! transposition.

use super::prefetch::Prefetcher;
use super::vector::Vector;
use crate::arithmetic::Point;

/// One line for each lane. Each starts one point after the one before.
#[derive(Clone, Copy)]
pub(super) struct Columns<T> {
    pub(super) first: *mut T,
    /// The distance in scalars between the points of a line.
    pub(super) stride: isize,
    /// The factors of the real and the imaginary part, which apply at each read and each write. An
    /// input is never scaled, so a read applies only the second.
    pub(super) factors: [T; 2],
    /// Whether writes are non-temporal. Then the lines are aligned, and a fence must follow.
    pub(super) streams: bool,
}

impl<T: Copy> Columns<T> {
    /// # Safety
    /// Each line has a point `at`.
    #[inline(always)]
    pub(super) unsafe fn read<V: Vector<Scalar = T>>(&self, any: V, at: usize) -> Point<V> {
        // SAFETY: the caller's promise.
        let point = unsafe { any.read_points(self.first.offset(at as isize * self.stride)) };
        Point { re: point.re, im: point.im * any.splat(self.factors[1]) }
    }

    /// # Safety
    /// Each line has a point `at`, which nothing else is using.
    #[inline(always)]
    pub(super) unsafe fn write<V: Vector<Scalar = T>>(&self, at: usize, point: Point<V>) {
        let any = point.re;
        let point = point.scaled([any.splat(self.factors[0]), any.splat(self.factors[1])]);
        // SAFETY: the caller's promise.
        unsafe {
            V::write_points(point, self.first.offset(at as isize * self.stride), self.streams)
        }
    }

    /// Puts point `e` of each line at `slots[e]` of the tile.
    ///
    /// # Safety
    /// Each line has a point for each slot, and each slot is in the tile.
    pub(super) unsafe fn load<V: Vector<Scalar = T>>(
        self,
        tile: &mut [Point<V>],
        slots: &[usize],
        prefetcher: &mut Prefetcher,
    ) {
        let (any, tile) = (tile[0].re, tile.as_mut_ptr());
        any.enable(
            #[inline(always)]
            move || {
                let columns = self;
                for (at, &slot) in slots.iter().enumerate() {
                    // SAFETY: the caller's promise.
                    unsafe { *tile.add(slot) = columns.read(any, at) };
                    prefetcher.step(1);
                }
            },
        );
    }

    /// The reverse of [`load`](Self::load).
    ///
    /// # Safety
    /// As for [`load`](Self::load), and nothing else is using the lines.
    pub(super) unsafe fn store<V: Vector<Scalar = T>>(
        self,
        tile: &[Point<V>],
        slots: &[usize],
        prefetcher: &mut Prefetcher,
    ) {
        let (any, tile) = (tile[0].re, tile.as_ptr());
        any.enable(
            #[inline(always)]
            move || {
                let columns = self;
                for (at, &slot) in slots.iter().enumerate() {
                    // SAFETY: the caller's promise.
                    unsafe { columns.write(at, *tile.add(slot)) };
                    prefetcher.step(1);
                }
            },
        );
    }
}
