//! One output that several threads fill.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::slice;

/// A slice whose parts go to several threads in a pattern that `split_at_mut` cannot express, such
/// as the tiles of a strided tensor. Bounds are checked, but the caller must keep the threads'
/// parts disjoint.
#[derive(Debug)]
pub struct SharedSlice<'a, T> {
    elements: NonNull<[T]>,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: threads reach only disjoint parts, as `part` and `scatter` require.
unsafe impl<T: Send> Sync for SharedSlice<'_, T> {}
// SAFETY: it behaves as a `&mut [T]`.
unsafe impl<T: Send> Send for SharedSlice<'_, T> {}

impl<'a, T: bytemuck::Pod> SharedSlice<'a, T> {
    /// Shares `elements`.
    pub fn new(elements: &'a mut [T]) -> Self {
        Self { elements: elements.into(), borrow: PhantomData }
    }

    /// The same memory as elements of another type, for which it must be aligned.
    pub fn cast<U: bytemuck::Pod>(&self) -> SharedSlice<'_, U> {
        let start = self.elements.cast::<U>();
        assert!(start.is_aligned());
        let len = self.elements.len() * size_of::<T>() / size_of::<U>();
        SharedSlice { elements: NonNull::slice_from_raw_parts(start, len), borrow: PhantomData }
    }

    /// The `len` elements from `start`.
    ///
    /// # Safety
    /// Nothing else uses those elements while the result lives.
    #[expect(clippy::mut_from_ref, reason = "sharing the output is the purpose")]
    #[inline]
    pub unsafe fn part(&self, start: usize, len: usize) -> &mut [T] {
        assert!(start <= self.elements.len() && len <= self.elements.len() - start);
        // SAFETY: the range is in bounds, and the caller has exclusive access to it.
        unsafe { slice::from_raw_parts_mut(self.elements.cast::<T>().as_ptr().add(start), len) }
    }

    /// Writes `values` from `start`, `stride` apart.
    ///
    /// # Safety
    /// Nothing else uses those elements during the call.
    #[inline]
    pub unsafe fn scatter(&self, start: usize, stride: isize, values: &[T]) {
        let last = start as i128 + stride as i128 * (values.len() as i128 - 1);
        let bounds = 0..self.elements.len() as i128;
        assert!(values.is_empty() || bounds.contains(&(start as i128)) && bounds.contains(&last));
        for (step, &value) in values.iter().enumerate() {
            // SAFETY: the position lies between the first and the last, and the caller has
            // exclusive access to it.
            unsafe {
                self.elements.cast::<T>().add(start).offset(step as isize * stride).write(value)
            }
        }
    }
}
