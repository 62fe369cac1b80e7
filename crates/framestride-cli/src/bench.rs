//! `framestride bench`.

use std::io::{self, Write};
use std::time::Instant;

use anyhow::ensure;
use core_fft::Transform;
use core_tensor::{DType, Tensor};
use core_types::{DeviceClass, KernelSource, Launch, ParameterType, Queue, Result};
use media_picture::internal::{Converter, Picture, PictureFormat, Plane};
use video_frame::FrameFormat;

use crate::device_choice::ComputeOptions;

/// Larger than any processor's cache.
const BYTES: usize = 256 << 20;
const ROUNDS: usize = 5;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Run only the measurements that have this in their name
    #[arg(default_value = "", hide_default_value = true)]
    word: String,
    #[command(flatten)]
    compute: ComputeOptions,
}

/// A name, a unit, and what gives the figure.
type Measurement = (&'static str, &'static str, fn(&Queue) -> Result<f64>);

const MEASUREMENTS: &[Measurement] = &[
    ("launch, each of 100", "µs", |queue| launches(queue, 100)),
    ("launch, each of 100,000", "µs", |queue| launches(queue, 100_000)),
    ("launch of a cast, each of 100", "µs", |queue| tiny_casts(queue, 100)),
    ("launch of a cast, each of 100,000", "µs", |queue| tiny_casts(queue, 100_000)),
    ("launch of a transform, by its name", "µs", |queue| {
        let (data, transform) =
            (Tensor::zeros(&[4], DType::ComplexF32, queue)?, Transform::fft(&[0]));
        Ok(1e6 * time(queue, 10_000, || transform.apply_into(&data, &data))?)
    }),
    ("upload", "GB/s", |queue| {
        let (bytes, buffer) = (vec![1; BYTES], queue.allocate(BYTES)?);
        rate(queue, BYTES, || queue.upload(&bytes, &buffer))
    }),
    ("download", "GB/s", |queue| {
        let (mut bytes, buffer) = (vec![1; BYTES], queue.allocate(BYTES)?);
        queue.fill(&buffer, 1)?;
        rate(queue, BYTES, || queue.download(&buffer, &mut bytes))
    }),
    ("copy, read and written", "GB/s", copy_rate),
    ("NCHW to NHWC, read and written", "GB/s", |queue| {
        let source = Tensor::zeros(&[BYTES >> 22, 64, 128, 128], DType::F32, queue)?;
        rate(queue, 2 * BYTES, || source.permute(&[0, 2, 3, 1])?.contiguous())
    }),
    ("1080p picture to 224x224", "µs", pictures),
];

/// A name, a shape, how many of its last axes are transformed, and the input's dtype.
const TRANSFORMS: &[(&str, &[usize], isize, DType)] = &[
    ("fft of 256", &[1 << 16, 256], 1, DType::ComplexF32),
    ("fft of 1000", &[1 << 14, 1000], 1, DType::ComplexF32),
    ("fft of 1009", &[1 << 14, 1009], 1, DType::ComplexF32),
    ("fft of 4096", &[1 << 12, 4096], 1, DType::ComplexF32),
    ("fft of 65,536", &[256, 1 << 16], 1, DType::ComplexF32),
    ("fft of 2^20", &[16, 1 << 20], 1, DType::ComplexF32),
    ("fft of 1024x1024", &[16, 1024, 1024], 2, DType::ComplexF32),
    ("fft of 128x128x128", &[8, 128, 128, 128], 3, DType::ComplexF32),
    ("rfft of 1080x1920", &[16, 1080, 1920], 2, DType::F32),
];

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let chosen: Vec<_> =
        MEASUREMENTS.iter().filter(|row| row.0.contains(&arguments.word)).collect();
    let transforms: Vec<_> =
        TRANSFORMS.iter().filter(|row| row.0.contains(&arguments.word)).collect();
    ensure!(
        chosen.len() + transforms.len() > 0,
        "no measurement has {:?} in its name",
        arguments.word
    );
    let (queue, mut out) = (arguments.compute.queue()?, io::stdout());
    let info = queue.device().info();
    let caveat =
        if info.class() == DeviceClass::Emulator { ": these are no GPU's times" } else { "" };
    writeln!(out, "{info}: {} ({}{caveat})", info.name(), info.class())?;
    for (name, unit, measure) in chosen {
        writeln!(out, "  {name:<36}{:>10.2} {unit}", measure(&queue)?)?;
    }
    let copy_rate = if transforms.is_empty() { 0.0 } else { copy_rate(&queue)? };
    for &(name, shape, rank, dtype) in transforms {
        let axes = Vec::from_iter(-rank..0);
        let transform =
            if dtype.is_complex() { Transform::fft(&axes) } else { Transform::rfft(&axes) };
        let input = Tensor::zeros(shape, dtype, &queue)?;
        let output = transform.apply(&input)?;
        let plan = transform.plan(&input, &output)?;
        let seconds = time(&queue, 1, || plan.execute(&input, &output))?;
        let (batch, passes) = (shape[0], plan.pass_count());
        let moved = passes * (input.buffer().len() + output.buffer().len());
        let share = 100.0 * moved as f64 / seconds / 1e9 / copy_rate;
        let name = format!("{name}, {batch} of them");
        writeln!(
            out,
            "  {name:<36}{:>10.2} ms, {passes} x {share:.0}% of the rate of a copy",
            1e3 * seconds
        )?;
    }
    Ok(())
}

