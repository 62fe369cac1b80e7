//! The parts of complex tensors.

use core_types::{Error, Layout, Result};

use crate::Tensor;

impl Tensor {
    /// A view of the real parts.
    ///
    /// # Errors
    /// If the tensor is not complex.
    pub fn real(&self) -> Result<Self> {
        self.part("real", 0)
    }

    /// A view of the imaginary parts.
    ///
    /// # Errors
    /// If the tensor is not complex.
    pub fn imag(&self) -> Result<Self> {
        self.part("imag", 1)
    }

    fn part(&self, operation: &'static str, which: usize) -> Result<Self> {
        if !self.dtype().is_complex() {
            return Err(Error::invalid(
                operation,
                format!("dtype {} is not complex", self.dtype()),
            ));
        }
        let strides: Vec<_> = self.strides().iter().map(|stride| 2 * stride).collect();
        let layout = Layout::new(self.shape(), &strides, 2 * self.layout().offset() + which)?;
        Self::from_buffer(self.buffer().clone(), self.dtype().real(), layout)
    }
}
