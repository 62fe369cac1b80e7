//! The fused pass from a decoder's planes to frames, against the standards' formulas in `f64`.

use anyhow::{Context, Result, ensure};
use core_tensor::{DType, Error, Tensor};
use video_frame::FrameFormat;
use video_frame::internal::{Converter, Matrix, Picture, PictureFormat, Plane};

use crate::guarded::{Fixture, POISON};

cases!("pictures":
    colour_matrices_and_ranges,
    subsamplings_depths_and_odd_sizes,
    resizing_up_and_down,
    dtypes_and_destination_strides,
    format_changing_between_frames,
    extreme_reduction_is_right_or_refused,
);

const USUAL: PictureFormat = PictureFormat {
    size: [70, 38],
    chroma_shift: [1, 1],
    depth: 8,
    matrix: Matrix::BT709,
    full_range: false,
};
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// Random samples over their whole range, in rows with padding.
struct Noise {
    format: PictureFormat,
    planes: [Vec<u16>; 3],
}

impl Noise {
    const PADDING: usize = 6;

    fn new(format: PictureFormat) -> Self {
        let mut random = fastrand::Rng::with_seed(7);
        let planes = [0, 1, 2].map(|plane| {
            let [width, height] = format.plane_size(plane);
            (0..(width + Self::PADDING) * height)
                .map(|_| random.u16(..) >> (16 - format.depth))
                .collect()
        });
        Self { format, planes }
    }

    fn pitch(&self, plane: usize) -> usize {
        self.format.plane_size(plane)[0] + Self::PADDING
    }

    fn convert(&self, converter: &Converter, slots: &[usize]) -> core_tensor::Result<()> {
        let narrow =
            self.planes.each_ref().map(|plane| plane.iter().map(|&s| s as u8).collect::<Vec<_>>());
        let planes = [0, 1, 2].map(|plane| Plane {
            bytes: if self.format.depth == 8 {
                &narrow[plane]
            } else {
                bytemuck::cast_slice(&self.planes[plane])
            },
            stride: self.pitch(plane) * self.format.sample_bytes(),
        });
        converter.convert(&Picture { format: self.format, planes }, slots)
    }

    /// One pixel in 0 to 1, not clipped, as ITU-T H.273 defines it.
    fn rgb(&self, x: usize, y: usize) -> [f64; 3] {
        let PictureFormat { depth, full_range, matrix, .. } = self.format;
        let samples = [0, 1, 2].map(|plane| {
            let [shift_x, shift_y] = self.format.shift(plane);
            f64::from(self.planes[plane][(y >> shift_y) * self.pitch(plane) + (x >> shift_x)])
        });
        let levels = 2_f64.powi(depth as i32);
        let luma = |sample: f64| {
            if full_range {
                sample / (levels - 1.0)
            } else {
                (sample * 256.0 / levels - 16.0) / 219.0
            }
        };
        let chroma = |sample: f64| {
            if full_range {
                (sample - levels / 2.0) / (levels - 1.0)
            } else {
                (sample * 256.0 / levels - 128.0) / 224.0
            }
        };
        match matrix {
            Matrix::Grey => [luma(samples[0]); 3],
            Matrix::Gbr => [samples[2], samples[0], samples[1]].map(luma),
            Matrix::YCbCr { red: kr, blue: kb } => {
                let y = luma(samples[0]);
                let red = y + 2.0 * (1.0 - kr) * chroma(samples[2]);
                let blue = y + 2.0 * (1.0 - kb) * chroma(samples[1]);
                [red, (y - kr * red - kb * blue) / (1.0 - kr - kb), blue]
            }
        }
    }

