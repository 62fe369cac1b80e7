//! Reading frames into a tensor.

use core_tensor::internal::check_destination;
use core_tensor::{Queue, Tensor};
use media_picture::internal::{Converter, Picture, SQUARE, Surface, Upright};

use crate::error::{Fault, Result};
use crate::selection::Selected;
use crate::video_decoder::{Pictures, RequestHints};
use crate::{FrameFormat, FrameLayout, Selection, VideoDecoder};

/// Frames with their indices and times. Each list has one entry for each frame, clip after clip.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Frames<Data = Tensor> {
    /// The pixels.
    pub data: Data,
    /// The index of each frame in the video.
    pub indices: Vec<usize>,
    /// The presentation time of each frame, in seconds from the start of the video's first frame.
    pub pts_seconds: Vec<f64>,
    /// How long each frame is displayed, in seconds.
    pub duration_seconds: Vec<f64>,
}

impl VideoDecoder {
    /// The selected frames, as a new contiguous tensor on the device of `queue`.
    ///
    /// # Errors
    /// If the selection is out of range, the format does not fit, a frame cannot be decoded, or the
    /// device is out of memory.
    pub fn frames(
        &self,
        selection: impl Into<Selection>,
        format: &FrameFormat,
        queue: &Queue,
    ) -> Result<Frames> {
        self.read(selection.into().resolve(self)?, format, queue, RequestHints::default())
    }

    /// Like [`frames`](Self::frames), but takes indices and returns only the tensor. The frames
    /// come in the order given, and may repeat.
    ///
    /// # Errors
    /// As for [`frames`](Self::frames).
    pub fn frames_at(
        &self,
        indices: &[usize],
        format: &FrameFormat,
        queue: &Queue,
    ) -> Result<Tensor> {
        Ok(self.frames(indices, format, queue)?.data)
    }

    /// As [`frames_at`](Self::frames_at), but into `destination`, which may have any strides.
    ///
    /// # Errors
    /// If an index is out of range, the format does not fit, or the destination has the wrong
    /// shape, dtype or device, nothing is written. If a frame cannot be decoded, the destination's
    /// values are unspecified.
    pub fn frames_at_into(
        &self,
        indices: &[usize],
        format: &FrameFormat,
        queue: &Queue,
        destination: &Tensor,
    ) -> Result<()> {
        indices.iter().try_for_each(|&index| self.check_index(index))?;
        let shape = self.frames_shape(indices.len(), format)?;
        check_destination("frames", destination, &shape, format.storage().0, queue.device())?;
        self.write(indices, None, format, &destination.to(queue)?, RequestHints::default())
    }

    /// The shape of a tensor that holds `count` frames in `format`.
    ///
    /// # Errors
    /// If the format is invalid, has a crop that does not fit, or is too large. Also if the shape
    /// depends on a pixel aspect ratio that only a decoded picture can give, and no picture
    /// decodes.
    pub fn frames_shape(&self, count: usize, format: &FrameFormat) -> Result<[usize; 4]> {
        format.check()?;
        let shape = format.shape_for(self.first_picture(format)?);
        let [first, second, third] =
            shape.map_err(|error| Fault::from(error).in_video(self.source()))?;
        Ok([count, first, second, third])
    }

    /// The upright size and pixel aspect ratio from which the geometry of `format` is computed.
    fn first_picture(&self, format: &FrameFormat) -> Result<Upright> {
        let pixel_aspect = match self.stated_aspect() {
            None if format.needs_proportions() => self.pixel_aspect()?,
            // No other output size depends on the pixel aspect ratio, and a letterbox uses each
            // picture's own ratio.
            stated => self.orientation().displayed_size(stated.unwrap_or(SQUARE)),
        };
        Ok(Upright { size: [self.metadata().width, self.metadata().height], pixel_aspect })
    }

    fn stated_aspect(&self) -> Option<[u32; 2]> {
        match self.pictures() {
            Pictures::Coded(stream) => stream.presentation.stated_aspect(),
            Pictures::Images(_) => Some(SQUARE),
        }
    }

    /// The pixel aspect ratio of the first picture after rotation. This may decode that picture.
    pub(crate) fn pixel_aspect(&self) -> Result<[u32; 2]> {
        let stored = match self.stated_aspect() {
            None => self.picture_metadata()?.pixel_aspect,
            stated => stated,
        };
        Ok(self.orientation().displayed_size(stored.unwrap_or(SQUARE)))
    }

    pub(crate) fn shape_of(&self, selected: &Selected, format: &FrameFormat) -> Result<Vec<usize>> {
        Ok([&selected.shape, &self.frames_shape(0, format)?[1..]].concat())
    }

    pub(crate) fn read(
        &self,
        selected: Selected,
        format: &FrameFormat,
        queue: &Queue,
        hints: RequestHints,
    ) -> Result<Frames> {
        let data = Tensor::empty(&self.shape_of(&selected, format)?, format.storage().0, queue)
            .map_err(|error| Fault::from(error).in_video(self.source()))?;
        self.fill(data, selected.indices, format, hints)
    }

    /// Decodes `indices` into `data`, which must be contiguous and have the shape of these frames
    /// or clips.
    pub(crate) fn fill(
        &self,
        data: Tensor,
        indices: Vec<usize>,
        format: &FrameFormat,
        hints: RequestHints,
    ) -> Result<Frames> {
        let frames = data.reshape(&self.frames_shape(indices.len(), format)?)?;
        let clip_frames = (data.shape().len() == 5).then(|| data.shape()[1]);
        self.write(&indices, clip_frames, format, &frames, hints)?;
        Ok(self.with_times(data, indices))
    }

    pub(crate) fn with_times<Data>(&self, data: Data, indices: Vec<usize>) -> Frames<Data> {
        let spans = indices.iter().map(|&index| self.timeline().span(index));
        let (pts_seconds, duration_seconds) = spans.unzip();
        Frames { data, indices, pts_seconds, duration_seconds }
    }

    fn write(
        &self,
        indices: &[usize],
        clip_frames: Option<usize>,
        format: &FrameFormat,
        frames: &Tensor,
        hints: RequestHints,
    ) -> Result<()> {
        let presentation = match self.pictures() {
            Pictures::Coded(stream) => &stream.presentation,
            Pictures::Images(images) => return images.write(indices, clip_frames, format, frames),
        };
        let planar = match format.storage().1 {
            FrameLayout::Nhwc => frames.permute(&[0, 3, 1, 2])?,
            _ => frames.clone(),
        };
        let first = self.first_picture(format)?;
        let converter = Converter::turning(planar, format, first, self.orientation(), clip_frames)?;
        self.decode(indices, Some(frames.device()), hints, &|frame, slots| {
            let tagged = frame.with_default_tags(presentation.default_tags)?;
            let frame = tagged.as_ref().unwrap_or(frame);
            if let Some(surface) = frame.surface()? {
                let format = presentation.format(surface.format)?;
                Ok(converter.convert_surface(&Surface { format, ..surface }, slots)?)
            } else {
                frame.with_picture(|picture| {
                    let format = presentation.format(picture.format)?;
                    Ok(converter.convert(&Picture { format, ..*picture }, slots)?)
                })
            }
        })
    }
}
