//! `framestride spectrum`.

use std::path::PathBuf;

use core_fft::{Callback, DType, Execution, Norm, Queue, Tensor, Transform, hann_window};
use video_frame::{FrameFormat, FrameLayout, VideoDecoder};

use crate::contact_sheet;
use crate::device_choice::ComputeOptions;
use crate::frames::{parse_index, parse_size};

/// Black is a little below the noise of 8-bit pixels, and white is strong detail. The scale is
/// fixed, so that pictures can be compared.
const BLACK_DECIBELS: f32 = -80.0;
const WHITE_DECIBELS: f32 = 10.0;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// The video
    file: PathBuf,
    /// Frames by number from 0; several are drawn side by side
    #[arg(long, alias = "index", value_name = "3,1,3", value_delimiter = ',', value_parser = parse_index, default_value = "0")]
    indices: Vec<usize>,
    /// Resize the frames first
    #[arg(long, value_name = "WxH", value_parser = parse_size)]
    size: Option<[usize; 2]>,
    /// The .png file
    #[arg(short, long, value_name = "OUT", value_parser = parse_png)]
    output: PathBuf,
    #[command(flatten)]
    compute: ComputeOptions,
}

fn parse_png(text: &str) -> Result<PathBuf, &'static str> {
    let path = PathBuf::from(text);
    let is_png = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png"));
    is_png.then_some(path).ok_or("the name must end in .png")
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let (video, queue) = (VideoDecoder::open(&arguments.file)?, arguments.compute.queue()?);
    let format = FrameFormat::rgb().dtype(DType::F32).layout(FrameLayout::Nhwc);
    let format = arguments
        .size
        .into_iter()
        .fold(format, |format, [width, height]| format.size(width, height));
    let frames = video.frames_at(&arguments.indices, &format, &queue)?;

    // Without a window, the edges of the picture would draw a cross over the spectrum.
    let [rows, columns] = [1, 2].map(|axis| hann_window(frames.shape()[axis], DType::F32, &queue));
    let decibels = (Transform::fft(&[1, 2]).norm(Norm::Ortho))
        .load(Callback::window(1))
        .load(Callback::window(2))
        .store(Callback::log_power(0.0))
        .apply_with(&frames, &Execution::new().load_data(&[&rows?, &columns?]))?;
    let level = |decibels: f32| {
        (255.0 * (decibels - BLACK_DECIBELS) / (WHITE_DECIBELS - BLACK_DECIBELS)) as u8
    };
    let levels: Vec<u8> =
        core_fft::fftshift(&decibels, &[1, 2])?.to_vec()?.into_iter().map(level).collect();
    contact_sheet::save(
        &Tensor::from_slice(&levels, frames.shape(), &Queue::cpu())?,
        &arguments.output,
    )
}
