//! Tensors that share another's elements.

use std::ops::RangeBounds;

use core_types::{Layout, Result};

use crate::Tensor;

/// Views copy nothing. An axis that is negative counts from the last.
impl Tensor {
    pub(crate) fn view(&self, layout: Layout) -> Result<Self> {
        Self::from_buffer(self.buffer().clone(), self.dtype(), layout)
    }

    /// Axis `i` of the view is axis `axes[i]` of this tensor.
    ///
    /// # Errors
    /// If `axes` is not a permutation of this tensor's axes.
    pub fn permute(&self, axes: &[isize]) -> Result<Self> {
        self.view(self.layout().permute(axes)?)
    }

    /// Swaps two axes.
    ///
    /// # Errors
    /// If either is out of bounds.
    pub fn transpose(&self, first: isize, second: isize) -> Result<Self> {
        let mut axes = Vec::from_iter(0..self.layout().rank() as isize);
        axes.swap(
            self.layout().axis("transpose", first)?,
            self.layout().axis("transpose", second)?,
        );
        self.permute(&axes)
    }

    /// Every `step`th index of `range` along `axis`. A negative step starts at the range's last
    /// index and walks backwards.
    ///
    /// # Errors
    /// If the axis or the range is out of bounds, or the step is zero.
    pub fn slice(&self, axis: isize, range: impl RangeBounds<usize>, step: isize) -> Result<Self> {
        self.view(self.layout().slice(axis, range, step)?)
    }

    /// The elements at `index` of `axis`, without that axis.
    ///
    /// # Errors
    /// If the axis or the index is out of bounds.
    pub fn select(&self, axis: isize, index: usize) -> Result<Self> {
        self.view(self.layout().select(axis, index)?)
    }

    /// Reverses `axis`.
    ///
    /// # Errors
    /// If the axis is out of bounds.
    pub fn flip(&self, axis: isize) -> Result<Self> {
        self.view(self.layout().flip(axis)?)
    }

    /// Inserts an axis of size 1, which becomes `axis` of the view.
    ///
    /// # Errors
    /// If the axis is out of bounds, or the rank is already the highest.
    pub fn unsqueeze(&self, axis: isize) -> Result<Self> {
        self.view(self.layout().unsqueeze(axis)?)
    }

    /// Removes `axis`, whose size must be 1.
    ///
    /// # Errors
    /// If the axis is out of bounds, or has another size.
    pub fn squeeze(&self, axis: isize) -> Result<Self> {
        self.view(self.layout().squeeze(axis)?)
    }

    /// Broadcasts to `shape` by NumPy's rule. A view that repeats elements cannot be a destination.
    ///
    /// # Errors
    /// If this tensor's shape does not broadcast to `shape`.
    pub fn expand(&self, shape: &[usize]) -> Result<Self> {
        self.view(self.layout().expand(shape)?)
    }

    /// The same elements in row-major order under `shape`: a view where the strides allow one, and
    /// a copy otherwise.
    ///
    /// # Errors
    /// If `shape` has another number of elements, or there is no room for a copy.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        match self.layout().reshape(shape)? {
            Some(layout) => self.view(layout),
            None => self.contiguous()?.reshape(shape),
        }
    }
}
