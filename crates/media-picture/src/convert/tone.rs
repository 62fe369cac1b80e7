//! From PQ or HLG to the range and the colours of BT.709.
//!
//! Light is measured in reference whites of 203 cd/m² (ITU-R BT.2408). It is unchanged up to a
//! knee. Above the knee, a pixel's brightest channel is compressed so that 1000 cd/m² becomes
//! white. The curves are lookup tables, because `pow` is too inexact for PQ on a GPU, and slow on a
//! CPU.

use std::array;

use core_types::DType;

use super::colour::{Channel, Colours};
use crate::FrameFormat;
use crate::picture::{Gamut, Hdr};

pub(super) const CURVE_STEPS: usize = 1024;
const WHITE_NITS: f64 = 203.0;
const PEAK_NITS: f64 = 1000.0;
const KNEE: f32 = 0.5;
/// The distance from the knee to the peak, in units of the distance from the knee to white.
const HEADROOM: f32 = ((PEAK_NITS / WHITE_NITS) as f32 - KNEE) / (1.0 - KNEE);

#[derive(Debug)]
pub(super) struct ToneMap {
    /// From samples to red, green and blue in 0 to 1.
    signal: Vec<Channel>,
    /// To the primaries of BT.709.
    gamut: [[f32; 3]; 3],
    light: Curve,
    /// Indexed by the fourth root of the luminance. The root flattens the steep start of this curve
    /// and of `gamma`.
    gain: Curve,
    /// Indexed by the fourth root of the linear light.
    gamma: Curve,
}

impl ToneMap {
    pub(super) fn new(colours: &Colours, hdr: Hdr, gamut: Gamut) -> Self {
        let (light, gain) = match hdr {
            Hdr::Pq => (Curve::new(pq_nits), Curve::new(|_| 1.0 / WHITE_NITS)),
            // A display of this peak has a system gamma of 1.2.
            Hdr::Hlg => {
                (Curve::new(hlg_scene), Curve::new(|root| root.powf(0.8) * PEAK_NITS / WHITE_NITS))
            }
        };
        let gamut = match gamut {
            Gamut::Bt709 => [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]],
            Gamut::P3 => [
                [1.224_94, -0.224_94, 0.0],
                [-0.042_057, 1.042_057, 0.0],
                [-0.019_638, -0.078_636, 1.098_274],
            ],
            Gamut::Bt2020 => [
                [1.660_491, -0.587_641, -0.072_85],
                [-0.124_55, 1.132_9, -0.008_349],
                [-0.018_151, -0.100_579, 1.118_73],
            ],
        };
        let signal = colours.channels(&FrameFormat::rgb().dtype(DType::F32));
        Self { signal, gamut, light, gain, gamma: Curve::new(|root| root.powf(4.0 / 2.4)) }
    }

    /// Writes red, green and blue in 0 to 1, for as many pixels as `samples` has.
    #[inline(always)]
    pub(super) fn apply(&self, samples: [&[f32]; 3], mut mapped: [&mut [f32]; 3]) {
        let dot = |a: [f32; 3], b: [f32; 3]| a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
        for x in 0..samples[0].len() {
            let pixel = [samples[0][x], samples[1][x], samples[2][x]];
            let light = array::from_fn(|at| self.light.at(self.signal[at].value(pixel)));
            let gain = self.gain.at(dot([0.2627, 0.678, 0.0593], light).sqrt().sqrt());
            let rgb: [f32; 3] = array::from_fn(|at| (gain * dot(self.gamut[at], light)).max(0.0));
            let brightest = rgb[0].max(rgb[1]).max(rgb[2]).max(KNEE);
            let over = (brightest - KNEE) / (1.0 - KNEE);
            let eased = over * (1.0 + over / (HEADROOM * HEADROOM)) / (1.0 + over);
            let scale = (KNEE + (1.0 - KNEE) * eased.min(1.0)) / brightest;
            for (plane, value) in mapped.iter_mut().zip(rgb) {
                plane[x] = self.gamma.at((scale * value).sqrt().sqrt());
            }
        }
    }

    /// The floats that the kernel reads.
    pub(super) fn words(&self) -> impl Iterator<Item = f32> {
        let curves = [&self.light, &self.gain, &self.gamma];
        (self.signal.iter().flat_map(Channel::words))
            .chain(self.gamut.into_iter().flatten())
            .chain([KNEE, HEADROOM])
            .chain(curves.into_iter().flat_map(|curve| curve.0.iter().copied()))
    }
}

/// A piecewise linear function on the range 0 to 1.
#[derive(Debug)]
struct Curve(Box<[f32; CURVE_STEPS + 1]>);

impl Curve {
    fn new(function: impl Fn(f64) -> f64) -> Self {
        Self(Box::new(array::from_fn(|step| function(step as f64 / CURVE_STEPS as f64) as f32)))
    }

    #[inline(always)]
    fn at(&self, x: f32) -> f32 {
        let position = x.min(1.0) * CURVE_STEPS as f32;
        let step = (position as u32).min(CURVE_STEPS as u32 - 1);
        let (low, high) = (self.0[step as usize], self.0[step as usize + 1]);
        low + (high - low) * (position - step as f32)
    }
}

fn pq_nits(signal: f64) -> f64 {
    let power = signal.powf(32.0 / 2523.0);
    let ratio = (128.0 * power - 107.0).max(0.0) / (2413.0 - 2392.0 * power);
    10_000.0 * ratio.powf(8192.0 / 1305.0)
}

fn hlg_scene(signal: f64) -> f64 {
    match signal {
        ..=0.5 => signal * signal / 3.0,
        _ => (((signal - 0.559_910_73) / 0.178_832_77).exp() + 0.284_668_92) / 12.0,
    }
}
