//! The tensor type, and how one is made.

use std::fmt;

use core_types::{Buffer, DType, Device, Error, Layout, Limit, Queue, Result, Scalar};

use crate::Number;
use crate::cpu::detect_vectors;

/// Elements of one dtype, arranged in a buffer by a [`Layout`].
///
/// A tensor is a handle: clones and views share their elements, and a write through one is seen
/// through all. Reads and writes are ordered automatically, across queues and threads too.
#[derive(Clone)]
pub struct Tensor {
    // The buffer is aligned for the dtype, and holds the layout's whole span.
    buffer: Buffer,
    dtype: DType,
    layout: Layout,
}

impl Tensor {
    /// A contiguous tensor of zeros.
    ///
    /// # Errors
    /// If the shape is too large for a layout, or for the device.
    pub fn zeros(shape: &[usize], dtype: DType, queue: &Queue) -> Result<Self> {
        let tensor = Self::empty(shape, dtype, queue)?;
        queue.fill(&tensor.buffer, 0)?;
        Ok(tensor)
    }

    /// A contiguous tensor that is `value` throughout.
    ///
    /// # Errors
    /// If the value does not suit the dtype, or the shape is too large.
    pub fn full(
        shape: &[usize],
        value: impl Into<Number>,
        dtype: DType,
        queue: &Queue,
    ) -> Result<Self> {
        let tensor = Self::empty(shape, dtype, queue)?;
        tensor.fill(value)?;
        Ok(tensor)
    }

    /// A contiguous tensor whose values are unspecified, for use as a destination.
    ///
    /// # Errors
    /// If the shape is too large for a layout, or for the device.
    pub fn empty(shape: &[usize], dtype: DType, queue: &Queue) -> Result<Self> {
        Self::allocate(Layout::contiguous(shape)?, dtype, queue)
    }

    /// A contiguous tensor with a copy of `values`, which are in row-major order.
    ///
    /// # Errors
    /// If `shape` has another number of elements, or the device has no room.
    pub fn from_slice<T: Scalar>(values: &[T], shape: &[usize], queue: &Queue) -> Result<Self> {
        let layout = Layout::contiguous(shape)?;
        if layout.element_count() != values.len() {
            let (needed, given) = (layout.element_count(), values.len());
            let reason = format!("shape {shape:?} needs {needed} values, got {given}");
            return Err(Error::invalid("from_slice", reason));
        }
        let tensor = Self::allocate(layout, T::STORED_DTYPE, queue)?;
        queue.upload(bytemuck::cast_slice(values), &tensor.buffer)?;
        Ok(tensor)
    }

    /// A view of an existing buffer.
    ///
    /// # Errors
    /// If the layout reaches beyond the buffer, or the buffer is not aligned for the dtype.
    pub fn from_buffer(buffer: Buffer, dtype: DType, layout: Layout) -> Result<Self> {
        detect_vectors()?;
        let needed = layout.span().end * dtype.size();
        let reason = if needed > buffer.len() {
            format!("the layout needs {needed} bytes, and the buffer has {}", buffer.len())
        } else if !buffer.address().is_multiple_of(dtype.size() as u64) {
            format!(
                "the buffer does not start at a multiple of {} bytes, as {dtype} needs",
                dtype.size()
            )
        } else {
            return Ok(Self { buffer, dtype, layout });
        };
        Err(Error::invalid("from_buffer", reason))
    }

    /// A tensor on the CPU that takes over a vector's memory.
    #[cfg(any(feature = "image", feature = "ndarray"))]
    pub(crate) fn adopt<T: core_types::Element>(
        mut values: Vec<T>,
        layout: Layout,
    ) -> Result<Self> {
        use std::ptr::NonNull;
        // Rust aligns a complex number only as its parts, but a tensor needs alignment to the whole
        // element.
        let buffer = if values.as_ptr().addr().is_multiple_of(size_of::<T>()) {
            let start = NonNull::new(values.as_mut_ptr().cast()).expect("a vector is not at null");
            let bytes = NonNull::slice_from_raw_parts(start, values.len() * size_of::<T>());
            // SAFETY: the buffer owns the vector, whose elements stay where they are.
            unsafe { Buffer::from_host_memory(bytes, values) }
        } else {
            Self::from_slice(&values, &[values.len()], &Queue::cpu())?.buffer
        };
        Self::from_buffer(buffer, T::DTYPE, layout)
    }

    pub(crate) fn allocate(layout: Layout, dtype: DType, queue: &Queue) -> Result<Self> {
        detect_vectors()?;
        let bytes = layout.span().end * dtype.size();
        Limit::TensorBytes.check(bytes, || {
            format!("a tensor of {dtype} {:?}, with {bytes} bytes,", layout.shape())
        })?;
        Ok(Self { buffer: queue.allocate(bytes)?, dtype, layout })
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The distance between neighbours along each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        self.layout.strides()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the elements lie in the [`buffer`](Self::buffer).
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The memory that holds the elements. For a view it may hold others too.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// The device that holds the elements.
    pub fn device(&self) -> &Device {
        self.buffer.device()
    }

    /// The queue on which operations that write this tensor, or make a new one from it, run.
    pub fn queue(&self) -> &Queue {
        self.buffer.queue()
    }

    /// The same tensor, with its buffer narrowed to the span of its elements, so that commands on
    /// disjoint views do not wait for each other.
    #[doc(hidden)]
    pub fn trimmed(&self) -> Result<Self> {
        let (span, size) = (self.layout.span(), self.dtype.size());
        Ok(Self {
            buffer: self.buffer.slice(span.start * size..span.end * size)?,
            layout: Layout::new(self.shape(), self.strides(), self.layout.offset() - span.start)?,
            dtype: self.dtype,
        })
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Tensor({} {:?} on {})", self.dtype, self.shape(), self.device())
    }
}
