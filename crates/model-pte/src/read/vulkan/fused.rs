//! The Vulkan delegate's own operators that are a few of ATen's. Quantised ones are in `quantized`.

use core_types::DType;

use crate::method::{Slot, SlotId};
use crate::read::builder::Argument::{self, Int, Ints, Value};
use crate::read::builder::Builder;
use crate::read::{Result, bail, pick};

/// One call. Its methods take the positions of its arguments.
pub(super) struct Fused<'f, 'b> {
    pub(super) builder: &'f mut Builder<'b>,
    pub(super) arguments: &'f [SlotId],
    pub(super) results: &'f [SlotId],
}

type Compute = fn(&mut Fused<'_, '_>) -> Result<()>;

pub(super) fn definition(name: &str) -> Option<Compute> {
    Some(match name.strip_suffix(".default")? {
        "et_vk::conv_with_clamp" => |call| call.with_clamp("aten::convolution", 9),
        "et_vk::binary_add_with_clamp" => |call| call.with_clamp("aten::add.Tensor", 2),
        "et_vk::binary_sub_with_clamp" => |call| call.with_clamp("aten::sub.Tensor", 2),
        "et_vk::binary_mul_with_clamp" => |call| call.with_clamp("aten::mul.Tensor", 2),
        "et_vk::binary_div_with_clamp" => |call| call.with_clamp("aten::div.Tensor", 2),
        "et_vk::sdpa" => |call| call.attention(),
        "et_vk::rms_norm" => |call| call.rms_norm(),
        "et_vk::select_as_symint" => |call| call.element_as_integer(),
        "aten::_weight_int8pack_mm" => |call| call.linear_by_channel(8),
        "et_vk::linear_qcs4w" => |call| call.linear_by_channel(4),
        "et_vk::linear_q4gsw" => |call| call.linear_by_group(),
        "et_vk::linear_dq8ca_q4gsw" => |call| call.dynamic_linear_by_group(),
        "et_vk::linear_q8ta_q8csw" => |call| call.linear_of_rounded(),
        "et_vk::embedding_q4gsw" => |call| call.embedding_by_group(),
        "et_vk::q8ta_linear" | "et_vk::q8ta_linear_gemv" => |call| call.integer_linear(),
        "et_vk::q8ta_conv2d" | "et_vk::q8ta_conv2d_pw" | "et_vk::q8ta_conv2d_dw" => {
            |call| call.integer_convolution(false)
        }
        "et_vk::q8ta_conv2d_transposed" => |call| call.integer_convolution(true),
        "torchao::choose_qparams_affine" => |call| call.choose_scaling(),
        "et_vk::q8ta_add" => |call| call.integer_add(),
        "et_vk::q8ta_relu" => |call| call.integer_relu(),
        "et_vk::q8ta_pixel_shuffle" => |call| call.integer_pixel_shuffle(),
        _ => return None,
    })
}

impl Fused<'_, '_> {
    pub(super) fn slot(&self, position: u8) -> Result<SlotId> {
        pick(self.arguments, position, "argument").copied()
    }

    pub(super) fn value(&self, position: u8) -> Result<Argument<'static>> {
        self.slot(position).map(Value)
    }

    /// What an argument holds before anything is computed.
    pub(super) fn literal(&self, position: u8) -> Result<&Slot> {
        Ok(&self.builder.slots[self.slot(position)?])
    }

    /// The exporter stores equal numbers once, so an integer and a float can stand for each other.
    pub(super) fn number(&self, position: u8) -> Result<f64> {
        match *self.literal(position)? {
            Slot::Int(number) => Ok(number as f64),
            Slot::Double(number) => Ok(number),
            _ => bail!("argument {position} is not a number"),
        }
    }

    pub(super) fn integers(&self, position: u8) -> Result<Vec<i64>> {
        let integer = |item: SlotId| match self.builder.slots[item] {
            Slot::Int(number) => Ok(number),
            _ => bail!("argument {position} is not a list of integers"),
        };
        self.builder.flatten(&[self.slot(position)?])?.into_iter().map(integer).collect()
    }

    /// The size of an axis that is not dynamic. It counts from the end if `axis` is negative.
    pub(super) fn size(&self, slot: SlotId, axis: i64) -> Result<i64> {
        let shape = self.builder.tensor_type(slot)?.signed_shape();
        pick(&shape, if axis < 0 { axis + shape.len() as i64 } else { axis }, "axis").copied()
    }

    pub(super) fn result(&self) -> Result<SlotId> {
        let &[result] = self.results else {
            bail!("it has {} results, not one", self.results.len())
        };
        Ok(result)
    }

    pub(super) fn result_dtype(&self) -> Result<DType> {
        Ok(self.builder.tensor_type(self.result()?)?.dtype)
    }

    pub(super) fn finish(&mut self, tensor: SlotId) -> Result<()> {
        self.builder.assign(tensor, self.result()?)
    }

    /// The operator takes the first `count` arguments, and the bounds follow them.
    fn with_clamp(&mut self, operator: &str, count: u8) -> Result<()> {
        let bound = |position, default| match self.literal(position)? {
            Slot::None => Ok(default),
            _ => self.number(position),
        };
        let (low, high) = (bound(count, f64::NEG_INFINITY)?, bound(count + 1, f64::INFINITY)?);
        let arguments =
            (0..count).map(|position| self.value(position)).collect::<Result<Vec<_>>>()?;
        let unbounded = self.builder.call(operator, &arguments, self.result_dtype()?)?;
        let bounded = self.builder.clamp(unbounded, low, high)?;
        self.finish(bounded)
    }

    fn attention(&mut self) -> Result<()> {
        let operands = [self.slot(0)?, self.slot(1)?, self.slot(2)?];
        let result = self.builder.attention(operands, self.value(3)?, self.value(4)?)?;
        self.finish(result)
    }

    fn rms_norm(&mut self) -> Result<()> {
        let (input, width) = (self.slot(0)?, self.size(self.slot(0)?, -1)?);
        let weight = self.builder.cast(self.slot(1)?, self.builder.tensor_type(input)?.dtype)?;
        let others = [Ints(&[width]), Value(weight), self.value(2)?];
        let result = self.builder.apply("aten::rms_norm", input, &others)?;
        self.finish(result)
    }

    fn element_as_integer(&mut self) -> Result<()> {
        let others = [Int(self.number(1)? as i64), self.value(2)?];
        let element = self.builder.apply("aten::select_copy.int", self.slot(0)?, &others)?;
        self.builder.call_into("aten::_local_scalar_dense", &[Value(element)], self.results)
    }
}
