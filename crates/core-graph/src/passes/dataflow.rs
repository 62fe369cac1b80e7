//! Following values through a program, for the passes that match patterns.
//!
//! Programs write in place and through views. But most intermediates are written once and whole,
//! and those can be followed like the values of a functional program.

use std::collections::BTreeSet;

use core_types::Layout;

use super::reindex::reindex;
use crate::{Action, Expr, Function, Map, Node, Op, Program, Storage, View};

/// A program that is being rewritten, with the users of each buffer.
pub(super) struct Dataflow {
    pub(super) buffers: Vec<Storage>,
    /// A node that is removed leaves `None`, so that positions stay valid.
    nodes: Vec<Option<Node>>,
    /// Nodes that compute new constants. They come after all the others that do.
    folded: Vec<Node>,
    readers: Vec<BTreeSet<usize>>,
    writers: Vec<BTreeSet<usize>>,
}

/// An operand of an element-wise function.
#[derive(Clone, Debug)]
pub(super) enum Operand {
    Tensor(View),
    Number(f64),
}

/// A map that is one function of real numbers.
pub(super) struct Application {
    pub(super) function: Function,
    pub(super) operands: Vec<Operand>,
}

impl Dataflow {
    pub(super) fn new(Program { buffers, nodes }: Program) -> Self {
        let users = vec![BTreeSet::new(); buffers.len()];
        let (readers, writers) = (users.clone(), users);
        let mut flow =
            Self { buffers, nodes: vec![None; nodes.len()], folded: Vec::new(), readers, writers };
        nodes
            .into_iter()
            .enumerate()
            .for_each(|(position, node)| flow.replace(position, Some(node)));
        flow
    }

    /// The rewritten program, in which the nodes that compute constants come first.
    pub(super) fn finish(self) -> Program {
        let is_folded = |node: &Node| node.outputs.iter().any(|view| self.is_constant(view));
        let (folded, rest): (Vec<_>, Vec<_>) =
            self.nodes.iter().flatten().cloned().partition(is_folded);
        Program { nodes: [folded, self.folded, rest].concat(), buffers: self.buffers }
    }

    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn replace(&mut self, position: usize, node: Option<Node>) {
        if let Some(old) = &self.nodes[position] {
            old.reads().for_each(|view| _ = self.readers[view.buffer].remove(&position));
            old.outputs.iter().for_each(|view| _ = self.writers[view.buffer].remove(&position));
        }
        if let Some(new) = &node {
            new.reads().for_each(|view| _ = self.readers[view.buffer].insert(position));
            new.outputs.iter().for_each(|view| _ = self.writers[view.buffer].insert(position));
        }
        self.nodes[position] = node;
    }

    /// Adds a map of constants, and returns its result, which is dense and shaped as `like`.
    pub(super) fn fold(&mut self, map: Map, inputs: Vec<View>, like: &View) -> View {
        let layout = Layout::with_dim_order(like.layout.shape(), &like.layout.dim_order());
        let layout = layout.expect("it is the shape and the order of a layout");
        let bytes = layout.element_count() * like.dtype.size();
        let result =
            View { buffer: self.buffers.len(), bytes: 0..bytes, dtype: like.dtype, layout };
        self.buffers.push(Storage::Folded { bytes });
        self.readers.push(BTreeSet::new());
        self.writers.push(BTreeSet::new());
        self.folded.push(Node::of(Op::Map(map), inputs, result.clone()));
        result
    }

    pub(super) fn is_constant(&self, view: &View) -> bool {
        self.buffers[view.buffer].is_constant()
    }

    /// The operation at `position` with its inputs and its result, unless it computes a constant.
    pub(super) fn op(&self, position: usize) -> Option<(&Op, &[View], &View)> {
        let node = self.nodes[position].as_ref()?;
        let (Action::Op(op), [result]) = (&node.action, &node.outputs[..]) else { return None };
        (!self.is_constant(result)).then_some((op, &node.inputs, result))
    }

    /// Whether nothing writes to the buffers of `views` from position `first` until before `last`.
    pub(super) fn are_unchanged(&self, views: &[View], first: usize, last: usize) -> bool {
        views.iter().all(|view| self.writers[view.buffer].range(first..last).next().is_none())
    }

    /// The one node that writes the buffer of `view`, if that is an intermediate.
    fn only_writer(&self, view: &View) -> Option<usize> {
        let is_intermediate = matches!(self.buffers[view.buffer], Storage::Intermediate { .. });
        only(&self.writers[view.buffer]).filter(|_| is_intermediate)
    }

    /// The one node that reads `result`, if that is an intermediate which is written only once.
    pub(super) fn only_reader(&self, result: &View) -> Option<usize> {
        let writer = self.only_writer(result)?;
        only(&self.readers[result.buffer]).filter(|&reader| reader > writer)
    }

    /// The operation whose whole result is `read`, if its inputs still have their values at position `at`.
    pub(super) fn producer(&self, read: &View, at: usize) -> Option<(&Op, &[View], &View)> {
        let position = self.only_writer(read).filter(|&position| position < at)?;
        let (op, inputs, result) = self.op(position)?;
        let is_whole = (read.dtype, &read.bytes) == (result.dtype, &result.bytes);
        (is_whole && self.are_unchanged(inputs, position, at)).then_some((op, inputs, result))
    }

