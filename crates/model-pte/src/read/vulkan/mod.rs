//! The Vulkan delegate's graphs, as calls of ATen's operators.
//!
//! Most of their calls have ATen's names and arguments already. Shapes are logical, so what a graph
//! says about textures and layouts does not matter here.

mod fused;
mod quantized;

use std::collections::HashSet;

use core_types::DType;

use self::fused::Fused;
use super::builder::Argument::{Ints, Value};
use super::builder::{Builder, constant_origin};
use super::delegate::{Backend, DelegateCall};
use super::flatbuffer::Table;
use super::values::{declare, positions};
use super::{Reader, Result, ensure, pick};
use crate::method::{Declared, Instruction, Origin, Sizes, Slot, SlotId, State};

mod graph {
    pub(super) const CALLS: usize = 1;
    pub(super) const VALUES: usize = 2;
    pub(super) const INPUTS: usize = 3;
    pub(super) const OUTPUTS: usize = 4;
    pub(super) const CONSTANTS: usize = 5;
}

mod tensor {
    pub(super) const DATATYPE: usize = 0;
    pub(super) const DIMS: usize = 1;
    pub(super) const CONSTANT: usize = 2;
}

pub(super) const BACKEND: Backend = Backend {
    name: "VulkanBackend",
    header: b"VH00",
    versions: &[b"VK00"],
    outputs_field: graph::OUTPUTS,
    inline,
};

/// By the numbers of `VkDataType`.
const DTYPES: [DType; 8] =
    [DType::Bool, DType::U8, DType::I8, DType::I32, DType::F16, DType::F32, DType::F64, DType::I64];

/// It copies a weight to the GPU.
const PREPACK: &str = "et_vk::prepack.default";

/// A graph, while its calls become instructions. Its value `i` has the slot `first + i`.
struct Inliner<'s, 'b, 'r> {
    builder: &'s mut Builder<'b>,
    reader: &'s mut Reader<'r>,
    first: SlotId,
    count: usize,
}

struct GraphCall {
    /// Like `aten::add.Tensor`.
    name: String,
    arguments: Vec<SlotId>,
    results: Vec<SlotId>,
}

fn inline(
    call: &DelegateCall<'_>,
    builder: &mut Builder<'_>,
    reader: &mut Reader<'_>,
) -> Result<()> {
    let values = call.graph.tables(graph::VALUES)?;
    let mut inliner = Inliner { first: builder.slots.len(), count: values.len(), builder, reader };
    inliner.read_values(&values, call)?;
    let inputs = inliner.slots(call.graph.numbers::<u32>(graph::INPUTS)?)?;
    let (expected, given) = (inputs.len(), call.arguments.len());
    if expected > given {
        // The exporter lists a buffer's new value among the outputs, and not which buffer it is for.
        inliner
            .reader
            .lacks("state in a Vulkan delegate, unless exported with alias_buffer_mutations");
        return Ok(());
    }
    ensure!(expected == given, "the graph has {expected} inputs, and the call {given} arguments");
    for (&argument, input) in call.arguments.iter().zip(inputs) {
        inliner.transfer(argument, input)?;
    }
    let calls = call.graph.tables(graph::CALLS)?.into_iter().map(|call| inliner.read_call(call));
    let calls = calls.collect::<Result<Vec<_>>>()?;
    let computed = calls.iter().filter(|call| call.name != PREPACK).flat_map(|call| &call.results);
    let computed = HashSet::from_iter(computed.copied());
    for (at, call) in calls.iter().enumerate() {
        let within = format_args!("call {at}");
        inliner.call(call, &computed).map_err(|damage| damage.within(within))?;
    }
    let outputs = inliner.slots(call.graph.numbers::<u32>(graph::OUTPUTS)?)?;
    outputs
        .into_iter()
        .zip(&call.results)
        .try_for_each(|(output, &to)| inliner.transfer(output, to))
}

/// From `aten.add.Tensor` to `aten::add.Tensor`. Some names have no namespace, and Python's own
/// operators, on sizes, have no overload either.
fn full_name(name: &str) -> String {
    match Vec::from_iter(name.splitn(3, '.'))[..] {
        [namespace, name, overload] => format!("{namespace}::{name}.{overload}"),
        ["conv_with_clamp" | "grid_priors", _] => format!("et_vk::{name}"),
        ["sdpa_with_kv_cache" | "update_cache", _] => format!("llama::{name}"),
        [_, _] => format!("aten::{name}"),
        _ => format!("executorch_prim::{name}.Scalar"),
    }
}

