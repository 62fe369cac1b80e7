//! `framestride audio`.

use std::ops::Range;
use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};
use core_tensor::{Queue, Tensor};
use video_frame::{AudioOptions, Samples, Source, Stage};

use crate::device_choice::ComputeOptions;
use crate::input_options::source;
use crate::output::Output;
use crate::{progress, values};

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// A file, a URL, or - for standard input
    file: PathBuf,
    /// The stream's number, as probe lists it [default: the best]
    #[arg(long, value_name = "N")]
    stream: Option<usize>,
    #[command(flatten)]
    sound: SoundOptions,
    /// Mix to this many channels
    #[arg(long, value_name = "N", value_parser = values::count)]
    channels: Option<usize>,
    /// A .npy or .safetensors file for the samples, as [channels, samples]
    #[arg(short, long, value_name = "OUT", value_parser = PathBufValueParser::new().try_map(Output::tensor))]
    output: Output,
    #[command(flatten)]
    compute: ComputeOptions,
}

#[derive(Debug, clap::Args)]
pub(crate) struct SoundOptions {
    /// The time of the sound to take, in seconds or as 1:30..2:00 [default: all]
    #[arg(long, value_name = "A..B", value_parser = values::period)]
    during: Option<Range<f64>>,
    /// Resample the sound to this many samples in a second
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..))]
    sample_rate: Option<u32>,
}

impl SoundOptions {
    pub(crate) fn read(
        &self,
        source: Source,
        stream: Option<usize>,
        channels: Option<usize>,
        queue: &Queue,
    ) -> anyhow::Result<Samples> {
        let options = stream.into_iter().fold(AudioOptions::new(), AudioOptions::stream);
        let options = channels.into_iter().fold(options, AudioOptions::channels);
        let options = self.sample_rate.into_iter().fold(options, AudioOptions::sample_rate);
        let audio = options.open(source)?;
        let during = self.during.clone().unwrap_or(0.0..f64::INFINITY);
        Ok(progress::follow(Stage::Decoding, || audio.samples(during, queue))?)
    }
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let Arguments { file, stream, sound, channels, output, compute } = arguments;
    let Samples { data, sample_rate, .. } =
        sound.read(source(file)?, *stream, *channels, &compute.queue()?)?;
    let rate = Tensor::from_slice(&[i64::from(sample_rate)], &[], &Queue::cpu())?;
    output.save(&vec![("samples", data), ("sample_rate", rate)])
}
