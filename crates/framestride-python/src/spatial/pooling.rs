//! Pooling, by windows of a given size or to a given size.

use core_tensor::{Pooling, Tensor as Core};
use pyo3::prelude::*;

use super::{Sizes, on_batch};
use crate::arguments::{Count, GivenTensor, Integers, at_most, parameter};
use crate::operations::{Object, Out};

fn windows(kernel_size: &Sizes, stride: Option<Sizes>, padding: &Sizes) -> Pooling {
    let stride = stride.as_ref().unwrap_or(kernel_size);
    Pooling::new(&kernel_size.0).stride(&stride.0).padding(&padding.0)
}

macro_rules! pools {
    ($($max:ident $average:ident $axes:literal;)*) => {$(
        /// The maximum of each window, as in PyTorch.
        #[pyfunction]
        #[pyo3(signature = (
            x, kernel_size, stride = None, padding = Integers(vec![0]), dilation = Integers(vec![1]),
            ceil_mode = false, *, out = None,
        ) -> "Tensor")]
        #[pyo3(text_signature = "(x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, *, out=None)")]
        pub(crate) fn $max<'py>(
            x: GivenTensor<'py>,
            kernel_size: Sizes,
            stride: Option<Sizes>,
            padding: Sizes,
            dilation: Sizes,
            ceil_mode: bool,
            out: Out<'py>,
        ) -> PyResult<Object<'py>> {
            let options = windows(&kernel_size, stride, &padding).ceil_mode(ceil_mode);
            let (name, options) = ((stringify!($max), $axes), &options.dilation(&dilation.0));
            on_batch(name, &x, out, |x| x.max_pool(options), |x, out| x.max_pool_into(options, out))
        }

        /// The mean of each window, as in PyTorch. By default, padding counts as zeros.
        #[pyfunction]
        #[pyo3(signature = (
            x, kernel_size, stride = None, padding = Integers(vec![0]), ceil_mode = false,
            count_include_pad = true, divisor_override = None, *, out = None,
        ) -> "Tensor")]
        #[pyo3(text_signature = "(x, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, divisor_override=None, *, out=None)")]
        #[expect(clippy::too_many_arguments, reason = "they are PyTorch's")]
        pub(crate) fn $average<'py>(
            x: GivenTensor<'py>,
            kernel_size: Sizes,
            stride: Option<Sizes>,
            padding: Sizes,
            ceil_mode: bool,
            count_include_pad: bool,
            divisor_override: Option<i64>,
            out: Out<'py>,
        ) -> PyResult<Object<'py>> {
            let options = windows(&kernel_size, stride, &padding).ceil_mode(ceil_mode);
            let options = &options.count_include_pad(count_include_pad).divisor(divisor_override);
            let name = (stringify!($average), $axes);
            on_batch(name, &x, out, |x| x.avg_pool(options), |x, out| x.avg_pool_into(options, out))
        }
    )*};
}

pools! {
    max_pool1d avg_pool1d 1;
    max_pool2d avg_pool2d 2;
    max_pool3d avg_pool3d 3;
}

/// The spatial sizes of a result, in which `None` keeps the input's.
pub(crate) struct OutputSize(Vec<Option<Count>>);

parameter!(OutputSize, "int | Sequence[int | None]", |object| match object.len() {
    Ok(_) => at_most(core_types::MAX_RANK, &object).map(Self),
    Err(_) => Ok(Self(vec![Some(object.extract()?)])),
});

impl OutputSize {
    fn of(&self, batch: &Core) -> Vec<usize> {
        let kept = |at: usize| batch.shape().get(at + 2).copied().unwrap_or_default();
        self.0.iter().enumerate().map(|(at, size)| size.map_or(kept(at), |size| size.0)).collect()
    }
}

macro_rules! adaptive_pools {
    ($($name:ident $axes:literal $new:ident $into:ident;)*) => {$(
        /// Pools over windows that cover the input evenly and give this size, as in PyTorch.
        #[pyfunction]
        #[pyo3(signature = (x, output_size, *, out = None) -> "Tensor")]
        pub(crate) fn $name<'py>(
            x: GivenTensor<'py>,
            output_size: OutputSize,
            out: Out<'py>,
        ) -> PyResult<Object<'py>> {
            let (name, size) = ((stringify!($name), $axes), &output_size);
            on_batch(name, &x, out, |x| x.$new(&size.of(x)), |x, out| x.$into(&size.of(x), out))
        }
    )*};
}

adaptive_pools! {
    adaptive_avg_pool1d 1 adaptive_avg_pool adaptive_avg_pool_into;
    adaptive_avg_pool2d 2 adaptive_avg_pool adaptive_avg_pool_into;
    adaptive_avg_pool3d 3 adaptive_avg_pool adaptive_avg_pool_into;
    adaptive_max_pool1d 1 adaptive_max_pool adaptive_max_pool_into;
    adaptive_max_pool2d 2 adaptive_max_pool adaptive_max_pool_into;
    adaptive_max_pool3d 3 adaptive_max_pool adaptive_max_pool_into;
}
