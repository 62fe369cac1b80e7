//! `framestride audio`.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;

use anyhow::Context;
use clap::builder::{PathBufValueParser, TypedValueParser};
use core_tensor::internal::{npy_header, safetensors_header};
use core_tensor::{DType, Queue};
use core_types::internal::write_atomically;
use video_frame::{AudioDecoder, AudioOptions, SampleStream, Source, Stage};

use crate::device_choice::ComputeOptions;
use crate::encoding_options::AudioEncodingOptions;
use crate::input_options::source;
use crate::output::{Kind, Output};
use crate::progress::Bar;
use crate::{progress, values, wrong_usage};

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// A file, a URL, or - for standard input
    file: PathBuf,
    /// The stream's number, as probe lists it [default: the best]
    #[arg(long, visible_alias = "stream-index", value_name = "N")]
    stream: Option<usize>,
    #[command(flatten)]
    sound: SoundOptions,
    /// Mix to this many channels
    #[arg(long, visible_alias = "num-channels", value_name = "N", value_parser = values::count)]
    channels: Option<usize>,
    /// Accept a truncated file, and treat the end of its data as the end of the stream
    #[arg(long)]
    allow_truncated: bool,
    /// A .npy or .safetensors file for the samples, as [channels, samples]; or a .wav, .flac, .mp3, .m4a or .opus file
    #[arg(short, long, value_name = "OUT", value_parser = PathBufValueParser::new().try_map(Output::for_sound))]
    output: Output,
    #[command(flatten)]
    compute: ComputeOptions,
    #[command(flatten)]
    encoding: AudioEncodingOptions,
}

#[derive(Debug, clap::Args)]
pub(crate) struct SoundOptions {
    /// The time range to read, in seconds or as 1:30..2:00 [default: all]
    #[arg(long, value_name = "A..B", value_parser = values::period)]
    during: Option<Range<f64>>,
    /// Resample the sound to this many samples per second
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..))]
    sample_rate: Option<u32>,
}

impl SoundOptions {
    fn seconds(&self) -> Range<f64> {
        self.during.clone().unwrap_or(0.0..f64::INFINITY)
    }

    /// The decoder, and the samples that were asked for as batches on the host.
    pub(crate) fn open(
        &self,
        source: Source,
        stream: Option<usize>,
        options: AudioOptions,
    ) -> anyhow::Result<(AudioDecoder, SampleStream)> {
        let options = stream.into_iter().fold(options, AudioOptions::stream);
        let options = self.sample_rate.into_iter().fold(options, AudioOptions::sample_rate);
        progress::follow(Stage::Indexing, || {
            let audio = options.open(source)?;
            let batches = audio.stream(self.seconds(), &Queue::cpu())?;
            Ok((audio, batches))
        })
    }
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let Arguments { file, stream, sound, channels, allow_truncated, output, compute, encoding } =
        arguments;
    let is_tensor = matches!(output.kind, Kind::Npy | Kind::Safetensors);
    if is_tensor && *encoding != AudioEncodingOptions::default() {
        wrong_usage("the options of encoding need a file of sound as the output, such as a .flac");
    }
    // Sound is decoded on the host, but a device that does not exist is still an error.
    compute.queue()?;
    let options = channels.iter().copied().fold(AudioOptions::new(), AudioOptions::channels);
    let (audio, batches) =
        sound.open(source(file)?, *stream, options.allow_truncated(*allow_truncated))?;
    if !is_tensor {
        progress::follow(Stage::Writing, || {
            audio.save(sound.seconds(), &output.path, &encoding.encoding())
        })?;
        return Ok(());
    }
    let shape = batches.shape();
    let start = match output.kind {
        Kind::Npy => npy_header(&shape, DType::F32)?,
        _ => {
            let tensors = [("sample_rate", &[][..], DType::I64), ("samples", &shape, DType::F32)];
            let rate = i64::from(audio.metadata().sample_rate).to_le_bytes();
            [&safetensors_header(tensors)?[..], &rate].concat()
        }
    };
    let mut failure = None;
    let written = write_atomically(&output.path, |file| {
        file.write_all(&start)?;
        write_channels(file, &batches).map_err(|error| {
            error.downcast::<io::Error>().unwrap_or_else(|error| {
                failure = Some(error);
                io::ErrorKind::Other.into()
            })
        })
    });
    failure.map_or_else(|| written.with_context(|| output.path.display().to_string()), Err)
}

/// Writes all of one channel and then all of the next, without holding the whole sound in memory.
fn write_channels(file: &mut File, batches: &SampleStream) -> anyhow::Result<()> {
    let ([channels, count], bar) = (batches.shape(), Bar::new(Stage::Decoding));
    let channel_bytes = count as u64 * size_of::<f32>() as u64;
    // A pipe cannot seek, so it gets one pass over the sound for each channel.
    let start = file.stream_position().ok();
    let channels_per_pass = if start.is_some() { channels } else { 1 };
    for first in (0..channels).step_by(channels_per_pass) {
        let mut done = 0;
        for batch in batches.clone() {
            let data = batch?.data;
            let (bytes, len) = (data.buffer().read()?, data.shape()[1] * size_of::<f32>());
            for (channel, plane) in (0..).zip(bytes.chunks(len)).skip(first).take(channels_per_pass)
            {
                if let Some(start) = start {
                    file.seek(SeekFrom::Start(start + channel * channel_bytes + done))?;
                }
                file.write_all(plane)?;
            }
            done += len as u64;
            bar.show(done, Some(channel_bytes));
        }
    }
    Ok(())
}
