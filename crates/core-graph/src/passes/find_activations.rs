//! Putting together the activation functions that exporters take apart, so that layers can end in them.

use super::dataflow::{Application, Dataflow, both_clamps, function_map};
use crate::{Function, Node, Op, Program, View};

/// Finds `silu` and `hardswish`. Their parts are left for [`drop_unused`](super::drop_unused).
pub(super) fn find_activations(program: Program) -> Program {
    let mut flow = Dataflow::new(program);
    for position in 0..flow.len() {
        if let Some(node) = activation_at(&flow, position) {
            flow.replace(position, Some(node));
        }
    }
    flow.finish()
}

fn activation_at(flow: &Dataflow, at: usize) -> Option<Node> {
    let (Op::Map(map), inputs, result) = flow.op(at)? else { return None };
    let last = Application::of(map, inputs.to_vec())?;
    let silu = silu_operand(flow, &last, at).map(|x| (Function::Silu, x));
    let (function, x) =
        silu.or_else(|| hardswish_operand(flow, &last, at).map(|x| (Function::Hardswish, x)))?;
    let is_apart = !x.overlaps(result);
    is_apart.then(|| Node::of(Op::Map(function_map(function, &x)), vec![x], result.clone()))
}

/// The `x` of `x * sigmoid(x)`.
fn silu_operand(flow: &Dataflow, last: &Application, at: usize) -> Option<View> {
    last.pairs(Function::Mul).find_map(|[x, gate]| {
        flow.application(gate, at)?.operand_of(Function::Sigmoid)?.is_same(x).then(|| x.clone())
    })
}

/// The `x` of `x * clamp(x + 3, 0, 6) / 6`, where the clamp may be in two steps.
fn hardswish_operand(flow: &Dataflow, last: &Application, at: usize) -> Option<View> {
    let (product, _) = last.with_number(Function::Div).filter(|&(_, divisor)| divisor == 6.0)?;
    flow.application(product, at)?.pairs(Function::Mul).find_map(|[x, gate]| {
        let (mut step, mut bounds) =
            (flow.application(gate, at)?, [f64::NEG_INFINITY, f64::INFINITY]);
        for _ in 0..2 {
            let Some((inner, more)) = step.as_clamp() else { break };
            (step, bounds) = (flow.application(inner, at)?, both_clamps(bounds, more)?);
        }
        let (shifted, shift) = step.with_number(Function::Add)?;
        (shifted.is_same(x) && shift == 3.0 && bounds == [0.0, 6.0]).then(|| x.clone())
    })
}
