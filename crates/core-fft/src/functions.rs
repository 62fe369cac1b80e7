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

/// Half the spectrum of reals, along one axis.
pub fn rfft(input: &Tensor, axis: isize) -> Result<Tensor> {
    Transform::rfft(&[axis]).apply(input)
}

/// Half the spectrum of reals, along the last two axes.
pub fn rfft2(input: &Tensor) -> Result<Tensor> {
    Transform::rfft(LAST_TWO).apply(input)
}

/// Half the spectrum of reals, along `axes`. The last listed is halved.
pub fn rfftn(input: &Tensor, axes: &[isize]) -> Result<Tensor> {
    Transform::rfft(axes).apply(input)
}

/// The reals of half a spectrum, along one axis. There are `length` of them.
pub fn irfft(input: &Tensor, length: usize, axis: isize) -> Result<Tensor> {
    Transform::irfft(&[axis]).length(length).apply(input)
}

/// The reals of half a spectrum, along the last two axes. The last has `length`.
pub fn irfft2(input: &Tensor, length: usize) -> Result<Tensor> {
    Transform::irfft(LAST_TWO).length(length).apply(input)
}

/// The reals of half a spectrum, along `axes`. The last listed has `length`.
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
