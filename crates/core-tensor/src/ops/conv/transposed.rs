//! Transposed convolution, as an ordinary convolution for each phase of the stride.
//!
//! Tap `k` takes input `i` to output `i * stride + k * dilation - padding`. So the outputs that
//! share a remainder by the stride get their terms from the same evenly spaced taps.

use core_types::{Error, Result};

use super::Convolution;
use super::spatial::Operands;
use crate::ops::window::axis::{PerAxis, WindowAxis, per_axis};
use crate::{Padding, Tensor};

const NAME: &str = "conv_transpose";

impl Tensor {
    /// The transpose of [`conv`](Self::conv), with `weights` of shape
    /// `[channels, outputs / groups, ..]`. It computes what PyTorch's `conv_transpose1d`,
    /// `conv_transpose2d` and `conv_transpose3d` do.
    ///
    /// # Errors
    /// If the operands do not fit each other or the options, or memory runs out.
    pub fn conv_transpose(
        &self,
        weights: &Self,
        bias: Option<&Self>,
        options: &Convolution,
    ) -> Result<Self> {
        conv_transpose(
            Operands { input: self, weights, bias, groups: options.groups },
            options,
            None,
        )
    }

    /// As [`conv_transpose`](Self::conv_transpose), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or an operand.
    pub fn conv_transpose_into(
        &self,
        weights: &Self,
        bias: Option<&Self>,
        options: &Convolution,
        destination: &Self,
    ) -> Result<()> {
        let operands = Operands { input: self, weights, bias, groups: options.groups };
        conv_transpose(operands, options, Some(destination)).map(drop)
    }
}

fn conv_transpose(
    operands: Operands<'_>,
    options: &Convolution,
    destination: Option<&Tensor>,
) -> Result<Tensor> {
    let Operands { input, weights, groups, .. } = operands;
    let [sizes, window] = operands.spatial_sizes(NAME)?;
    let (channels, group_outputs) = (weights.shape()[0], weights.shape()[1]);
    if groups == 0 || channels != input.shape()[1] || channels % groups != 0 {
        let (input, weights) = (input.shape(), weights.shape());
        let reason = format!(
            "the input {input:?} and the weights {weights:?} must have the same channels, in {groups} equal groups"
        );
        return Err(Error::invalid(NAME, reason));
    }
    let (outputs, group_channels) = (group_outputs.saturating_mul(groups), channels / groups);
    let ordinary_shape = [&[outputs, group_channels], window].concat();
    operands.check_channels(NAME, &ordinary_shape)?;
    let extra = per_axis(NAME, "output padding", &options.output_padding, sizes.len())?;
    let axes =
        options.steps.place(NAME, sizes, window, |at, axis| count_outputs(axis, extra[at]))?;
    let result = operands.result(NAME, outputs, &axes, options, destination)?;
    if result.layout().is_empty() || input.layout().is_empty() {
        return operands.fill_with_bias(&result).map(|()| result);
    }

    let phases = Vec::from_iter(axes.iter().map(|&axis| Phase::all(axis)));
    let has_gaps =
        |(axis, phases): (&WindowAxis, &Vec<Phase>)| phases.len() < axis.stride.min(axis.output);
    if axes.iter().zip(&phases).any(has_gaps) {
        operands.fill_with_bias(&result)?;
    }
    let widths = Vec::from_iter(axes.iter().zip(&phases).map(|(axis, phases)| {
        let widest = |overhang: &dyn Fn(&Phase) -> i128| {
            phases.iter().map(overhang).fold(0, i128::max).try_into().unwrap_or(usize::MAX)
        };
        [widest(&|phase| -phase.first_input), widest(&|phase| phase.end() - axis.input as i128)]
    }));
    let padded = match widths.iter().all(|&width| width == [0, 0]) {
        true => input.clone(),
        false => input.pad(&widths, Padding::constant(0))?,
    };
    let grouped_shape = [&[groups, group_channels, group_outputs], window].concat();
    let weights = weights.reshape(&grouped_shape)?.transpose(1, 2)?.reshape(&ordinary_shape)?;

    for mut number in 0..phases.iter().map(Vec::len).product() {
        let (mut views, mut axes) =
            ([&padded, &weights, &result].map(Tensor::clone), PerAxis::new());
        for ((at, phases), [before, _]) in (2..).zip(&phases).zip(&widths) {
            axes.push(phases[number % phases.len()].narrow(&mut views, at, *before)?);
            number /= phases.len();
        }
        Operands { input: &views[0], weights: &views[1], ..operands }.convolve(&axes, &views[2])?;
    }
    Ok(result)
}

