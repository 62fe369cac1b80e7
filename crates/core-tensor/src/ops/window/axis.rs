//! The spatial axes of a tensor of `[batch, channels, ..]`, and how a window slides along one.

use std::fmt::Debug;
use std::ops::Range;

use core_graph::{Shape, Sliding};
use core_types::{DimOrder, Error, Result};
use smallvec::{SmallVec, smallvec};

/// A value for each spatial axis.
pub(crate) type PerAxis<T> = SmallVec<[T; 3]>;

/// No padded axis is longer, so that kernels can compute coordinates without overflow.
const MAX_PADDED: u128 = isize::MAX as u128 / 4;

/// The sizes of the one to three axes that follow the batch and the channels.
pub(crate) fn spatial<'a>(operation: &'static str, shape: &'a [usize]) -> Result<&'a [usize]> {
    if (3..=5).contains(&shape.len()) {
        return Ok(&shape[2..]);
    }
    let reason =
        format!("the input must have a batch, channels and 1 to 3 more axes, and has {shape:?}");
    Err(Error::invalid(operation, reason))
}

/// The shape of a result with these spatial sizes.
pub(crate) fn result_shape(
    batch: usize,
    channels: usize,
    sizes: impl IntoIterator<Item = usize>,
) -> Shape {
    [batch, channels].into_iter().chain(sizes).collect()
}

/// The dim order with axis 1 innermost, for any rank from 2.
///
/// # Errors
/// If the rank is too high.
pub fn channels_last(rank: usize) -> Result<DimOrder> {
    DimOrder::new(&[0].into_iter().chain(2..rank).chain([1]).collect::<Shape>())
}

/// An option for each of `count` axes, from one value for all or a value for each.
pub(crate) fn per_axis<T: Copy + Debug>(
    operation: &'static str,
    name: &str,
    values: &[T],
    count: usize,
) -> Result<PerAxis<T>> {
    match *values {
        [value] => Ok(smallvec![value; count]),
        _ if values.len() == count => Ok(values.into()),
        _ => Err(Error::invalid(
            operation,
            format!("the {name} must have one value, or one for each of {count} axes: {values:?}"),
        )),
    }
}

/// The options that convolution and pooling share, as the caller gave them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Steps {
    pub(crate) stride: PerAxis<usize>,
    pub(crate) padding: PerAxis<usize>,
    pub(crate) dilation: PerAxis<usize>,
}

impl Steps {
    pub(crate) fn new(stride: &[usize]) -> Self {
        Self { stride: stride.into(), padding: smallvec![0], dilation: smallvec![1] }
    }

    /// The axes of `input`, each with the number of outputs that `count_outputs` gives it.
    pub(crate) fn place(
        &self,
        operation: &'static str,
        input: &[usize],
        window: &[usize],
        count_outputs: impl Fn(usize, WindowAxis) -> Result<usize, String>,
    ) -> Result<PerAxis<WindowAxis>> {
        let positive = |name, values: &[usize]| match values.contains(&0) {
            false => per_axis(operation, name, values, input.len()),
            true => Err(Error::invalid(
                operation,
                format!("the {name} must be at least 1, and is {values:?}"),
            )),
        };
        let (window, stride) = (positive("window", window)?, positive("stride", &self.stride)?);
        let dilation = positive("dilation", &self.dilation)?;
        let padding = per_axis(operation, "padding", &self.padding, input.len())?;
        let place = |at: usize| {
            let axis = WindowAxis {
                input: input[at],
                output: 0,
                window: window[at],
                stride: stride[at],
                padding: padding[at],
                dilation: dilation[at],
            };
            let output = match axis.padded() <= MAX_PADDED {
                true => count_outputs(at, axis),
                false => Err(format!("the padding {} is too large", axis.padding)),
            };
            let refuse =
                |reason| Error::invalid(operation, format!("along axis {}, {reason}", at + 2));
            Ok(WindowAxis { output: output.map_err(refuse)?, ..axis })
        };
        (0..input.len()).map(place).collect()
    }
}

/// A window on one axis. The window, the stride and the dilation are at least 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WindowAxis {
    pub(crate) input: usize,
    pub(crate) output: usize,
    pub(crate) window: usize,
    pub(crate) stride: usize,
    pub(crate) padding: usize,
    pub(crate) dilation: usize,
}

impl WindowAxis {
    /// An axis of this size, whose every element is a window.
    pub(crate) fn identity(size: usize) -> Self {
        Self { input: size, output: size, window: 1, stride: 1, padding: 0, dilation: 1 }
    }

    pub(crate) fn is_identity(self) -> bool {
        (self.window, self.padding, self.output) == (1, 0, self.input)
    }

    pub(crate) fn padded(self) -> u128 {
        self.input as u128 + 2 * self.padding as u128
    }

    /// The length from a window's first element to its last.
    pub(crate) fn covered(self) -> u128 {
        (self.window as u128 - 1) * self.dilation as u128 + 1
    }

    /// How many windows there are. With `ceil_mode` the last may hang over the padding's end, if it
    /// starts before the input's end.
    pub(crate) fn count_windows(self, ceil_mode: bool) -> Result<usize, String> {
        let (padded, covered, stride) = (self.padded(), self.covered(), self.stride as u128);
        let overhang = if ceil_mode { stride - 1 } else { 0 };
        let steps = (padded + overhang).checked_sub(covered).ok_or_else(|| {
            format!("the window covers {covered}, and the padded input is only {padded}")
        })? / stride;
        let starts_late = ceil_mode && steps * stride >= (self.input + self.padding) as u128;
        Ok(steps as usize + usize::from(!starts_late))
    }

    /// Where in the input this tap of this output's window lies. It is negative in the padding.
    pub(crate) fn position(self, output: usize, tap: usize) -> i128 {
        output as i128 * self.stride as i128 + tap as i128 * self.dilation as i128
            - self.padding as i128
    }

    /// Which of `count` positions, `step` apart from `first` on, lie in the input.
    pub(crate) fn inside(self, first: i128, step: usize, count: usize) -> Range<usize> {
        let steps_to = |end: i128| {
            ((end - first).max(0) as u128).div_ceil(step as u128).min(count as u128) as usize
        };
        steps_to(0)..steps_to(self.input as i128)
    }
}

/// The options of a 2-D operation over these two axes.
pub(crate) fn sliding(axes: [WindowAxis; 2]) -> Sliding {
    Sliding {
        stride: axes.map(|axis| axis.stride),
        padding: axes.map(|axis| axis.padding),
        dilation: axes.map(|axis| axis.dilation),
    }
}
