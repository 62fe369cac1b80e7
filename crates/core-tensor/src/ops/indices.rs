//! Tensors of indices along an axis, and the check that they are in bounds.

use core_graph::DTypeSet;
use core_types::{DType, Error, Layout, Result};

use crate::Tensor;
use crate::graph::requirements::require;

/// The axis that indices count along.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub(super) operation: &'static str,
    pub(super) axis: usize,
    pub(super) size: usize,
}

impl Bounds {
    /// The position that `index` names.
    #[inline(always)]
    pub(super) fn resolve(self, index: impl Into<i64>) -> Result<isize> {
        let index = index.into();
        let position = if index < 0 { index + self.size as i64 } else { index };
        if (position as u64) < self.size as u64 {
            Ok(position as isize)
        } else {
            Err(self.refuse(index))
        }
    }

    #[cold]
    fn refuse(self, index: i64) -> Error {
        Error::invalid(self.operation, self.reason(&format!("index {index}")))
    }

    fn reason(self, subject: &str) -> String {
        format!("{subject} is out of bounds for axis {} of size {}", self.axis, self.size)
    }

    /// Reports an index that is out of bounds. The CPU's routines do that themselves, but a GPU's
    /// kernels can only pass over it.
    pub(super) fn require_on_gpu(self, indices: &Tensor) -> Result<()> {
        if indices.device().is_cpu() { Ok(()) } else { self.require(indices) }
    }

    fn require(self, indices: &Tensor) -> Result<()> {
        let indices = without_repeats(indices, None)?;
        let limit = if indices.dtype() == DType::I32 { i32::MAX.into() } else { i64::MAX };
        let last = limit.min(self.size as i64 - 1);
        let is_within = indices.ge(-1 - last)?.and(indices.le(last)?)?;
        require(self.operation, &is_within, self.reason("an index"))
    }

    /// The indices as `i64` that count from the start. One that is out of bounds stays so.
    pub(super) fn count_from_start(self, indices: &Tensor) -> Result<Tensor> {
        let indices = widen(indices)?;
        indices.lt(0)?.where_cond(indices.add(self.size as i64)?, &indices)
    }
}

fn widen(indices: &Tensor) -> Result<Tensor> {
    if indices.dtype() == DType::I64 { Ok(indices.clone()) } else { indices.cast(DType::I64) }
}

/// A view that has size 1 along each broadcast axis, other than `except`.
pub(super) fn without_repeats(indices: &Tensor, except: Option<usize>) -> Result<Tensor> {
    let axes = indices.shape().iter().zip(indices.strides()).enumerate();
    let size = |(axis, (&size, &stride)): (usize, (&usize, &isize))| {
        if stride == 0 && Some(axis) != except { size.min(1) } else { size }
    };
    corner(indices, &Vec::from_iter(axes.map(size)))
}

/// A view of the first elements along each axis, as many as `shape` says.
pub(super) fn corner(tensor: &Tensor, shape: &[usize]) -> Result<Tensor> {
    tensor.view(Layout::new(shape, tensor.strides(), tensor.layout().offset())?)
}

/// Indices along `axis`, which has `size`, as `i64` that count from the start.
///
/// # Errors
/// If they are not integers, or one is out of bounds. During a recording each run reports the
/// latter, and the nearest position stands in for that index.
pub fn resolve_indices(
    operation: &'static str,
    indices: &Tensor,
    axis: usize,
    size: usize,
) -> Result<Tensor> {
    DTypeSet::Integer.check(operation, indices.dtype())?;
    let (bounds, indices) = (Bounds { operation, axis, size }, widen(indices)?);
    bounds.require(&indices)?;
    bounds.count_from_start(&indices)?.clamp(0, size as i64 - 1)
}
