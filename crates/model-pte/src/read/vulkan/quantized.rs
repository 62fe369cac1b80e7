//! The Vulkan delegate's quantised operators, each as a float operator between conversions.
//!
//! Weights, scales and biases are padded along their last axis, to a multiple of 4 or 8.

use core_types::DType;

use super::fused::Fused;
use crate::method::{Slot, SlotId};
use crate::read::builder::Argument::{self, Bool, Double, Int, Ints, Nothing, Value};
use crate::read::expansions::{Nibbles, Scaling};
use crate::read::{Result, bail};

impl Fused<'_, '_> {
    /// The scale at this position, and the zero point after it.
    fn scaling(&self, position: u8) -> Result<Scaling<'static>> {
        Ok([self.value(position)?, self.value(position + 1)?])
    }

    fn real(&mut self, position: u8, scaling: u8) -> Result<SlotId> {
        self.builder.dequantize(self.slot(position)?, self.scaling(scaling)?)
    }

    fn finish_as_integers(&mut self, real: SlotId, scaling: Scaling<'_>) -> Result<()> {
        let integers = self.builder.quantize(real, scaling, DType::I8)?;
        self.finish(integers)
    }

    /// Applies the activation that an argument names.
    fn activate(&mut self, real: SlotId, position: u8) -> Result<SlotId> {
        match self.literal(position)? {
            Slot::String(name) if &**name == "none" => Ok(real),
            Slot::String(name) if &**name == "relu" => self.builder.apply("aten::relu", real, &[]),
            _ => bail!("its activation is neither \"none\" nor \"relu\""),
        }
    }

    fn unpadded(&mut self, position: u8, len: i64) -> Result<SlotId> {
        self.builder.narrow(self.slot(position)?, -1, 0, len)
    }

    fn bias(&mut self, position: u8, len: i64, dtype: DType) -> Result<Argument<'static>> {
        if matches!(self.literal(position)?, Slot::None) {
            return Ok(Nothing);
        }
        let bias = self.unpadded(position, len)?;
        self.builder.cast(bias, dtype).map(Value)
    }

    /// The shape of a linear layer's weights: its outputs and its inputs.
    fn matrix_shape(&self) -> Result<[i64; 2]> {
        Ok([self.size(self.result()?, -1)?, self.size(self.slot(0)?, -1)?])
    }

    /// `bias` is the position of that argument, if the operator has one.
    fn linear(&mut self, input: SlotId, weights: SlotId, bias: Option<u8>) -> Result<SlotId> {
        let (dtype, [outputs, _]) = (self.builder.tensor_type(input)?.dtype, self.matrix_shape()?);
        let bias = bias.map_or(Ok(Nothing), |position| self.bias(position, outputs, dtype))?;
        let others = [Value(self.builder.cast(weights, dtype)?), bias];
        self.builder.apply("aten::linear", input, &others)
    }

    /// Takes the input, the weights, and a scale for each output.
    pub(super) fn linear_by_channel(&mut self, bits: u8) -> Result<()> {
        let mut integers = self.slot(1)?;
        if bits == 4 {
            integers =
                self.builder.unpack_nibbles(integers, self.matrix_shape()?, Nibbles::HighFirst)?;
        }
        let weights = self.builder.scale_channels(integers, self.slot(2)?, 0)?;
        let result = self.linear(self.slot(0)?, weights, None)?;
        self.finish(result)
    }

    pub(super) fn linear_by_group(&mut self) -> Result<()> {
        self.finish_grouped(self.slot(0)?, 1, 2)
    }

    pub(super) fn dynamic_linear_by_group(&mut self) -> Result<()> {
        let rounded = self.builder.round_rows(self.slot(0)?, self.scaling(1)?)?;
        self.finish_grouped(rounded, 3, 5)
    }

    /// The exporter leaves this operator only to find the scaling of each row of a layer's input.
    /// Any other use keeps its name, and is reported as missing.
    pub(super) fn choose_scaling(&mut self) -> Result<()> {
        let input = self.slot(0)?;
        let mut row = self.builder.tensor_type(input)?.signed_shape();
        row.iter_mut().rev().skip(1).for_each(|size| *size = 1);
        let is_bound = |position, bound| match self.literal(position) {
            Ok(Slot::None) => true,
            _ => self.number(position).is_ok_and(|number| number == bound),
        };
        let is_by_row = matches!(self.literal(1)?, Slot::String(kind) if &**kind == "ASYMMETRIC")
            && self.integers(2).is_ok_and(|block| block == row)
            && is_bound(4, -128.0)
            && is_bound(5, 127.0);
        let name = match is_by_row {
            true => "quantized_decomposed::choose_qparams_per_token_asymmetric",
            false => "torchao::choose_qparams_affine",
        };
        let floats = self.builder.cast(input, DType::F32)?;
        self.builder.call_into(name, &[Value(floats)], self.results)
    }

    /// The scales have a row for each group. The size of a group and the bias follow them.
    fn finish_grouped(&mut self, input: SlotId, weights: u8, scales: u8) -> Result<()> {
        let (shape, size) = (self.matrix_shape()?, self.number(scales + 1)? as i64);
        let integers =
            self.builder.unpack_nibbles(self.slot(weights)?, shape, Nibbles::LowFirst)?;
        let by_group = self.unpadded(scales, shape[0])?;
        let by_output = self.builder.permute(by_group, &[1, 0])?;
        let weights = self.builder.scale_groups(integers, shape, by_output, size)?;
        let result = self.linear(input, weights, Some(scales + 2))?;
        self.finish(result)
    }

    /// It becomes ExecuTorch's own operator, which unpacks only the rows that are asked for.
    pub(super) fn embedding_by_group(&mut self) -> Result<()> {
        let bytes = (self.size(self.result()?, -1)? + 1) / 2;
        let mut table = self.unpadded(0, bytes)?;
        if matches!(self.literal(4), Ok(Slot::Bool(true))) {
            // The table is packed as a linear layer's weights are, with the low half first.
            let high =
                self.builder.apply("aten::bitwise_left_shift.Tensor_Scalar", table, &[Int(4)])?;
            let low =
                self.builder.apply("aten::bitwise_right_shift.Tensor_Scalar", table, &[Int(4)])?;
            table = self.builder.apply("aten::bitwise_or.Tensor", high, &[Value(low)])?;
        }
        let arguments = [Value(table), self.value(1)?, Nothing, Int(-8), Int(7), self.value(3)?];
        self.builder.call_into(
            "quantized_decomposed::embedding_4bit.dtype",
            &arguments,
            self.results,
        )
    }

    /// The layer of an 8-bit operator, which has its weights at 3 and their scales at 5.
    fn linear_of_bytes(&mut self, input: SlotId, bias: u8) -> Result<SlotId> {
        let [outputs, inputs] = self.matrix_shape()?;
        let (integers, scales) = (self.unpadded(3, inputs)?, self.unpadded(5, outputs)?);
        let weights = self.builder.scale_channels(integers, scales, 0)?;
        self.linear(input, weights, Some(bias))
    }

    /// It takes and gives floats, and quantises its input on the way.
    pub(super) fn linear_of_rounded(&mut self) -> Result<()> {
        let integers = self.builder.quantize(self.slot(0)?, self.scaling(1)?, DType::I8)?;
        let rounded = self.builder.dequantize(integers, self.scaling(1)?)?;
        let result = self.linear_of_bytes(rounded, 6)?;
        self.finish(result)
    }

    pub(super) fn integer_linear(&mut self) -> Result<()> {
        let input = self.real(0, 1)?;
        let product = self.linear_of_bytes(input, 8)?;
        let result = self.activate(product, 9)?;
        self.finish_as_integers(result, self.scaling(6)?)
    }

    pub(super) fn integer_convolution(&mut self, is_transposed: bool) -> Result<()> {
        // A transposed one has its output padding before the dilation.
        let dilation = 12 + u8::from(is_transposed);
        let (groups, outputs) = (self.number(dilation + 1)? as i64, self.size(self.result()?, 1)?);
        let input = self.real(0, 1)?;
        let others = [
            Value(self.filter(outputs, groups.max(1), is_transposed)?),
            self.bias(8, outputs, DType::F32)?,
            self.value(10)?,
            self.value(11)?,
            self.value(dilation)?,
            Bool(is_transposed),
            if is_transposed { self.value(12)? } else { Ints(&[0]) },
            Int(groups),
        ];
        let sums = self.builder.apply("aten::convolution", input, &others)?;
        let result = self.activate(sums, dilation + 2)?;
        self.finish_as_integers(result, self.scaling(6)?)
    }

    /// A convolution's weights, as PyTorch has them. Those of a depthwise one are stored as (height,
    /// width, outputs). Others have a row for each output, of (height, width, inputs of a group).
    fn filter(&mut self, outputs: i64, groups: i64, is_transposed: bool) -> Result<SlotId> {
        let [height, width] = self.integers(9)?[..] else { bail!("its kernel is not of rank 2") };
        let inputs = self.size(self.slot(0)?, 1)? / groups;
        let shape = [outputs, height, width, inputs];
        let rows = match self.builder.tensor_type(self.slot(3)?)?.shape.len() {
            3 => self.builder.permute(self.slot(3)?, &[2, 0, 1])?,
            _ => self.unpadded(3, height.saturating_mul(width).saturating_mul(inputs))?,
        };
        let integers = self.builder.view(rows, &shape)?;
        let (integers, axis, channels) = match is_transposed {
            true => (self.builder.transposed_filter(integers, shape, groups)?, 1, outputs / groups),
            false => (self.builder.permute(integers, &[0, 3, 1, 2])?, 0, outputs),
        };
        let scales = self.unpadded(5, channels)?;
        self.builder.scale_channels(integers, scales, axis)
    }

    pub(super) fn integer_add(&mut self) -> Result<()> {
        let (first, second) = (self.real(0, 2)?, self.real(1, 4)?);
        let sum =
            self.builder.apply("aten::add.Tensor", first, &[Value(second), self.value(8)?])?;
        self.finish_as_integers(sum, self.scaling(6)?)
    }

    pub(super) fn integer_relu(&mut self) -> Result<()> {
        let input = self.real(0, 1)?;
        let result = self.builder.apply("aten::relu", input, &[])?;
        self.finish_as_integers(result, self.scaling(3)?)
    }

    /// It is given the reciprocal of its result's scale.
    pub(super) fn integer_pixel_shuffle(&mut self) -> Result<()> {
        let input = self.real(0, 1)?;
        let result = self.builder.apply("aten::pixel_shuffle", input, &[self.value(5)?])?;
        self.finish_as_integers(result, [Double(self.number(3)?.recip()), self.value(4)?])
    }
}
