//! A result whose elements several threads write, at positions that may interleave.

use std::marker::PhantomData;
use std::slice;

use bytemuck::Pod;
use core_types::internal::Bytes;

#[derive(Clone, Copy)]
pub(crate) struct Cells<T>(Bytes, PhantomData<fn() -> T>);

impl<T: Pod> Cells<T> {
    pub(crate) fn new(bytes: Bytes) -> Self {
        assert!(bytes.start().cast::<T>().is_aligned());
        Self(bytes, PhantomData)
    }

    /// `len` elements from `first` on. Panics unless they are in bounds.
    ///
    /// # Safety
    /// The memory is leased, and nothing else uses these elements while the result lives.
    #[inline(always)]
    pub(crate) unsafe fn run<'a>(self, first: isize, len: usize) -> &'a mut [T] {
        let (first, count) = (first as usize, self.0.0.len() / size_of::<T>());
        assert!(first < count && len <= count - first);
        // SAFETY: the elements are aligned and in bounds, and the caller vouches for the rest.
        unsafe { slice::from_raw_parts_mut(self.0.start().cast::<T>().add(first), len) }
    }

    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(always)]
    pub(crate) unsafe fn one<'a>(self, at: isize) -> &'a mut T {
        // SAFETY: the caller's promise.
        unsafe { &mut self.run(at, 1)[0] }
    }
}
