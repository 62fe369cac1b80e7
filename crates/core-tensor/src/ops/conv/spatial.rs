//! Convolution over one to three axes, in terms of the 2-D operation.

use core_graph::{Conv, Op};
use core_types::{Error, Layout, Result};

use super::{Convolution, volumes};
use crate::destination::resolve;
use crate::ops::window::axis::{WindowAxis, channels_last, result_shape, sliding, spatial};
use crate::{Tensor, ops};

impl Tensor {
    /// Slides `weights`, of shape `[outputs, channels / groups, ..]`, over this tensor of floats, and
    /// adds a `bias` for each output. The tensor has a batch, channels and one to three more axes. It
    /// computes what PyTorch's `conv1d`, `conv2d` and `conv3d` do.
    ///
    /// # Errors
    /// If the operands do not fit each other or the options, or memory runs out.
    pub fn conv(&self, weights: &Self, bias: Option<&Self>, options: &Convolution) -> Result<Self> {
        Operands { input: self, weights, bias, groups: options.groups }.conv(options, None)
    }

    /// As [`conv`](Self::conv), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or an operand.
    pub fn conv_into(
        &self,
        weights: &Self,
        bias: Option<&Self>,
        options: &Convolution,
        destination: &Self,
    ) -> Result<()> {
        let operands = Operands { input: self, weights, bias, groups: options.groups };
        operands.conv(options, Some(destination)).map(drop)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Operands<'a> {
    pub(super) input: &'a Tensor,
    pub(super) weights: &'a Tensor,
    pub(super) bias: Option<&'a Tensor>,
    pub(super) groups: usize,
}

impl<'a> Operands<'a> {
    fn conv(self, options: &Convolution, destination: Option<&Tensor>) -> Result<Tensor> {
        let [input, window] = self.spatial_sizes("conv")?;
        self.check_channels("conv", self.weights.shape())?;
        if options.output_padding.iter().any(|&padding| padding > 0) {
            return Err(Error::invalid("conv", "only conv_transpose has an output padding"));
        }
        let axes =
            options.steps.place("conv", input, window, |_, axis| axis.count_windows(false))?;
        let result = self.result("conv", self.weights.shape()[0], &axes, options, destination)?;
        self.convolve(&axes, &result)?;
        Ok(result)
    }

    /// Those of the input, and those of the weights.
    pub(super) fn spatial_sizes(self, operation: &'static str) -> Result<[&'a [usize]; 2]> {
        let (input, weights) = (self.input.shape(), self.weights.shape());
        let sizes = spatial(operation, input)?;
        if weights.len() != input.len() {
            let reason = format!("the input {input:?} and the weights {weights:?} differ in rank");
            return Err(Error::invalid(operation, reason));
        }
        Ok([sizes, &weights[2..]])
    }

    /// Checks the operands, given the shape that the weights of an ordinary convolution have.
    pub(super) fn check_channels(self, operation: &'static str, shape: &[usize]) -> Result<()> {
        let weights = core_graph::TensorType { shape, dtype: self.weights.dtype() };
        let (input, bias) = (self.input.tensor_type(), self.bias.map(Tensor::tensor_type));
        Conv::check_channels(operation, self.groups, input, weights, bias)?;
        self.tensors()
            .try_for_each(|other| self.input.device().expect_same(operation, other.device()))
    }

    fn tensors(self) -> impl Iterator<Item = &'a Tensor> {
        [self.input, self.weights].into_iter().chain(self.bias)
    }

    pub(super) fn result(
        self,
        operation: &'static str,
        outputs: usize,
        axes: &[WindowAxis],
        options: &Convolution,
        destination: Option<&Tensor>,
    ) -> Result<Tensor> {
        let (input, sizes) = (self.input, axes.iter().map(|axis| axis.output));
        let shape = result_shape(input.shape()[0], outputs, sizes);
        if options.is_channels_last && destination.is_none() {
            let layout = Layout::with_dim_order(&shape, &channels_last(shape.len())?)?;
            return Tensor::allocate(layout, input.dtype(), input.queue());
        }
        resolve(operation, destination, (&shape, input.dtype()), &Vec::from_iter(self.tensors()))
    }

    /// Runs a convolution whose operands have passed their checks.
    pub(super) fn convolve(self, axes: &[WindowAxis], result: &Tensor) -> Result<()> {
        match *axes {
            _ if result.layout().is_empty() => Ok(()),
            _ if self.input.layout().is_empty() => self.fill_with_bias(result),
            [width] => {
                let (input, weights) = (&self.input.unsqueeze(2)?, &self.weights.unsqueeze(2)?);
                Operands { input, weights, ..self }
                    .convolve(&[WindowAxis::identity(1), width], &result.unsqueeze(2)?)
            }
            [height, width] => {
                let op = Op::Conv(Conv { sliding: sliding([height, width]), groups: self.groups });
                ops::run(&op, &Vec::from_iter(self.tensors()), result)
            }
            _ => volumes::convolve(self, [axes[0], axes[1], axes[2]], result),
        }
    }

    /// Writes the result of a convolution that has no terms.
    pub(super) fn fill_with_bias(self, result: &Tensor) -> Result<()> {
        let Some(bias) = self.bias else { return result.fill(0) };
        let channels_last = result.transpose(1, -1)?;
        bias.expand(channels_last.shape())?.copy_into(&channels_last)
    }
}
