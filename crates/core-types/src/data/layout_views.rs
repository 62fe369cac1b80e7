//! Views: layouts that select or rearrange the elements of another without copying them.

use std::ops::{Range, RangeBounds};

use smallvec::smallvec;

use crate::data::axis::{no_such_axis, resolve_axis_of, resolve_index};
use crate::data::layout::Dims;
use crate::data::range::resolve_range;
use crate::{DimOrder, Error, Layout, Result};

impl Layout {
    /// Resolves an axis that counts from the end if it is negative.
    #[doc(hidden)]
    pub fn axis(&self, operation: &'static str, axis: isize) -> Result<usize> {
        resolve_axis_of(operation, axis, self.shape())
    }

    /// Axis `i` of the result is axis `axes[i]` of `self`.
    ///
    /// # Errors
    /// If `axes` is not a permutation of this layout's axes.
    pub fn permute(&self, axes: &[isize]) -> Result<Self> {
        let axes = axes.iter().map(|&axis| self.axis("permute", axis));
        let axes = axes.collect::<Result<Dims<usize>>>()?;
        DimOrder::new(&axes)?.check_fits("permute", self.shape())?;
        Ok(Self {
            shape: axes.iter().map(|&axis| self.shape[axis]).collect(),
            strides: axes.iter().map(|&axis| self.strides[axis]).collect(),
            offset: self.offset,
        })
    }

    /// Every `step`th index of `range` along `axis`. A negative step starts at the range's last
    /// index and walks backwards.
    ///
    /// # Errors
    /// If the axis or the range is out of bounds, or the step is zero.
    pub fn slice(&self, axis: isize, range: impl RangeBounds<usize>, step: isize) -> Result<Self> {
        let axis = self.axis("slice", axis)?;
        let range = resolve_range("slice", range, self.shape[axis])?;
        if step == 0 {
            return Err(Error::invalid("slice", "the step is 0"));
        }
        self.step_through(axis, range, step)
    }

    fn step_through(&self, axis: usize, range: Range<usize>, step: isize) -> Result<Self> {
        let (mut shape, mut strides) = (self.shape.clone(), self.strides.clone());
        shape[axis] = range.len().div_ceil(step.unsigned_abs());
        if shape.contains(&0) {
            return Self::new(&shape, &strides, 0);
        }
        let first = if step > 0 { range.start } else { range.end - 1 };
        let offset = self.offset.wrapping_add_signed(first as isize * strides[axis]);
        if shape[axis] > 1 {
            strides[axis] *= step;
        }
        Self::new(&shape, &strides, offset)
    }

    /// The elements at `index` of `axis`, without that axis.
    ///
    /// # Errors
    /// If the axis or the index is out of bounds.
    pub fn select(&self, axis: isize, index: usize) -> Result<Self> {
        let axis = self.axis("select", axis)?;
        if index >= self.shape[axis] {
            let shape = self.shape();
            let reason = format!("index {index} is out of range for axis {axis} of {shape:?}");
            return Err(Error::invalid("select", reason));
        }
        let mut layout = self.step_through(axis, index..index + 1, 1)?;
        layout.shape.remove(axis);
        layout.strides.remove(axis);
        Ok(layout)
    }

    /// Reverses `axis`.
    ///
    /// # Errors
    /// If the axis is out of bounds.
    pub fn flip(&self, axis: isize) -> Result<Self> {
        let axis = self.axis("flip", axis)?;
        self.step_through(axis, 0..self.shape[axis], -1)
    }

    /// Inserts an axis of size 1, which becomes `axis` of the result.
    ///
    /// # Errors
    /// If the axis is out of bounds, or the rank is already [`MAX_RANK`](crate::MAX_RANK).
    pub fn unsqueeze(&self, axis: isize) -> Result<Self> {
        let at = resolve_index(axis, self.rank() + 1)
            .ok_or_else(|| no_such_axis("unsqueeze", axis, self.shape()))?;
        let (mut shape, mut strides) = (self.shape.clone(), self.strides.clone());
        // This stride places the new axis at `at` in the dim order of a contiguous layout.
        let stride = if at == 0 { self.span().len() as isize } else { strides[at - 1] };
        shape.insert(at, 1);
        strides.insert(at, stride);
        Self::new(&shape, &strides, self.offset)
    }

    /// Removes `axis`, whose size must be 1.
    ///
    /// # Errors
    /// If the axis is out of bounds, or has another size.
    pub fn squeeze(&self, axis: isize) -> Result<Self> {
        if self.shape[self.axis("squeeze", axis)?] != 1 {
            let reason = format!("axis {axis} of shape {:?} does not have size 1", self.shape());
            return Err(Error::invalid("squeeze", reason));
        }
        self.select(axis, 0)
    }

    /// Broadcasts to `shape` by NumPy's rule: new leading axes, and axes of size 1 that are
    /// expanded, get stride 0.
    ///
    /// # Errors
    /// If this layout's shape does not broadcast to `shape`.
    pub fn expand(&self, shape: &[usize]) -> Result<Self> {
        let refuse = || {
            let reason = format!("shape {:?} does not broadcast to {shape:?}", self.shape());
            Error::invalid("expand", reason)
        };
        let added = shape.len().checked_sub(self.rank()).ok_or_else(refuse)?;
        let mut strides: Dims<isize> = smallvec![0; shape.len()];
        for (axis, &size) in self.shape.iter().enumerate() {
            if size == shape[added + axis] {
                strides[added + axis] = self.strides[axis];
            } else if size != 1 {
                return Err(refuse());
            }
        }
        Self::new(shape, &strides, self.offset)
    }

    /// The same elements in row-major order under `shape`, or `None` if no strides express that.
    ///
    /// # Errors
    /// If `shape` has another number of elements.
    pub fn reshape(&self, shape: &[usize]) -> Result<Option<Self>> {
        let mut layout = Self::contiguous(shape)?;
        if layout.element_count() != self.element_count() {
            let reason = format!("shapes {:?} and {shape:?} differ in size", self.shape());
            return Err(Error::invalid("reshape", reason));
        }
        if self.is_empty() {
            return Ok(Some(layout));
        }
        let mut old_axes = (self.shape.iter().zip(&self.strides).rev()).filter(|(s, _)| **s > 1);
        // Old axes are merged, from the innermost, into a run of evenly spaced elements. Each new
        // axis is split off that run.
        let (mut run_size, mut run_stride) = (1_usize, 1_isize);
        for (&size, stride) in shape.iter().zip(&mut layout.strides).rev() {
            while !run_size.is_multiple_of(size) {
                match old_axes.next() {
                    Some((&size, &stride)) if run_size == 1 => {
                        (run_size, run_stride) = (size, stride)
                    }
                    Some((&size, &stride)) if stride == run_stride * run_size as isize => {
                        run_size *= size;
                    }
                    _ => return Ok(None),
                }
            }
            *stride = run_stride;
            run_size /= size;
            run_stride *= size as isize;
        }
        Self::new(shape, &layout.strides, self.offset).map(Some)
    }
}
