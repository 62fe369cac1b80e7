//! A method that is ready to be interpreted on one device.

use std::collections::HashMap;

use core_tensor::Tensor;
use core_types::{Buffer, DType, Layout, Queue, Result};

use crate::ValueInfo;
use crate::method::{Declared, Instruction, Method, Origin, Slot, SlotId};
use crate::operators::{self, Operator};
use crate::value::Value;

#[derive(Debug)]
pub(crate) struct Executable {
    pub(crate) method: Method,
    /// The inputs and the outputs that are tensors or numbers. Callers see no others.
    pub(crate) inputs: Vec<SlotId>,
    pub(crate) outputs: Vec<SlotId>,
    /// For each instruction that is a call.
    pub(crate) operators: Vec<Option<Operator>>,
    /// For each slot that is not a list.
    pub(crate) first_values: Vec<Value>,
    pub(crate) states: Vec<(SlotId, Tensor)>,
    /// For each slot, the last instruction that may use it; or the number of instructions, if the
    /// method's end does.
    pub(crate) last_reads: Vec<Option<usize>>,
    /// For each instruction, the slots of which it is that.
    pub(crate) last_read_by: Vec<Vec<SlotId>>,
}

/// The constants that are on the device so far, by the address and the length of their data, and
/// whether that was read as `bool`.
pub(crate) type Uploaded = HashMap<(usize, usize, bool), Buffer>;

impl Executable {
    pub(crate) fn new(
        method: Method,
        states: &[Tensor],
        uploaded: &mut Uploaded,
        queue: &Queue,
    ) -> Result<Self> {
        let first_value = |slot: &Slot| {
            Ok(match slot {
                Slot::None | Slot::List(_) | Slot::Tensor(_, Origin::Computed) => Value::None,
                &Slot::Bool(value) => Value::Bool(value),
                &Slot::Int(value) => Value::Int(value),
                &Slot::Double(value) => Value::Double(value),
                Slot::String(text) => Value::String(text.clone()),
                &Slot::Tensor(_, Origin::State(state)) => states[state].clone().into(),
                Slot::Tensor(declared, Origin::Constant(data)) => {
                    let key = (data.as_ptr().addr(), data.len(), declared.dtype == DType::Bool);
                    let buffer = match uploaded.get(&key) {
                        Some(buffer) => buffer.clone(),
                        None => uploaded
                            .entry(key)
                            .or_insert(data.to_buffer(declared.dtype, queue)?)
                            .clone(),
                    };
                    Tensor::from_buffer(
                        buffer,
                        declared.dtype,
                        Layout::with_dim_order(&declared.shape, &declared.dim_order)?,
                    )?
                    .into()
                }
            })
        };
        let first_values = method.slots.iter().map(first_value).collect::<Result<_>>()?;
        let states =
            Vec::from_iter(method.slots.iter().enumerate().filter_map(|(id, slot)| match *slot {
                Slot::Tensor(_, Origin::State(state)) => Some((id, states[state].clone())),
                _ => None,
            }));
        let operators = method.instructions.iter().map(|instruction| match instruction {
            Instruction::Call(call) => operators::find(&call.operator, &call.overload),
            _ => None,
        });
        let [inputs, outputs] = [&method.inputs, &method.outputs].map(|slots| {
            Vec::from_iter(
                slots.iter().copied().filter(|&slot| ValueInfo::of(&method.slots[slot]).is_some()),
            )
        });
        let last_reads = last_reads(&method, states.iter().map(|&(slot, _)| slot));
        let mut last_read_by = vec![Vec::new(); method.instructions.len() + 1];
        for (slot, position) in last_reads.iter().enumerate() {
            position.inspect(|&position| last_read_by[position].push(slot));
        }
        Ok(Self {
            operators: operators.collect(),
            method,
            inputs,
            outputs,
            first_values,
            states,
            last_reads,
            last_read_by,
        })
    }

    pub(crate) fn declared(&self, slot: SlotId) -> Option<&Declared> {
        match &self.method.slots[slot] {
            Slot::Tensor(declared, _) => Some(declared),
            _ => None,
        }
    }
}

fn last_reads(method: &Method, states: impl Iterator<Item = SlotId>) -> Vec<Option<usize>> {
    let end = method.instructions.len();
    // What a loop uses is needed until the loop is left, which is after its backward jump.
    let mut loop_ends = vec![0; end + 1];
    for (position, instruction) in method.instructions.iter().enumerate() {
        if let Instruction::JumpIfFalse { destination, .. } = *instruction
            && destination <= position
        {
            loop_ends[destination] = position + 1;
        }
    }
    let mut horizons = Vec::from_iter(0..end);
    let mut first = 0;
    while first < end {
        // Loops that nest or overlap count as one.
        let (mut last, mut horizon) = (first, first);
        while last <= horizon && last < end {
            horizon = horizon.max(loop_ends[last]);
            last += 1;
        }
        horizons[first..last].fill(horizon);
        first = last;
    }

    let mut last_reads = vec![None; method.slots.len()];
    for (instruction, horizon) in method.instructions.iter().zip(horizons) {
        let mut note =
            |slots: &[SlotId]| slots.iter().for_each(|&slot| last_reads[slot] = Some(horizon));
        match *instruction {
            Instruction::Call(ref call) => {
                [&call.arguments, &call.results].into_iter().for_each(|slots| note(slots))
            }
            Instruction::JumpIfFalse { condition, .. } => note(&[condition]),
            Instruction::Move { from, to } => note(&[from, to]),
        }
    }
    method.outputs.iter().copied().chain(states).for_each(|slot| last_reads[slot] = Some(end));
    for (list, slot) in method.slots.iter().enumerate() {
        if let Slot::List(items) = slot {
            items
                .iter()
                .for_each(|&item| last_reads[item] = last_reads[item].max(last_reads[list]));
        }
    }
    last_reads
}
