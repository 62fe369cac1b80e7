//! The tensors of an XNNPACK graph: their types, their quantisation, and the weights.

use core_types::DType;

use super::{Inliner, graph};
use crate::data::Data;
use crate::method::{Sizes, Slot, SlotId};
use crate::read::builder::Argument::{Double, Int, Value, Values};
use crate::read::builder::Builder;
use crate::read::delegate::DelegateCall;
use crate::read::expansions::Nibbles;
use crate::read::flatbuffer::Table;
use crate::read::header::magic;
use crate::read::storage::read_buffers;
use crate::read::values::declare;
use crate::read::{Reader, Result, bail, ensure, pick};

mod tensor {
    pub(super) const DATATYPE: usize = 0;
    pub(super) const DIMS: usize = 2;
    pub(super) const CONSTANT: usize = 3;
    pub(super) const EXTERNAL_ID: usize = 4;
    pub(super) const FLAGS: usize = 5;
    pub(super) const ID: usize = 6;
    /// The first graphs mark an input that is quantised dynamically with this.
    pub(super) const DYNAMIC_DATATYPE: usize = 7;
}

/// A position among the operands of the delegate's call.
#[derive(Clone, Copy)]
pub(super) enum External {
    Input(u32),
    Output(u32),
}

/// The levels that a computed value is rounded to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Levels {
    /// Those of its dtype.
    Any,
    Fixed {
        scale: f32,
        zero_point: i32,
    },
    /// 256 levels span the elements of each stretch of this many last axes.
    Dynamic {
        axes: usize,
    },
}

#[derive(Clone)]
pub(super) struct GraphValue {
    /// As it is stored.
    pub(super) dtype: DType,
    /// A dynamic size has the value that it had in the exporter.
    pub(super) shape: Vec<i64>,
    pub(super) levels: Levels,
    /// Where its elements are as floats, once it is computed.
    pub(super) real: Option<SlotId>,
}

impl GraphValue {
    /// From stored elements to floats.
    pub(super) fn decode(&self, stored: SlotId, builder: &mut Builder<'_>) -> Result<SlotId> {
        match self.levels {
            Levels::Any => Ok(stored),
            Levels::Fixed { scale, zero_point } => {
                builder.dequantize(stored, [Double(scale.into()), Int(zero_point.into())])
            }
            Levels::Dynamic { axes } => round_dynamically(stored, self.shape.len(), axes, builder),
        }
    }

    /// From floats to stored elements.
    pub(super) fn encode(&self, real: SlotId, builder: &mut Builder<'_>) -> Result<SlotId> {
        let Levels::Fixed { scale, zero_point } = self.levels else { return Ok(real) };
        builder.quantize(real, [Double(scale.into()), Int(zero_point.into())], self.dtype)
    }
}

fn round_dynamically(
    input: SlotId,
    rank: usize,
    axes: usize,
    builder: &mut Builder<'_>,
) -> Result<SlotId> {
    if axes > 1 {
        let mut sizes = Vec::new();
        for axis in 0..rank {
            sizes.push(builder.slot(Slot::Int(0))?);
            builder.call_into(
                "aten::sym_size.int",
                &[Value(input), Int(axis as i64)],
                &sizes[axis..],
            )?;
        }
        let flat = [&sizes[..rank.saturating_sub(axes)], &[builder.slot(Slot::Int(-1))?]].concat();
        let rows = builder.apply("aten::view_copy", input, &[Values(&flat)])?;
        let rounded = round_dynamically(rows, flat.len(), 1, builder)?;
        return builder.apply("aten::view_copy", rounded, &[Values(&sizes)]);
    }
    let (dtype, floats) = (builder.tensor_type(input)?.dtype, builder.cast(input, DType::F32)?);
    let scaling = [builder.tensor(DType::F32)?, builder.tensor(DType::F32)?];
    let choose = "quantized_decomposed::choose_qparams_per_token_asymmetric";
    builder.call_into(choose, &[Value(floats)], &scaling)?;
    let rounded = builder.round_rows(floats, scaling.map(Value))?;
    builder.cast(rounded, dtype)
}

/// The dtype that holds an `XNNDatatype`, and whether each byte is two 4-bit numbers.
fn stored_type(datatype: i16) -> Option<(DType, bool)> {
    Some(match datatype {
        // What is quantised dynamically is never stored, and stays floats.
        1 | 9 | 11 | 13 => (DType::F32, false),
        2 => (DType::F16, false),
        3 | 6 => (DType::I8, false),
        4 => (DType::U8, false),
        5 | 7 | 12 => (DType::I32, false),
        8 | 10 => (DType::U8, true),
        14 => (DType::BF16, false),
        _ => return None,
    })
}

/// Where a graph's weights are.
struct Constants<'a> {
    call: &'a DelegateCall<'a>,
    entries: Vec<Table<'a>>,
    buffers: Vec<Data>,
}

impl Constants<'_> {
    fn get(&self, index: u32, reader: &mut Reader<'_>) -> Result<Option<Data>> {
        match self.entries.is_empty() {
            true => Ok(Some(pick(&self.buffers, index, "weight")?.clone())),
            false => self.call.constant(*pick(&self.entries, index, "weight")?, reader),
        }
    }
}

