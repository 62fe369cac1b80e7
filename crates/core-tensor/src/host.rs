//! Reading a tensor's values on the host.

use std::marker::PhantomData;
use std::ops::Deref;

use core_graph::check_dtype;
use core_types::{Element, Error, ReadGuard, Result, Scalar};

use crate::Tensor;

/// A tensor's elements, borrowed in place. Nothing can write to them while this lives.
#[derive(Debug)]
pub struct Elements<T> {
    bytes: ReadGuard,
    element: PhantomData<T>,
}

impl<T: Element> Deref for Elements<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes)
    }
}

impl Tensor {
    /// The values in row-major order, from any device and any layout.
    ///
    /// # Errors
    /// If `T` is not the tensor's dtype, or memory runs out.
    pub fn to_vec<T: Scalar>(&self) -> Result<Vec<T>> {
        check_dtype("to_vec", T::STORED_DTYPE, self.dtype())?;
        let dense = self.contiguous()?.trimmed()?;
        let bytes = dense.buffer().len();
        let mut values = bytemuck::try_zeroed_vec(self.layout().element_count())
            .map_err(|()| Error::OutOfMemory { device: "cpu".into(), bytes })?;
        self.queue().download(dense.buffer(), bytemuck::cast_slice_mut(&mut values))?;
        Ok(T::from_stored(values))
    }

    /// The values of a contiguous tensor that the host can see, without a copy.
    ///
    /// # Errors
    /// If `T` is not the tensor's dtype, or the tensor is not contiguous or is in a GPU's memory.
    pub fn elements<T: Element>(&self) -> Result<Elements<T>> {
        check_dtype("elements", T::DTYPE, self.dtype())?;
        if !self.layout().is_contiguous() {
            let (shape, strides) = (self.shape(), self.strides());
            let reason = format!("shape {shape:?} with strides {strides:?} is not contiguous");
            return Err(Error::invalid("elements", reason));
        }
        Ok(Elements { bytes: self.trimmed()?.buffer().read()?, element: PhantomData })
    }
}
