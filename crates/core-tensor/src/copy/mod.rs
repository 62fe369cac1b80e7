//! Copies between layouts and dtypes on one device.

mod convert;
mod cpu;
pub(crate) mod kernel;
mod plan;

use core_types::{DType, DimOrder, Error, HostExecution, Layout, Result};

use self::plan::CopyPlan;
use crate::Tensor;
use crate::checks::check_destination;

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

    /// A copy with the same shape and values, whose axes lie in memory in `order`.
    ///
    /// # Errors
    /// If `order` has another rank, or memory runs out.
    pub fn to_dim_order(&self, order: &DimOrder) -> Result<Self> {
        self.copy_as("to_dim_order", Layout::with_dim_order(self.shape(), order)?, self.dtype())
    }

    /// A copy in another dtype, in the same dim order.
    ///
    /// The rules are those of Rust's `as`, on every device. Integers wrap. A float becomes an
    /// integer by truncation and saturates, and NaN becomes 0. A result that is a float is the
    /// nearest one; `f16` and `bf16` are reached by way of `f32`. A real becomes a complex number with
    /// no imaginary part; for the reverse, choose [`real`](Self::real) or [`imag`](Self::imag).
    ///
    /// # Errors
    /// If the device cannot compute with `f64` and would have to, the cast is from complex to real,
    /// or memory runs out.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        self.copy_as(
            "cast",
            Layout::with_dim_order(self.shape(), &self.layout().dim_order())?,
            dtype,
        )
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
fn copy(operation: &'static str, source: &Tensor, destination: &Tensor) -> Result<()> {
    if source.dtype().is_complex() && !destination.dtype().is_complex() {
        let (from, to) = (source.dtype(), destination.dtype());
        let reason = format!("{from} to {to} would drop the imaginary parts; take real() first");
        return Err(Error::invalid(operation, reason));
    }
    if destination.layout().is_empty() {
        return Ok(());
    }
    let (source, destination) = (source.trimmed()?, destination.trimmed()?);
    let (from, to) = (source.buffer(), destination.buffer());
    let mut dtypes = [source.dtype(), destination.dtype()];
    let mut plan = CopyPlan::new(source.layout(), destination.layout());
    tracing::trace!(operation, ?plan, ?dtypes);

    if from.overlaps(to) {
        let is_same_view =
            dtypes[0] == dtypes[1] && from.address() == to.address() && plan.moves_nothing();
        return if is_same_view {
            Ok(())
        } else {
            Err(Error::Overlap { operation, with: "the source" })
        };
    }
    if dtypes[0] == dtypes[1] && plan.is_linear() {
        return destination.queue().copy(from, to).map(drop);
    }
    if dtypes[1].is_complex() && !dtypes[0].is_complex() {
        copy(operation, &source, &destination.real()?)?;
        let zero = Tensor::zeros(&[], dtypes[1].real(), destination.queue())?;
        return copy(operation, &zero.expand(source.shape())?, &destination.imag()?);
    }
    // A complex number that fits a word and keeps its dtype is moved as one.
    if dtypes[0].is_complex() && (dtypes[0] != dtypes[1] || dtypes[0].size() > size_of::<u64>()) {
        (plan, dtypes) = (plan.of_parts(), dtypes.map(DType::real));
    }
    if let Some(host) = destination.device().capability::<HostExecution>() {
        host.run(operation, [from], [to], |[from], [to]| cpu::copy(&plan, dtypes, from, to))
    } else {
        kernel::copy(&plan, dtypes, &source, &destination)
    }
}
