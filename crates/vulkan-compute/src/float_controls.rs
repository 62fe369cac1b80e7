//! Making a module keep NaN, infinity and the sign of zero.
//!
//! Unless an entry point has the execution mode `SignedZeroInfNanPreserve`, a driver may assume that
//! those values never occur, and may for example turn `isnan(x)` into `false`. The mode is added to
//! the binary because plain GLSL cannot ask for it, and because it may name only the float widths
//! that the module is allowed to use.

use rspirv::binary::Assemble;
use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Capability, ExecutionMode, Op};

use crate::spirv_module::Module;

/// The words of `module`, with the mode added for every float width that it declares. The module
/// must be for SPIR-V 1.4 or later, where the mode needs no extension.
pub(crate) fn preserve_special_values(module: &Module) -> Vec<u32> {
    let assemble = |opcode, operands| Instruction::new(opcode, None, None, operands).assemble();
    let capability = Operand::Capability(Capability::SignedZeroInfNanPreserve);
    let mut modes = Vec::new();
    for entry_point in module.all(Op::EntryPoint) {
        for float in module.all(Op::TypeFloat) {
            let (function, width) = (entry_point.operands[1].clone(), float.operands[0].clone());
            let mode = Operand::ExecutionMode(ExecutionMode::SignedZeroInfNanPreserve);
            modes.extend(assemble(Op::ExecutionMode, vec![function, mode, width]));
        }
    }
    // SPIR-V fixes the order of sections, so each addition goes before the first of its own kind.
    // Every module has a capability, and glslang gives every compute shader an execution mode.
    let mut words = module.words.clone();
    for (opcode, added) in
        [(Op::ExecutionMode, modes), (Op::Capability, assemble(Op::Capability, vec![capability]))]
    {
        if let Some(start) = module.start_of_first(opcode) {
            words.splice(start..start, added);
        }
    }
    words
}