fn count_outputs(axis: WindowAxis, output_padding: usize) -> Result<usize, String> {
    let WindowAxis { input, stride, padding, dilation, .. } = axis;
    if output_padding >= stride.max(dilation) {
        return Err(format!(
            "the output padding {output_padding} must be less than the stride or the dilation"
        ));
    }
    let steps = input.checked_sub(1).ok_or("the input is empty")?;
    let full = steps as u128 * stride as u128 + axis.covered() + output_padding as u128;
    match isize::try_from(full) {
        Ok(full) if full as usize > 2 * padding => Ok(full as usize - 2 * padding),
        Ok(_) => Err(format!("the padding {padding} leaves nothing of a result of {full}")),
        Err(_) => Err(format!("a result of {full} is too large")),
    }
}

/// Along one axis, the outputs that share a remainder by the stride.
struct Phase {
    first_output: usize,
    output_step: usize,
    first_tap: usize,
    tap_step: usize,
    /// Where the first output's window starts in the input. That may be outside it.
    first_input: i128,
    outputs: usize,
    taps: usize,
    /// The distance between the inputs of a window.
    dilation: usize,
}

impl Phase {
    /// Those that have an output and a tap.
    fn all(axis: WindowAxis) -> Vec<Self> {
        let common = greatest_common_divisor(axis.stride, axis.dilation);
        let (tap_step, dilation) = (axis.stride / common, axis.dilation / common);
        let phase = |first_tap: usize| {
            let (reached, stride) = (axis.position(0, first_tap), axis.stride as i128);
            let first_output = reached.rem_euclid(stride) as usize;
            let taps = (axis.window - first_tap).div_ceil(tap_step);
            (first_output < axis.output).then(|| Self {
                first_output,
                output_step: axis.stride.min(axis.output),
                first_tap,
                tap_step: tap_step.min(axis.window),
                first_input: -reached.div_euclid(stride) - ((taps - 1) * dilation) as i128,
                outputs: (axis.output - first_output).div_ceil(axis.stride),
                taps,
                dilation,
            })
        };
        (0..tap_step.min(axis.window)).filter_map(phase).collect()
    }

    /// Where the last output's window ends in the input.
    fn end(&self) -> i128 {
        self.first_input + (self.outputs + (self.taps - 1) * self.dilation) as i128
    }

    /// Narrows axis `at` of the input, which has `before` zeros at its start, and of the weights and
    /// the result. Returns the ordinary convolution that is left.
    fn narrow(&self, views: &mut [Tensor; 3], at: isize, before: usize) -> Result<WindowAxis> {
        let [input, weights, result] = views;
        let [start, end] =
            [self.first_input, self.end()].map(|end| (end + before as i128) as usize);
        *input = input.slice(at, start..end, 1)?;
        *weights = weights.slice(at, self.first_tap.., self.tap_step as isize)?.flip(at)?;
        *result = result.slice(at, self.first_output.., self.output_step as isize)?;
        let (output, window, dilation) = (self.outputs, self.taps, self.dilation);
        Ok(WindowAxis { output, window, dilation, ..WindowAxis::identity(end - start) })
    }
}

fn greatest_common_divisor(first: usize, second: usize) -> usize {
    if second == 0 { first } else { greatest_common_divisor(second, first % second) }
}
