//! Borders, and moving pixels between the channels and the image.

use core_tensor::{Padding, Tensor};
use core_types::{Error, Result};

use super::Row;
use super::terms::Literal;
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::all("aten::constant_pad_nd", constant_pad),
    Row::all("aten::reflection_pad1d", |call| repeat(call, 1, Padding::Reflect)),
    Row::all("aten::reflection_pad2d", |call| repeat(call, 2, Padding::Reflect)),
    Row::all("aten::reflection_pad3d", |call| repeat(call, 3, Padding::Reflect)),
    Row::all("aten::replication_pad1d", |call| repeat(call, 1, Padding::Edge)),
    Row::all("aten::replication_pad2d", |call| repeat(call, 2, Padding::Edge)),
    Row::all("aten::replication_pad3d", |call| repeat(call, 3, Padding::Edge)),
    Row::all("aten::pixel_shuffle", pixel_shuffle),
    Row::all("aten::pixel_unshuffle", pixel_unshuffle),
];

fn constant_pad(call: &Call<'_>) -> Result<Value> {
    let input = call.tensor(0, "self")?;
    let value = call.get_or(2, "value", Literal::Int(0))?.to_number(input.dtype());
    pad(input, &call.get::<Vec<isize>>(1, "pad")?, Padding::Constant(value))
}

fn repeat(call: &Call<'_>, axes: usize, padding: Padding) -> Result<Value> {
    let widths = call.for_each_axis(1, "padding", 2 * axes)?;
    let widths = widths.ok_or_else(|| Error::invalid("padding", "it has no widths"))?;
    pad(call.tensor(0, "self")?, &widths, padding)
}

/// `widths` has those before and after each axis, from the last axis backwards. A negative one cuts.
/// The cut comes after the padding, since a border may repeat what is cut from the other end.
fn pad(input: &Tensor, widths: &[isize], padding: Padding) -> Result<Value> {
    let ((pairs, rest), shape) = (widths.as_chunks::<2>(), input.shape());
    let refuse =
        |problem: &str| Error::invalid("pad", format!("the widths {widths:?} {problem} {shape:?}"));
    if !rest.is_empty() || pairs.len() > shape.len() {
        return Err(refuse("are not pairs for the last axes of"));
    }
    let added =
        Vec::from_iter(pairs.iter().rev().map(|pair| pair.map(|width| width.max(0) as usize)));
    let mut result = match added.iter().all(|&pair| pair == [0, 0]) {
        true => input.clone(),
        false => input.pad(&added, padding)?,
    };
    for (axis, pair) in (0..shape.len()).rev().zip(pairs) {
        let [before, after] = pair.map(|width| width.min(0).unsigned_abs());
        let end = result.shape()[axis].checked_sub(after).filter(|&end| end >= before);
        result = result.slice(
            axis as isize,
            before..end.ok_or_else(|| refuse("cut more than there is of"))?,
            1,
        )?;
    }
    Ok(result.into())
}

fn pixel_shuffle(call: &Call<'_>) -> Result<Value> {
    let (input, factor, [batch, channels, height, width]) = images(call, "upscale_factor")?;
    let channels = divided("channels", channels, factor.saturating_mul(factor))?;
    let blocks = input.reshape(&[batch, channels, factor, factor, height, width])?;
    let sizes = [channels, height * factor, width * factor];
    rearranged(input, &blocks.permute(&[0, 1, 4, 2, 5, 3])?, sizes)
}

fn pixel_unshuffle(call: &Call<'_>) -> Result<Value> {
    let (input, factor, [batch, channels, height, width]) = images(call, "downscale_factor")?;
    let (height, width) = (divided("height", height, factor)?, divided("width", width, factor)?);
    let blocks = input.reshape(&[batch, channels, height, factor, width, factor])?;
    let sizes = [channels * factor * factor, height, width];
    rearranged(input, &blocks.permute(&[0, 1, 3, 5, 2, 4])?, sizes)
}

/// The input, the factor, and the input's shape with all its leading axes as one.
fn images<'a>(call: &Call<'a>, name: &'static str) -> Result<(&'a Tensor, usize, [usize; 4])> {
    let (input, factor) = (call.tensor(0, "self")?, call.get(1, name)?);
    match *input.shape() {
        _ if factor == 0 => Err(Error::invalid(name, "it must be at least 1")),
        [ref batch @ .., channels, height, width] => {
            Ok((input, factor, [batch.iter().product(), channels, height, width]))
        }
        ref shape => {
            Err(Error::invalid("self", format!("expected rank 3 or more, got shape {shape:?}")))
        }
    }
}

fn divided(name: &str, size: usize, divisor: usize) -> Result<usize> {
    if !size.is_multiple_of(divisor) {
        return Err(Error::invalid(
            "self",
            format!("{divisor} does not divide the {name}, {size}"),
        ));
    }
    Ok(size / divisor)
}

/// Copies `blocks` to images of these sizes, which have the input's leading axes. They are
/// channels-last if the input is.
fn rearranged(input: &Tensor, blocks: &Tensor, sizes: [usize; 3]) -> Result<Value> {
    let shape = [&input.shape()[..input.shape().len() - 3], &sizes].concat();
    if shape.len() != 4 || !input.layout().is_channels_last() {
        return blocks.reshape(&shape).map(Value::from);
    }
    let result =
        Tensor::empty(&[shape[0], shape[2], shape[3], shape[1]], input.dtype(), input.queue())?;
    let result = result.permute(&[0, 3, 1, 2])?;
    // Splitting axes always gives a view.
    blocks.copy_into(&result.reshape(blocks.shape())?)?;
    Ok(result.into())
}