    /// The function that gives the elements of `read`, with operands that are indexed as it is.
    pub(super) fn application(&self, read: &View, at: usize) -> Option<Application> {
        let (Op::Map(map), inputs, result) = self.producer(read, at)? else { return None };
        Application::of(map, reindex_all(inputs, result, read)?)
    }

    /// What `read` is a plain copy of, indexed as it is.
    pub(super) fn original(&self, read: &View, at: usize) -> Option<View> {
        let (Op::Map(map), inputs, result) = self.producer(read, at)? else { return None };
        let is_plain = map.is_copy() && inputs[0].dtype == result.dtype;
        reindex_all(inputs, result, read).filter(|_| is_plain)?.pop()
    }
}

fn only(positions: &BTreeSet<usize>) -> Option<usize> {
    positions.first().copied().filter(|_| positions.len() == 1)
}

/// Applies to each of `views` the permutation, flips and reshape that turn `from` into `to`.
pub(super) fn reindex_all(views: &[View], from: &View, to: &View) -> Option<Vec<View>> {
    let moved = |view: &View| {
        let layout = match from.layout == to.layout {
            true => view.layout.expand(to.layout.shape()).ok()?,
            false => reindex(&view.layout, &from.layout, &to.layout)?,
        };
        Some(View { layout, ..view.clone() })
    };
    // This also checks that there is such a change, which matters if there are no views.
    moved(from)?;
    views.iter().map(moved).collect()
}

/// The operation that applies `function` to tensors like `view`.
pub(super) fn function_map(function: Function, view: &View) -> Map {
    Map::of_tensors(function.name(), Expr::function(function, view.dtype))
}

impl Application {
    /// `None` unless `map` is one function, and its numbers are floats.
    pub(super) fn of(map: &Map, tensors: Vec<View>) -> Option<Self> {
        let (function, _) = map.expr.as_function()?;
        let mut tensors = tensors.into_iter();
        let operands = map.numbers.iter().map(|number| match number {
            Some(constant) => constant.to_float().map(Operand::Number),
            None => tensors.next().map(Operand::Tensor),
        });
        Some(Self { function, operands: operands.collect::<Option<_>>()? })
    }

    /// The tensor and the number, if this applies `function` to those two. They may be in either
    /// order if the function is commutative.
    pub(super) fn with_number(&self, function: Function) -> Option<(&View, f64)> {
        let commutes = matches!(
            function,
            Function::Add | Function::Mul | Function::Minimum | Function::Maximum | Function::Eq
        );
        match &self.operands[..] {
            _ if self.function != function => None,
            [Operand::Tensor(view), Operand::Number(number)] => Some((view, *number)),
            [Operand::Number(number), Operand::Tensor(view)] if commutes => Some((view, *number)),
            _ => None,
        }
    }

    /// The tensor and the factor, if this multiplies or divides by a number.
    pub(super) fn as_scaling(&self) -> Option<(&View, f64)> {
        let divided =
            || self.with_number(Function::Div).map(|(view, divisor)| (view, divisor.recip()));
        self.with_number(Function::Mul).or_else(divided).filter(|(_, factor)| factor.is_normal())
    }

    /// The tensor and its lower and upper bounds, if this clamps it to numbers.
    pub(super) fn as_clamp(&self) -> Option<(&View, [f64; 2])> {
        use Operand::{Number, Tensor};
        let clamp = match (self.function, &self.operands[..]) {
            (Function::Relu, [Tensor(view)]) => Some((view, [0.0, f64::INFINITY])),
            (Function::Clamp, [Tensor(view), Number(low), Number(high)]) => {
                Some((view, [*low, *high]))
            }
            (Function::Maximum, _) => {
                self.with_number(self.function).map(|(view, low)| (view, [low, f64::INFINITY]))
            }
            _ => (self.with_number(Function::Minimum))
                .map(|(view, high)| (view, [f64::NEG_INFINITY, high])),
        };
        clamp.filter(|(_, [low, high])| low <= high)
    }

    /// The operand, if this applies the unary `function` to a tensor.
    pub(super) fn operand_of(&self, function: Function) -> Option<&View> {
        match &self.operands[..] {
            [Operand::Tensor(view)] if self.function == function => Some(view),
            _ => None,
        }
    }

    /// The operands in both orders, if this applies the commutative `function` to two tensors.
    pub(super) fn pairs(&self, function: Function) -> impl Iterator<Item = [&View; 2]> {
        let pairs = match &self.operands[..] {
            [Operand::Tensor(a), Operand::Tensor(b)] if self.function == function => {
                Some([[a, b], [b, a]])
            }
            _ => None,
        };
        pairs.into_iter().flatten()
    }
}

/// The bounds of one clamp that does what two do, unless their ranges are apart.
pub(super) fn both_clamps(first: [f64; 2], second: [f64; 2]) -> Option<[f64; 2]> {
    Some([first[0].max(second[0]), first[1].min(second[1])]).filter(|[low, high]| low <= high)
}
