//! `framestride frames`.

use std::mem::ManuallyDrop;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{ArgGroup, ValueEnum, value_parser};
use core_tensor::DType;
use video_frame::{FrameFormat, FrameLayout, VideoDecoder};

use crate::contact_sheet;
use crate::device_choice::ComputeOptions;

/// Days of video, yet few enough that listing the indices cannot exhaust memory.
const MOST_UNIFORM_FRAMES: i64 = 10_000_000;

#[derive(Debug, clap::Args)]
#[command(group(ArgGroup::new("selection").required(true)))]
pub(crate) struct Arguments {
    /// The video
    file: PathBuf,
    /// Frames by number from 0, in this order and with any repeats
    #[arg(long, group = "selection", value_name = "3,1,3", value_delimiter = ',', value_parser = parse_index)]
    indices: Vec<usize>,
    /// This many frames, spread evenly from the first to the last
    #[arg(long, group = "selection", value_name = "N", value_parser = value_parser!(u32).range(..=MOST_UNIFORM_FRAMES))]
    uniform: Option<u32>,
    /// Resize, with an antialiased bilinear filter
    #[arg(long, value_name = "WxH", value_parser = parse_size)]
    size: Option<[usize; 2]>,
    /// Floats are in 0..1 [default: u8, or f32 with --normalize]
    #[arg(long, ignore_case = true)]
    dtype: Option<FrameDType>,
    /// Subtract a mean and divide by a standard deviation
    #[arg(long, ignore_case = true)]
    normalize: Option<Normalization>,
    /// The order of the tensor's axes
    #[arg(long, ignore_case = true, default_value = "nchw")]
    layout: Layout,
    /// A .npy file for the tensor, or a .png file for a contact sheet
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    compute: ComputeOptions,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum FrameDType {
    U8,
    F16,
    F32,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Normalization {
    Imagenet,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Layout {
    Nchw,
    Nhwc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Output {
    Tensor,
    ContactSheet,
}

pub(crate) fn parse_index(text: &str) -> Result<usize, &'static str> {
    text.trim().parse().map_err(|_| "expected a frame number, from 0")
}

pub(crate) fn parse_size(text: &str) -> Result<[usize; 2], &'static str> {
    let side = |text: &str| text.trim().parse().ok().filter(|&pixels| pixels > 0);
    (text
        .split_once(['x', 'X', '×'])
        .and_then(|(width, height)| Some([side(width)?, side(height)?])))
    .ok_or("expected a width and a height above 0, such as 224x224")
}

impl Arguments {
    /// What to write, and in what format; or how the options contradict each other.
    fn resolve(&self) -> Result<(Output, FrameFormat), &'static str> {
        let output = match self.output.extension() {
            Some(extension) if extension.eq_ignore_ascii_case("npy") => Output::Tensor,
            Some(extension) if extension.eq_ignore_ascii_case("png") => Output::ContactSheet,
            _ => return Err("the output's name must end in .npy or .png"),
        };
        let dtype = match (self.dtype, self.normalize) {
            (Some(FrameDType::U8), Some(_)) => return Err("--normalize needs --dtype f16 or f32"),
            (Some(FrameDType::U8) | None, None) => DType::U8,
            (Some(FrameDType::F16), _) => DType::F16,
            (Some(FrameDType::F32), _) | (None, Some(_)) => DType::F32,
        };
        if output == Output::ContactSheet && dtype != DType::U8 {
            return Err("a .png holds plain u8 pixels; leave out --dtype and --normalize");
        }
        let layout = match (output, self.layout) {
            (Output::Tensor, Layout::Nchw) => FrameLayout::Nchw,
            (Output::ContactSheet, _) | (_, Layout::Nhwc) => FrameLayout::Nhwc,
        };
        let mut format = FrameFormat::rgb().dtype(dtype).layout(layout);
        if let Some([width, height]) = self.size {
            format = format.size(width, height);
        }
        if let Some(Normalization::Imagenet) = self.normalize {
            format = format.normalize_imagenet();
        }
        Ok((output, format))
    }
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let (output, format) = (arguments.resolve()).unwrap_or_else(|reason| {
        clap::Error::raw(ErrorKind::ArgumentConflict, format!("{reason}\n")).exit()
    });
    // The process is about to end, which frees the decoders' pictures faster than they would.
    let video = ManuallyDrop::new(VideoDecoder::open(&arguments.file)?);
    let queue = arguments.compute.queue()?;
    let indices = match arguments.uniform {
        Some(count) => video.uniform_indices(count as usize).collect(),
        None => arguments.indices.clone(),
    };
    let frames = video.frames_at(&indices, &format, &queue)?;
    match output {
        Output::Tensor => Ok(frames.save_npy(&arguments.output)?),
        Output::ContactSheet => contact_sheet::save(&frames, &arguments.output),
    }
}
