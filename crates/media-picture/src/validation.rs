//! Checking the pictures that a caller gives to be written.

use core_tensor::{DType, Error, Result, Tensor};

use crate::FrameLayout;

/// A model's output can overshoot 1, but a value above this means that the caller passed levels
/// from 0 to 255.
const LARGEST_FLOAT: f32 = 4.0;

/// `pictures` as a view of `[pictures, channels, height, width]`. One picture may come without its
/// first axis, and a grey one without its channels too. If `layout` is `None`, the channels are
/// the axis whose length is one of `channels`.
///
/// # Errors
/// If the shape or the dtype is not one of pictures, or floats are far from 0 to 1.
pub fn channels_first(
    operation: &'static str,
    pictures: &Tensor,
    layout: Option<FrameLayout>,
    channels: &[usize],
) -> Result<Tensor> {
    let refuse = |reason: String| Err(Error::invalid(operation, reason));
    let (shape, dtype) = (pictures.shape(), pictures.dtype());
    let (batch, layout) = match shape.len() {
        2 => (pictures.unsqueeze(0)?.unsqueeze(0)?, Some(FrameLayout::Nchw)),
        3 => (pictures.unsqueeze(0)?, layout),
        4 => (pictures.clone(), layout),
        _ => return refuse(format!("pictures have 2 to 4 axes, and these have shape {shape:?}")),
    };
    let could_be = |kind: FrameLayout, axis: usize| {
        layout.is_none_or(|layout| layout == kind) && channels.contains(&batch.shape()[axis])
    };
    let planar = match (could_be(FrameLayout::Nchw, 1), could_be(FrameLayout::Nhwc, 3)) {
        (true, false) => batch,
        (false, true) => batch.permute(&[0, 3, 1, 2])?,
        (true, true) => {
            return refuse(format!("shape {shape:?} could be NCHW or NHWC; say which it is"));
        }
        (false, false) => {
            return refuse(format!("shape {shape:?} does not have one of {channels:?} channels"));
        }
    };
    if planar.shape()[2..].contains(&0) {
        return refuse(format!("a picture of shape {shape:?} has no pixels"));
    } else if dtype.is_float() && planar.shape()[0] > 0 {
        let largest = pictures.max(..)?.cast(DType::F32)?.to_vec::<f32>()?[0];
        if largest.is_nan() || largest > LARGEST_FLOAT {
            return refuse(format!("floats are from 0 to 1, and these reach {largest}"));
        }
    } else if !dtype.is_float() && ![DType::U8, DType::U16].contains(&dtype) {
        return refuse(format!("pictures are u8, u16 or floats, not {dtype}"));
    }
    Ok(planar)
}
