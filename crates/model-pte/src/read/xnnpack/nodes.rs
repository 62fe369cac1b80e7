//! What each kind of XNNPACK node computes. Those that slide a window are in `windows`.
//!
//! A kind is a position in the schema's `XNodeUnion`.

use core_types::DType;

use super::Inliner;
use super::values::Levels;
use super::windows::Filter;
use crate::method::SlotId;
use crate::read::builder::Argument::{self, Bool, Double, Int, Ints, Nothing, Value, Values};
use crate::read::flatbuffer::Table;
use crate::read::{Result, ensure};

/// The number of a value that is left out, such as a bias.
const NO_VALUE: u32 = u32::MAX;
const TRANSPOSED_WEIGHTS: u32 = 1;
const ALIGN_CORNERS: u32 = 8;

/// One node. Its methods take the numbers of its table's fields.
pub(super) struct Node<'n, 's, 'b, 'r> {
    pub(super) graph: &'n mut Inliner<'s, 'b, 'r>,
    pub(super) table: Table<'n>,
    kind: u8,
    /// The number of its result.
    output: u32,
    /// What it computes in.
    dtype: DType,
}

type Compute = fn(&mut Node<'_, '_, '_, '_>) -> Result<SlotId>;

/// The field that has the number of a node's result, and how to compute that.
fn definition(kind: u8) -> Option<(usize, Compute)> {
    Some(match kind {
        1 => (2, |node| node.binary("aten::add.Tensor")),
        2 => (3, |node| node.fully_connected()),
        3 => (1, |node| node.apply("aten::_softmax", 0, &[Int(-1), Bool(false)])),
        4 => (1, |node| node.unary("aten::sigmoid")),
        5 => (3, |node| node.apply("aten::permute_copy", 2, &[Ints(&node.integers(1)?)])),
        // A clamp, a conversion and a copy do only what follows every node.
        6 | 18 | 46 => (1, |node| node.input(0)),
        7 => (18, |node| node.convolution(Filter::Grouped)),
        8 => (2, |node| node.binary("aten::div.Tensor")),
        9 => (3, |node| node.resize()),
        10 => (4, |node| node.pad()),
        11 => (11, |node| node.average_pool()),
        12 => (2, |node| node.binary("aten::minimum")),
        13 => (18, |node| node.convolution(Filter::Depthwise)),
        14 => (11, |node| node.max_pool()),
        15 => (2, |node| node.binary("aten::mul.Tensor")),
        16 => (2, |node| node.binary("aten::sub.Tensor")),
        17 => (1, |node| node.unary("aten::floor")),
        19 => (1, |node| node.global_average()),
        20 => (3, |node| node.reshape()),
        21 => (7, |node| node.max_with_indices()),
        22 => (1, |node| node.unary("aten::sqrt")),
        23 => (1, |node| node.unary("aten::ceil")),
        24 => (1, |node| node.unary("aten::hardswish")),
        25 => (2, |node| node.apply("aten::leaky_relu", 1, &[node.float(0)?])),
        26 => (2, |node| node.binary("aten::maximum")),
        27 => (1, |node| node.unary("aten::neg")),
        28 => {
            (1, |node| node.input(0).and_then(|x| node.apply("aten::mul.Tensor", 0, &[Value(x)])))
        }
        29 => (2, |node| node.apply("aten::elu", 1, &[node.float(0)?])),
        30 => (1, |node| node.unary("aten::abs")),
        31 => (2, |node| node.prelu()),
        32 => (5, |node| node.concatenate(&[1, 2])),
        33 => (5, |node| node.concatenate(&[1, 2, 3])),
        34 => (5, |node| node.concatenate(&[1, 2, 3, 4])),
        35 => (4, |node| node.slice()),
        36 => (5, |node| node.attention()),
        37 => (2, |node| node.batched_product()),
        38 => (5, |node| node.concatenate(&[1, 2, 3, 4, 7])),
        39 => (18, |node| node.convolution(Filter::Transposed)),
        40 => (1, |node| node.unary("aten::rsqrt")),
        41 => (1, |node| node.unary("aten::log")),
        42 => (1, |node| node.unary("aten::gelu")),
        43 => (1, |node| node.unary("aten::tanh")),
        44 => (1, |node| node.unary("aten::exp")),
        45 => (1, |node| node.unary("aten::sin")),
        47 => (1, |node| node.unary("aten::cos")),
        _ => return None,
    })
}

