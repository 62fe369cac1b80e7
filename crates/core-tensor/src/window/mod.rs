//! Convolution and pooling, on images of shape `[batch, channels, height, width]`.

mod cpu;
pub(crate) mod kernel;
mod options;
mod patches;
pub(crate) mod strip_kernel;

use std::ops::Range;

use core_types::{Error, Layout, Result};

use self::options::Geometry;
pub use self::options::{Conv2d, Pool2d};
use crate::checks::{Takes, check_rank, check_same_size, misfit};
use crate::destination::resolve;
use crate::walk::{Axis, Walk};
use crate::{Padding, Tensor};

/// With fewer outputs in a group than this, a product of matrices would be mostly gathering.
const FEWEST_ROWS: usize = 4;
/// A longer sum than this is left to a product, which adds it up in parts.
const MOST_DIRECT_TERMS: usize = 512;
/// A mean of more than this is left to a reduction, for the same reason.
const LONG_WINDOW: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Maximum,
    Average,
    Convolution,
}

impl Tensor {
    /// Slides `weights`, of shape `[outputs, channels / groups, height, width]`, over these images of
    /// floats, and adds a `bias` for each output. It computes what PyTorch's `conv2d` does.
    ///
    /// The result has the images' dim order. The CPU is fastest on channels-last images, with weights
    /// in the dim order `[2, 3, 1, 0]`.
    ///
    /// # Errors
    /// If the operands do not fit each other or the options, or memory runs out.
    pub fn conv2d(&self, weights: &Self, bias: Option<&Self>, options: Conv2d) -> Result<Self> {
        self.convolve(weights, bias, options, None)
    }

    /// As [`conv2d`](Self::conv2d), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or an operand.
    pub fn conv2d_into(
        &self,
        weights: &Self,
        bias: Option<&Self>,
        options: Conv2d,
        destination: &Self,
    ) -> Result<()> {
        self.convolve(weights, bias, options, Some(destination)).map(drop)
    }

    /// The greatest element of each window, or NaN if it has one. Padding is never chosen.
    ///
    /// # Errors
    /// If the rank is not 4, the dtype is complex, the window does not fit, or memory runs out.
    pub fn max_pool2d(&self, options: Pool2d) -> Result<Self> {
        self.pool(Kind::Maximum, options, None)
    }

    /// As [`max_pool2d`](Self::max_pool2d), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or this tensor.
    pub fn max_pool2d_into(&self, options: Pool2d, destination: &Self) -> Result<()> {
        self.pool(Kind::Maximum, options, Some(destination)).map(drop)
    }

    /// The mean of each window. Padding counts as zeros, as it does in PyTorch.
    ///
    /// # Errors
    /// If the rank is not 4, the dtype is not a float, the window does not fit, or memory runs out.
    pub fn avg_pool2d(&self, options: Pool2d) -> Result<Self> {
        self.pool(Kind::Average, options, None)
    }

    /// As [`avg_pool2d`](Self::avg_pool2d), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or this tensor.
    pub fn avg_pool2d_into(&self, options: Pool2d, destination: &Self) -> Result<()> {
        self.pool(Kind::Average, options, Some(destination)).map(drop)
    }

    fn pool(
        &self,
        kind: Kind,
        Pool2d { size, movement }: Pool2d,
        destination: Option<&Self>,
    ) -> Result<Self> {
        let operation = kind.operation();
        (if kind == Kind::Maximum { Takes::Ordered } else { Takes::Floats })
            .check(operation, self.dtype())?;
        let [batch, channels, height, width] = check_rank(operation, "input", self.shape())?;
        let (geometry, padding) =
            (movement.over(operation, [height, width], size)?, movement.padding);
        if height.min(width) == 0 || padding[0] > size[0] / 2 || padding[1] > size[1] / 2 {
            let reason = format!(
                "a window of {size:?} needs an image that is not empty and padding of at most half its \
                 size, and got shape {:?} with padding {padding:?}",
                self.shape()
            );
            return Err(Error::invalid(operation, reason));
        }
        if padding[0] > height.max(LONG_WINDOW) || padding[1] > width.max(LONG_WINDOW) {
            let reason = format!("padding {padding:?} is far more than shape {:?}", self.shape());
            return Err(Error::invalid(operation, reason));
        }
        let shape = [batch, channels, geometry.output[0], geometry.output[1]];
        let result = resolve(operation, destination, (&shape, self.dtype()), &[self])?;
        if result.layout().is_empty() {
            return Ok(result);
        }
        if kind == Kind::Average && size[0].saturating_mul(size[1]) > LONG_WINDOW {
            let padded = (padding != [0; 2])
                .then(|| self.pad(&padding.map(|width| [width; 2]), Padding::constant(0)));
            let images = padded.transpose()?.unwrap_or_else(|| self.clone());
            let (layout, within) = (images.layout(), &images.strides()[2..]);
            let steps = [0, 1].map(|axis| {
                if shape[2 + axis] > 1 { within[axis] * movement.stride[axis] as isize } else { 0 }
            });
            let strides = [&layout.strides()[..2], &steps, within].concat();
            let windows = Layout::new(&[&shape[..], &size].concat(), &strides, layout.offset())?;
            images.view(windows)?.mean_into([4, 5], &result)?;
        } else {
            Windows::new(kind, geometry, channels, &result, self, None, None)?.run_directly()?;
        }
        Ok(result)
    }

