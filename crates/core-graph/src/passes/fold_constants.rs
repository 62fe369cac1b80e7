//! Finding the work that depends on constants alone, so that it is done only once.

use core_types::Result;

use crate::{Action, Constant, Op, Program, Storage, View};

/// Marks as [folded](Storage::Folded) each intermediate that is the same in every run.
pub fn fold_constants(Program { mut buffers, nodes }: Program) -> Program {
    let mut varies = Vec::from_iter(
        buffers.iter().map(|storage| matches!(storage, Storage::External | Storage::Aliased)),
    );
    let (mut readers, mut is_read) = (vec![Vec::new(); buffers.len()], vec![false; buffers.len()]);
    for node in &nodes {
        for output in &node.outputs {
            // A folded buffer keeps only its last contents, so nothing may read earlier ones.
            varies[output.buffer] |=
                is_read[output.buffer] || matches!(node.action, Action::Custom(_));
        }
        for input in &node.inputs {
            is_read[input.buffer] |=
                node.outputs.iter().all(|output| output.buffer != input.buffer);
            readers[input.buffer].push(node);
        }
    }
    let mut pending = Vec::from_iter((0..buffers.len()).filter(|&buffer| varies[buffer]));
    while let Some(buffer) = pending.pop() {
        for output in readers[buffer].iter().flat_map(|node| &node.outputs) {
            if !std::mem::replace(&mut varies[output.buffer], true) {
                pending.push(output.buffer);
            }
        }
    }
    for (storage, varies) in buffers.iter_mut().zip(varies) {
        if let (Storage::Intermediate { bytes }, false) = (*storage, varies) {
            *storage = Storage::Folded { bytes };
        }
    }
    Program { buffers, nodes }
}

/// Makes a number of each constant of one element that a map reads beside other tensors. Exporters
/// store numbers that way, and the other passes need their values, which `read` gives.
///
/// # Errors
/// Those of `read`.
pub fn inline_numbers(
    mut program: Program,
    mut read: impl FnMut(&View) -> Result<Constant>,
) -> Result<Program> {
    let is_constant = |view: &View| program.buffers[view.buffer].is_constant();
    for node in program.nodes.iter_mut().filter(|node| !node.inputs.iter().all(is_constant)) {
        let Action::Op(Op::Map(map)) = &mut node.action else { continue };
        let inputs = Vec::from_iter(map.tensor_inputs().zip(std::mem::take(&mut node.inputs)));
        for (input, view) in inputs {
            // A condition is always a tensor.
            let is_number = view.bytes.len() == view.dtype.size() && view.dtype.is_float();
            match is_number && is_constant(&view) {
                true => map.numbers[input] = Some(read(&view)?),
                false => node.inputs.push(view),
            }
        }
    }
    Ok(program)
}
