//! Convolution and its transpose.

use core_tensor::{Convolution, Padding, Result, Tensor as Core};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::{Sizes, on_batch};
use crate::arguments::{Count, GivenTensor, Integers, choose, parameter};
use crate::operations::{Object, Out};

/// The padding of each side, or `None` for as much as keeps the size.
pub(crate) struct GivenPadding(Option<Vec<usize>>);

parameter!(GivenPadding, "Integers | Literal['valid', 'same']", |object| {
    Ok(Self(match object.extract::<&str>() {
        Ok(name) => {
            choose("padding", name, &[("valid", Some(0)), ("same", None)])?.map(|size| vec![size])
        }
        Err(_) => Some(object.extract::<Sizes>()?.0),
    }))
});

/// The zeros that keep each spatial size, which are one more at the end if their number is odd.
fn padded_to_same(x: &Core, weight: &Core, dilation: &[usize]) -> Result<Core> {
    let taps = weight.shape().iter().skip(2).zip(dilation.iter().cycle());
    let totals = taps.map(|(taps, &step)| taps.saturating_sub(1).saturating_mul(step));
    let mut widths = vec![[0; 2]; 2];
    widths.extend(totals.map(|total| [total / 2, total.div_ceil(2)]));
    // Operands of different ranks are left for the convolution to refuse.
    widths.resize(x.shape().len(), [0; 2]);
    x.pad(&widths, Padding::Constant(0.into()))
}

macro_rules! convolutions {
    ($($name:ident $transposed:ident $axes:literal;)*) => {$(
        /// The convolution of `[batch, channels, ...]` by weights of `[outputs, channels / groups,
        /// ...]`, as in PyTorch.
        #[pyfunction]
        #[pyo3(signature = (
            x, weight, bias = None, stride = Integers(vec![1]), padding = GivenPadding(Some(vec![0])),
            dilation = Integers(vec![1]), groups = Count(1), *, out = None,
        ) -> "Tensor")]
        #[pyo3(text_signature = "(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1, *, out=None)")]
        #[expect(clippy::too_many_arguments, reason = "they are PyTorch's")]
        pub(crate) fn $name<'py>(
            x: GivenTensor<'py>,
            weight: GivenTensor<'py>,
            bias: Option<GivenTensor<'py>>,
            stride: Sizes,
            padding: GivenPadding,
            dilation: Sizes,
            groups: Count,
            out: Out<'py>,
        ) -> PyResult<Object<'py>> {
            if padding.0.is_none() && stride.0.iter().any(|&step| step != 1) {
                return Err(PyValueError::new_err("padding=\"same\" needs a stride of 1"));
            }
            let options = Convolution::new().stride(&stride.0).dilation(&dilation.0);
            let options = &options.groups(groups.0).padding(padding.0.as_deref().unwrap_or(&[0]));
            let (weight, bias) = (&*weight, bias.as_deref());
            let padded = |x: &Core| match padding.0 {
                Some(_) => Ok(x.clone()),
                None => padded_to_same(x, weight, &dilation.0),
            };
            on_batch(
                (stringify!($name), $axes),
                &x,
                out,
                |x| padded(x)?.conv(weight, bias, options),
                |x, out| padded(x)?.conv_into(weight, bias, options, out),
            )
        }

        /// The transposed convolution of `[batch, channels, ...]` by weights of `[channels, outputs /
        /// groups, ...]`, as in PyTorch.
        #[pyfunction]
        #[pyo3(signature = (
            x, weight, bias = None, stride = Integers(vec![1]), padding = Integers(vec![0]),
            output_padding = Integers(vec![0]), groups = Count(1), dilation = Integers(vec![1]),
            *, out = None,
        ) -> "Tensor")]
        #[pyo3(text_signature = "(x, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1, *, out=None)")]
        #[expect(clippy::too_many_arguments, reason = "they are PyTorch's")]
        pub(crate) fn $transposed<'py>(
            x: GivenTensor<'py>,
            weight: GivenTensor<'py>,
            bias: Option<GivenTensor<'py>>,
            stride: Sizes,
            padding: Sizes,
            output_padding: Sizes,
            groups: Count,
            dilation: Sizes,
            out: Out<'py>,
        ) -> PyResult<Object<'py>> {
            let options = Convolution::new().stride(&stride.0).dilation(&dilation.0);
            let options = options.padding(&padding.0).output_padding(&output_padding.0);
            let (weight, bias, options) = (&*weight, bias.as_deref(), &options.groups(groups.0));
            on_batch(
                (stringify!($transposed), $axes),
                &x,
                out,
                |x| x.conv_transpose(weight, bias, options),
                |x, out| x.conv_transpose_into(weight, bias, options, out),
            )
        }
    )*};
}

convolutions! {
    conv1d conv_transpose1d 1;
    conv2d conv_transpose2d 2;
    conv3d conv_transpose3d 3;
}