    fn convolve(
        &self,
        weights: &Self,
        bias: Option<&Self>,
        options: Conv2d,
        destination: Option<&Self>,
    ) -> Result<Self> {
        let operands = [self, weights, bias.unwrap_or(weights)];
        operands
            .iter()
            .try_for_each(|other| self.describe().expect_alike("conv2d", other.describe()))?;
        Takes::Floats.check("conv2d", self.dtype())?;
        let [batch, channels, height, width] = check_rank("conv2d", "input", self.shape())?;
        let [outputs, group_channels, rows, columns] =
            check_rank("conv2d", "weights", weights.shape())?;
        let groups = options.groups;
        if groups == 0
            || group_channels.checked_mul(groups) != Some(channels)
            || outputs % groups != 0
        {
            let reason = format!(
                "{channels} channels and {outputs} outputs are not {groups} equal groups of {group_channels} channels"
            );
            return Err(misfit("conv2d", [self.shape(), weights.shape()], reason));
        }
        if let Some(bias) = bias {
            check_rank::<1>("conv2d", "bias", bias.shape())?;
            check_same_size("conv2d", (weights.shape(), 0), (bias.shape(), 0))?;
        }
        let geometry = options.movement.over("conv2d", [height, width], [rows, columns])?;
        let shape = [batch, outputs, geometry.output[0], geometry.output[1]];
        let result = resolve("conv2d", destination, (&shape, self.dtype()), &operands)?;
        if result.layout().is_empty() || self.layout().is_empty() {
            match bias {
                Some(bias) => {
                    bias.unsqueeze(1)?.unsqueeze(1)?.expand(&shape)?.copy_into(&result)?
                }
                None => result.fill(0)?,
            }
            return Ok(result);
        }

        let windows = |[images, weights]: [&Self; 2]| {
            Windows::new(Kind::Convolution, geometry, groups, &result, images, Some(weights), bias)
        };
        let given = [self, weights];
        if outputs / groups < FEWEST_ROWS && group_channels * rows * columns <= MOST_DIRECT_TERMS {
            windows(given)?.run_directly()?;
        } else if result.device().is_cpu() {
            patches::convolve(&windows(given)?)?;
        } else {
            let arranged = kernel::arranged_for_matrix_units(given)?;
            kernel::convolve(&windows(arranged.as_ref().map_or(given, |both| both.each_ref()))?)?;
        }
        Ok(result)
    }
}

impl Kind {
    fn operation(self) -> &'static str {
        match self {
            Self::Maximum => "max_pool2d",
            Self::Average => "avg_pool2d",
            Self::Convolution => "conv2d",
        }
    }
}

/// An operation on trimmed tensors that are not empty. Pooling has a group for each channel.
struct Windows {
    result: Tensor,
    source: Tensor,
    weights: Option<Tensor>,
    bias: Option<Tensor>,
    plan: Plan,
}

/// The sides are the result, the image, the weights and the bias; and then a window's top and left.
#[derive(Clone, Debug)]
struct Plan {
    kind: Kind,
    geometry: Geometry,
    start: [isize; 6],
    batch: Axis<6>,
    groups: Axis<6>,
    /// The outputs of one group.
    outputs: Axis<6>,
    /// The rows and the columns of the result. The image's side stands still along them.
    pixels: [Axis<6>; 2],
    /// The channels, rows and columns of a window.
    taps: [Axis<6>; 3],
    image_strides: [isize; 2],
}

