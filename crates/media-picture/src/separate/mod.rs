//! The fused pass from a tensor to an encoder's planes: layout, dtype, colour and subsampling.
//!
//! A sample of chroma is the mean of the pixels that it covers, so it lies at their centre.

mod cpu;
mod kernel;

use core_tensor::{DType, Error, Result, Tensor};

pub(crate) use self::kernel::standard_kernels;
use crate::picture::{Matrix, PictureFormat};

/// A sample is `min(weights · clamp(rgb, 0, white) + offset, highest)`, rounded.
#[derive(Clone, Copy, Debug)]
struct Formula {
    /// For each plane: the weights of red, green and blue, and then the offset.
    planes: [[f32; 4]; 3],
    white: f32,
    highest: f32,
}

impl Formula {
    fn new(format: &PictureFormat, white: f64) -> Self {
        let (unit, highest) =
            (f64::from(1 << (format.depth - 8)), f64::from((1 << format.depth) - 1));
        // For luma and for chroma: the code value of zero, and the range of code values that spans
        // one.
        let (luma, chroma) = match format.full_range {
            true => ((0.0, highest), (128.0 * unit, highest)),
            false => ((16.0 * unit, 219.0 * unit), (128.0 * unit, 224.0 * unit)),
        };
        let differences = |red: f64, blue: f64| {
            let green = 1.0 - red - blue;
            let cb = [-red, -green, 1.0 - blue].map(|share| share / (2.0 * (1.0 - blue)));
            let cr = [1.0 - red, -green, -blue].map(|share| share / (2.0 * (1.0 - red)));
            [[red, green, blue], cb, cr]
        };
        let rows = match format.matrix {
            Matrix::YCbCr { red, blue } => differences(red, blue),
            Matrix::Grey => differences(0.299, 0.114),
            Matrix::YCgCo => [[0.25, 0.5, 0.25], [-0.25, 0.5, -0.25], [0.5, 0.0, -0.5]],
            Matrix::Gbr => [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [1.0, 0.0, 0.0]],
        };
        let planes = [0, 1, 2].map(|plane| {
            let (zero, one) =
                if plane == 0 || format.matrix == Matrix::Gbr { luma } else { chroma };
            let [red, green, blue] = rows[plane].map(|weight| weight * one / white);
            [red, green, blue, zero].map(|term| term as f32)
        });
        Self { planes, white: white as f32, highest: highest as f32 }
    }
}

/// The three planes of `frame`, one after another and with no padding, on the frame's device.
///
/// `frame` is `[channels, height, width]` with one channel or three, and any strides. Floats are
/// from 0 to 1, and integers span their type.
///
/// # Errors
/// If the frame does not have the format's size, the chroma is subsampled by more than two, or the
/// device fails.
pub fn separate(frame: &Tensor, format: &PictureFormat) -> Result<Tensor> {
    let [width, height] = format.size;
    if format.chroma_shift.iter().any(|&shift| shift > 1) {
        return Err(Error::invalid("write", "chroma cannot be subsampled by more than two"));
    }
    let white = match frame.dtype() {
        DType::U8 => u8::MAX.into(),
        DType::U16 => u16::MAX.into(),
        _ => 1.0,
    };
    let frame = match frame.dtype() {
        DType::U8 | DType::F32 => frame.clone(),
        _ => frame.cast(DType::F32)?,
    };
    let frame = frame.expand(&[3, height, width])?.trimmed()?;
    let len = (0..3).map(|plane| format.plane_size(plane).iter().product::<usize>()).sum();
    let sample = if format.sample_bytes() == 1 { DType::U8 } else { DType::U16 };
    let (planes, formula) =
        (Tensor::empty(&[len], sample, frame.queue())?, Formula::new(format, white));
    match frame.device().is_cpu() {
        true => cpu::separate(&frame, format, &formula, &planes.trimmed()?)?,
        false => kernel::separate(&frame, format, &formula, &planes)?,
    }
    Ok(planes)
}
