//! Copies between layouts and dtypes on one device.

mod cpu;
pub(crate) mod gpu;
mod plan;

use core_graph::{Expr, Map, Op};
use core_types::{DType, DimOrder, Error, Layout, Result};

use self::plan::Strategy;
use crate::checks::{check_apart, check_destination};
use crate::destination::layout_like;
use crate::walk::Walk;
use crate::{Tensor, ops};

impl Tensor {
    /// A contiguous tensor with these values: this one if it is contiguous, else a copy.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn contiguous(&self) -> Result<Self> {
        if self.layout().is_contiguous() {
            return Ok(self.clone());
        }
        self.copy_as("contiguous", Layout::contiguous(self.shape())?, self.dtype())
    }

    /// A copy with the same shape and values, whose axes lie in memory in `order`. It converts to
    /// `dtype` on the way, as [`cast`](Self::cast) does. `None` keeps this tensor's order, or its dtype.
    ///
    /// # Errors
    /// If `order` has another rank; and those of `cast`.
    pub fn to_dim_order<'a>(
        &self,
        order: impl Into<Option<&'a DimOrder>>,
        dtype: impl Into<Option<DType>>,
    ) -> Result<Self> {
        self.copy_as(
            "to_dim_order",
            self.layout_in(order.into())?,
            dtype.into().unwrap_or(self.dtype()),
        )
    }

    /// As [`to_dim_order`](Self::to_dim_order), into `destination`.
    ///
    /// # Errors
    /// Also those of [`copy_into`](Self::copy_into), and if the destination's strides are not the order's.
    pub fn to_dim_order_into<'a>(
        &self,
        order: impl Into<Option<&'a DimOrder>>,
        dtype: impl Into<Option<DType>>,
        destination: &Self,
    ) -> Result<()> {
        let (layout, dtype) = (self.layout_in(order.into())?, dtype.into().unwrap_or(self.dtype()));
        check_destination("to_dim_order", destination, self.shape(), dtype, self.device())?;
        if !destination.layout().has_dim_order(&layout.dim_order()) {
            let (expected, actual) = (layout.strides(), destination.strides());
            let reason = format!(
                "the dim order needs strides {expected:?}, and the destination has {actual:?}"
            );
            return Err(Error::invalid("to_dim_order", reason));
        }
        copy("to_dim_order", self, destination)
    }

    fn layout_in(&self, order: Option<&DimOrder>) -> Result<Layout> {
        match order {
            Some(order) => Layout::with_dim_order(self.shape(), order),
            None => layout_like(self.shape(), self.layout()),
        }
    }

    /// A copy in another dtype, in the same dim order.
    ///
    /// The rules are those of Rust's `as`, on every device. Integers wrap. A float becomes an
    /// integer by truncation and saturates, and NaN becomes 0. Anything but zero is `true`. A result that is a float is the
    /// nearest one; `f16` and `bf16` are reached by way of `f32`. A real becomes a complex number with
    /// no imaginary part; for the reverse, choose [`real`](Self::real) or [`imag`](Self::imag).
    ///
    /// # Errors
    /// If the device cannot compute with `f64` and would have to, the cast is from complex to real,
    /// or memory runs out.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        self.copy_as("cast", self.layout_in(None)?, dtype)
    }

    /// Copies the values to `destination`, which may have any strides.
    ///
    /// # Errors
    /// If the destination has another shape, dtype or device, or overlaps itself, or the memory
    /// between its first and last elements overlaps this tensor's. Nothing is written then.
    pub fn copy_into(&self, destination: &Self) -> Result<()> {
        check_destination("copy", destination, self.shape(), self.dtype(), self.device())?;
        copy("copy", self, destination)
    }

    /// As [`copy_into`](Self::copy_into), but converts to the destination's dtype as
    /// [`cast`](Self::cast) does.
    ///
    /// # Errors
    /// Those of both, except that the dtypes may differ.
    pub fn cast_into(&self, destination: &Self) -> Result<()> {
        check_destination("cast", destination, self.shape(), destination.dtype(), self.device())?;
        copy("cast", self, destination)
    }

    fn copy_as(&self, operation: &'static str, layout: Layout, dtype: DType) -> Result<Self> {
        let result = Self::allocate(layout, dtype, self.queue())?;
        copy(operation, self, &result)?;
        Ok(result)
    }
}

/// The operands have one shape and device, and the destination does not overlap itself.
pub(crate) fn copy(operation: &'static str, source: &Tensor, destination: &Tensor) -> Result<()> {
    let (from, to) = (source.dtype(), destination.dtype());
    if from.is_complex() && !to.is_complex() {
        let reason = format!("{from} to {to} would drop the imaginary parts; take real() first");
        return Err(Error::invalid(operation, reason));
    }
    if destination.layout().is_empty() || from == to && source.is_same_view(destination) {
        return Ok(());
    }
    check_apart(operation, destination, source)?;
    if to.is_complex() && !from.is_complex() {
        copy(operation, source, &destination.real()?)?;
        return destination.imag()?.fill(0);
    }
    let map = Map::of_tensors(operation, Expr::cast(from, to));
    ops::run(&Op::Map(map), &[source], destination)
}

/// Runs a map that only copies. The tensors are trimmed and not empty, both are complex or neither
/// is, and the source broadcasts to the destination.
///
/// # Safety
/// They share no element, though the elements of one may lie between those of the other.
pub(super) unsafe fn copy_elements(
    operation: &'static str,
    source: &Tensor,
    destination: &Tensor,
) -> Result<()> {
    let (from, to) = (source.dtype(), destination.dtype());
    let walk = Walk::over([Some(destination.layout()), Some(source.layout())]);
    let (queue, strategy) = (destination.queue(), plan::choose(&walk));
    tracing::trace!(operation, ?walk, ?strategy, %from, %to);
    if from == to && strategy == Strategy::Plain {
        queue.copy(source.buffer(), destination.buffer()).map(drop)
    } else if queue.device().is_cpu() {
        // SAFETY: the caller's promise.
        unsafe { cpu::copy(operation, walk, strategy, source, destination) }
    } else {
        gpu::copy(operation, walk, source, destination)
    }
}
