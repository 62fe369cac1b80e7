//! Following a method's instructions while it is traced.
//!
//! Numbers and shapes are known then, so their arithmetic, and the jumps that depend on it, leave
//! no mark on the recording. Only a tensor's elements are unknown. Where one is needed the
//! interpreter stops, and goes on from a copy of itself once the recording so far has run.

use std::collections::HashMap;

use core_tensor::Tensor;
use core_tensor::internal::has_requirements;
use core_types::{Buffer, DType, Error, Limit, Queue, Result};

use crate::call::{Call, Reads};
use crate::executable::Executable;
use crate::method::{Declared, Instruction, OperatorCall, Sizes, Slot, SlotId};
use crate::operators::Operator;
use crate::value::Value;

/// A recording ends after this many steps, because placing its intermediates takes quadratic time.
const SEGMENT_STEPS: usize = 1 << 14;

/// A call of a method, between two instructions.
#[derive(Clone, Debug, Default)]
pub(crate) struct Interpreter {
    next: usize,
    /// The slots that were assigned, and may still be read.
    assigned: HashMap<SlotId, Value>,
    /// The elements that the next instruction has asked for so far.
    answers: Vec<Vec<i64>>,
    steps: usize,
}

/// Why the interpreter stopped.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one for each recording")]
pub(crate) enum Stop {
    /// The method ended with these outputs.
    Returned(Vec<Tensor>),
    /// It goes on once it is [told](Interpreter::answer) the elements of this tensor, if there is one.
    Paused(Interpreter, Option<Tensor>),
}

impl Interpreter {
    pub(crate) fn new(inputs: impl IntoIterator<Item = (SlotId, Value)>) -> Self {
        Self { assigned: inputs.into_iter().collect(), ..Self::default() }
    }

    pub(crate) fn answer(&mut self, elements: Vec<i64>) {
        self.answers.push(elements);
    }

    /// The memory whose contents can differ from call to call.
    pub(crate) fn variables(&self, method: &Executable) -> Vec<Buffer> {
        let assigned = self.assigned.values().filter_map(|value| match value {
            Value::Tensor(tensor) => Some(tensor),
            _ => None,
        });
        let buffers =
            assigned.chain(method.states.iter().map(|(_, state)| state)).map(Tensor::buffer);
        buffers.filter(|buffer| !buffer.is_read_only()).cloned().collect()
    }

    /// Runs instructions until the method ends or must pause.
    pub(crate) fn resume(mut self, method: &Executable, queue: &Queue) -> Result<Stop> {
        let first_step = self.steps;
        while let Some(instruction) = method.method.instructions.get(self.next) {
            if self.steps - first_step >= SEGMENT_STEPS {
                return Ok(self.pause(method, None));
            }
            let (position, reads) = (self.next, Reads::new(self.answers.clone()));
            if let Err(error) = self.step(method, instruction, queue, &reads) {
                return Ok(self.pause(method, Some(reads.into_wanted().ok_or(error)?)));
            }
            self.answers.clear();
            method.last_read_by[position].iter().for_each(|slot| _ = self.assigned.remove(slot));
            Limit::ModelSteps
                .check(self.steps, || format!("a call of {:?}", method.method.name))?;
        }
        if !method.states.is_empty() && has_requirements() {
            // A call that fails a check must leave the state as it was.
            return Ok(self.pause(method, None));
        }
        self.finish(method, queue).map(Stop::Returned)
    }

    fn pause(mut self, method: &Executable, wanted: Option<Tensor>) -> Stop {
        // A jump may have passed over the last reader of a slot.
        self.assigned.retain(|&slot, _| method.last_reads[slot] >= Some(self.next));
        Stop::Paused(self, wanted)
    }

    /// Changes no slot if it fails for want of a tensor's elements.
    fn step(
        &mut self,
        method: &Executable,
        instruction: &Instruction,
        queue: &Queue,
        reads: &Reads,
    ) -> Result<()> {
        self.steps += 1;
        match *instruction {
            Instruction::Call(ref call) => {
                let operator = method.operators[self.next].expect("each call has its operator");
                self.call(method, call, operator, queue, reads)
                    .map_err(|error| blame(call, error))?;
            }
            Instruction::Move { from, to } => {
                let value = self.get(method, from);
                self.assigned.insert(to, value);
            }
            Instruction::JumpIfFalse { condition, destination } => {
                let is_true = match self.get(method, condition) {
                    Value::Bool(is_true) => is_true,
                    Value::Tensor(tensor) if tensor.layout().is_empty() => true,
                    Value::Tensor(tensor) => {
                        reads.read(&tensor.cast(DType::Bool)?.min(..)?)? == [1]
                    }
                    other => return Err(invalid(format!("a jump depends on {}", other.kind()))),
                };
                if !is_true {
                    self.next = destination;
                    return Ok(());
                }
            }
        }
        self.next += 1;
        Ok(())
    }

