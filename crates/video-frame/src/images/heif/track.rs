//! An animation in a HEIF file: a video track, and optionally a second track for its alpha.

use core_tensor::{DType, Queue, Tensor};
use media_picture::internal::Orientation;

use super::items::Item;
use super::{damaged, quantise, transform};
use crate::error::{Error, Fault, Result};
use crate::{ContainerMetadata, FrameFormat, FrameLayout, Selection, Source, StreamKind};
use crate::{VideoDecoder, VideoOptions};

pub(super) struct Animation<'a> {
    colour: VideoDecoder,
    alpha: Option<VideoDecoder>,
    /// The file's still image, whose crop and rotation apply unless the track has its own
    /// orientation.
    cover: Option<&'a Item<'a>>,
    pub(super) bit_depth: u32,
}

impl<'a> Animation<'a> {
    pub(super) fn open(file: &[u8], cover: Option<&'a Item<'a>>) -> Result<Self, Fault> {
        let open = || {
            let source = Source::bytes(file.to_vec());
            let mut streams = ContainerMetadata::read(source.clone())?.streams;
            streams.retain(|stream| stream.kind == StreamKind::Video);
            // Newer versions of FFmpeg list the still images too, as streams of one frame.
            let most = streams.iter().map(|stream| stream.num_frames).max().flatten();
            streams.retain(|stream| stream.num_frames == most);
            let open = |stream| VideoOptions::new().stream(stream).open(source.clone());
            let colour = open(streams.first().map_or(0, |stream| stream.index))?;
            let alpha = streams.iter().skip(1).find(|stream| {
                stream.pixel_format.as_ref().is_some_and(|name| name.starts_with("gray"))
            });
            Ok(Self {
                alpha: alpha.map(|stream| open(stream.index)).transpose()?,
                cover: cover.filter(|_| colour.orientation() == Orientation::default()),
                bit_depth: colour.picture_metadata()?.bit_depth,
                colour,
            })
        };
        open().map_err(as_fault)
    }

    /// The shape of all the frames.
    pub(super) fn shape(&self) -> Result<Vec<usize>, Fault> {
        let video = self.colour.metadata();
        let channels = 3 + usize::from(self.alpha.is_some());
        let placeholder = Tensor::zeros(&[1; 4], DType::U8, &Queue::cpu())?;
        let stored =
            placeholder.expand(&[video.num_frames, video.height, video.width, channels])?;
        Ok(self.as_shown(stored)?.shape().to_vec())
    }

    /// Decodes to `[frames, height, width, channels]`, oriented for display. The channels are RGB,
    /// and then any alpha.
    pub(super) fn decode(&self, frames: Selection, tone_map: bool) -> Result<Tensor, Fault> {
        let is_deep = self.bit_depth > 8;
        let dtype = if is_deep { DType::F32 } else { DType::U8 };
        let read = |video: &VideoDecoder, format: FrameFormat| {
            let format = format.layout(FrameLayout::Nhwc).dtype(dtype).tone_map(tone_map);
            video.frames(frames.clone(), &format, &Queue::cpu()).map_err(as_fault)
        };
        let mut pixels = read(&self.colour, FrameFormat::rgb())?.data;
        if let Some(alpha) = &self.alpha {
            let alpha = read(alpha, FrameFormat::grey())?.data;
            pixels = Tensor::concat(&[pixels, alpha], 3).map_err(|_| damaged())?;
        }
        self.as_shown(quantise(pixels, is_deep)?)
    }

    fn as_shown(&self, pixels: Tensor) -> Result<Tensor, Fault> {
        self.cover.into_iter().try_fold(pixels, |pixels, cover| transform::apply(cover, pixels))
    }
}

fn as_fault(error: Error) -> Fault {
    match error {
        Error::Unreadable { reason, .. } | Error::Frame { reason, .. } => Fault::Content(reason),
        Error::LimitExceeded { cause, .. } => Fault::Tensor(*cause),
        Error::Tensor(error) => Fault::Tensor(error),
        Error::Cancelled => Fault::Cancelled,
        _ => damaged(),
    }
}
