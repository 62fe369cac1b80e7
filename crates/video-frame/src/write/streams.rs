//! Writing any number of streams of video and sound to one file.

use core_tensor::{Tensor, num_threads};

use super::audio::SoundTrack;
use super::codecs::VideoChoice;
use super::containers::Container;
use super::output::{Guarded, Output};
use super::video_track::VideoTrack;
use super::{AudioEncoding, Destination, VideoEncoding};
use crate::error::{Fault, Result};
use crate::ffmpeg::CodecId;
use crate::ffmpeg::output::VideoEncoder;

/// The input of one stream of a [`StreamWriter`], and its encoding.
#[derive(Clone, Debug)]
pub enum StreamPlan {
    /// Frames at this rate. Options that the muxer knows, such as `movflags`, are passed to the
    /// muxer. `crf` and `preset` are accepted for any encoder.
    Video(f64, VideoEncoding),
    /// Sound with this rate and this many channels.
    Audio(u32, usize, AudioEncoding),
}

enum Track {
    Video(Box<VideoTrack>),
    Sound(SoundTrack),
}

/// Like a [`VideoWriter`](super::VideoWriter), with any number of streams.
#[expect(missing_debug_implementations, reason = "it is not part of the public interface")]
pub struct StreamWriter(Guarded<(Vec<Track>, Output)>);

impl StreamWriter {
    /// Starts a file with these streams, in this order.
    ///
    /// # Errors
    /// If the file cannot be created, FFmpeg lacks an encoder, or the settings are invalid.
    pub fn create(destination: Destination, plans: &[StreamPlan]) -> Result<Self> {
        let open = |destination: Destination| {
            let has_video = plans.iter().any(|plan| matches!(plan, StreamPlan::Video(..)));
            let container = Container::of(destination.extension(), has_video)?;
            let mut output = Output::open(destination, container, plans.len())?;
            let tracks =
                plans.iter().enumerate().map(|(at, plan)| Track::open(&mut output, at, plan));
            Ok((tracks.collect::<Result<_, Fault>>()?, output))
        };
        Guarded::new(destination, open).map(Self)
    }

    /// Adds frames or samples to the stream with this number.
    ///
    /// # Errors
    /// As for [`VideoWriter::write`](super::VideoWriter::write).
    pub fn write(&mut self, stream: usize, data: &Tensor) -> Result<()> {
        // The data is validated first, because a failure inside `change` would abandon the file.
        self.0.inspect(|(tracks, output)| match tracks.get(stream) {
            Some(Track::Video(video)) => video.accept(output, data, None).map(drop),
            Some(Track::Sound(sound)) => sound.check(data).map(drop),
            None => Err(Fault::Request(format!("it has no stream {stream}"))),
        })?;
        self.0.change(|(tracks, output)| match &mut tracks[stream] {
            Track::Video(video) => {
                let accepted = video.accept(output, data, None)?;
                video.write(output, accepted)
            }
            Track::Sound(sound) => sound.write(output, &sound.check(data)?),
        })
    }

    /// Completes the file. For [`Destination::bytes`], it returns the file's bytes.
    ///
    /// # Errors
    /// If a stream is empty, or the file cannot be written.
    pub fn finish(self) -> Result<Option<Vec<u8>>> {
        self.0.end(|(tracks, mut output)| {
            tracks.into_iter().try_for_each(|track| match track {
                Track::Video(video) => video.finish(&mut output),
                Track::Sound(sound) => sound.finish(&mut output),
            })?;
            output.finish()
        })
    }
}

impl Track {
    fn open(output: &mut Output, stream: usize, plan: &StreamPlan) -> Result<Self, Fault> {
        match plan {
            StreamPlan::Audio(rate, channels, encoding) => {
                SoundTrack::open(output, stream, *rate, *channels, encoding).map(Self::Sound)
            }
            StreamPlan::Video(fps, encoding) => {
                let mut encoding = encoding.clone();
                let of_container =
                    encoding.options.iter().filter(|(name, _)| output.muxer.has_option(name));
                output.options.extend(of_container.cloned());
                // `strict` is an option of both muxers and encoders, so it goes to both.
                encoding
                    .options
                    .retain(|(name, _)| name == "strict" || !output.muxer.has_option(name));
                follow_x264_options(&mut encoding, output.container)?;
                let video =
                    VideoTrack::new(stream, output.container, *fps, &encoding, num_threads())?;
                output.check_codec(video.codec())?;
                Ok(Self::Video(video.into()))
            }
        }
    }
}

/// Adapts x264's `crf` and `preset`, which programs pass without naming an encoder. If the chosen
/// encoder lacks them, `crf` becomes a quality where the codec has the same scale, and the rest is
/// dropped.
fn follow_x264_options(encoding: &mut VideoEncoding, container: Container) -> Result<(), Fault> {
    const WORST_CRF: f64 = 51.0;
    let codec = VideoChoice::new(encoding, container, 1)?.codec;
    let is_lacking = |(name, _): &mut (String, String)| {
        ["crf", "preset"].contains(&name.as_str()) && !VideoEncoder::has_option(codec, name)
    };
    for (name, value) in encoding.options.extract_if(.., is_lacking) {
        if name == "crf" && matches!(codec.id(), CodecId::H264 | CodecId::HEVC) {
            let crf = value.parse().ok().filter(|crf| (0.0..=WORST_CRF).contains(crf));
            let crf: f64 = crf.ok_or_else(|| {
                Fault::Request(format!("crf is from 0 to {WORST_CRF}, not {value}"))
            })?;
            encoding.quality = Some((100.0 * (1.0 - crf / WORST_CRF)).round() as u32);
        }
    }
    Ok(())
}
