//! Estimates how a video's picture moves from frame to frame, by phase correlation.
//!
//! `cargo run --release --example camera_motion -- FILE`
//!
//! All of it, from the decoder's planes to the peak, happens on one device.

use std::env;

use anyhow::{Context, Result, ensure};
use core_fft::{Callback, DType, Execution, Queue, Tensor, Transform, hann_window};
use core_types::{Argument, KernelSource, Launch, ParameterType};
use video_frame::{FrameFormat, VideoDecoder};

/// How many frames are on the device at once.
const BATCH: usize = 32;
const PEAK_THREADS: usize = 64;

/// One work group finds the largest value of one surface.
const PEAK: &str = "
SHARED f32 heights[GROUP_SIZE_X];
SHARED i32 places[GROUP_SIZE_X];

KERNEL {
    i32 best = 0;
    f32 height = -1.0f;
    for (i32 at = LOCAL_X; at < args.size; at += GROUP_SIZE_X) {
        f32 value = load_f32(args.surfaces, GROUP_X * args.size + at);
        if (value > height) { height = value; best = at; }
    }
    heights[LOCAL_X] = height;
    places[LOCAL_X] = best;
    BARRIER();
    if (LOCAL_X > 0) return;
    for (i32 other = 1; other < GROUP_SIZE_X; other++) {
        if (heights[other] > height) { height = heights[other]; best = places[other]; }
    }
    store_i32(args.peaks, GROUP_X, best);
}";

/// This example's two custom steps, as closures for the CPU or in the dialect for a GPU: a callback
/// that keeps only the phase of each point, and a kernel that finds the peak.
fn own_steps(queue: &Queue) -> (Callback, KernelSource) {
    if !queue.device().is_cpu() {
        let phase = "real size = max(sqrt(re * re + im * im), 1e-12f); re /= size; im /= size;";
        // SAFETY: it touches no memory.
        return (unsafe { Callback::dialect(phase, 0) }, KernelSource::dialect("peak", PEAK));
    }
    let peak = KernelSource::closure("peak", |group| {
        let ([surface, ..], [.., Argument::I32(size)]) = (group.index(), group.arguments()) else {
            return;
        };
        let height = |at: &i32| group.load::<f32>(0, surface * *size as usize + *at as usize);
        group.store(
            1,
            surface,
            (0..*size).max_by(|a, b| height(a).total_cmp(&height(b))).unwrap_or(0),
        );
    });
    (Callback::closure(0, |point, _, _| point / point.norm_sqr().sqrt().max(1e-12)), peak)
}

/// For each frame after the first, how many pixels the picture has moved right and down since the
/// previous frame.
fn motion(video: &VideoDecoder, queue: &Queue) -> Result<Vec<[isize; 2]>> {
    let (phase, peak) = own_steps(queue);
    let peak = (peak.group_size([PEAK_THREADS as u32, 1, 1]))
        .parameter("surfaces", ParameterType::Input)
        .parameter("peaks", ParameterType::Output)
        .parameter("size", ParameterType::I32);
    let peak = queue.device().compile(&peak)?;
    let (frames, mut shifts) = (video.metadata().num_frames, Vec::new());
    for first in (0..frames.saturating_sub(1)).step_by(BATCH) {
        let indices = Vec::from_iter(first..frames.min(first + BATCH + 1));
        let green = video
            .frames_at(&indices, &FrameFormat::rgb().dtype(DType::F32), queue)?
            .select(1, 1)?;
        let (pairs, height, width) = (indices.len() - 1, green.shape()[1], green.shape()[2]);

        // The windows hide the edges, which do not move.
        let windows =
            [&hann_window(height, DType::F32, queue)?, &hann_window(width, DType::F32, queue)?];
        let spectra =
            (Transform::rfft(&[1, 2]).load(Callback::window(1)).load(Callback::window(2)))
                .apply_with(&green, &Execution::new().load_data(&windows))?;
        let (before, after) = (spectra.slice(0, ..pairs, 1)?, spectra.slice(0, 1.., 1)?);
        let surfaces = (Transform::irfft(&[1, 2]).length(width))
            .load(Callback::multiply_conjugate(DType::ComplexF32))
            .load(phase.clone())
            .apply_with(&after, &Execution::new().load_data(&[&before]))?;

        let peaks = Tensor::empty(&[pairs], DType::I32, queue)?;
        let arguments = [
            surfaces.buffer().into(),
            peaks.buffer().into(),
            i32::try_from(height * width)?.into(),
        ];
        ensure!(
            surfaces.layout().element_count() < 1 << 31,
            "the frames are too large for 32-bit indices"
        );
        // SAFETY: each group reads one surface, and writes one peak.
        unsafe { queue.launch(&peak, &Launch::new(&[pairs * PEAK_THREADS]), &arguments)? };
        let signed =
            |at: usize, size: usize| ((at + size / 2) % size) as isize - (size / 2) as isize;
        let shift =
            |at: i32| [signed(at as usize % width, width), signed(at as usize / width, height)];
        shifts.extend(peaks.to_vec()?.into_iter().map(shift));
    }
    Ok(shifts)
}

fn main() -> Result<()> {
    let video = VideoDecoder::open(env::args_os().nth(1).context("usage: camera_motion FILE")?)?;
    let gpus =
        [cuda_adapter::default_device, hip_fft::default_device, vulkan_compute::default_device];
    let gpu =
        gpus.iter().find_map(|open| open().ok().filter(|device| device.info().class().is_gpu()));
    let queue = gpu.map_or(Ok(Queue::cpu()), |device| device.queue())?;
    for (frame, [right, down]) in (1..).zip(motion(&video, &queue)?) {
        println!("frame {frame}: {right:+} right, {down:+} down");
    }
    Ok(())
}

#[test]
fn known_shifts_are_recovered_on_each_device() {
    // A window wanders over a still picture of noise, so the picture moves the other way.
    let clips = test_support::Clips::default();
    let still = "nullsrc=s=256x192,format=yuv444p,geq=random(1)*255:128:128,loop=-1:1";
    let wander = "crop=120:90:40+mod(n*n\\,23):30+mod(7*n\\,12):exact=1";
    clips.ffmpeg(&format!("-f lavfi -i {still},{wander} -frames:v 40 -pix_fmt yuv420p pan.mp4"));
    let corner = |n: isize| [n * n % 23, 7 * n % 12];
    let expected =
        Vec::from_iter((1..40).map(|n| [0, 1].map(|axis| corner(n - 1)[axis] - corner(n)[axis])));

    let video = VideoDecoder::open(clips.path("pan.mp4")).unwrap();
    let vulkan = test_support::present("vulkan", vulkan_compute::default_device());
    for device in vulkan.into_iter().chain([core_types::Device::cpu()]) {
        assert_eq!(motion(&video, &device.queue().unwrap()).unwrap(), expected, "{device}");
    }
}
