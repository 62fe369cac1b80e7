//! Executing a [`Program`], with the same kernels that eager methods use.

use std::ops::Range;

use core_graph::{Action, Program, Storage, View};
use core_types::internal::{Replay, Trace};
use core_types::{Buffer, Queue, Result};

use crate::{Tensor, ops};

/// Records the commands of a program that was made from `trace`, which has its external buffers and
/// its custom nodes.
pub(super) fn record(program: &Program, trace: &Trace, queue: &Queue) -> Result<Replay> {
    let mut last_uses = vec![0; program.buffers.len()];
    for (position, node) in program.nodes.iter().enumerate() {
        node.operands().for_each(|view| last_uses[view.buffer] = position);
    }
    Replay::record(queue, || {
        let mut memory =
            Memory { program, trace, queue, intermediates: vec![None; last_uses.len()] };
        for (position, node) in program.nodes.iter().enumerate() {
            match &node.action {
                Action::Op(op) => {
                    let tensors = node.operands().map(|view| memory.tensor(view));
                    let tensors = tensors.collect::<Result<Vec<_>>>()?;
                    let (result, inputs) = tensors.split_last().expect("an operation has a result");
                    ops::run(op, &Vec::from_iter(inputs), result)?;
                }
                &Action::Custom(step) => {
                    let operands = trace.operands(step);
                    let buffers =
                        operands.map(|operand| memory.buffer(operand.block, operand.bytes));
                    // SAFETY: they are the same parts of the same blocks, or of new ones of the same size.
                    unsafe { trace.repeat(step, &buffers.collect::<Result<Vec<_>>>()?) }?;
                }
            }
            for view in node.operands().filter(|view| last_uses[view.buffer] == position) {
                memory.intermediates[view.buffer] = None;
            }
        }
        Ok(())
    })
}

/// The buffers of a program. An intermediate exists only from its first use to its last.
struct Memory<'a> {
    program: &'a Program,
    trace: &'a Trace,
    queue: &'a Queue,
    intermediates: Vec<Option<Buffer>>,
}

impl Memory<'_> {
    fn buffer(&mut self, number: usize, range: Range<usize>) -> Result<Buffer> {
        let Storage::Intermediate { bytes } = self.program.buffers[number] else {
            return Ok(self.trace.kept_buffer(number, range).expect("an external buffer is kept"));
        };
        match &mut self.intermediates[number] {
            Some(whole) => whole.slice(range),
            unused => unused.insert(self.queue.allocate(bytes)?).slice(range),
        }
    }

    fn tensor(&mut self, View { buffer, bytes, dtype, layout }: &View) -> Result<Tensor> {
        Tensor::from_buffer(self.buffer(*buffer, bytes.clone())?, *dtype, layout.clone())
    }
}
