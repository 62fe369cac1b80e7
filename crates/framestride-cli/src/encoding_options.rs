//! The options that say how a video and its sound are encoded.

use video_frame::{AudioEncoding, VideoEncoding};

use crate::values::{self, Parsed};

#[derive(Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "How a video is encoded")]
pub(crate) struct VideoEncodingOptions {
    /// h264, hevc, vp9, av1, ffv1, or an encoder of FFmpeg's [default: the container's usual]
    #[arg(long, value_name = "NAME")]
    codec: Option<String>,
    /// The quality, from 0 (worst) to 100 (best) [default: 60]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=100))]
    quality: Option<u32>,
    /// The target bit rate in bits per second, such as 2M, instead of --quality
    #[arg(long, value_name = "BITS", conflicts_with = "quality", value_parser = parse_bit_rate)]
    bit_rate: Option<u64>,
    /// Keep every pixel exactly
    #[arg(long, conflicts_with_all = ["quality", "bit_rate"])]
    lossless: bool,
    /// The maximum number of frames from one key frame to the next [default: 120]
    #[arg(long, value_name = "N", value_parser = values::count)]
    key_interval: Option<usize>,
    /// The pixel format, by FFmpeg's name, such as yuv444p [default: yuv420p]
    #[arg(long, value_name = "NAME")]
    pixel_format: Option<String>,
    /// The bits per sample, such as 10 [default: 8]
    #[arg(long, value_name = "N")]
    bit_depth: Option<u32>,
    /// Encode on the CUDA device; this has not been tested on hardware
    #[arg(long)]
    nvenc: bool,
    /// One of the encoder's own options, such as preset=slow
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_option)]
    encoder_option: Vec<(String, String)>,
    /// aac, opus, mp3, flac, or an encoder of FFmpeg's [default: the container's usual]
    #[arg(long, value_name = "NAME")]
    audio_codec: Option<String>,
    /// The bit rate of the sound in bits per second, such as 128k
    #[arg(long, value_name = "BITS", value_parser = parse_bit_rate)]
    audio_bit_rate: Option<u64>,
    /// Leave the sound out
    #[arg(long, conflicts_with_all = ["audio_codec", "audio_bit_rate"])]
    no_audio: bool,
}

#[derive(Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "How sound is encoded")]
pub(crate) struct AudioEncodingOptions {
    /// aac, opus, mp3, flac, or an encoder of FFmpeg's [default: the container's usual]
    #[arg(long, value_name = "NAME")]
    codec: Option<String>,
    /// The bit rate in bits per second, such as 128k
    #[arg(long, value_name = "BITS", value_parser = parse_bit_rate)]
    bit_rate: Option<u64>,
    /// One of the encoder's own options
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_option)]
    encoder_option: Vec<(String, String)>,
}

fn parse_bit_rate(text: &str) -> Parsed<u64> {
    let text = text.trim();
    let scaled = |letters: [char; 2], unit: f64| Some((text.strip_suffix(letters)?, unit));
    let (number, unit) = scaled(['k', 'K'], 1e3).or(scaled(['m', 'M'], 1e6)).unwrap_or((text, 1.0));
    (values::positive(number)
        .ok()
        .map(|number| (number * unit).round() as u64)
        .filter(|&bits| bits > 0))
    .ok_or("expected bits in a second, such as 128k or 2.5M")
}

fn parse_option(text: &str) -> Parsed<(String, String)> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, such as preset=slow")?;
    Ok((name.trim().into(), value.trim().into()))
}

impl VideoEncodingOptions {
    pub(crate) fn encoding(&self) -> VideoEncoding {
        let audio = AudioEncodingOptions {
            codec: self.audio_codec.clone(),
            bit_rate: self.audio_bit_rate,
            encoder_option: Vec::new(),
        };
        let mut encoding = VideoEncoding::new()
            .lossless(self.lossless)
            .nvenc(self.nvenc)
            .audio(audio.encoding())
            .mute(self.no_audio);
        encoding = self.codec.iter().fold(encoding, VideoEncoding::codec);
        encoding = self.quality.into_iter().fold(encoding, VideoEncoding::quality);
        encoding = self.bit_rate.into_iter().fold(encoding, VideoEncoding::bit_rate);
        encoding = self.key_interval.into_iter().fold(encoding, VideoEncoding::key_interval);
        encoding = self.pixel_format.iter().fold(encoding, VideoEncoding::pixel_format);
        encoding = self.bit_depth.into_iter().fold(encoding, VideoEncoding::bit_depth);
        self.encoder_option
            .iter()
            .fold(encoding, |encoding, (name, value)| encoding.option(name, value))
    }
}

impl AudioEncodingOptions {
    pub(crate) fn encoding(&self) -> AudioEncoding {
        let mut encoding = self.codec.iter().fold(AudioEncoding::new(), AudioEncoding::codec);
        encoding = self.bit_rate.into_iter().fold(encoding, AudioEncoding::bit_rate);
        self.encoder_option
            .iter()
            .fold(encoding, |encoding, (name, value)| encoding.option(name, value))
    }
}
