//! Writing a selection of one video as another, with its sound.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use core_tensor::{DType, Queue, num_threads};
use media_picture::internal::SQUARE;

use super::audio::SoundTrack;
use super::clock::{DEFAULT_TICKS, TICKS_OF_MATROSKA};
use super::output::Guarded;
use super::video::{SOUND_STREAM, Writing};
use super::{Destination, VideoEncoding, VideoWriter};
use crate::error::{Error, ErrorKind, Fault, Result};
use crate::ffmpeg::output::SoundCopy;
use crate::progress::{Stage, report};
use crate::source::Media;
use crate::{
    AudioDecoder, AudioOptions, ContainerMetadata, FrameFormat, FrameLayout, SampleStream,
    Selection, Source, VideoDecoder,
};

/// The size of a batch: enough to keep the decoder busy, and small compared with the decoder's own
/// pictures.
const BATCH_BYTES: usize = 16 << 20;
const MAX_BATCH_FRAMES: usize = 64;
/// The finest clock that is used, in ticks per second. A reader matches a time to a frame's start
/// within one such tick.
const FINEST_TICKS: u32 = 1_000_000;

impl VideoDecoder {
    /// Writes the selected frames as a new video, in memory that does not grow with their number.
    ///
    /// Consecutive frames keep their times, and a [resampled](Selection::resampled) selection has
    /// its own rate. Both cover a span of time, and are written with the sound of that span. Other
    /// selections, including clips, are written at the video's mean rate, without sound.
    ///
    /// # Errors
    /// Those of [`frames`](Self::frames) and of a [`VideoWriter`]; and if the format normalises, or
    /// the destination is the source.
    pub fn save(
        &self,
        selection: impl Into<Selection>,
        format: &FrameFormat,
        queue: &Queue,
        destination: impl Into<Destination>,
        encoding: &VideoEncoding,
    ) -> Result<Option<Vec<u8>>> {
        let excerpt = Excerpt {
            video: self,
            selection: &selection.into(),
            format,
            queue,
            encoding,
            threads: num_threads(),
            comment: None,
            is_whole: false,
        };
        excerpt.save(destination.into(), &|done, total| report(Stage::Writing, done, Some(total)))
    }
}

pub(crate) struct Excerpt<'a> {
    pub(crate) video: &'a VideoDecoder,
    pub(crate) selection: &'a Selection,
    pub(crate) format: &'a FrameFormat,
    pub(crate) queue: &'a Queue,
    pub(crate) encoding: &'a VideoEncoding,
    pub(crate) threads: usize,
    pub(crate) comment: Option<String>,
    /// Whether this is a copy of the whole file into an MP4. All the sound is then kept, without
    /// re-encoding if possible.
    pub(crate) is_whole: bool,
}

/// The timing of an excerpt's frames.
struct Timing {
    fps: f64,
    /// If the frames do not have a constant rate, a clock rate that can represent their times.
    own_ticks: Option<u32>,
    /// The range of the source's time that the excerpt covers, if it is a continuous span.
    span: Option<Range<f64>>,
}

enum Sound {
    None,
    Decoded(AudioDecoder, SampleStream),
    /// Packets that are copied without re-encoding, and the unit of their timestamps in seconds.
    Copied(SoundCopy, f64),
}

