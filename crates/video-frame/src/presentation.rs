//! Display properties from a file's headers, which override or complete those of each decoded
//! picture.

use media_picture::internal::{ColourTags, Margins, PictureFormat, visible_part};

use crate::PictureMetadata;
use crate::error::Fault;
use crate::ffmpeg::Frame;

/// These are read from the headers whenever a video is opened, so a saved index does not store
/// them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Presentation {
    /// The container's pixel aspect ratio, which overrides that of every picture.
    pub(crate) container_aspect: Option<[u32; 2]>,
    /// The first picture's own pixel aspect ratio, if it is known without decoding.
    pub(crate) stream_aspect: Option<[u32; 2]>,
    /// The container's crop.
    pub(crate) margins: Margins,
    /// The colour tags for pictures that the decoder returns untagged.
    pub(crate) default_tags: ColourTags,
    /// Whether an interlaced picture holds both fields. In HEVC, each field is a picture.
    pub(crate) weaves_fields: bool,
}

impl Presentation {
    /// The first picture's pixel aspect ratio, if it is known without decoding.
    pub(crate) fn stated_aspect(&self) -> Option<[u32; 2]> {
        self.container_aspect.or(self.stream_aspect)
    }

    /// The size of a stored picture after the container's crop.
    pub(crate) fn visible_size(&self, size: [usize; 2]) -> Result<[usize; 2], Fault> {
        Ok(visible_part(size, self.margins).map_err(Fault::Content)?.map(|range| range.len()))
    }

    /// Adds the container's geometry to the format of a decoded picture.
    pub(crate) fn format(&self, format: PictureFormat) -> Result<PictureFormat, Fault> {
        self.visible_size(format.size)?;
        Ok(PictureFormat {
            margins: self.margins,
            pixel_aspect: self.container_aspect.unwrap_or(format.pixel_aspect),
            is_interlaced: format.is_interlaced && self.weaves_fields,
            ..format
        })
    }

    /// The metadata of `frame`, combined with that of the headers.
    pub(crate) fn metadata(&self, frame: &Frame) -> Result<PictureMetadata, Fault> {
        let tagged = frame.with_default_tags(self.default_tags)?;
        let own = tagged.as_ref().unwrap_or(frame).metadata()?;
        let pixel_aspect = self.container_aspect.or(own.pixel_aspect);
        Ok(PictureMetadata {
            pixel_aspect_ratio: pixel_aspect.map(|[x, y]| f64::from(x) / f64::from(y)),
            pixel_aspect,
            ..own
        })
    }
}
