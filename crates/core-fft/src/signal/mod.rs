//! Signal processing that is built on the transforms.

pub(crate) mod convolve;
pub(crate) mod frequencies;
pub(crate) mod mel;
pub(crate) mod mel_filters;
pub(crate) mod overlap_add;
pub(crate) mod stft;
pub(crate) mod trigonometric;

use crate::{Complex, DType, Error, Queue, Result, Tensor};

/// A tensor of one axis, of real values that are computed on the host.
fn real_table(
    len: usize,
    dtype: DType,
    queue: &Queue,
    value: impl Fn(usize) -> f64,
) -> Result<Tensor> {
    table(len, dtype, queue, |at| Complex::from(value(at)))
}

/// The same for a dtype that may be complex.
fn table(
    len: usize,
    dtype: DType,
    queue: &Queue,
    value: impl Fn(usize) -> Complex<f64>,
) -> Result<Tensor> {
    crate::problem::check_length("a table", len)?;
    // The table is a constant, so a graph that is being recorded must not replay its upload.
    core_types::internal::without_capture(|| {
        let wide = Tensor::empty(&[len], DType::ComplexF64, &Queue::cpu())?;
        let mut bytes = wide.buffer().write()?;
        bytemuck::cast_slice_mut(&mut bytes)
            .iter_mut()
            .enumerate()
            .for_each(|(at, to)| *to = value(at));
        drop(bytes);
        if dtype.is_complex() { wide } else { wide.real()? }.cast(dtype)?.to(queue)
    })
}

fn expect_real(operation: &'static str, tensor: &Tensor) -> Result<()> {
    if tensor.dtype().is_complex() {
        return Err(Error::invalid(
            operation,
            format!("the input must be real, and is {}", tensor.dtype()),
        ));
    }
    Ok(())
}
