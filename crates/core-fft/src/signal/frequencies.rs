//! The frequency of each point of a spectrum, and moving zero to the middle.

use super::real_table;
use core_types::internal::resolve_axes;

use crate::problem::precision_of;
use crate::{DType, Error, Queue, Result, Tensor};

/// The frequencies of the transform of `length` samples that are `spacing` apart.
///
/// # Errors
/// If `length` is 0, `dtype` is not a float, or memory runs out.
pub fn fftfreq(length: usize, spacing: f64, dtype: DType, queue: &Queue) -> Result<Tensor> {
    let step = step("fftfreq", length, spacing, dtype)?;
    real_table(length, dtype, queue, |k| {
        step * if 2 * k < length { k as f64 } else { -((length - k) as f64) }
    })
}

/// As [`fftfreq`], for the non-negative frequencies that [`rfft`](crate::rfft) gives.
///
/// # Errors
/// Those of [`fftfreq`].
pub fn rfftfreq(length: usize, spacing: f64, dtype: DType, queue: &Queue) -> Result<Tensor> {
    let step = step("rfftfreq", length, spacing, dtype)?;
    real_table(length / 2 + 1, dtype, queue, |k| step * k as f64)
}

fn step(operation: &'static str, length: usize, spacing: f64, dtype: DType) -> Result<f64> {
    precision_of(operation, dtype)?;
    if length == 0 || spacing == 0.0 {
        return Err(Error::invalid(
            operation,
            format!("length {length} times spacing {spacing} is 0"),
        ));
    }
    Ok((length as f64 * spacing).recip())
}

/// A copy with the zero frequency in the middle of each of `axes`. It takes any dtype.
///
/// # Errors
/// If an axis is out of range or repeated, or memory runs out.
pub fn fftshift(input: &Tensor, axes: &[isize]) -> Result<Tensor> {
    roll("fftshift", input, axes, |size| size / 2)
}

/// The reverse of [`fftshift`], from which it differs for an odd size.
///
/// # Errors
/// Those of [`fftshift`].
pub fn ifftshift(input: &Tensor, axes: &[isize]) -> Result<Tensor> {
    roll("ifftshift", input, axes, |size| size.div_ceil(2))
}

fn roll(
    operation: &'static str,
    input: &Tensor,
    axes: &[isize],
    shift: fn(usize) -> usize,
) -> Result<Tensor> {
    fn copy(from: &Tensor, to: &Tensor, axes: &[usize], shift: fn(usize) -> usize) -> Result<()> {
        let Some((&axis, rest)) = axes.split_first().filter(|_| !from.layout().is_empty()) else {
            return from.copy_into(to);
        };
        let (size, axis) = (from.shape()[axis], axis as isize);
        let (moved, kept) = (shift(size), size - shift(size));
        copy(&from.slice(axis, ..kept, 1)?, &to.slice(axis, moved.., 1)?, rest, shift)?;
        copy(&from.slice(axis, kept.., 1)?, &to.slice(axis, ..moved, 1)?, rest, shift)
    }
    let axes = resolve_axes(operation, axes, input.shape().len())?;
    let output = Tensor::empty(input.shape(), input.dtype(), input.queue())?;
    copy(input, &output, &axes, shift).map(|()| output)
}
