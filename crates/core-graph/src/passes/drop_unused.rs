//! Dead code elimination.

use crate::{Program, Storage};

/// Removes the nodes that write only intermediates which nothing reads afterwards.
pub fn drop_unused(Program { buffers, mut nodes }: Program) -> Program {
    let is_external = |storage: &Storage| matches!(storage, Storage::External | Storage::Aliased);
    let mut is_live = Vec::from_iter(buffers.iter().map(is_external));
    nodes.reverse();
    nodes.retain(|node| {
        let is_needed = node.outputs.iter().any(|output| is_live[output.buffer]);
        if is_needed {
            node.reads().for_each(|view| is_live[view.buffer] = true);
        }
        is_needed
    });
    nodes.reverse();
    Program { buffers, nodes }
}
