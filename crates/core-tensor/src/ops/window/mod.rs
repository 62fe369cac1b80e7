//! What convolution and pooling share: a window that slides over images, and kernels that compute
//! each output directly from its own window.

pub(crate) mod axis;
mod cpu;
pub(super) mod gpu;
mod vectorised;

use std::ops::Range;

use core_graph::Geometry;
use core_types::Result;

use crate::Tensor;
use crate::walk::{Axis, Walk};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Maximum,
    Average,
    Convolution,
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

/// A convolution or a pooling, on trimmed tensors that are not empty. Pooling has a group for each
/// channel.
pub(super) struct Windows {
    pub(super) result: Tensor,
    pub(super) source: Tensor,
    pub(super) weights: Option<Tensor>,
    pub(super) bias: Option<Tensor>,
    pub(super) plan: Plan,
}

/// The axes of a convolution or a pooling. Each has six strides: in the result, the image, the
/// weights and the bias, and then in the y and the x coordinate of the image.
#[derive(Clone, Debug)]
pub(super) struct Plan {
    pub(super) kind: Kind,
    pub(super) geometry: Geometry,
    pub(super) start: [isize; 6],
    pub(super) batch: Axis<6>,
    pub(super) groups: Axis<6>,
    /// The output channels of one group.
    pub(super) outputs: Axis<6>,
    /// The rows and the columns of the result. They advance y and x, and have stride 0 in the image
    /// itself.
    pub(super) pixels: [Axis<6>; 2],
    /// The channels, rows and columns of a window.
    pub(super) taps: [Axis<6>; 3],
    pub(super) image_strides: [isize; 2],
}

impl Windows {
    pub(super) fn new(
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
        let stride = |operand: usize, axis: usize| {
            tensors[operand]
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
    pub(super) fn run_directly(&self) -> Result<()> {
        let Plan { batch, groups, outputs, pixels: [rows, columns], start, .. } = self.plan;
        let walk = Walk::new([columns, rows, outputs, groups, batch], start);
        if self.result.device().is_cpu() {
            if vectorised::run_if_suited(self)? { Ok(()) } else { cpu::run(self, walk) }
        } else if gpu::strips::run_if_suited(self)? {
            Ok(())
        } else {
            gpu::run(self, &walk)
        }
    }
}

impl Plan {
    pub(super) fn terms(&self) -> usize {
        self.taps.iter().map(|tap| tap.size).fold(1, usize::saturating_mul)
    }

    /// Whether the images are channels-last: the stride between channels is less than that between
    /// columns.
    pub(super) fn is_channels_last(&self) -> bool {
        let channels = self.taps[0];
        channels.size > 1
            && (self.geometry.image[1] == 1
                || channels.strides[1].abs() < self.image_strides[1].abs())
    }

    /// Clips `line`, which starts at `at`, to the image. Returns the steps that are not in the
    /// padding, and the position in the image of the first of those.
    #[inline(always)]
    pub(super) fn clip(&self, at: [isize; 6], line: Axis<6>) -> (Range<usize>, isize) {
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

    /// The stride of `line` in the image. It is meaningful only if at least two of its steps are
    /// inside the image.
    #[inline(always)]
    pub(super) fn image_step(&self, line: Axis<6>) -> isize {
        let moved =
            [0, 1].map(|axis| line.strides[4 + axis].wrapping_mul(self.image_strides[axis]));
        line.strides[1].wrapping_add(moved[0]).wrapping_add(moved[1])
    }
}
