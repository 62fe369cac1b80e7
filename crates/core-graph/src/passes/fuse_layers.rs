//! Moving what follows a product by constant weights into that product.

use core_types::{DType, Layout};

use super::dataflow::{Application, Dataflow, Operand, both_clamps, function_map, reindex_all};
use crate::{Activation, Function, Layer, Node, Op, Product, Program, View};

/// Folds each factor and offset of a channel, such as a batch norm's, into the weights and the bias.
/// If the device `has_epilogues`, a residual and an activation join them in a [`Layer`].
pub(super) fn fuse_layers(program: Program, has_epilogues: bool) -> Program {
    let mut flow = Dataflow::new(program);
    for position in 0..flow.len() {
        let Some(mut layer) = Growing::start(&flow, position, has_epilogues) else { continue };
        while let Some((position, application, result)) = layer.next_map(&flow) {
            if layer.absorb(&mut flow, &application).is_none() {
                break;
            }
            flow.replace(layer.position, None);
            (layer.position, layer.result) = (position, result);
            flow.replace(position, Some(layer.node()));
        }
        flow.replace(layer.position, Some(layer.node()));
    }
    flow.finish()
}

/// A layer, which moves to the position of each map that it absorbs.
struct Growing {
    position: usize,
    /// Without them it is written as a plain convolution.
    has_epilogues: bool,
    product: Product,
    input: View,
    weights: View,
    bias: Option<View>,
    residual: Option<View>,
    activation: Activation,
    result: View,
}

impl Growing {
    fn start(flow: &Dataflow, position: usize, has_epilogues: bool) -> Option<Self> {
        let (op, inputs, result) = flow.op(position)?;
        let has_epilogues = has_epilogues && result.dtype != DType::F64;
        let product = match op {
            Op::Conv(conv) => Product::Conv(*conv),
            Op::Matmul if has_epilogues && inputs[1].layout.rank() == 2 => Product::Matmul,
            _ => return None,
        };
        // Packing would write out weights that are broadcast.
        let is_stored = !inputs[1].layout.may_overlap_itself();
        (is_stored && inputs[1..].iter().all(|input| flow.is_constant(input))).then(|| Self {
            position,
            has_epilogues,
            product,
            input: inputs[0].clone(),
            weights: inputs[1].clone(),
            bias: inputs.get(2).cloned(),
            residual: None,
            activation: Activation::Identity,
            result: result.clone(),
        })
    }

    fn inputs(&self) -> Vec<View> {
        [&self.input, &self.weights]
            .into_iter()
            .chain(&self.bias)
            .chain(&self.residual)
            .cloned()
            .collect()
    }

    fn node(&self) -> Node {
        let Self { product, activation, .. } = *self;
        let (has_bias, has_residual) = (self.bias.is_some(), self.residual.is_some());
        let op = match product {
            Product::Conv(conv) if !self.has_epilogues => Op::Conv(conv),
            _ => Op::Layer(Layer { product, has_bias, has_residual, activation }),
        };
        Node::of(op, self.inputs(), self.result.clone())
    }

    /// The position, function and result of the one map that reads the whole result, if the layer
    /// can take its place. Its operands are indexed as the layer's result is.
    fn next_map(&self, flow: &Dataflow) -> Option<(usize, Application, View)> {
        let position = flow.only_reader(&self.result)?;
        let (Op::Map(map), inputs, written) = flow.op(position)? else { return None };
        let mut reads = inputs.iter().filter(|input| input.buffer == self.result.buffer);
        let read = reads.next().filter(|_| reads.next().is_none())?;
        let is_whole = (read.dtype, &read.bytes) == (self.result.dtype, &self.result.bytes)
            && (read.dtype, read.layout.shape()) == (written.dtype, written.layout.shape());
        let own = self.inputs();
        let can_move = flow.are_unchanged(&own, self.position, position)
            && !own.iter().chain(inputs).any(|input| input.overlaps(written));
        if !is_whole || !can_move {
            return None;
        }
        let mut views =
            reindex_all(&[inputs, std::slice::from_ref(written)].concat(), read, &self.result)?;
        let written = views.pop()?;
        Some((position, Application::of(map, views)?, written))
    }

    /// Changes nothing if it returns `None`.
    fn absorb(&mut self, flow: &mut Dataflow, map: &Application) -> Option<()> {
        if let Some((_, bounds)) = map.as_clamp().filter(|_| self.has_epilogues) {
            let [low, high] = match self.activation {
                Activation::Identity => bounds,
                Activation::Clamp { low, high } => both_clamps([low.into(), high.into()], bounds)?,
                _ => return None,
            };
            self.activation = Activation::Clamp { low: low as f32, high: high as f32 };
            return Some(());
        }
        if self.activation != Activation::Identity {
            return None;
        }
        let other = map.operands.iter().find_map(|operand| match operand {
            Operand::Tensor(view) if view.buffer != self.result.buffer => Some(view),
            _ => None,
        });
        let per_channel = other
            .filter(|_| self.residual.is_none())
            .and_then(|other| self.per_channel(flow, other));
        // Weights of 16 bits would be rounded a second time.
        let is_wide = self.result.dtype.size() >= 4;
        match (map.function, per_channel) {
            (Function::Mul, Some(scale)) if is_wide => self.scale(flow, scale),
            (Function::Add, Some(shift)) if is_wide || self.bias.is_none() => {
                self.bias = Some(match self.bias.take() {
                    Some(bias) => flow.fold(
                        function_map(Function::Add, &bias),
                        vec![bias, shift.clone()],
                        &shift,
                    ),
                    None => shift,
                });
            }
            _ if !self.has_epilogues => return None,
            (Function::Add, _) if self.residual.is_none() => {
                // A broadcast residual would be written out for the kernel.
                self.residual =
                    Some(other.filter(|other| !other.layout.may_overlap_itself())?.clone());
            }
            (Function::Sigmoid, _) => self.activation = Activation::Sigmoid,
            (Function::Silu, _) => self.activation = Activation::Silu,
            (Function::Gelu, _) => self.activation = Activation::Gelu,
            (Function::GeluTanh, _) => self.activation = Activation::GeluTanh,
            (Function::Hardswish, _) => self.activation = Activation::Hardswish,
            _ => return None,
        }
        Some(())
    }

    /// `operand` as a vector, if it is constant and varies only with the output channel.
    fn per_channel(&self, flow: &Dataflow, operand: &View) -> Option<View> {
        let (shape, strides) = (operand.layout.shape(), operand.layout.strides());
        let channel = match self.product {
            Product::Conv(_) => 1,
            Product::Matmul => shape.len() - 1,
        };
        let is_vector =
            (0..shape.len()).all(|axis| axis == channel || shape[axis] == 1 || strides[axis] == 0);
        let layout =
            Layout::new(&[shape[channel]], &[strides[channel]], operand.layout.offset()).ok()?;
        (is_vector && flow.is_constant(operand)).then(|| View { layout, ..operand.clone() })
    }

    fn scale(&mut self, flow: &mut Dataflow, scale: View) {
        let mut multiply = |values: &View, layout| {
            let inputs = vec![values.clone(), View { layout, ..scale.clone() }];
            flow.fold(function_map(Function::Mul, values), inputs, values)
        };
        let trailing_axes = if self.product == Product::Matmul { 0 } else { 3 };
        let along_outputs =
            (0..trailing_axes).try_fold(scale.layout.clone(), |layout, _| layout.unsqueeze(-1));
        self.weights = multiply(&self.weights, along_outputs.expect("its rank is at most 4"));
        self.bias = self.bias.as_ref().map(|bias| multiply(bias, scale.layout.clone()));
    }
}
