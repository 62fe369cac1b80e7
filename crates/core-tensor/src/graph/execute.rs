//! Executing a [`Program`], with the same kernels that eager methods use.

use std::ops::Range;

use core_graph::{Action, Node, Op, Program, Storage, View};
use core_types::internal::{Replay, Trace};
use core_types::{Buffer, Queue, Result};

use super::constants::Folder;
use crate::ops::layer::{self, Packing};
use crate::{Tensor, ops};

/// Gives the nodes of a program to their kernels, in order. An intermediate exists only from its
/// first use to its last.
pub(super) struct Executor<'a, 'b> {
    program: &'a Program,
    /// The trace that the program was made from, which has its external buffers and its custom nodes.
    trace: &'a Trace,
    queue: &'a Queue,
    /// A program without folded buffers and layers needs none.
    folder: Option<&'a mut Folder<'b>>,
    intermediates: Vec<Option<Buffer>>,
    last_uses: Vec<usize>,
}

impl<'a, 'b> Executor<'a, 'b> {
    pub(super) fn new(
        program: &'a Program,
        trace: &'a Trace,
        queue: &'a Queue,
        folder: Option<&'a mut Folder<'b>>,
    ) -> Self {
        let mut last_uses = vec![0; program.buffers.len()];
        for (position, node) in program.nodes.iter().enumerate() {
            node.operands().for_each(|view| last_uses[view.buffer] = position);
        }
        let intermediates = vec![None; last_uses.len()];
        Self { program, trace, queue, folder, intermediates, last_uses }
    }

    /// The nodes that each run repeats, with their positions.
    pub(super) fn nodes(
        Program { buffers, nodes }: &Program,
    ) -> impl Iterator<Item = (usize, &Node)> {
        let is_folded =
            |node: &Node| node.outputs.iter().any(|view| buffers[view.buffer].is_constant());
        nodes.iter().enumerate().filter(move |(_, node)| !is_folded(node))
    }

    /// Records the whole program.
    pub(super) fn record(mut self) -> Result<Replay> {
        Replay::record(self.queue, || {
            Self::nodes(self.program).try_for_each(|(position, _)| self.step(position))
        })
    }

    /// Adds one node to the replay that this thread is recording.
    pub(super) fn step(&mut self, position: usize) -> Result<()> {
        let node = &self.program.nodes[position];
        match &node.action {
            &Action::Op(Op::Layer(layer)) => {
                let [input, weights, addends @ ..] = &node.inputs[..] else {
                    unreachable!("a layer has weights")
                };
                let packing = Packing::choose(layer, &input.layout, &weights.layout);
                let packed = self.folder().packed(weights, packing)?;
                let (input, result) = (self.tensor(input)?, self.tensor(&node.outputs[0])?);
                let addends =
                    addends.iter().map(|view| self.tensor(view)).collect::<Result<Vec<_>>>()?;
                let weights = (packing, weights.layout.shape(), &packed);
                layer::run_packed(layer, weights, &input, &Vec::from_iter(&addends), &result)?;
            }
            Action::Op(op) => run(op, node, |view| self.tensor(view))?,
            &Action::Custom(step) => {
                let operands = self.trace.operands(step);
                let buffers = operands.map(|operand| self.buffer(operand.block, operand.bytes));
                let buffers = buffers.collect::<Result<Vec<_>>>()?;
                // SAFETY: they are the same parts of the same blocks, or of new ones of the same size.
                unsafe { self.trace.repeat(step, &buffers) }?;
            }
        }
        for view in node.operands().filter(|view| self.last_uses[view.buffer] == position) {
            self.intermediates[view.buffer] = None;
        }
        Ok(())
    }

    fn folder(&mut self) -> &mut Folder<'b> {
        self.folder.as_mut().expect("only a model's program has constants")
    }

    fn buffer(&mut self, number: usize, range: Range<usize>) -> Result<Buffer> {
        match (self.program.buffers[number], &mut self.intermediates[number]) {
            (Storage::Intermediate { .. }, Some(whole)) => whole.slice(range),
            (Storage::Intermediate { bytes }, unused) => {
                unused.insert(self.queue.allocate(bytes)?).slice(range)
            }
            (Storage::Folded { .. }, _) => self.folder().kept(number)?.slice(range),
            _ => Ok(self.trace.kept_buffer(number, range).expect("an external buffer is kept")),
        }
    }

    fn tensor(&mut self, view: &View) -> Result<Tensor> {
        tensor_in(self.buffer(view.buffer, view.bytes.clone())?, view)
    }
}

/// The tensor of a view, given the view's own bytes.
pub(super) fn tensor_in(bytes: Buffer, view: &View) -> Result<Tensor> {
    Tensor::from_buffer(bytes, view.dtype, view.layout.clone())
}

/// Runs the operation of a node on the tensors of its views.
pub(super) fn run(op: &Op, node: &Node, tensor: impl FnMut(&View) -> Result<Tensor>) -> Result<()> {
    let tensors = node.operands().map(tensor).collect::<Result<Vec<_>>>()?;
    let (result, inputs) = tensors.split_last().expect("an operation has a result");
    ops::run(op, &Vec::from_iter(inputs), result)
}
