//! What a profile says about an operation.

use std::fmt::Write;
use std::time::Duration;

use core_graph::expr::StepKind;
use core_graph::{Action, Activation, Node, Op};

/// How long one operation of a model took.
#[derive(Clone, Debug)]
pub struct Timing {
    /// Its kind.
    pub operation: &'static str,
    /// Its kind, what is fused into it, and its shapes.
    pub description: String,
    /// The time from its start to its end.
    pub time: Duration,
}

impl Timing {
    pub(super) fn of(node: &Node, time: Duration) -> Self {
        let op = match &node.action {
            Action::Op(op) => Some(op),
            Action::Custom(_) => None,
        };
        let operation = match op {
            Some(Op::Map(map)) if map.is_copy() => "copy",
            Some(Op::Map(map)) if map.expr.steps().len() > 1 => "elementwise",
            Some(op) => op.name(),
            None => "kernel",
        };
        let mut description = operation.to_owned();
        match op {
            Some(Op::Map(map)) if operation == "elementwise" => {
                let names = map.expr.steps().iter().map(|step| match step.kind {
                    StepKind::Apply(function, _) => function.name(),
                    StepKind::Cast => "cast",
                });
                description = Vec::from_iter(names).join("+");
            }
            Some(Op::Layer(layer)) => {
                description.extend(layer.has_residual.then_some("+add"));
                description += match layer.activation {
                    Activation::Identity => "",
                    Activation::Clamp { low: 0.0, high: f32::INFINITY } => "+relu",
                    Activation::Clamp { .. } => "+clamp",
                    Activation::Sigmoid => "+sigmoid",
                    Activation::Silu => "+silu",
                    Activation::Gelu => "+gelu",
                    Activation::GeluTanh => "+gelu_tanh",
                    Activation::Hardswish => "+hardswish",
                };
            }
            _ => {}
        }
        if op.is_some() {
            node.inputs
                .iter()
                .take(2)
                .for_each(|input| _ = write!(description, " {:?}", input.layout.shape()));
            _ = write!(
                description,
                " -> {} {:?}",
                node.outputs[0].dtype,
                node.outputs[0].layout.shape()
            );
        }
        Self { operation, description, time }
    }
}
