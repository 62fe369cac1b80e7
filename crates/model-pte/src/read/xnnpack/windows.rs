//! XNNPACK's convolutions and pools, whose images are NHWC, and may be padded unevenly.

use std::array;

use super::nodes::Node;
use crate::method::SlotId;
use crate::read::builder::Argument::{Bool, Double, Int, Ints, Value};
use crate::read::builder::Builder;
use crate::read::{Result, bail};

/// Each pair is the field for the height; that for the width follows it.
mod convolution {
    pub(super) const STRIDES: usize = 6;
    pub(super) const DILATIONS: usize = 8;
    pub(super) const GROUPS: usize = 12;
    pub(super) const OUTPUT_PADDING: usize = 13;
    pub(super) const INPUT: usize = 15;
    pub(super) const FILTER: usize = 16;
    pub(super) const BIAS: usize = 17;
    pub(super) const FLAGS: usize = 19;
}

mod pool {
    pub(super) const SIZES: usize = 4;
    pub(super) const STRIDES: usize = 6;
    pub(super) const DILATIONS: usize = 8;
    pub(super) const INPUT: usize = 10;
    pub(super) const FLAGS: usize = 12;
}

/// The exporter sets it on pools, where it means nothing.
const KEEP_DIMS: u32 = 0x40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Filter {
    /// (outputs, height, width, inputs of a group)
    Grouped,
    /// (1, height, width, outputs)
    Depthwise,
    /// As `Grouped`, for a transposed convolution.
    Transposed,
}

/// A node's padding, in two parts.
struct Padding {
    /// What ATen's operator can add itself, on both sides of the height and of the width.
    even: [i64; 2],
    /// The remainder: left, right, top and bottom.
    rest: [i64; 4],
}

impl Padding {
    fn add_rest(&self, builder: &mut Builder<'_>, planes: SlotId, value: f64) -> Result<SlotId> {
        if self.rest == [0; 4] {
            return Ok(planes);
        }
        builder.apply("aten::constant_pad_nd", planes, &[Ints(&self.rest), Double(value)])
    }
}

impl Node<'_, '_, '_, '_> {
    fn pair(&self, field: usize) -> Result<[i64; 2]> {
        Ok([self.integer(field)?, self.integer(field + 1)?])
    }

    /// The even part is at most `most`.
    fn padding(&self, most: [i64; 2]) -> Result<Padding> {
        let ([top, right], [bottom, left]) = (self.pair(0)?, self.pair(2)?);
        let even = [top.min(bottom).min(most[0]), left.min(right).min(most[1])];
        Ok(Padding {
            even,
            rest: [left - even[1], right - even[1], top - even[0], bottom - even[0]],
        })
    }

    /// Applies an operator that takes and gives NCHW to an operand in NHWC. Neither permute copies.
    pub(super) fn on_planes(
        &mut self,
        field: usize,
        operator: impl FnOnce(&mut Builder<'_>, SlotId) -> Result<SlotId>,
    ) -> Result<SlotId> {
        let input = self.input(field)?;
        let builder = &mut *self.graph.builder;
        let planes = builder.permute(input, &[0, 3, 1, 2])?;
        let result = operator(builder, planes)?;
        builder.permute(result, &[0, 2, 3, 1])
    }

    pub(super) fn convolution(&mut self, kind: Filter) -> Result<SlotId> {
        use convolution::*;
        self.flags(FLAGS, 0)?;
        let (filter, groups) = (self.input(FILTER)?, self.integer(GROUPS)?);
        let Ok(shape) = self.shape(FILTER)?.try_into() else {
            bail!("its filter is not of rank 4")
        };
        let weights = match kind {
            Filter::Grouped => self.graph.builder.permute(filter, &[0, 3, 1, 2])?,
            Filter::Depthwise => self.graph.builder.permute(filter, &[3, 0, 1, 2])?,
            Filter::Transposed => self.graph.builder.transposed_filter(filter, shape, groups)?,
        };
        let padding = self.padding([i64::MAX; 2])?;
        let (strides, dilations) = (self.pair(STRIDES)?, self.pair(DILATIONS)?);
        let output_padding = self.pair(OUTPUT_PADDING)?;
        let others = [
            Value(weights),
            self.optional_input(BIAS)?,
            Ints(&strides),
            Ints(&padding.even),
            Ints(&dilations),
            Bool(kind == Filter::Transposed),
            Ints(&output_padding),
            Int(groups),
        ];
        self.on_planes(INPUT, |builder, planes| {
            if kind == Filter::Transposed {
                // Here padding is taken off the result.
                let result = builder.apply("aten::convolution", planes, &others)?;
                Padding { rest: padding.rest.map(|amount| -amount), ..padding }
                    .add_rest(builder, result, 0.0)
            } else {
                let padded = padding.add_rest(builder, planes, 0.0)?;
                builder.apply("aten::convolution", padded, &others)
            }
        })
    }

    /// A pool's sizes, strides and padding. ATen's pools add at most half a window.
    fn pool(&mut self) -> Result<([i64; 2], [i64; 2], Padding)> {
        self.flags(pool::FLAGS, KEEP_DIMS)?;
        let sizes = self.pair(pool::SIZES)?;
        Ok((
            sizes,
            self.pair(pool::STRIDES)?,
            self.padding(array::from_fn(|axis| sizes[axis] / 2))?,
        ))
    }

    pub(super) fn max_pool(&mut self) -> Result<SlotId> {
        let ((sizes, strides, padding), dilations) = (self.pool()?, self.pair(pool::DILATIONS)?);
        self.on_planes(pool::INPUT, |builder, planes| {
            let padded = padding.add_rest(builder, planes, f64::NEG_INFINITY)?;
            let others = [&sizes, &strides, &padding.even, &dilations].map(|pair| Ints(pair));
            builder.apply("aten::max_pool2d", padded, &others)
        })
    }

    /// Padding does not count towards the divisor.
    pub(super) fn average_pool(&mut self) -> Result<SlotId> {
        let (sizes, strides, padding) = self.pool()?;
        let average = |builder: &mut Builder<'_>, planes| {
            let padded = padding.add_rest(builder, planes, 0.0)?;
            let others =
                [Ints(&sizes), Ints(&strides), Ints(&padding.even), Bool(false), Bool(false)];
            builder.apply("aten::avg_pool2d", padded, &others)
        };
        self.on_planes(pool::INPUT, |builder, planes| {
            let means = average(builder, planes)?;
            if padding.rest == [0; 4] {
                return Ok(means);
            }
            let ones = builder.apply("aten::ones_like", planes, &[])?;
            let shares = average(builder, ones)?;
            builder.apply("aten::div.Tensor", means, &[Value(shares)])
        })
    }
}
