//! Short sequences of calls that the graphs of both delegates need.
//!
//! Where the input is a weight, the work is done only once, when the method is first optimised.

use core_types::DType;

use super::builder::Argument::{Bool, Double, Int, Ints, Nothing, Value, Values};
use super::builder::{Argument, Builder};
use super::{Result, ensure};
use crate::method::SlotId;

/// The order of the two 4-bit numbers in a byte.
#[derive(Clone, Copy)]
pub(super) enum Nibbles {
    LowFirst,
    HighFirst,
}

/// The scale and the zero point of a quantised tensor.
pub(super) type Scaling<'a> = [Argument<'a>; 2];

impl Builder<'_> {
    pub(super) fn cast(&mut self, input: SlotId, dtype: DType) -> Result<SlotId> {
        if self.tensor_type(input)?.dtype == dtype {
            return Ok(input);
        }
        self.call("aten::_to_copy", &[Value(input)], dtype)
    }

    /// Puts a tensor in a slot, whose dtype it gets, and whose shape it must have.
    pub(super) fn assign(&mut self, from: SlotId, to: SlotId) -> Result<()> {
        self.call_into("aten::_to_copy", &[Value(from)], &[to])
    }

    pub(super) fn permute(&mut self, input: SlotId, axes: &[i64]) -> Result<SlotId> {
        self.apply("aten::permute_copy", input, &[Ints(axes)])
    }

    pub(super) fn view(&mut self, input: SlotId, shape: &[i64]) -> Result<SlotId> {
        self.apply("aten::view_copy", input, &[Ints(shape)])
    }

    pub(super) fn narrow(
        &mut self,
        input: SlotId,
        axis: i64,
        start: i64,
        len: i64,
    ) -> Result<SlotId> {
        self.apply("aten::narrow_copy", input, &[Int(axis), Int(start), Int(len)])
    }

    /// A bound that no `f32` can pass is left out.
    pub(super) fn clamp(&mut self, input: SlotId, low: f64, high: f64) -> Result<SlotId> {
        let most = f64::from(f32::MAX);
        match (low > -most, high < most) {
            (false, false) => Ok(input),
            (true, false) if low == 0.0 => self.apply("aten::relu", input, &[]),
            (true, false) => self.apply("aten::clamp", input, &[Double(low)]),
            (false, true) => self.apply("aten::clamp", input, &[Nothing, Double(high)]),
            (true, true) => self.apply("aten::clamp", input, &[Double(low), Double(high)]),
        }
    }

    /// To `u8`, `i8` or `i32`, over the whole of its range.
    pub(super) fn quantize(
        &mut self,
        input: SlotId,
        scaling: Scaling<'_>,
        dtype: DType,
    ) -> Result<SlotId> {
        let [low, high] = bounds(dtype);
        let arguments = [Value(input), scaling[0], scaling[1], low, high];
        self.call("quantized_decomposed::quantize_per_tensor", &arguments, dtype)
    }

    pub(super) fn dequantize(&mut self, input: SlotId, scaling: Scaling<'_>) -> Result<SlotId> {
        let [low, high] = bounds(self.tensor_type(input)?.dtype);
        let arguments = [Value(input), scaling[0], scaling[1], low, high];
        self.call("quantized_decomposed::dequantize_per_tensor", &arguments, DType::F32)
    }

    /// Integers times a scale for each position along `axis`.
    pub(super) fn scale_channels(
        &mut self,
        input: SlotId,
        scales: SlotId,
        axis: i64,
    ) -> Result<SlotId> {
        let [low, high] = bounds(self.tensor_type(input)?.dtype);
        let arguments =
            [Value(input), Value(self.cast(scales, DType::F32)?), Nothing, Int(axis), low, high];
        self.call("quantized_decomposed::dequantize_per_channel", &arguments, DType::F32)
    }

    /// A matrix of integers times a scale for each `size` neighbours in a row.
    pub(super) fn scale_groups(
        &mut self,
        input: SlotId,
        [rows, columns]: [i64; 2],
        scales: SlotId,
        size: i64,
    ) -> Result<SlotId> {
        let fits = size > 0 && columns % size == 0;
        ensure!(fits, "rows of {columns} weights do not split into groups of {size}");
        let groups = self.view(input, &[-1, size])?;
        let real = self.scale_channels(groups, scales, 0)?;
        self.view(real, &[rows, columns])
    }

    /// The first `columns` numbers in each of the `rows` of a matrix of bytes. Each is stored with 8 added.
    pub(super) fn unpack_nibbles(
        &mut self,
        bytes: SlotId,
        [rows, columns]: [i64; 2],
        order: Nibbles,
    ) -> Result<SlotId> {
        let low = self.apply("aten::bitwise_and.Scalar", bytes, &[Int(15)])?;
        let high = self.apply("aten::bitwise_right_shift.Tensor_Scalar", bytes, &[Int(4)])?;
        let pair = match order {
            Nibbles::LowFirst => [low, high],
            Nibbles::HighFirst => [high, low],
        };
        let pairs = self.call("aten::stack", &[Values(&pair), Int(-1)], DType::I8)?;
        let padded = self.view(pairs, &[rows, -1])?;
        let unsigned = self.narrow(padded, 1, 0, columns)?;
        self.apply("aten::sub.Scalar", unsigned, &[Int(8)])
    }

    /// Rounds each row to one of 256 levels, given the scale and the zero point of each.
    pub(super) fn round_rows(&mut self, input: SlotId, scaling: Scaling<'_>) -> Result<SlotId> {
        let ([low, high], [scales, zero_points]) = (bounds(DType::I8), scaling);
        let arguments = [Value(input), scales, zero_points, low, high];
        let integers =
            self.call("quantized_decomposed::quantize_per_token", &arguments, DType::I8)?;
        let arguments = [Value(integers), scales, zero_points, low, high];
        let dtype = self.tensor_type(input)?.dtype;
        self.call("quantized_decomposed::dequantize_per_token", &arguments, dtype)
    }

    /// Turns the filter of a transposed convolution from (outputs, height, width, inputs of a group)
    /// to PyTorch's (inputs, outputs of a group, height, width).
    pub(super) fn transposed_filter(
        &mut self,
        filter: SlotId,
        shape: [i64; 4],
        groups: i64,
    ) -> Result<SlotId> {
        let [outputs, height, width, inputs] = shape;
        let fits = groups > 0 && outputs % groups == 0;
        ensure!(fits, "{outputs} channels do not split into {groups} groups");
        let grouped = self.view(filter, &[groups, outputs / groups, height, width, inputs])?;
        let swapped = self.permute(grouped, &[0, 4, 1, 2, 3])?;
        self.view(swapped, &[-1, outputs / groups, height, width])
    }

    /// Attention without dropout. `mask` and `scale` may be nothing.
    pub(super) fn attention(
        &mut self,
        [query, key, value]: [SlotId; 3],
        mask: Argument<'_>,
        scale: Argument<'_>,
    ) -> Result<SlotId> {
        let others = [Value(key), Value(value), mask, Double(0.0), Bool(false), scale];
        self.apply("aten::scaled_dot_product_attention", query, &others)
    }
}

fn bounds(dtype: DType) -> [Argument<'static>; 2] {
    match dtype {
        DType::U8 => [0, 255],
        DType::I8 => [-128, 127],
        _ => [i32::MIN, i32::MAX],
    }
    .map(|bound| Int(bound.into()))
}