impl Excerpt<'_> {
    /// `progress` receives the number of frames that are done, and the total.
    pub(crate) fn save(
        &self,
        destination: Destination,
        progress: &dyn Fn(u64, u64) -> Result<(), Fault>,
    ) -> Result<Option<Vec<u8>>> {
        let Self { video, selection, queue, threads, .. } = *self;
        refuse_to_replace(video.source(), &destination)?;
        let format = self.format.clone().layout(FrameLayout::Nchw).dtype(DType::U8);
        let [_, channels, height, width] = video.frames_shape(0, &format)?;
        let selected = selection.resolve(video)?;
        let (timing, total) =
            (self.timing(&selected.indices, selected.shape.len() > 1), selected.indices.len());
        let mut sound = timing.span.clone().map_or(Ok(Sound::None), |span| self.sound(span))?;
        let mut writer = self.writer(destination, &timing, &sound)?;
        let is_deep = writer.0.inspect(|writing| Ok(writing.video.bit_depth() > 8))?;
        let dtype = if is_deep { DType::F32 } else { DType::U8 };

        let each = selected.shape[1..].iter().product::<usize>();
        let frames =
            (BATCH_BYTES / (channels * height * width * dtype.size())).min(MAX_BATCH_FRAMES);
        let batches = video
            .stream_of(selected, &format.dtype(dtype), queue)?
            .batch_size(frames / each.max(1));
        let (start, mut done) = (timing.span.as_ref().map_or(0.0, |span| span.start), 0);
        for batch in batches.threads(threads).read_ahead((threads > 1).into()) {
            let batch = batch?;
            let frames = batch.data.reshape(&[batch.indices.len(), channels, height, width])?;
            let times = Vec::from_iter(batch.pts_seconds.iter().map(|time| time - start));
            done += times.len();
            let until = if timing.own_ticks.is_some() {
                writer.write_at(&frames, &times).map(|()| times[times.len() - 1])
            } else {
                writer.write(&frames).map(|()| done as f64 / timing.fps)
            };
            self.pass_sound(&mut sound, &mut writer, start, until?)?;
            progress(done as u64, total as u64).map_err(|fault| fault.in_video(video.source()))?;
        }
        if let (Some(span), Some(_)) = (&timing.span, timing.own_ticks) {
            writer.end_at(span.end - start)?;
        }
        self.pass_sound(&mut sound, &mut writer, start, f64::INFINITY)?;
        writer.finish()
    }

    fn timing(&self, indices: &[usize], is_of_clips: bool) -> Timing {
        let (timeline, fps) = (self.video.timeline(), self.video.metadata().frame_rate);
        if let Some((fps, start)) = self.selection.resampling(self.video, indices.len()) {
            return Timing {
                fps,
                own_ticks: None,
                span: Some(start..start + indices.len() as f64 / fps),
            };
        }
        let is_consecutive = !is_of_clips && indices.windows(2).all(|pair| pair[0] + 1 == pair[1]);
        let Some(&first) = indices.first().filter(|_| is_consecutive) else {
            return Timing { fps, own_ticks: None, span: None };
        };
        let span = timeline.start_time(first)..timeline.start_time(first + indices.len());
        let times =
            || (first..=first + indices.len()).map(|frame| timeline.start_time(frame) - span.start);
        let is_near = |a: f64, b: f64| (a - b).abs() < 0.5 / f64::from(FINEST_TICKS);
        let is_even = times().enumerate().all(|(at, time)| is_near(time, at as f64 / fps));
        let holds_all = |&ticks: &u32| {
            times().all(|time| is_near(time, (time * f64::from(ticks)).round() / f64::from(ticks)))
        };
        let candidates = [timeline.ticks_per_second.min(FINEST_TICKS), DEFAULT_TICKS];
        let ticks = candidates.into_iter().find(holds_all).unwrap_or(FINEST_TICKS);
        // If the writer would have to round the rate, explicit times are used instead.
        let is_rate_exact = super::clock::Clock::new(fps).is_ok_and(|clock| {
            is_near(indices.len() as f64 / f64::from(clock.rate), span.end - span.start)
        });
        let is_constant = is_even && is_rate_exact;
        Timing {
            fps: fps.clamp(1e-3, 1e3),
            own_ticks: (!is_constant).then_some(ticks),
            span: Some(span),
        }
    }

    fn sound(&self, span: Range<f64>) -> Result<Sound> {
        let source = self.video.source();
        if self.encoding.is_mute
            || self.video.is_of_images()
            || ContainerMetadata::read(source.clone())?.best_audio_stream.is_none()
        {
            return Ok(Sound::None);
        }
        // A span of a truncated file ends before the truncation, or else its frames were already
        // rejected.
        let audio = AudioOptions::new()
            .allow_truncated(!self.is_whole || self.video.check_end().is_ok())
            .open(source.clone())?;
        // The sound's times are relative to the default video stream, and this may be another
        // stream.
        let metadata = audio.metadata().clone();
        let offset = self.video.metadata().start_seconds - metadata.start_seconds;
        let (start, end) =
            (span.start + offset, if self.is_whole { f64::INFINITY } else { span.end + offset });
        let batches = match audio.stream(start..end, &Queue::cpu()) {
            Err(error) if error.kind() == ErrorKind::OutOfRange => return Ok(Sound::None),
            Ok(batches) if batches.shape()[1] == 0 => return Ok(Sound::None),
            batches => batches?,
        };
        if self.is_whole {
            let own_start = metadata.start_seconds + start;
            let seconds =
                own_start..own_start + batches.shape()[1] as f64 / f64::from(metadata.sample_rate);
            let copy = || {
                let Some(copy) =
                    SoundCopy::open(&Media::open(source)?, metadata.stream_index, seconds)?
                else {
                    return Ok(None);
                };
                let tick = copy.stream()?.time_base.into();
                Ok(Some(Sound::Copied(copy, tick)))
            };
            if let Some(copied) = copy().map_err(|fault: Fault| fault.in_video(source))? {
                return Ok(copied);
            }
        }
        Ok(Sound::Decoded(audio, batches))
    }

    fn writer(
        &self,
        destination: Destination,
        timing: &Timing,
        sound: &Sound,
    ) -> Result<VideoWriter> {
        let pixel_aspect =
            if self.format.keeps_pixels() { self.video.pixel_aspect()? } else { SQUARE };
        let mut encoding = self.encoding.clone().layout(FrameLayout::Nchw);
        let (_, last_duration) = self.video.timeline().span(self.video.metadata().num_frames - 1);
        encoding.ends_unevenly =
            (last_duration - 1.0 / timing.fps).abs() > f64::from(TICKS_OF_MATROSKA).recip();
        let open = |destination| {
            let streams = if matches!(sound, Sound::None) { 1 } else { 2 };
            let mut writing =
                Writing::open(destination, timing.fps, &encoding, streams, self.threads)?;
            writing.video.ticks_per_second = timing.own_ticks.unwrap_or(DEFAULT_TICKS);
            (writing.video.pixel_aspect, writing.output.comment) =
                (pixel_aspect, self.comment.clone());
            match sound {
                Sound::None => {}
                Sound::Decoded(audio, _) => {
                    let (rate, channels) =
                        (audio.metadata().sample_rate, audio.metadata().channels);
                    writing.sound = Some(SoundTrack::open(
                        &mut writing.output,
                        SOUND_STREAM,
                        rate,
                        channels,
                        &encoding.audio.for_source(audio),
                    )?);
                }
                Sound::Copied(copy, tick) => {
                    writing.output.movie_rate = tick.recip().round() as u32;
                    writing.output.set_up(SOUND_STREAM, copy.stream()?)?;
                }
            }
            Ok(writing)
        };
        Guarded::new(destination, open).map(VideoWriter)
    }

    /// Writes the sound up to slightly beyond `until`, which is relative to the source's time
    /// `start`.
    fn pass_sound(
        &self,
        sound: &mut Sound,
        writer: &mut VideoWriter,
        start: f64,
        until: f64,
    ) -> Result<()> {
        match sound {
            Sound::None => {}
            Sound::Decoded(_, batches) => {
                while batches.next_seconds() - start <= until
                    && let Some(batch) = batches.next()
                {
                    writer.write_audio(&batch?.data)?;
                }
            }
            Sound::Copied(copy, tick) => {
                while let Some(packet) =
                    copy.read().map_err(|fault| fault.in_video(self.video.source()))?
                {
                    let time = packet.pts().unwrap_or(0) as f64 * *tick;
                    writer.0.change(|writing| writing.output.write(SOUND_STREAM, [packet]))?;
                    if time > until {
                        break;
                    }
                }
            }
        }
        Ok(())
    }
}

/// A file's device and inode numbers, which are the same under all its names.
pub(crate) fn identity(path: &Path) -> Option<[u64; 2]> {
    fs::metadata(path).ok().map(|file| [file.dev(), file.ino()])
}

pub(super) fn refuse_to_replace(source: &Source, destination: &Destination) -> Result<()> {
    let written = destination.as_path().and_then(identity);
    if written.is_some() && written == source.as_path().and_then(identity) {
        return Err(Error::request(source, format!("writing {destination} would replace it")));
    }
    Ok(())
}
