//! Convolution over one to three axes, and its transpose.

use core_tensor::internal::channels_last;
use core_tensor::{Convolution, Tensor};
use core_types::Result;

use super::Row;
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[Row::all("aten::convolution", convolution)];

fn convolution(call: &Call<'_>) -> Result<Value> {
    let (input, weights) = (call.tensor(0, "input")?, call.tensor(1, "weight")?);
    let bias: Option<&Tensor> = call.get(2, "bias")?;
    let list = |position, name, default: usize| -> Result<Vec<usize>> {
        let values: Vec<usize> = call.get_or(position, name, Vec::new())?;
        Ok(if values.is_empty() { vec![default] } else { values })
    };
    // The kernels are fastest with the channels innermost, so a model's activations stay that way.
    let options = (Convolution::new().channels_last())
        .stride(&list(3, "stride", 1)?)
        .padding(&list(4, "padding", 0)?)
        .dilation(&list(5, "dilation", 1)?)
        .groups(call.get_or(8, "groups", 1)?);
    let rank = input.shape().len();
    let input = match rank > 2 && input.shape()[1] > 1 && input.strides()[1] != 1 {
        true => &input.to_dim_order(&channels_last(rank)?, None)?,
        false => input,
    };
    let result = match call.get_or(6, "transposed", false)? {
        true => input.conv_transpose(
            weights,
            bias,
            &options.output_padding(&list(7, "output_padding", 0)?),
        ),
        false => input.conv(weights, bias, &options),
    };
    result.map(Value::from)
}
