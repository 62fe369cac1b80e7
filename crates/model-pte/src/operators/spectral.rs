//! Fourier transforms, and complex numbers as pairs of reals.

use core_fft::{Norm, Transform};
use core_tensor::Tensor;
use core_types::{Error, Layout, Result};

use super::Row;
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::all("aten::_fft_c2c", |call| {
        let is_forward = call.get(3, "forward")?;
        transform(call, is_forward, if is_forward { Transform::fft } else { Transform::ifft })
    }),
    Row::all("aten::_fft_c2r", |call| {
        let length = call.get(3, "last_dim_size")?;
        transform(call, false, |axes| Transform::irfft(axes).length(length))
    }),
    Row::all("aten::_fft_r2c", |call| {
        let is_halved = call.get(3, "onesided")?;
        transform(call, true, if is_halved { Transform::rfft } else { Transform::fft })
    }),
    Row::all("aten::view_as_complex_copy", as_complex),
    Row::all("aten::view_as_real_copy", as_real),
];

fn transform(
    call: &Call<'_>,
    is_forward: bool,
    along: impl FnOnce(&[isize]) -> Transform,
) -> Result<Value> {
    let norm = match call.get::<i64>(2, "normalization")? {
        0 => Norm::None,
        1 => Norm::Ortho,
        2 if is_forward => Norm::Forward,
        2 => Norm::Backward,
        other => {
            return Err(Error::invalid("normalization", format!("{other} is not 0, 1 or 2")));
        }
    };
    let transform = along(&call.get::<Vec<_>>(1, "dim")?).norm(norm);
    transform.apply(call.tensor(0, "input")?).map(Into::into)
}

fn as_real(call: &Call<'_>) -> Result<Value> {
    let reals = call.tensor(0, "input")?.real()?;
    let (shape, strides) = ([reals.shape(), &[2]].concat(), [reals.strides(), &[1]].concat());
    let layout = Layout::new(&shape, &strides, reals.layout().offset())?;
    Tensor::from_buffer(reals.buffer().clone(), reals.dtype(), layout).map(Into::into)
}

/// It copies, because a pair of reals may lie apart, and is only aligned as one real is.
fn as_complex(call: &Call<'_>) -> Result<Value> {
    let pairs = call.tensor(0, "input")?;
    let (Some(dtype), [shape @ .., 2]) = (pairs.dtype().complex(), pairs.shape()) else {
        let reason = format!("expected floats whose last axis has size 2, got {pairs:?}");
        return Err(Error::invalid("input", reason));
    };
    let result = Tensor::empty(shape, dtype, call.queue)?;
    let layout = Layout::contiguous(pairs.shape())?;
    pairs.copy_into(&Tensor::from_buffer(result.buffer().clone(), dtype.real(), layout)?)?;
    Ok(result.into())
}
