//! Compiling a model: tracing it without computing, optimising it, and recording it.

use std::sync::Arc;
use std::time::Instant;

use core_graph::{Action, Node, Program, Storage, passes};
use core_types::internal::{Replay, Trace, TracedBlock};
use core_types::{Buffer, Queue, Result};

use super::constants::{ConstantCache, Folder};
use super::execute::{self, Executor, tensor_in};
use super::requirements::{self, Requirement};
use super::timing::Timing;
use super::tracing;
use crate::Tensor;

/// Operations that are traced and optimised, and not yet recorded.
#[derive(Debug)]
pub struct Optimised<'a> {
    /// Its maps are not fused yet.
    program: Program,
    trace: Trace,
    queue: &'a Queue,
    cache: &'a ConstantCache,
    requirements: Vec<Requirement>,
}

/// Operations that run as one submission.
#[derive(Debug)]
pub struct Compiled {
    replay: Replay,
    requirements: Vec<Requirement>,
    _constants: Vec<Arc<Tensor>>,
}

impl<'a> Optimised<'a> {
    /// Notes the operations of `body` without running them. Each run reads the `variables`, and
    /// writes the tensors that outlive `body`. Any other tensor that it uses must never change.
    ///
    /// # Errors
    /// Those of `body`, and of the work on constants.
    pub fn trace<T>(
        queue: &'a Queue,
        variables: &[Buffer],
        cache: &'a ConstantCache,
        body: impl FnOnce() -> Result<T>,
    ) -> Result<(Self, T)> {
        let (traced, mut requirements) =
            requirements::collect(|| Trace::record_dry(queue, variables, body));
        let (trace, value) = traced?;
        let mut program = tracing::to_program(&trace)?;
        for (storage, block) in program.buffers.iter_mut().zip(trace.blocks()) {
            if let TracedBlock::Kept { varies: false, .. } = block {
                *storage = Storage::Constant;
            }
        }
        let program = passes::fold_constants(passes::drop_unused(program));

        let (mut folder, mut rest) = (Folder::new(&program, &trace, queue, cache), program.clone());
        rest.nodes.clear();
        for node in &program.nodes {
            if !verify_if_constant(node, &program, &trace, &mut folder, &mut requirements)? {
                rest.nodes.push(node.clone());
            }
        }
        let program = passes::inline_numbers(rest, move |view| folder.number(view))?;
        let program = passes::optimise_model(program, queue.device().is_cpu());
        Ok((Self { program, trace, queue, cache, requirements }, value))
    }

    /// Records the operations.
    ///
    /// # Errors
    /// If memory runs out, or the device cannot run one.
    pub fn record(self) -> Result<Compiled> {
        let (replay, _constants) = super::fused_if_possible(&self.program, |program| {
            let mut folder = Folder::new(program, &self.trace, self.queue, self.cache);
            let replay =
                Executor::new(program, &self.trace, self.queue, Some(&mut folder)).record()?;
            Ok((replay, folder.into_used()))
        })?;
        Ok(Compiled { replay, requirements: self.requirements, _constants })
    }

    /// Runs the operations once, and waits for each.
    ///
    /// # Errors
    /// Those of [`record`](Self::record) and of [`Compiled::run`].
    pub fn time(self) -> Result<Vec<Timing>> {
        let timings = super::fused_if_possible(&self.program, |program| {
            let mut folder = Folder::new(program, &self.trace, self.queue, self.cache);
            let mut executor = Executor::new(program, &self.trace, self.queue, Some(&mut folder));
            let time = |(position, node)| {
                let replay = Replay::record(self.queue, || executor.step(position))?;
                self.queue.synchronize()?;
                let start = Instant::now();
                replay.run(&[])?.wait()?;
                Ok(Timing::of(node, start.elapsed()))
            };
            Executor::nodes(program).map(time).collect()
        })?;
        self.requirements.iter().try_for_each(Requirement::verify)?;
        Ok(timings)
    }
}

/// If `node` decides a requirement from constants alone, checks that now, so that no run has to wait
/// for the outcome. Returns whether it did.
fn verify_if_constant(
    node: &Node,
    program: &Program,
    trace: &Trace,
    folder: &mut Folder<'_>,
    requirements: &mut Vec<Requirement>,
) -> Result<bool> {
    let (Action::Op(op), [result]) = (&node.action, &node.outputs[..]) else { return Ok(false) };
    let is_constant = node.inputs.iter().all(|input| program.buffers[input.buffer].is_constant());
    let Some(outcome) =
        trace.kept_buffer(result.buffer, result.bytes.clone()).filter(|_| is_constant)
    else {
        return Ok(false);
    };
    let Some(at) = requirements.iter().position(|it| it.is_met.buffer().overlaps(&outcome)) else {
        return Ok(false);
    };
    execute::run(op, node, |view| match view == result {
        true => tensor_in(outcome.clone(), view),
        false => folder.tensor(view),
    })?;
    requirements.remove(at).verify().map(|()| true)
}

impl Compiled {
    /// Copies each first tensor to the second, which is dense and of the same type, and then runs
    /// the operations.
    ///
    /// # Errors
    /// If a value fails a check, or the device fails.
    pub fn run<'a>(
        &self,
        copies: impl IntoIterator<Item = (&'a Tensor, &'a Tensor)>,
    ) -> Result<()> {
        super::submit(&self.replay, copies, &self.requirements)
    }

    /// How many kernels, copies and fills a run has.
    pub fn command_count(&self) -> usize {
        self.replay.command_count()
    }
}