/// The field that has the input of a node that only picks elements: a transpose, a max pool, a
/// reshape, a slice or a copy.
fn picked_input(kind: u8) -> Option<usize> {
    match kind {
        5 | 20 => Some(2),
        14 => Some(10),
        35 => Some(3),
        46 => Some(0),
        _ => None,
    }
}

impl Inliner<'_, '_, '_> {
    /// Appends the instructions of an `XNode`.
    pub(super) fn node(&mut self, node: Table<'_>) -> Result<()> {
        let (kind, table) = node.union(0)?;
        let Some((output_field, compute)) = definition(kind) else {
            self.reader.lacks(format!("XNNPACK's node of kind {kind}"));
            return Ok(());
        };
        let output = table.number(output_field)?;
        let value = self.value(output)?.clone();
        let dtype = match value.levels {
            Levels::Any => value.dtype,
            Levels::Fixed { .. } | Levels::Dynamic { .. } => DType::F32,
        };
        let mut result = compute(&mut Node { graph: self, table, kind, output, dtype })?;
        let mut is_rounded = match picked_input(kind) {
            Some(field) => self.value(table.number(field)?)?.levels == value.levels,
            None => false,
        };
        if let Some(bounds) = node.table(3)? {
            let [low, high] = [bounds.number::<f32>(0)?, bounds.number(1)?].map(f64::from);
            (result, is_rounded) = (self.builder.clamp(result, low, high)?, false);
        }
        if !is_rounded {
            result = value.encode(result, self.builder)?;
            result = value.decode(result, self.builder)?;
        }
        self.set_real(output, result);
        Ok(())
    }
}

impl Node<'_, '_, '_, '_> {
    pub(super) fn integer(&self, field: usize) -> Result<i64> {
        self.table.number::<u32>(field).map(i64::from)
    }

    fn integers(&self, field: usize) -> Result<Vec<i64>> {
        Ok(self.table.numbers::<u32>(field)?.into_iter().map(i64::from).collect())
    }

