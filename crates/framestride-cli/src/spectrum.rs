//! `framestride spectrum`.

use std::path::PathBuf;

use anyhow::ensure;
use clap::builder::{PathBufValueParser, TypedValueParser};
use core_fft::{Callback, DType, Execution, Norm, Queue, Tensor, Transform, hann_window};
use video_frame::{AudioOptions, FrameFormat, FrameLayout, VideoOptions};

use crate::audio::SoundOptions;
use crate::device_choice::ComputeOptions;
use crate::input_options::InputOptions;
use crate::output::Output;
use crate::{contact_sheet, spectrogram, values};

/// The decibels of black and of white. Black is a little below the noise of 8-bit pixels, and white
/// is strong detail. The scales are fixed, so that pictures can be compared.
const PICTURE_SCALE: [f32; 2] = [-80.0, 10.0];
/// From about the noise of 16-bit samples to a sine at full scale.
const SOUND_SCALE: [f32; 2] = [-120.0, 0.0];

#[derive(Debug, clap::Args)]
#[command(mut_group("SoundOptions", |group| group.requires("audio")))]
pub(crate) struct Arguments {
    #[command(flatten)]
    input: InputOptions,
    /// Frames by number from 0; several are drawn side by side
    #[arg(long, alias = "index", value_name = "3,1,3", value_delimiter = ',', value_parser = values::index, default_value = "0")]
    indices: Vec<usize>,
    /// Resize the frames first
    #[arg(long, value_name = "WxH", value_parser = values::size)]
    size: Option<[usize; 2]>,
    /// Draw a spectrogram of the sound instead
    #[arg(long, conflicts_with_all = ["indices", "size", "index_file"])]
    audio: bool,
    #[command(flatten)]
    sound: SoundOptions,
    /// The .png file
    #[arg(short, long, value_name = "OUT", value_parser = PathBufValueParser::new().try_map(Output::picture))]
    output: PathBuf,
    #[command(flatten)]
    compute: ComputeOptions,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let (InputOptions { file, stream, .. }, queue) = (&arguments.input, arguments.compute.queue()?);
    let (decibels, [black, white]) = if arguments.audio {
        let source = crate::input_options::source(file)?;
        let options =
            AudioOptions::new().channels(1).allow_truncated(arguments.input.allow_truncated);
        let (_, batches) = arguments.sound.open(source.clone(), *stream, options)?;
        let least = spectrogram::MIN_SAMPLES;
        ensure!(
            batches.shape()[1] >= least,
            "{source}: a spectrogram needs more than {} samples",
            least - 1
        );
        (spectrogram::decibels(batches, &queue)?, SOUND_SCALE)
    } else {
        (of_frames(arguments, &queue)?, PICTURE_SCALE)
    };
    let level = |decibels: f32| (255.0 * (decibels - black) / (white - black)) as u8;
    let levels: Vec<u8> = decibels.to_vec()?.into_iter().map(level).collect();
    let levels = Tensor::from_slice(&levels, decibels.shape(), &Queue::cpu())?;
    contact_sheet::save(&levels, &arguments.output)
}

fn of_frames(arguments: &Arguments, queue: &Queue) -> anyhow::Result<Tensor> {
    let mut format = FrameFormat::rgb().dtype(DType::F32).layout(FrameLayout::Nhwc);
    if let Some([width, height]) = arguments.size {
        format = format.size(width, height);
    }
    let video = arguments.input.open(VideoOptions::new())?;
    let frames = video.frames_at(&arguments.indices, &format, queue)?;

    // Without a window, the edges of the picture would draw a cross over the spectrum.
    let [rows, columns] = [1, 2].map(|axis| hann_window(frames.shape()[axis], DType::F32, queue));
    let decibels = (Transform::fft(&[1, 2]).norm(Norm::Ortho))
        .load(Callback::window(1))
        .load(Callback::window(2))
        .store(Callback::log_power(0.0))
        .apply_with(&frames, &Execution::new().load_data(&[&rows?, &columns?]))?;
    Ok(core_fft::fftshift(&decibels, &[1, 2])?)
}
