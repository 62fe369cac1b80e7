//! Copies between a tile and reals in memory, one real of each line at a time.

use std::ptr;

use super::prefetch::Prefetcher;
use super::tile_io::Lines;
use super::vector::{MAX_LANES, Vector};
use crate::arithmetic::{Point, Real};

impl<T: Real> Lines<T> {
    fn has_adjacent_reals(&self) -> bool {
        self.are_neighbours && self.part_stride != 1
    }

    /// The real that is `offset` scalars into each line.
    #[inline(always)]
    unsafe fn read_reals<V: Vector<Scalar = T>>(&self, any: V, offset: isize) -> V {
        // SAFETY: the caller guarantees the reals, and the array is as large as any vector.
        unsafe {
            let first = self.first.offset(offset);
            if self.has_adjacent_reals() {
                return any.read(first).in_line_order();
            }
            let mut reals = [T::default(); MAX_LANES];
            for (lane, real) in reals[..V::LANES].iter_mut().enumerate() {
                *real = *first.offset(self.offsets[V::line_of(lane)]);
            }
            any.read(reals.as_ptr())
        }
    }

    #[inline(always)]
    unsafe fn write_reals<V: Vector<Scalar = T>>(&self, reals: V, offset: isize) {
        // SAFETY: the caller guarantees the reals, and a vector is its lanes.
        unsafe {
            let first = self.first.offset(offset);
            if self.has_adjacent_reals() {
                return reals.in_line_order().write(first, false);
            }
            for lane in 0..V::LANES {
                *first.offset(self.offsets[V::line_of(lane)]) =
                    *ptr::from_ref(&reals).cast::<T>().add(lane);
            }
        }
    }

    /// [`load`](Self::load) for strided reals, which an input never has factors for.
    pub(super) unsafe fn load_reals<V: Vector<Scalar = T>>(
        &self,
        tile: &mut [Point<V>],
        slots: &[usize],
        prefetcher: &mut Prefetcher,
    ) {
        let any = tile[0].re;
        // SAFETY: the promise of the caller of `load`.
        any.enable(
            #[inline(always)]
            move || unsafe {
                for (at, &slot) in slots.iter().enumerate() {
                    let offset = at as isize * self.point_stride;
                    tile[slot].re = self.read_reals(any, offset);
                    tile[slot].im = self.read_reals(any, offset + self.part_stride);
                    prefetcher.step(1);
                }
            },
        );
    }

    /// [`store`](Self::store) for strided reals.
    pub(super) unsafe fn store_reals<V: Vector<Scalar = T>>(
        &self,
        tile: &[Point<V>],
        slots: &[usize],
        factor: T,
        prefetcher: &mut Prefetcher,
    ) {
        let any = tile[0].re;
        // SAFETY: the promise of the caller of `store`.
        any.enable(
            #[inline(always)]
            move || unsafe {
                for (at, &slot) in slots.iter().enumerate() {
                    let Point { re, im } = tile[slot].scaled([any.splat(factor); 2]);
                    let offset = at as isize * self.point_stride;
                    self.write_reals(re, offset);
                    self.write_reals(im, offset + self.part_stride);
                    prefetcher.step(1);
                }
            },
        );
    }

    /// Loads real `at` of each line.
    ///
    /// # Safety
    /// Each line has that real.
    pub(super) unsafe fn load_real<V: Vector<Scalar = T>>(&self, any: V, at: usize, to: &mut V) {
        // SAFETY: the caller's promise.
        any.enable(
            #[inline(always)]
            move || unsafe { *to = self.read_reals(any, at as isize * self.part_stride) },
        );
    }

    /// The reverse of [`load_real`](Self::load_real), times `factor`.
    ///
    /// # Safety
    /// Each line has that real, and nothing else is using it.
    pub(super) unsafe fn store_real<V: Vector<Scalar = T>>(&self, reals: V, at: usize, factor: T) {
        // SAFETY: the caller's promise.
        reals.enable(
            #[inline(always)]
            move || unsafe {
                self.write_reals(reals * reals.splat(factor), at as isize * self.part_stride);
            },
        );
    }
}
