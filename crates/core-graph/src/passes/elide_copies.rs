//! Letting an operation write its result where a copy would put it.

use super::dataflow::{Dataflow, reindex_all};
use crate::{Node, Op, Program};

/// Removes the copies that join the heads of attention, or the parts of a concatenation.
pub(super) fn elide_copies(program: Program) -> Program {
    let mut flow = Dataflow::new(program);
    for position in 0..flow.len() {
        if let Some((copy, node)) = retargeted(&flow, position) {
            flow.replace(position, None);
            flow.replace(copy, Some(node));
        }
    }
    flow.finish()
}

/// The position of the copy that alone reads the result at `position`, and the node to put there.
fn retargeted(flow: &Dataflow, position: usize) -> Option<(usize, Node)> {
    let (op, inputs, result) = flow.op(position)?;
    let copy = flow.only_reader(result)?;
    let (Op::Map(map), [read], destination) = flow.op(copy)? else { return None };
    flow.producer(read, copy)?;
    let is_plain = map.is_copy()
        && (read.dtype, read.layout.shape()) == (destination.dtype, destination.layout.shape());
    let moved =
        reindex_all(std::slice::from_ref(destination), read, result).filter(|_| is_plain)?.pop()?;
    // Kernels are fast only while they write runs of elements.
    let keeps_runs = moved.innermost_axis() == result.innermost_axis();
    let is_apart = !inputs.iter().any(|input| input.overlaps(&moved));
    (keeps_runs && is_apart).then(|| (copy, Node::of(op.clone(), inputs.to_vec(), moved)))
}
