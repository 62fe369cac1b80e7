//! How video and sound are encoded.

use crate::AudioDecoder;
use crate::FrameLayout;
use crate::ffmpeg::output::Options;

/// How a video is encoded. The defaults give a file that ordinary players open.
///
/// ```
/// use video_frame::VideoEncoding;
///
/// let encoding = VideoEncoding::new().codec("hevc").quality(70).bit_depth(10).option("preset", "slow");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct VideoEncoding {
    pub(super) codec: Option<String>,
    pub(super) quality: Option<u32>,
    pub(super) bit_rate: Option<u64>,
    pub(super) key_interval: Option<usize>,
    pub(super) pixel_format: Option<String>,
    pub(super) bit_depth: Option<u32>,
    pub(super) is_lossless: bool,
    pub(super) uses_nvenc: bool,
    pub(super) options: Options,
    pub(super) layout: Option<FrameLayout>,
    pub(super) audio: AudioEncoding,
    pub(super) is_mute: bool,
    /// Whether decoding speed matters more than file size.
    pub(crate) favours_decoding_speed: bool,
    /// Whether the last frame has an irregular duration, which an MP4 with reordered pictures
    /// cannot store.
    pub(super) ends_unevenly: bool,
}

impl VideoEncoding {
    /// The defaults: the container's usual codec, in 8-bit 4:2:0, at quality 60, with a key frame
    /// every 120 frames.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the codec: `h264`, `hevc`, `vp9`, `av1`, `ffv1`, or the name of any FFmpeg encoder.
    pub fn codec(self, name: impl Into<String>) -> Self {
        Self { codec: Some(name.into()), ..self }
    }

    /// Sets a constant quality, from 0 (worst) to 100 (best). The size of the file then depends on
    /// its contents.
    pub fn quality(self, quality: u32) -> Self {
        Self { quality: Some(quality), ..self }
    }

    /// Sets a target bit rate in bits per second, instead of a quality.
    pub fn bit_rate(self, bits: u64) -> Self {
        Self { bit_rate: Some(bits), ..self }
    }

    /// Sets the largest number of frames from one key frame to the next.
    pub fn key_interval(self, frames: usize) -> Self {
        Self { key_interval: Some(frames), ..self }
    }

    /// Sets the pixel format by its FFmpeg name, such as `yuv444p`.
    pub fn pixel_format(self, name: impl Into<String>) -> Self {
        Self { pixel_format: Some(name.into()), ..self }
    }

    /// Sets the number of bits per sample, such as 10.
    pub fn bit_depth(self, bits: u32) -> Self {
        Self { bit_depth: Some(bits), ..self }
    }

    /// Sets whether `u8` frames are stored without loss. They are then stored as RGB, in FFV1, VP9
    /// or PNG as the container allows, unless a codec is named.
    pub fn lossless(self, is_lossless: bool) -> Self {
        Self { is_lossless, ..self }
    }

    /// Sets whether NVENC encodes the frames, on the CUDA device that holds them. This has not been
    /// tested on hardware.
    pub fn nvenc(self, is_used: bool) -> Self {
        Self { uses_nvenc: is_used, ..self }
    }

    /// Sets one of the encoder's own options, such as `preset`. It overrides our settings.
    pub fn option(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.push((name.into(), value.into()));
        self
    }

    /// Sets the layout of the frames. By default it is inferred from their shape.
    pub fn layout(self, layout: FrameLayout) -> Self {
        Self { layout: Some(layout), ..self }
    }

    /// How the sound is encoded, if the video has any.
    pub fn audio(self, audio: AudioEncoding) -> Self {
        Self { audio, ..self }
    }

    /// Whether [`VideoDecoder::save`](crate::VideoDecoder::save) leaves the sound out.
    pub fn mute(self, is_mute: bool) -> Self {
        Self { is_mute, ..self }
    }

    pub(super) fn sets_any(&self, names: &[&str]) -> bool {
        self.options.iter().any(|(name, _)| names.contains(&name.as_str()))
    }

    /// Checks that the settings are consistent. The error is the message.
    pub(super) fn check(&self) -> Result<(), String> {
        let rates = [self.quality.is_some(), self.bit_rate.is_some(), self.is_lossless];
        if let Some(quality) = self.quality.filter(|&quality| quality > 100) {
            Err(format!("the quality is from 0 to 100, not {quality}"))
        } else if rates.into_iter().filter(|&is_given| is_given).count() > 1 {
            Err("give only one of a quality, a bit rate and lossless".into())
        } else if self.key_interval == Some(0) || self.bit_rate == Some(0) {
            Err("a key interval and a bit rate are at least 1".into())
        } else {
            Ok(())
        }
    }
}

/// How sound is encoded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct AudioEncoding {
    pub(super) codec: Option<String>,
    pub(super) bit_rate: Option<u64>,
    pub(super) sample_rate: Option<u32>,
    pub(super) channels: Option<usize>,
    pub(super) options: Options,
}

impl AudioEncoding {
    /// The container's usual codec.
    pub fn new() -> Self {
        Self::default()
    }

    /// This encoding for the sound of `source`. Surround sound stays so, unless an option says otherwise.
    pub(super) fn for_source(&self, source: &AudioDecoder) -> Self {
        let (mut encoding, channels) = (self.clone(), source.metadata().channels);
        if source.is_surround() && self.channels.is_none_or(|stored| stored == channels) {
            // This is FFmpeg's name for the usual layout of so many channels.
            encoding.options.insert(0, ("ch_layout".into(), format!("{channels}c")));
        }
        encoding
    }

    /// Sets the codec: `aac`, `opus`, `mp3`, `flac`, or the name of any FFmpeg encoder, such as
    /// `pcm_f32le`.
    pub fn codec(self, name: impl Into<String>) -> Self {
        Self { codec: Some(name.into()), ..self }
    }

    /// Sets the bit rate of all channels together, in bits per second. The default is 96,000 per
    /// channel, or 64,000 per channel for Opus.
    pub fn bit_rate(self, bits: u64) -> Self {
        Self { bit_rate: Some(bits), ..self }
    }

    /// Resamples the sound to this rate. It is an error if the codec does not support the rate.
    pub fn sample_rate(self, rate: u32) -> Self {
        Self { sample_rate: Some(rate), ..self }
    }

    /// Mixes the sound to this many channels, with FFmpeg's own weights.
    pub fn channels(self, count: usize) -> Self {
        Self { channels: Some(count), ..self }
    }

    /// Sets one of the encoder's own options.
    pub fn option(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.push((name.into(), value.into()));
        self
    }
}
