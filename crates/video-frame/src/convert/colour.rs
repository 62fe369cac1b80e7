//! From samples to the values of red, green and blue.

use crate::FrameFormat;
use crate::picture::{Matrix, PictureFormat};

/// One channel's value is `clamp(weights · samples + offset, 0, 255) * scale + bias`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Channel {
    weights: [f32; 3],
    offset: f32,
    scale: f32,
    bias: f32,
}

impl Channel {
    #[inline(always)]
    pub(super) fn value(&self, [first, second, third]: [f32; 3]) -> f32 {
        let level = self.offset
            + self.weights[0] * first
            + self.weights[1] * second
            + self.weights[2] * third;
        // Unlike `clamp`, these comparisons are exactly one instruction each.
        let level = if level > 0.0 { level } else { 0.0 };
        let level = if level < 255.0 { level } else { 255.0 };
        level * self.scale + self.bias
    }

    /// The six floats that the kernel reads.
    pub(super) fn words(&self) -> [f32; 6] {
        let [first, second, third] = self.weights;
        [first, second, third, self.offset, self.scale, self.bias]
    }
}

pub(super) fn channels(source: &PictureFormat, format: &FrameFormat) -> [Channel; 3] {
    // For each kind of sample: the one that means zero, and the distance that means one.
    let (unit, highest) = (f64::from(1 << (source.depth - 8)), f64::from((1 << source.depth) - 1));
    let (luma, chroma) = if source.full_range {
        ((0.0, highest), (128.0 * unit, highest))
    } else {
        ((16.0 * unit, 219.0 * unit), (128.0 * unit, 224.0 * unit))
    };
    let (rows, ranges) = match source.matrix {
        Matrix::YCbCr { red, blue } => {
            let (green, from_cr, from_cb) =
                (1.0 - red - blue, 2.0 * (1.0 - red), 2.0 * (1.0 - blue));
            let green_row = [1.0, -from_cb * blue / green, -from_cr * red / green];
            ([[1.0, 0.0, from_cr], green_row, [1.0, from_cb, 0.0]], [luma, chroma, chroma])
        }
        Matrix::Gbr => ([[0.0, 0.0, 1.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]], [luma; 3]),
        Matrix::Grey => ([[1.0, 0.0, 0.0]; 3], [luma; 3]),
    };
    let [means, deviations] = format.normalization.unwrap_or([[0.0; 3], [1.0; 3]]);
    let white = if format.dtype.is_float() { 1.0 } else { 255.0 };
    [0, 1, 2].map(|channel| {
        let weights = [0, 1, 2].map(|plane| 255.0 * rows[channel][plane] / ranges[plane].1);
        let offset: f64 = (0..3).map(|plane| -weights[plane] * ranges[plane].0).sum();
        let (mean, deviation) = (f64::from(means[channel]), f64::from(deviations[channel]));
        Channel {
            weights: weights.map(|weight| weight as f32),
            offset: offset as f32,
            scale: (white / 255.0 / deviation) as f32,
            bias: (0.0 - mean / deviation) as f32,
        }
    })
}