    fn call(
        &mut self,
        method: &Executable,
        call: &OperatorCall,
        operator: Operator,
        queue: &Queue,
        reads: &Reads,
    ) -> Result<()> {
        let arguments = Vec::from_iter(call.arguments.iter().map(|&slot| self.get(method, slot)));
        let declared = Vec::from_iter(call.results.iter().map(|&slot| method.declared(slot)));
        let values = match operator(&Call {
            overload: &call.overload,
            arguments: &arguments,
            declared_input: call.arguments.first().and_then(|&slot| method.declared(slot)),
            results: &declared,
            queue,
            reads,
        })? {
            Value::List(values) => values,
            Value::None if declared.is_empty() => Vec::new(),
            value => vec![value],
        };
        if values.len() != declared.len() {
            return Err(invalid(format!(
                "it has {} results, and the file declares {}",
                values.len(),
                declared.len()
            )));
        }
        self.steps += values.len() / 2;
        for ((&slot, declared), value) in call.results.iter().zip(declared).zip(values) {
            let value = match (value, declared) {
                (Value::Tensor(tensor), Some(declared)) => {
                    Value::Tensor(conform(tensor, declared)?)
                }
                (value, _) => value,
            };
            self.assigned.insert(slot, value);
        }
        Ok(())
    }

    fn get(&mut self, method: &Executable, slot: SlotId) -> Value {
        match (self.assigned.get(&slot), &method.method.slots[slot]) {
            (Some(value), _) => value.clone(),
            (None, Slot::List(items)) => {
                self.steps += items.len() / 8;
                Value::List(items.iter().map(|&item| self.get(method, item)).collect())
            }
            (None, _) => method.first_values[slot].clone(),
        }
    }

    /// Stores the states, and returns the outputs.
    fn finish(mut self, method: &Executable, queue: &Queue) -> Result<Vec<Tensor>> {
        // What is a view of a state must keep the values that it has before the states change.
        let apart = |tensor: Tensor| match method
            .states
            .iter()
            .any(|(_, state)| state.buffer().overlaps(tensor.buffer()))
        {
            true => tensor.to_dim_order(None, None),
            false => Ok(tensor),
        };
        let outputs = method.outputs.iter().map(|&slot| match self.get(method, slot) {
            Value::Tensor(tensor) => apart(tensor),
            Value::Bool(value) => Tensor::from_slice(&[value], &[], queue),
            Value::Int(value) => Tensor::from_slice(&[value], &[], queue),
            Value::Double(value) => Tensor::from_slice(&[value], &[], queue),
            other => Err(invalid(format!("the method returns {}", other.kind()))),
        });
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        let mut updates = Vec::new();
        for (slot, state) in &method.states {
            match self.assigned.remove(slot) {
                Some(Value::Tensor(tensor)) => updates.push((apart(tensor)?, state)),
                Some(other) => {
                    return Err(invalid(format!(
                        "the method stores {} in its state",
                        other.kind()
                    )));
                }
                None => {}
            }
        }
        updates.into_iter().try_for_each(|(tensor, state)| tensor.cast_into(state))?;
        Ok(outputs)
    }
}

/// Checks a result against the type that the file gives it.
fn conform(tensor: Tensor, declared: &Declared) -> Result<Tensor> {
    let fits = match declared.sizes {
        Sizes::Exact => tensor.shape() == declared.shape,
        Sizes::Bounded => tensor.shape().len() == declared.shape.len(),
        Sizes::Unknown => true,
    };
    if !fits {
        let (actual, expected) = (tensor.shape(), &declared.shape);
        return Err(invalid(format!(
            "its result has shape {actual:?}, and the model was exported for {expected:?}"
        )));
    }
    if tensor.dtype() == declared.dtype { Ok(tensor) } else { tensor.cast(declared.dtype) }
}

fn invalid(reason: String) -> Error {
    Error::invalid("model", reason)
}

/// Adds the operator's name to an error about its arguments.
fn blame(call: &OperatorCall, error: Error) -> Error {
    let reason = match error {
        Error::InvalidArgument { operation: "model", reason } => reason,
        Error::InvalidArgument { .. }
        | Error::ShapeMismatch { .. }
        | Error::DTypeMismatch { .. }
        | Error::MixedDTypes { .. } => error.to_string(),
        _ => return error,
    };
    invalid(format!("in {}: {reason}", call.operator))
}
