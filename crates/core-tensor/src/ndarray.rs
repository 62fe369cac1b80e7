//! Sharing memory with `ndarray`.

use std::marker::PhantomData;

use ::ndarray::{Array, ArrayViewD, ArrayViewMutD, Dimension, IxDyn, ShapeBuilder, StrideShape};
use core_graph::check_dtype;
use core_types::{Element, Error, Layout, ReadGuard, Result, WriteGuard};

use crate::Tensor;
use crate::checks::check_destination;

/// A tensor's elements, borrowed for `ndarray`. Nothing can write to them while this lives.
#[derive(Debug)]
pub struct ArrayGuard<T> {
    bytes: ReadGuard,
    layout: Layout,
    element: PhantomData<T>,
}

/// A tensor's elements, borrowed for `ndarray` to change. Nothing else can use them while this lives.
#[derive(Debug)]
pub struct ArrayGuardMut<T> {
    bytes: WriteGuard,
    layout: Layout,
    element: PhantomData<T>,
}

impl<T: Element> ArrayGuard<T> {
    /// The elements, with the tensor's shape and strides.
    pub fn view(&self) -> ArrayViewD<'_, T> {
        ArrayViewD::from_shape(shape_of(&self.layout), elements(&self.bytes))
            .expect("the bytes are the layout's span")
    }
}

impl<T: Element> ArrayGuardMut<T> {
    /// The elements, with the tensor's shape and strides.
    pub fn view_mut(&mut self) -> ArrayViewMutD<'_, T> {
        let elements = bytemuck::try_cast_slice_mut(&mut self.bytes).unwrap_or_default();
        ArrayViewMutD::from_shape(shape_of(&self.layout), elements)
            .expect("the bytes are the span of a layout that does not overlap itself")
    }
}

/// The cast can fail only for an empty slice, whose pointer may be misaligned.
fn elements<T: Element>(bytes: &[u8]) -> &[T] {
    bytemuck::try_cast_slice(bytes).unwrap_or_default()
}

/// `ndarray` takes a negative stride as its two's complement, and the lowest element as the start.
fn shape_of(layout: &Layout) -> StrideShape<IxDyn> {
    if layout.is_empty() {
        return IxDyn(layout.shape()).into();
    }
    IxDyn(layout.shape()).strides(IxDyn(bytemuck::cast_slice(layout.strides())))
}

impl Tensor {
    /// A tensor of the CPU that takes over an array's memory, with its strides.
    ///
    /// # Errors
    /// If the rank is above 16.
    pub fn from_ndarray<T: Element, D: Dimension>(array: Array<T, D>) -> Result<Self> {
        let (shape, strides) = (array.shape().to_vec(), array.strides().to_vec());
        let (values, first) = array.into_raw_vec_and_offset();
        Self::adopt(values, Layout::new(&shape, &strides, first.unwrap_or(0))?)
    }

    /// Borrows the elements for `ndarray`, without a copy: `tensor.as_ndarray::<f32>()?.view()`.
    ///
    /// # Errors
    /// If `T` is not the tensor's dtype, or the tensor is in a GPU's memory.
    pub fn as_ndarray<T: Element>(&self) -> Result<ArrayGuard<T>> {
        check_dtype("as_ndarray", T::DTYPE, self.dtype())?;
        let part = self.trimmed()?;
        let (bytes, layout) = (part.buffer().read()?, part.layout().clone());
        Ok(ArrayGuard { bytes, layout, element: PhantomData })
    }

    /// As [`as_ndarray`](Self::as_ndarray), to change them.
    ///
    /// # Errors
    /// Also if the tensor is read-only, or overlaps itself.
    pub fn as_ndarray_mut<T: Element>(&self) -> Result<ArrayGuardMut<T>> {
        check_destination("as_ndarray_mut", self, self.shape(), T::DTYPE, self.device())?;
        let part = self.trimmed()?;
        let (mut bytes, layout) = (part.buffer().write()?, part.layout().clone());
        let elements: &mut [T] = bytemuck::try_cast_slice_mut(&mut bytes).unwrap_or_default();
        ArrayViewMutD::from_shape(shape_of(&layout), elements)
            .map_err(|refusal| Error::invalid("as_ndarray_mut", refusal.to_string()))?;
        Ok(ArrayGuardMut { bytes, layout, element: PhantomData })
    }
}