impl Inliner<'_, '_, '_> {
    fn slots(&self, numbers: Vec<impl Into<i64>>) -> Result<Vec<SlotId>> {
        Ok(positions(numbers, self.count)?.into_iter().map(|value| self.first + value).collect())
    }

    fn read_values(&mut self, values: &[Table<'_>], call: &DelegateCall<'_>) -> Result<()> {
        let constants = call.graph.tables(graph::CONSTANTS)?;
        for _ in values {
            self.builder.slot(Slot::None)?;
        }
        for (at, value) in values.iter().enumerate() {
            let slot = self.read_value(*value, &constants, call);
            self.builder.slots[self.first + at] =
                slot.map_err(|damage| damage.within(format_args!("value {at}")))?;
        }
        self.builder.check_lists(self.first..self.first + self.count)
    }

    fn read_value(
        &mut self,
        value: Table<'_>,
        constants: &[Table<'_>],
        call: &DelegateCall<'_>,
    ) -> Result<Slot> {
        let (kind, table) = value.union(0)?;
        Ok(match kind {
            1 => Slot::None,
            2 => Slot::Int(table.number(0)?),
            3 => Slot::Double(table.number(0)?),
            4 => Slot::Bool(table.number::<u8>(0)? != 0),
            5 => self.read_tensor(table, constants, call)?,
            6 => self.builder.list_of(table.numbers(0)?, Slot::Int)?,
            7 => self.builder.list_of(table.numbers(0)?, Slot::Double)?,
            8 => self.builder.list_of(table.numbers::<u8>(0)?, |item| Slot::Bool(item != 0))?,
            9 => Slot::List(self.slots(table.numbers::<i32>(0)?)?),
            10 => Slot::String(table.string(0)?.into()),
            // A symbolic integer.
            11 => Slot::Int(table.number::<i32>(0)?.into()),
            _ => {
                self.reader.lacks(format!("the Vulkan delegate's values of kind {kind}"));
                Slot::None
            }
        })
    }

    fn read_tensor(
        &mut self,
        table: Table<'_>,
        constants: &[Table<'_>],
        call: &DelegateCall<'_>,
    ) -> Result<Slot> {
        let datatype = table.number::<u8>(tensor::DATATYPE)?;
        let Some(&dtype) = DTYPES.get(usize::from(datatype)) else {
            self.reader.lacks(format!("the Vulkan delegate's datatype {datatype}"));
            return Ok(Slot::Tensor(Declared::unknown(DType::U8), Origin::Computed));
        };
        let dims = table.numbers::<u32>(tensor::DIMS)?;
        let index = table.number::<i32>(tensor::CONSTANT)?;
        if index < 0 {
            // The graph does not say which sizes are only upper bounds.
            return Ok(Slot::Tensor(declare(dtype, &dims, &[], Sizes::Unknown)?, Origin::Computed));
        }
        let declared = declare(dtype, &dims, &[], Sizes::Exact)?;
        let data = call.constant(*pick(constants, index, "weight")?, self.reader)?;
        let origin = constant_origin(&declared, data)?;
        Ok(Slot::Tensor(declared, origin))
    }

    /// The last operand is the result, or a list of the results.
    fn read_call(&self, call: Table<'_>) -> Result<GraphCall> {
        let mut arguments = self.slots(call.numbers::<i32>(2)?)?;
        let results = self.builder.flatten(arguments.pop().as_slice())?;
        Ok(GraphCall { name: full_name(call.string(1)?), arguments, results })
    }

    /// Passes a value into the graph or out of it. There, 64-bit dtypes may be narrowed, and an
    /// integer may stand for a tensor with one element.
    fn transfer(&mut self, from: SlotId, to: SlotId) -> Result<()> {
        ensure!(!self.builder.is_list(from) && !self.builder.is_list(to), "an operand is a list");
        match (self.builder.declared(from), self.builder.declared(to)) {
            (Some(_), Some(_)) => self.builder.assign(from, to),
            (Some(_), None) => {
                self.builder.call_into("aten::_local_scalar_dense", &[Value(from)], &[to])
            }
            (None, Some(tensor)) => self.builder.call_into(
                "aten::full",
                &[Ints(&tensor.signed_shape()), Value(from)],
                &[to],
            ),
            (None, None) => self.builder.push(Instruction::Move { from, to }),
        }
    }

    fn call(&mut self, call: &GraphCall, computed: &HashSet<SlotId>) -> Result<()> {
        let GraphCall { name, arguments, results } = call;
        if let (PREPACK, &[weight], &[result]) = (&name[..], &arguments[..], &results[..]) {
            return match computed.contains(&result) {
                true => self.keep_as_state(weight, result),
                false => self.transfer(weight, result),
            };
        }
        match fused::definition(name) {
            Some(compute) => compute(&mut Fused { builder: self.builder, arguments, results }),
            None => self.builder.call_into(
                name,
                &Vec::from_iter(arguments.iter().copied().map(Value)),
                results,
            ),
        }
    }

    /// A weight whose copy on the GPU is written by another call is a mutable buffer.
    fn keep_as_state(&mut self, weight: SlotId, copy: SlotId) -> Result<()> {
        let declared = self.builder.tensor_type(weight)?.clone();
        let initial = match &self.builder.slots[weight] {
            Slot::Tensor(_, Origin::Constant(data)) => Some(data.clone()),
            _ => None,
        };
        let states = &mut self.reader.contents.states;
        self.builder.slots[copy] = Slot::Tensor(declared.clone(), Origin::State(states.len()));
        states.push(State { declared, initial });
        Ok(())
    }
}