impl Inliner<'_, '_, '_> {
    /// Returns the values that are operands of the call.
    pub(super) fn read_values(&mut self, call: &DelegateCall<'_>) -> Result<Vec<(u32, External)>> {
        let constants = Constants {
            call,
            entries: call.graph.tables(graph::CONSTANTS)?,
            buffers: read_buffers(call.payload, &call.graph.tables(graph::BUFFERS)?)?,
        };
        let mut externals = Vec::new();
        for (at, value) in call.graph.tables(graph::VALUES)?.into_iter().enumerate() {
            let read = self.read_value(value, &constants);
            externals.extend(read.map_err(|damage| damage.within(format_args!("value {at}")))?);
        }
        Ok(externals)
    }

    fn read_value(
        &mut self,
        value: Table<'_>,
        constants: &Constants<'_>,
    ) -> Result<Option<(u32, External)>> {
        let (tensor, quantisation) = match value.union(0)? {
            (1, tensor) => (Some(tensor), None),
            (2, quantised) => (quantised.table(0)?, Some(quantised.union(1)?)),
            (kind, _) => bail!("it is of the unknown kind {kind}"),
        };
        let Some(tensor) = tensor else { bail!("it has no type") };
        let datatype = tensor.number(tensor::DATATYPE)?;
        let (dtype, is_packed) = stored_type(datatype).unwrap_or_else(|| {
            self.reader.lacks(format!("XNNPACK's datatype {datatype}"));
            (DType::U8, true)
        });
        let dims = tensor.numbers::<u32>(tensor::DIMS)?;
        let shape = declare(dtype, &dims, &[], Sizes::Exact)?.signed_shape();
        let is_first_version = magic(constants.call.payload, 4) == b"XN00";
        let levels = match quantisation {
            Some((2, fixed)) => {
                Levels::Fixed { scale: fixed.number(0)?, zero_point: fixed.number(1)? }
            }
            Some((3, dynamic)) => Levels::Dynamic { axes: dynamic.number::<u32>(0)? as usize },
            None if is_first_version && tensor.has(tensor::DYNAMIC_DATATYPE) => {
                Levels::Dynamic { axes: 1 }
            }
            None | Some((1 | 4, _)) => Levels::Any,
            Some((kind, _)) => {
                self.reader.lacks(format!("XNNPACK's quantisation of kind {kind}"));
                Levels::Any
            }
        };
        let mut value = GraphValue { dtype, shape, levels, real: None };
        let index = tensor.number(tensor::CONSTANT)?;
        if index > 0 {
            let data = constants.get(index, self.reader)?;
            let stored = self.weight(&value, is_packed, data)?;
            value.real = Some(match quantisation {
                Some((1, channels)) => {
                    self.scale_channels(stored, &value.shape, channels, constants)?
                }
                Some((4, groups)) => self.scale_groups(stored, &value.shape, groups, constants)?,
                _ => value.decode(stored, self.builder)?,
            });
        } else if matches!(quantisation, Some((1 | 4, _))) {
            self.reader.lacks("XNNPACK's quantisation by channel of what is not a weight");
        }
        let (id, position) = (tensor.number(tensor::ID)?, tensor.number(tensor::EXTERNAL_ID)?);
        ensure!(self.values.insert(id, value).is_none(), "another value has its number, {id}");
        Ok(match tensor.number::<u32>(tensor::FLAGS)? {
            0 => None,
            1 => Some((id, External::Input(position))),
            2 => Some((id, External::Output(position))),
            flags => bail!("it has the unknown flags {flags:#x}"),
        })
    }

    fn constant(&mut self, dtype: DType, shape: &[i64], data: Option<Data>) -> Result<SlotId> {
        self.builder.constant(declare(dtype, shape, &[], Sizes::Exact)?, data)
    }

    /// A weight's floats or integers.
    fn weight(
        &mut self,
        value: &GraphValue,
        is_packed: bool,
        data: Option<Data>,
    ) -> Result<SlotId> {
        if !is_packed {
            return self.constant(value.dtype, &value.shape, data);
        }
        let Some((&rows, others)) = value.shape.split_first() else { bail!("a scalar has 4 bits") };
        let columns: i64 = others.iter().product();
        let bytes = self.constant(DType::U8, &[rows, (columns + 1) / 2], data)?;
        let matrix = self.builder.unpack_nibbles(bytes, [rows, columns], Nibbles::LowFirst)?;
        self.builder.view(matrix, &value.shape)
    }

    /// Applies a `PerChannelQuant`.
    fn scale_channels(
        &mut self,
        integers: SlotId,
        shape: &[i64],
        table: Table<'_>,
        constants: &Constants<'_>,
    ) -> Result<SlotId> {
        let axis = table.number::<i32>(1)?;
        let data = match table.number(2)? {
            0 => Some(constants.call.payload.part(table.bytes::<f32>(0)?)),
            index => constants.get(index, self.reader)?,
        };
        let scales = self.constant(DType::F32, &[*pick(shape, axis, "axis")?], data)?;
        self.builder.scale_channels(integers, scales, axis.into())
    }

    /// Applies a `PerChannelGroupQuant`.
    fn scale_groups(
        &mut self,
        integers: SlotId,
        shape: &[i64],
        table: Table<'_>,
        constants: &Constants<'_>,
    ) -> Result<SlotId> {
        let (&[rows, columns], 0) = (shape, table.number::<i32>(1)?) else {
            bail!("only the rows of a matrix can be quantised in groups");
        };
        let (size, payload) = (i64::from(table.number::<i32>(2)?), constants.call.payload);
        let (dtype, data) = match (table.number(4)?, table.bytes::<f32>(0)?) {
            (0, []) => (DType::BF16, Some(payload.part(table.bytes::<u16>(3)?))),
            (0, floats) => (DType::F32, Some(payload.part(floats))),
            (index, _) => (DType::BF16, constants.get(index, self.reader)?),
        };
        let scales = self.constant(dtype, &[rows * (columns / size.max(1))], data)?;
        self.builder.scale_groups(integers, [rows, columns], scales, size)
    }
}