impl Windows {
    fn new(
        kind: Kind,
        geometry: Geometry,
        groups: usize,
        result: &Tensor,
        source: &Tensor,
        weights: Option<&Tensor>,
        bias: Option<&Tensor>,
    ) -> Result<Self> {
        let (result, source) = (result.trimmed()?, source.trimmed()?);
        let (weights, bias) =
            (weights.map(Tensor::trimmed).transpose()?, bias.map(Tensor::trimmed).transpose()?);
        let tensors = [Some(&result), Some(&source), weights.as_ref(), bias.as_ref()];
        let stride = |side: usize, axis: usize| {
            tensors[side]
                .filter(|tensor| tensor.shape()[axis] > 1)
                .map_or(0, |tensor| tensor.strides()[axis])
        };
        let [result_start, source_start, weights_start, bias_start] =
            tensors.map(|tensor| tensor.map_or(0, |tensor| tensor.layout().offset() as isize));
        let Geometry { window, output, stride: step, padding, dilation, .. } = geometry;
        let outputs = Axis {
            size: result.shape()[1] / groups,
            strides: [stride(0, 1), 0, stride(2, 0), stride(3, 0), 0, 0],
        };
        let channels = Axis {
            size: source.shape()[1] / groups,
            strides: [0, stride(1, 1), stride(2, 1), 0, 0, 0],
        };
        let mut group_strides = outputs.advance([0; 6], outputs.size);
        group_strides[1] = stride(1, 1) * channels.size as isize;
        let plan = Plan {
            kind,
            geometry,
            start: [
                result_start,
                source_start,
                weights_start,
                bias_start,
                -padding[0],
                -padding[1],
            ],
            batch: Axis {
                size: result.shape()[0],
                strides: [stride(0, 0), stride(1, 0), 0, 0, 0, 0],
            },
            groups: Axis { size: groups, strides: group_strides },
            outputs,
            pixels: [
                Axis { size: output[0], strides: [stride(0, 2), 0, 0, 0, step[0], 0] },
                Axis { size: output[1], strides: [stride(0, 3), 0, 0, 0, 0, step[1]] },
            ],
            taps: [
                channels,
                Axis { size: window[0], strides: [0, 0, stride(2, 2), 0, dilation[0], 0] },
                Axis { size: window[1], strides: [0, 0, stride(2, 3), 0, 0, dilation[1]] },
            ],
            image_strides: [stride(1, 2), stride(1, 3)],
        };
        Ok(Self { result, source, weights, bias, plan })
    }

    /// Computes each output from its own window.
    fn run_directly(&self) -> Result<()> {
        let Plan { batch, groups, outputs, pixels: [rows, columns], start, .. } = self.plan;
        let walk = Walk::new([columns, rows, outputs, groups, batch], start);
        if self.result.device().is_cpu() {
            cpu::run(self, walk)
        } else if strip_kernel::run_if_suited(self)? {
            Ok(())
        } else {
            kernel::run(self, &walk)
        }
    }
}

impl Plan {
    fn terms(&self) -> usize {
        self.taps.iter().map(|tap| tap.size).fold(1, usize::saturating_mul)
    }

    /// Whether the channels of a pixel are nearer in the image than the pixels of a row.
    fn has_channels_inside(&self) -> bool {
        let channels = self.taps[0];
        channels.size > 1
            && (self.geometry.image[1] == 1
                || channels.strides[1].abs() < self.image_strides[1].abs())
    }

    /// Which of the steps of `line` from `at` are in the image, and where the first of them is.
    #[inline(always)]
    fn clip(&self, at: [isize; 6], line: Axis<6>) -> (Range<usize>, isize) {
        let (mut first, mut end) = (0, line.size as isize);
        for axis in 0..2 {
            let (size, step) = (self.geometry.image[axis], line.strides[4 + axis]);
            let from = if step < 0 { size - 1 - at[4 + axis] } else { at[4 + axis] };
            let last = from + step.abs() * (line.size as isize - 1);
            if last < 0 || from >= size {
                return (0..0, 0);
            }
            if from < 0 {
                first = first.max((step.abs() - 1 - from) / step.abs());
            }
            if last >= size {
                end = end.min((size - 1 - from) / step.abs() + 1);
            }
        }
        if first >= end {
            return (0..0, 0);
        }
        let inside = line.advance(at, first as usize);
        (
            first as usize..end as usize,
            inside[1] + inside[4] * self.image_strides[0] + inside[5] * self.image_strides[1],
        )
    }

    /// The distance in the image of a step along `line`, if two of its steps are inside.
    #[inline(always)]
    fn image_step(&self, line: Axis<6>) -> isize {
        let moved =
            [0, 1].map(|axis| line.strides[4 + axis].wrapping_mul(self.image_strides[axis]));
        line.strides[1].wrapping_add(moved[0]).wrapping_add(moved[1])
    }
}
