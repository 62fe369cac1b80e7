//! NumPy's functions, with its defaults. A [`Transform`] has the options.

#![allow(clippy::missing_errors_doc, reason = "they are those of `Transform::plan`")]

use crate::{Result, Tensor, Transform};

const LAST_TWO: &[isize] = &[-2, -1];

/// The transform, along one axis.
pub fn fft(input: &Tensor, axis: isize) -> Result<Tensor> {
    Transform::fft(&[axis]).apply(input)
}

/// The transform, along the last two axes.
pub fn fft2(input: &Tensor) -> Result<Tensor> {
    Transform::fft(LAST_TWO).apply(input)
}

/// The transform, along `axes`.
pub fn fftn(input: &Tensor, axes: &[isize]) -> Result<Tensor> {
    Transform::fft(axes).apply(input)
}

/// The inverse transform, along one axis.
pub fn ifft(input: &Tensor, axis: isize) -> Result<Tensor> {
    Transform::ifft(&[axis]).apply(input)
}

/// The inverse transform, along the last two axes.
pub fn ifft2(input: &Tensor) -> Result<Tensor> {
    Transform::ifft(LAST_TWO).apply(input)
}

/// The inverse transform, along `axes`.
pub fn ifftn(input: &Tensor, axes: &[isize]) -> Result<Tensor> {
    Transform::ifft(axes).apply(input)
}

/// The transform of real input along one axis. Only the non-negative frequencies are given.
pub fn rfft(input: &Tensor, axis: isize) -> Result<Tensor> {
    Transform::rfft(&[axis]).apply(input)
}

/// The transform of real input along the last two axes. The last axis has only the non-negative
/// frequencies.
pub fn rfft2(input: &Tensor) -> Result<Tensor> {
    Transform::rfft(LAST_TWO).apply(input)
}

/// The transform of real input along `axes`. The last one listed has only the non-negative
/// frequencies.
pub fn rfftn(input: &Tensor, axes: &[isize]) -> Result<Tensor> {
    Transform::rfft(axes).apply(input)
}

/// The inverse of [`rfft`], along one axis. The result has `length` reals there.
pub fn irfft(input: &Tensor, length: usize, axis: isize) -> Result<Tensor> {
    Transform::irfft(&[axis]).length(length).apply(input)
}

/// The inverse of [`rfft2`]. The result's last axis has `length` reals.
pub fn irfft2(input: &Tensor, length: usize) -> Result<Tensor> {
    Transform::irfft(LAST_TWO).length(length).apply(input)
}

/// The inverse of [`rfftn`]. The result has `length` reals along the last of `axes`.
pub fn irfftn(input: &Tensor, length: usize, axes: &[isize]) -> Result<Tensor> {
    Transform::irfft(axes).length(length).apply(input)
}

/// The real spectrum of half a Hermitian signal, along one axis. It has `length` points.
pub fn hfft(input: &Tensor, length: usize, axis: isize) -> Result<Tensor> {
    Transform::hfft(&[axis]).length(length).apply(input)
}

/// Half the Hermitian signal of a real spectrum, along one axis.
pub fn ihfft(input: &Tensor, axis: isize) -> Result<Tensor> {
    Transform::ihfft(&[axis]).apply(input)
}
