//! The recordings of one method for one set of input shapes.
//!
//! A method without control flow is one segment. Where it needs the elements of a tensor, a segment
//! ends, and each outcome that is met gets a segment of its own. So a plan is a tree.

use core_tensor::Tensor;
use core_tensor::internal::{Compiled, ConstantCache, Optimised, Timing};
use core_types::{DType, Queue, Result};

use crate::executable::Executable;
use crate::interpreter::{Interpreter, Stop};
use crate::value::Value;

/// Each segment has memory of its own, so a plan keeps only this many.
const MAX_SEGMENTS: usize = 64;

/// What all the plans of a method share.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) method: &'a Executable,
    pub(crate) queue: &'a Queue,
    pub(crate) constants: &'a ConstantCache,
}

#[derive(Debug)]
pub(crate) struct Plan {
    /// Where the inputs that are tensors are copied to.
    inputs: Vec<Tensor>,
    /// The first is the root.
    segments: Vec<Segment>,
}

#[derive(Debug)]
struct Segment {
    compiled: Compiled,
    stop: Stop,
    /// The segment that follows, for each outcome so far.
    branches: Vec<(Vec<i64>, usize)>,
}

impl Context<'_> {
    /// The start of a call on new tensors like those of `inputs`; and those new tensors.
    fn start(self, inputs: &[Value]) -> Result<(Interpreter, Vec<Tensor>)> {
        let (mut slots, mut tensors) = (Vec::new(), Vec::new());
        for (&slot, input) in self.method.inputs.iter().zip(inputs) {
            slots.push(match (input, self.method.declared(slot)) {
                (Value::Tensor(given), Some(declared)) => {
                    tensors.push(declared.allocate(given.shape(), self.queue)?);
                    (slot, tensors[tensors.len() - 1].clone().into())
                }
                _ => (slot, input.clone()),
            });
        }
        Ok((Interpreter::new(slots), tensors))
    }

    fn trace(&self, interpreter: Interpreter) -> Result<(Optimised<'_>, Stop)> {
        let variables = interpreter.variables(self.method);
        Optimised::trace(self.queue, &variables, self.constants, || {
            interpreter.resume(self.method, self.queue)
        })
    }

    fn segment(self, interpreter: Interpreter) -> Result<Segment> {
        let (optimised, stop) = self.trace(interpreter)?;
        Ok(Segment { compiled: optimised.record()?, stop, branches: Vec::new() })
    }

    /// Runs the method one operation at a time.
    pub(crate) fn time(self, inputs: &[Value]) -> Result<Vec<Timing>> {
        let ((mut interpreter, own), mut timings) = (self.start(inputs)?, Vec::new());
        tensors(inputs).zip(&own).try_for_each(|(given, own)| given.copy_into(own))?;
        loop {
            let (optimised, stop) = self.trace(interpreter)?;
            timings.extend(optimised.time()?);
            let Stop::Paused(paused, wanted) = &stop else { return Ok(timings) };
            interpreter = told(paused, wanted, &elements(wanted)?);
        }
    }
}

impl Plan {
    pub(crate) fn new(context: Context<'_>, inputs: &[Value]) -> Result<Self> {
        let (interpreter, inputs) = context.start(inputs)?;
        Ok(Self { inputs, segments: vec![context.segment(interpreter)?] })
    }

    /// Returns the plan's own outputs, which its next run overwrites.
    pub(crate) fn run(&mut self, context: Context<'_>, inputs: &[Value]) -> Result<&[Tensor]> {
        if self.segments.len() > MAX_SEGMENTS {
            // The outcomes that are usual now may not be those that filled the plan.
            self.segments.truncate(1);
            self.segments[0].branches.clear();
        }
        let mut at = 0;
        self.segments[at].compiled.run(tensors(inputs).zip(&self.inputs))?;
        while let Segment { stop: Stop::Paused(paused, wanted), branches, .. } = &self.segments[at]
        {
            let outcome = elements(wanted)?;
            at = if let Some(&(_, next)) = branches.iter().find(|(known, _)| *known == outcome) {
                next
            } else {
                let segment = context.segment(told(paused, wanted, &outcome))?;
                // Beyond the limit, each new segment takes the place of the one before.
                let next = self.segments.len().min(MAX_SEGMENTS);
                self.segments[at].branches.push((outcome, next));
                self.segments.truncate(next);
                self.segments.push(segment);
                next
            };
            self.segments[at].compiled.run([])?;
        }
        let Stop::Returned(outputs) = &self.segments[at].stop else {
            unreachable!("it did not pause")
        };
        Ok(outputs)
    }
}

fn tensors(values: &[Value]) -> impl Iterator<Item = &Tensor> {
    values.iter().filter_map(|value| match value {
        Value::Tensor(tensor) => Some(tensor),
        _ => None,
    })
}

/// A copy of a paused interpreter that knows the elements which it wanted.
fn told(paused: &Interpreter, wanted: &Option<Tensor>, elements: &[i64]) -> Interpreter {
    let mut interpreter = paused.clone();
    if wanted.is_some() {
        interpreter.answer(elements.to_vec());
    }
    interpreter
}

/// The elements as [`Call::read`](crate::call::Call::read) gives them.
fn elements(tensor: &Option<Tensor>) -> Result<Vec<i64>> {
    let Some(tensor) = tensor else { return Ok(Vec::new()) };
    let tensor = tensor.to(&Queue::cpu())?;
    if tensor.dtype().is_float() {
        let floats = tensor.cast(DType::F64)?.to_vec::<f64>()?;
        Ok(floats.into_iter().map(|float| float.to_bits().cast_signed()).collect())
    } else {
        tensor.cast(DType::I64)?.to_vec()
    }
}