    fn float(&self, field: usize) -> Result<Argument<'static>> {
        Ok(Double(self.table.number::<f32>(field)?.into()))
    }

    pub(super) fn shape(&self, field: usize) -> Result<Vec<i64>> {
        Ok(self.graph.value(self.table.number(field)?)?.shape.clone())
    }

    /// Whether any of the `known` flags is set. Any other is noted as unsupported.
    pub(super) fn flags(&mut self, field: usize, known: u32) -> Result<bool> {
        let flags = self.table.number::<u32>(field)?;
        if flags & !known != 0 {
            let kind = self.kind;
            self.graph.reader.lacks(format!("XNNPACK's node of kind {kind} with flags {flags:#x}"));
        }
        Ok(flags & known != 0)
    }

    /// An operand, in the node's dtype.
    pub(super) fn input(&mut self, field: usize) -> Result<SlotId> {
        let real = self.graph.real(self.table.number(field)?)?;
        self.graph.builder.cast(real, self.dtype)
    }

    pub(super) fn optional_input(&mut self, field: usize) -> Result<Argument<'static>> {
        match self.table.number(field)? {
            NO_VALUE => Ok(Nothing),
            _ => self.input(field).map(Value),
        }
    }

    fn apply(&mut self, name: &str, field: usize, others: &[Argument<'_>]) -> Result<SlotId> {
        let input = self.input(field)?;
        self.graph.builder.apply(name, input, others)
    }

    fn unary(&mut self, name: &str) -> Result<SlotId> {
        self.apply(name, 0, &[])
    }

    fn binary(&mut self, name: &str) -> Result<SlotId> {
        let other = self.input(1)?;
        self.apply(name, 0, &[Value(other)])
    }

    /// The second operand, with its last two axes swapped if the flags say so.
    fn matrix(&mut self, flags_field: usize) -> Result<SlotId> {
        match self.flags(flags_field, TRANSPOSED_WEIGHTS)? {
            true => self.apply("aten::transpose_copy.int", 1, &[Int(-1), Int(-2)]),
            false => self.input(1),
        }
    }

    fn fully_connected(&mut self) -> Result<SlotId> {
        let others = [Value(self.matrix(4)?), self.optional_input(2)?];
        self.apply("aten::linear", 0, &others)
    }

    fn batched_product(&mut self) -> Result<SlotId> {
        let other = self.matrix(3)?;
        self.apply("aten::matmul", 0, &[Value(other)])
    }

    /// The scale is a vector, with a factor for each of the query's features.
    fn attention(&mut self) -> Result<SlotId> {
        let scale = self.input(3)?;
        let query = self.apply("aten::mul.Tensor", 0, &[Value(scale)])?;
        let (operands, mask) = ([query, self.input(1)?, self.input(2)?], self.optional_input(4)?);
        self.graph.builder.attention(operands, mask, Double(1.0))
    }

    /// Unlike PyTorch's, its slopes broadcast from the last axis.
    fn prelu(&mut self) -> Result<SlotId> {
        let (input, scaled) = (self.input(0)?, self.binary("aten::mul.Tensor")?);
        let builder = &mut *self.graph.builder;
        let is_negative = builder.call("aten::lt.Scalar", &[Value(input), Int(0)], DType::Bool)?;
        builder.call("aten::where.self", &[is_negative, scaled, input].map(Value), self.dtype)
    }

    fn concatenate(&mut self, fields: &[usize]) -> Result<SlotId> {
        let parts = fields.iter().map(|&field| self.input(field)).collect::<Result<Vec<_>>>()?;
        let arguments = [Values(&parts), Int(self.integer(0)?)];
        self.graph.builder.call("aten::cat", &arguments, self.dtype)
    }

    /// A size of 0 is inferred.
    fn reshape(&mut self) -> Result<SlotId> {
        let sizes = self.integers(1)?.into_iter().map(|size| if size == 0 { -1 } else { size });
        self.apply("aten::view_copy", 2, &[Ints(&Vec::from_iter(sizes))])
    }

    fn slice(&mut self) -> Result<SlotId> {
        let (starts, sizes, shape) = (self.integers(1)?, self.integers(2)?, self.shape(3)?);
        ensure!([starts.len(), sizes.len()] == [shape.len(); 2], "a slice has the wrong rank");
        let mut slot = self.input(3)?;
        for (axis, (&start, &size)) in starts.iter().zip(&sizes).enumerate() {
            slot = match size {
                // It goes on to the end, whatever the size of the axis is in this call.
                _ if size == 0 || (start, size) == (0, shape[axis]) => {
                    let others = [Int(axis as i64), Int(start)];
                    self.graph.builder.apply("aten::slice_copy.Tensor", slot, &others)?
                }
                _ => self.graph.builder.narrow(slot, axis as i64, start, size)?,
            };
        }
        Ok(slot)
    }

    fn pad(&mut self) -> Result<SlotId> {
        let (before, after) = (self.integers(0)?, self.integers(1)?);
        ensure!(before.len() == after.len(), "its two lists of padding differ in length");
        let amounts =
            Vec::from_iter(before.into_iter().zip(after).rev().flat_map(<[i64; 2]>::from));
        self.apply("aten::constant_pad_nd", 3, &[Ints(&amounts), self.float(2)?])
    }

    fn resize(&mut self) -> Result<SlotId> {
        let (size, corners) = ([self.integer(0)?, self.integer(1)?], self.flags(4, ALIGN_CORNERS)?);
        self.on_planes(2, |builder, planes| {
            builder.apply(
                "aten::upsample_bilinear2d.vec",
                planes,
                &[Ints(&size), Bool(corners), Nothing],
            )
        })
    }

    /// Early graphs keep the pooled axes without the flag that says so.
    fn global_average(&mut self) -> Result<SlotId> {
        let keeps_axes = self.graph.value(self.output)?.shape.len() == self.shape(0)?.len();
        self.apply("aten::mean.dim", 0, &[Ints(&[-3, -2]), Bool(keeps_axes)])
    }

    /// An arg-max pool. The exporter makes one only for the maximum along a whole axis.
    fn max_with_indices(&mut self) -> Result<SlotId> {
        let (shape, window) = (self.shape(6)?, [self.integer(4)?, self.integer(5)?]);
        let is_padded = (0..4).any(|field| self.integer(field).is_ok_and(|amount| amount > 0));
        let axis = match shape[..] {
            [_, height, _, _] if window == [height, 1] && !is_padded => 1,
            [_, _, width, _] if window == [1, width] && !is_padded => 2,
            _ => {
                self.graph.reader.lacks("XNNPACK's arg-max pooling over part of an axis");
                return self.input(6);
            }
        };
        let arguments = [Value(self.input(6)?), Int(axis), Bool(true)];
        let builder = &mut *self.graph.builder;
        let results = [builder.tensor(self.dtype)?, builder.tensor(DType::I64)?];
        builder.call_into("aten::max.dim", &arguments, &results)?;
        self.graph.set_real(self.table.number(8)?, results[1]);
        Ok(results[0])
    }
}
