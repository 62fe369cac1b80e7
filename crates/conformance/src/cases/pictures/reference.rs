//! What a frame should hold, from the definitions of PyTorch's filters and of ITU-R BT.2100.

use std::ops::Range;

use anyhow::{Result, ensure};
use core_tensor::{DType, Queue, Tensor};
use media_picture::internal::Gamut;
use media_picture::{Hdr, Interpolation};

use super::noise::Noise;

/// For each output along an axis, its source pixels and their weights; the list is empty in a
/// letterbox bar.
pub(super) type Taps = Vec<Vec<(usize, f64)>>;

/// Resizes the pixels in `window` to `target`.
pub(super) fn taps(kind: Interpolation, window: Range<usize>, target: usize) -> Taps {
    let (source, scale) = (window.len(), window.len() as f64 / target as f64);
    let weights_of = |output: usize| {
        let weight = |pixel: usize| {
            let x = (pixel as f64 + 0.5 - (output as f64 + 0.5) * scale).abs() / scale.max(1.0);
            match kind {
                Interpolation::Nearest => {
                    f64::from(pixel == (2 * output + 1) * source / (2 * target))
                }
                Interpolation::Bicubic if x < 1.0 => 1.5 * x.powi(3) - 2.5 * x.powi(2) + 1.0,
                Interpolation::Bicubic if x < 2.0 => -0.5 * (x - 1.0) * (x - 2.0).powi(2),
                _ => (1.0 - x).max(0.0),
            }
        };
        let near = || (0..source).filter(|&pixel| weight(pixel) != 0.0);
        let total: f64 = near().map(weight).sum();
        near().map(|pixel| (window.start + pixel, weight(pixel) / total)).collect()
    };
    (0..target).map(weights_of).collect()
}

pub(super) struct Expected {
    pub(super) columns: Taps,
    pub(super) rows: Taps,
    /// Which of red, green, blue and luma each channel is.
    pub(super) channels: &'static [usize],
    pub(super) normalization: [[f32; 3]; 2],
    pub(super) padding: [u8; 3],
}

impl Expected {
    /// The whole picture in RGB, resized bilinearly.
    pub(super) fn resized(from: [usize; 2], to: [usize; 2]) -> Self {
        let [columns, rows] = [0, 1].map(|at| taps(Interpolation::Bilinear, 0..from[at], to[at]));
        let normalization = [[0.0; 3], [1.0; 3]];
        Self { columns, rows, channels: &[0, 1, 2], normalization, padding: [0; 3] }
    }

    /// Compares a CHW frame with the resized, clipped and normalised picture.
    pub(super) fn check(&self, noise: &Noise, frame: &Tensor) -> Result<()> {
        let (height, width) = (self.rows.len(), self.columns.len());
        ensure!(frame.shape() == [self.channels.len(), height, width], "{:?}", frame.shape());
        let values = frame.to(&Queue::cpu())?.cast(DType::F64)?.to_vec::<f64>()?;
        for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
            let (rows, columns, mut sums) = (&self.rows[y], &self.columns[x], [0.0; 4]);
            for &(row, row_weight) in rows {
                for &(column, weight) in columns {
                    let pixel = noise.pixel(column, row);
                    sums = [0, 1, 2, 3].map(|at| sums[at] + row_weight * weight * pixel[at]);
                }
            }
            // Each rounding in `f32` is half an epsilon of a sum whose terms total under 5: one for
            // each tap, and some for the weights, the colour matrix and the normalisation.
            let arithmetic =
                (rows.len() + columns.len() + 16) as f64 * 2.5 * f64::from(f32::EPSILON);
            for (channel, &colour) in self.channels.iter().enumerate() {
                let [mean, deviation] = self.normalization.map(|each| f64::from(each[channel]));
                let scale = if frame.dtype() == DType::U8 { 255.0 } else { 1.0 / deviation };
                let level = match rows.is_empty() || columns.is_empty() {
                    true => f64::from(self.padding[channel]) / 255.0,
                    false => sums[colour].clamp(0.0, 1.0),
                };
                let expected = (level - mean) * scale;
                let rounding = match frame.dtype() {
                    DType::U8 => 0.5,
                    DType::F16 => expected.abs() / 2048.0,
                    _ => 0.0,
                };
                let actual = values[(channel * height + y) * width + x];
                ensure!(
                    (actual - expected).abs() <= arithmetic * scale + rounding,
                    "channel {channel} at ({x}, {y}) is {actual}, expected {expected}"
                );
            }
        }
        Ok(())
    }
}

/// The light, in BT.709 and with white at 1, that tone mapping gives for a signal.
pub(super) fn tone_mapped(signal: [f64; 3], hdr: Hdr, gamut: Gamut) -> [f64; 3] {
    let dot = |a: [f64; 3], b: [f64; 3]| (0..3).map(|at| a[at] * b[at]).sum::<f64>();
    let nits = if hdr == Hdr::Pq {
        signal.map(|signal| {
            let power = signal.powf(1.0 / 78.843_75);
            let ratio = (power - 0.835_937_5).max(0.0) / (18.851_562_5 - 18.687_5 * power);
            10_000.0 * ratio.powf(1.0 / 0.159_301_757_812_5)
        })
    } else {
        let a = 0.178_832_77_f64;
        let (b, c) = (1.0 - 4.0 * a, 0.5 - a * (4.0 * a).ln());
        let scene = signal.map(|signal| match signal <= 0.5 {
            true => signal * signal / 3.0,
            false => (((signal - c) / a).exp() + b) / 12.0,
        });
        scene.map(|light| 1000.0 * dot([0.2627, 0.678, 0.0593], scene).powf(0.2) * light)
    };
    // ITU-R BT.2407 gives the matrix for BT.2020 to four places.
    let matrix = match gamut {
        Gamut::Bt709 => [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]],
        Gamut::Bt2020 => {
            [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
        }
        Gamut::P3 => [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]],
    };
    let light = matrix.map(|row| (dot(row, nits) / 203.0).max(0.0));
    let brightest = light.into_iter().fold(0.5, f64::max);
    // Reinhard's curve above half of white, which reaches white at 1000 cd/m².
    let [over, peak] = [brightest, 1000.0 / 203.0].map(|light| 2.0 * light - 1.0);
    let eased = (over * (1.0 + over / (peak * peak)) / (1.0 + over)).min(1.0);
    light.map(|light| light * (0.5 + 0.5 * eased) / brightest)
}