fn copy_rate(queue: &Queue) -> Result<f64> {
    let (source, destination) = (queue.allocate(BYTES)?, queue.allocate(BYTES)?);
    queue.fill(&source, 1)?;
    rate(queue, 2 * BYTES, || queue.copy(&source, &destination))
}

/// The best time of one step in seconds, from rounds of `count` steps. An untimed first step
/// compiles and allocates.
fn time<T>(queue: &Queue, count: usize, mut step: impl FnMut() -> Result<T>) -> Result<f64> {
    step()?;
    (0..ROUNDS).try_fold(f64::INFINITY, |best, _| {
        queue.synchronize()?;
        let start = Instant::now();
        (0..count).try_for_each(|_| step().map(drop))?;
        queue.synchronize()?;
        Ok(best.min(start.elapsed().as_secs_f64() / count as f64))
    })
}

fn rate<T>(queue: &Queue, bytes: usize, step: impl FnMut() -> Result<T>) -> Result<f64> {
    Ok(bytes as f64 / time(queue, 1, step)? / 1e9)
}

fn launches(queue: &Queue, count: usize) -> Result<f64> {
    let source = match queue.device().is_cpu() {
        true => KernelSource::closure("empty", |_| {}),
        false => KernelSource::dialect("empty", "KERNEL {}"),
    };
    let source = source.parameter("a", ParameterType::Input).parameter("b", ParameterType::Output);
    let (kernel, a, b) = (queue.device().compile(&source)?, queue.allocate(4)?, queue.allocate(4)?);
    // SAFETY: the kernel does nothing.
    let launch =
        || unsafe { queue.launch(&kernel, &Launch::new(&[1]), &[(&a).into(), (&b).into()]) };
    Ok(1e6 * time(queue, count, launch)?)
}

/// A whole operation: its checks, its plan, finding its kernel, and the launch.
fn tiny_casts(queue: &Queue, count: usize) -> Result<f64> {
    let (bytes, floats) =
        (Tensor::empty(&[4], DType::U8, queue)?, Tensor::empty(&[4], DType::F32, queue)?);
    Ok(1e6 * time(queue, count, || bytes.cast_into(&floats))?)
}

/// From a decoder's planes in host memory to a normalised frame on the device.
fn pictures(queue: &Queue) -> Result<f64> {
    let size = [1920, 1080];
    let format = PictureFormat::yuv420p(size);
    let samples = [0, 1, 2].map(|plane| vec![128; format.plane_size(plane).iter().product()]);
    let planes =
        [0, 1, 2].map(|at| Plane { bytes: &samples[at], stride: format.plane_size(at)[0] });
    let frames = Tensor::empty(&[1, 3, 224, 224], DType::F32, queue)?;
    let wanted = FrameFormat::rgb().size(224, 224).dtype(DType::F32).normalize_imagenet();
    let converter = Converter::new(frames, &wanted, size)?;
    Ok(1e6 * time(queue, 16, || converter.convert(&Picture { format, planes }, &[0]))?)
}
