//! From samples to the values of a frame's channels.

use crate::frame_format::{Channels, FrameFormat};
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

    pub(super) fn reads_only_the_first_plane(&self) -> bool {
        self.weights[1..] == [0.0; 2]
    }

    /// The output value for a level from 0 to 255, after scaling and normalisation.
    pub(super) fn of_level(&self, level: u8) -> f32 {
        f32::from(level) * self.scale + self.bias
    }

    /// The six floats that the kernel reads.
    pub(super) fn words(&self) -> [f32; 6] {
        let [first, second, third] = self.weights;
        [first, second, third, self.offset, self.scale, self.bias]
    }
}

/// Red, green, blue and grey in 0 to 1, as sums over three planes: `(sample - zero) * weight`.
pub(super) struct Colours {
    rows: [[f64; 3]; 4],
    zeros: [f64; 3],
}

impl Colours {
    /// For planes of red, green and blue in BT.709, from 0 to 1.
    pub(super) const TONE_MAPPED: Self = Self {
        rows: [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [0.2126, 0.7152, 0.0722]],
        zeros: [0.0; 3],
    };

    pub(super) fn of(source: &PictureFormat) -> Self {
        const FIRST: [f64; 3] = [1.0, 0.0, 0.0];
        // For luma and for chroma: the code value of zero, and the range of code values that spans
        // one.
        let unit = f64::from(1 << (source.depth - 8));
        let highest = f64::from((1 << source.depth) - 1);
        let (luma, chroma) = if source.full_range {
            ((0.0, highest), (128.0 * unit, highest))
        } else {
            ((16.0 * unit, 219.0 * unit), (128.0 * unit, 224.0 * unit))
        };
        let rows = match source.matrix {
            Matrix::YCbCr { red, blue } => {
                let (green, from_cr, from_cb) =
                    (1.0 - red - blue, 2.0 * (1.0 - red), 2.0 * (1.0 - blue));
                let green_row = [1.0, -from_cb * blue / green, -from_cr * red / green];
                [[1.0, 0.0, from_cr], green_row, [1.0, from_cb, 0.0], FIRST]
            }
            Matrix::YCgCo => [[1.0, -1.0, 1.0], [1.0, 1.0, 0.0], [1.0, -1.0, -1.0], FIRST],
            Matrix::Gbr => [[0.0, 0.0, 1.0], FIRST, [0.0, 1.0, 0.0], [0.587, 0.114, 0.299]],
            Matrix::Grey => [FIRST; 4],
        };
        let ranges = if source.matrix == Matrix::Gbr { [luma; 3] } else { [luma, chroma, chroma] };
        Self {
            rows: rows.map(|row| [0, 1, 2].map(|plane| row[plane] / ranges[plane].1)),
            zeros: ranges.map(|(zero, _)| zero),
        }
    }

    /// The formula of each channel of `format`.
    pub(super) fn channels(&self, format: &FrameFormat) -> Vec<Channel> {
        let rows: &[usize] = match format.channels {
            Channels::Rgb => &[0, 1, 2],
            Channels::Bgr => &[2, 1, 0],
            Channels::Grey => &[3],
        };
        let [means, deviations] = format.normalization.unwrap_or([[0.0; 3], [1.0; 3]]);
        let white = if format.dtype.is_float() { 1.0 } else { 255.0 };
        let channel = |(at, &row): (usize, &usize)| {
            let weights = self.rows[row].map(|weight| 255.0 * weight);
            let offset: f64 = (0..3).map(|plane| -weights[plane] * self.zeros[plane]).sum();
            let (mean, deviation) = (f64::from(means[at]), f64::from(deviations[at]));
            Channel {
                weights: weights.map(|weight| weight as f32),
                offset: offset as f32,
                scale: (white / 255.0 / deviation) as f32,
                bias: (0.0 - mean / deviation) as f32,
            }
        };
        rows.iter().enumerate().map(channel).collect()
    }
}