    /// Compares a CHW frame with the resized, clipped and normalised picture.
    fn expect(&self, frame: &Tensor, is_normalized: bool) -> Result<()> {
        let (height, width) = (frame.shape()[1], frame.shape()[2]);
        let values = frame.to(&core_tensor::Queue::cpu())?.cast(DType::F64)?.to_vec::<f64>()?;
        let (columns, rows) =
            (triangle(self.format.size[0], width), triangle(self.format.size[1], height));
        for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
            let mut sums = [0.0; 3];
            for (&(row, row_weight), &(column, weight)) in
                rows[y].iter().flat_map(|r| columns[x].iter().map(move |c| (r, c)))
            {
                let rgb = self.rgb(column, row);
                sums = [0, 1, 2].map(|channel| sums[channel] + row_weight * weight * rgb[channel]);
            }
            // Each rounding in `f32` is half an epsilon of a sum whose terms total under 5: one for
            // each tap, and some for the weights, the colour matrix and the normalisation.
            let arithmetic =
                (rows[y].len() + columns[x].len() + 16) as f64 * 2.5 * f64::from(f32::EPSILON);
            for (channel, sum) in sums.into_iter().enumerate() {
                let (mean, deviation) =
                    if is_normalized { (MEAN[channel], DEVIATION[channel]) } else { (0.0, 1.0) };
                let scale =
                    if frame.dtype() == DType::U8 { 255.0 } else { 1.0 / f64::from(deviation) };
                let expected = (sum.clamp(0.0, 1.0) - f64::from(mean)) * scale;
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

/// For each output, the source pixels and weights of PyTorch's antialiased bilinear filter.
fn triangle(source: usize, target: usize) -> Vec<Vec<(usize, f64)>> {
    let scale = source as f64 / target as f64;
    let weights_of = |output: usize| {
        let weight = |pixel: usize| {
            1.0 - (pixel as f64 + 0.5 - (output as f64 + 0.5) * scale).abs() / scale.max(1.0)
        };
        let near = || (0..source).filter(|&pixel| weight(pixel) > 0.0);
        let total: f64 = near().map(weight).sum();
        near().map(|pixel| (pixel, weight(pixel) / total)).collect()
    };
    (0..target).map(weights_of).collect()
}

fn check(
    fixture: &Fixture,
    source: PictureFormat,
    [width, height]: [usize; 2],
    dtype: DType,
) -> Result<()> {
    let (noise, frames) =
        (Noise::new(source), Tensor::empty(&[1, 3, height, width], dtype, &fixture.queue)?);
    noise.convert(&Converter::new(frames.clone(), &FrameFormat::rgb().dtype(dtype))?, &[0])?;
    noise
        .expect(&frames.select(0, 0)?, false)
        .with_context(|| format!("{source:?} to {width}x{height} {dtype}"))
}

fn colour_matrices_and_ranges(fixture: &Fixture) -> Result<()> {
    for matrix in [Matrix::BT601, Matrix::BT709, Matrix::BT2020, Matrix::Gbr, Matrix::Grey] {
        for full_range in [false, true] {
            check(fixture, PictureFormat { matrix, full_range, ..USUAL }, USUAL.size, DType::U8)?;
        }
    }
    Ok(())
}

fn subsamplings_depths_and_odd_sizes(fixture: &Fixture) -> Result<()> {
    for (chroma_shift, depth) in
        [([1, 1], 8), ([1, 0], 8), ([0, 0], 8), ([2, 2], 8), ([1, 1], 10), ([0, 1], 16)]
    {
        for size in [[1, 1], [3, 5], [127, 63], [1029, 35]] {
            let source =
                PictureFormat { size, chroma_shift, depth, full_range: depth == 16, ..USUAL };
            check(fixture, source, size, DType::F32)?;
            check(fixture, source, [19, 11], DType::F32)?;
        }
    }
    Ok(())
}

fn resizing_up_and_down(fixture: &Fixture) -> Result<()> {
    for size in [[35, 19], [69, 38], [70, 39], [1, 1], [1, 80], [224, 224], [600, 2]] {
        check(fixture, USUAL, size, DType::F32)?;
    }
    check(fixture, PictureFormat { size: [1920, 1080], ..USUAL }, [224, 224], DType::F32)
}

fn dtypes_and_destination_strides(fixture: &Fixture) -> Result<()> {
    let noise = Noise::new(USUAL);
    for dtype in [DType::U8, DType::F16, DType::F32] {
        let plain = FrameFormat::rgb().dtype(dtype);
        let format = if dtype.is_float() { plain.normalize(MEAN, DEVIATION) } else { plain };
        for [width, height] in [USUAL.size, [45, 33]] {
            let empty = |shape: [usize; 4]| Tensor::empty(&shape, dtype, &fixture.queue);
            let destinations = [
                empty([3, 3, height, width])?,
                empty([3, height, width, 3])?.permute(&[0, 3, 1, 2])?,
                empty([3, 3, width, height])?.permute(&[0, 1, 3, 2])?.flip(3)?,
                empty([height, width, 4, 3])?.permute(&[3, 2, 0, 1])?.slice(1, ..3, -1)?,
            ];
            for frames in destinations {
                noise.convert(&Converter::new(frames.clone(), &format)?, &[2, 0])?;
                for slot in [0, 2] {
                    noise
                        .expect(&frames.select(0, slot)?, dtype.is_float())
                        .with_context(|| format!("{dtype} {:?}", frames.layout()))?;
                }
                let between = frames.select(0, 1)?.contiguous()?.trimmed()?;
                ensure!(
                    fixture.download(between.buffer())?.iter().all(|&byte| byte == POISON),
                    "another frame changed"
                );
            }
        }
    }
    Ok(())
}

fn format_changing_between_frames(fixture: &Fixture) -> Result<()> {
    let formats = [
        USUAL,
        PictureFormat { size: [140, 90], ..USUAL },
        PictureFormat { matrix: Matrix::BT601, ..USUAL },
    ];
    let frames = Tensor::empty(&[3, 3, USUAL.size[1], USUAL.size[0]], DType::U8, &fixture.queue)?;
    let (converter, pictures) =
        (Converter::new(frames.clone(), &FrameFormat::rgb())?, formats.map(Noise::new));
    pictures.iter().enumerate().try_for_each(|(slot, noise)| noise.convert(&converter, &[slot]))?;
    pictures
        .iter()
        .enumerate()
        .try_for_each(|(slot, noise)| noise.expect(&frames.select(0, slot)?, false))
}

fn extreme_reduction_is_right_or_refused(fixture: &Fixture) -> Result<()> {
    check(fixture, PictureFormat { size: [1280, 720], ..USUAL }, [1, 1], DType::F32)?;
    let cuts_loops_short = fixture.device().limits().loop_iterations.is_some();
    match check(fixture, PictureFormat { size: [4, 70_000], ..USUAL }, [1, 1], DType::F32) {
        Err(error)
            if cuts_loops_short
                && matches!(error.downcast_ref(), Some(Error::Unsupported { .. })) =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}
