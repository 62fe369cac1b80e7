//! From the operations that a recording runs to a [`Program`].

use core_graph::{Action, Node, Op, Program, Storage, View};
use core_types::internal::{Trace, TracedBlock, TracedOperand, is_tracing, traced};
use core_types::{DType, Layout, Result};

use crate::Tensor;

/// What a trace keeps of an operation, beside the memory of its operands.
struct TracedOp {
    op: Op,
    /// Of each input, and then of the result.
    views: Vec<(DType, Layout)>,
}

/// Calls `run`, and adds `op` to the graph that this thread is recording, if there is one.
pub(crate) fn note(
    op: &Op,
    inputs: &[&Tensor],
    result: &Tensor,
    run: impl FnOnce() -> Result<()>,
) -> Result<()> {
    // With an empty input, an operation is only a fill or a copy, and is noted as that.
    if !is_tracing(result.device()) || inputs.iter().any(|input| input.layout().is_empty()) {
        return run();
    }
    let tensors = inputs.iter().chain([&result]).map(|tensor| tensor.trimmed());
    let tensors = tensors.collect::<Result<Vec<_>>>()?;
    let views = tensors.iter().map(|tensor| (tensor.dtype(), tensor.layout().clone())).collect();
    let operands =
        tensors.iter().enumerate().map(|(at, tensor)| (tensor.buffer(), at == inputs.len()));
    traced(op.name(), TracedOp { op: op.clone(), views }, &Vec::from_iter(operands), run)
}

/// The program that a trace ran. Its buffers are the trace's blocks, and each command that was no
/// part of an operation is a custom node with the number of its step.
pub(super) fn to_program(trace: &Trace) -> Result<Program> {
    let storage = |block| match block {
        TracedBlock::Intermediate { bytes } => Storage::Intermediate { bytes },
        TracedBlock::Kept { is_aliased: false, .. } => Storage::External,
        TracedBlock::Kept { is_aliased: true, .. } => Storage::Aliased,
    };
    let node = |step: usize| {
        let traced = trace.description(step).and_then(|any| any.downcast_ref::<TracedOp>());
        let action = traced.map_or(Action::Custom(step), |traced| Action::Op(traced.op.clone()));
        let mut node = Node { action, inputs: Vec::new(), outputs: Vec::new() };
        for (at, TracedOperand { block, bytes, is_written }) in trace.operands(step).enumerate() {
            let (dtype, layout) = match traced {
                Some(traced) => traced.views[at].clone(),
                None => (DType::U8, Layout::contiguous(&[bytes.len()])?),
            };
            let views = if is_written { &mut node.outputs } else { &mut node.inputs };
            views.push(View { buffer: block, bytes, dtype, layout });
        }
        Ok(node)
    };
    let nodes = (0..trace.step_count()).map(node).collect::<Result<_>>()?;
    Ok(Program { buffers: trace.blocks().into_iter().map(storage).collect(), nodes })
}
