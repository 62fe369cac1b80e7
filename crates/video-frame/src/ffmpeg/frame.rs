//! A picture as a decoder returns it.

use std::slice;

use ffmpeg_next::color::{Primaries, Range, Space, TransferCharacteristic};
use ffmpeg_next::frame::side_data;
use ffmpeg_next::{ffi, frame, picture};
use media_picture::internal::Orientation;
use media_picture::internal::{
    ColourTags, Gamut, Matrix, Picture, PictureFormat, Plane, SQUARE, Surface,
};
use xxhash_rust::xxh3::Xxh3Default;

use super::check;
use super::colour::{UNSPECIFIED, chroma_matrix, is_unknown_matrix, known_tags, tag_names};
use super::stream::{positive, positive_ratio};
use super::unpack::{self, PixelLayout};
use crate::error::Fault;
use crate::nvdec;
use crate::{Hdr, PictureMetadata};

/// Creates a frame with the size, the pixel format and the tags of `source`, but without samples.
///
/// # Safety
/// `source` is a live frame.
pub(super) unsafe fn copy_properties(source: *const ffi::AVFrame) -> Result<frame::Video, Fault> {
    let mut video = frame::Video::empty();
    // SAFETY: the caller's promise; and the new frame is ours.
    unsafe {
        let copy = video.as_mut_ptr();
        check(ffi::av_frame_copy_props(copy, source))?;
        ((*copy).width, (*copy).height) = ((*source).width, (*source).height);
        (*copy).format = (*source).format;
    }
    Ok(video)
}

pub(crate) struct Frame {
    pub(super) video: frame::Video,
    /// The picture, if NVDEC decoded it. `video` then has no samples.
    on_gpu: Option<nvdec::Picture>,
    /// The value of the colour matrix tag, if it is not a known one. `video` then says
    /// "unspecified".
    unknown_matrix: Option<u32>,
}

impl Frame {
    /// Wraps a decoded frame, and sanitises its colour tags. Some decoders pass any number through
    /// as a tag, but a Rust enum must hold only its declared values.
    pub(super) fn new(mut video: frame::Video, on_gpu: Option<nvdec::Picture>) -> Self {
        // SAFETY: the frame is ours, and these fields are C enums, which are read as numbers.
        let matrix = unsafe {
            let raw = video.as_mut_ptr();
            let fields: [*mut u32; 3] = [
                (&raw mut (*raw).colorspace).cast(),
                (&raw mut (*raw).color_primaries).cast(),
                (&raw mut (*raw).color_trc).cast(),
            ];
            let tags = fields.map(|field| *field);
            fields.into_iter().zip(known_tags(tags)).for_each(|(field, tag)| *field = tag);
            tags[0]
        };
        Self { video, on_gpu, unknown_matrix: Some(matrix).filter(|&tag| is_unknown_matrix(tag)) }
    }

    /// The same picture, with `defaults` in place of its unspecified colour tags; `None` if that
    /// changes nothing.
    pub(crate) fn with_default_tags(&self, defaults: ColourTags) -> Result<Option<Self>, Fault> {
        let raw = self.raw();
        let matrix = self.unknown_matrix.unwrap_or(raw.colorspace as u32);
        let own = [matrix, raw.color_primaries as u32, raw.color_trc as u32];
        let tags = [0, 1, 2].map(|at| if own[at] == UNSPECIFIED { defaults[at] } else { own[at] });
        if tags == own {
            return Ok(None);
        }
        // SAFETY: this frame is live, and the new one is ours. Its C enums are written as numbers,
        // and `new` replaces any that Rust's enums cannot hold.
        let video = unsafe {
            let mut video = frame::Video::empty();
            match self.on_gpu {
                Some(_) => video = copy_properties(raw)?,
                None => check(ffi::av_frame_ref(video.as_mut_ptr(), raw))?,
            }
            let copy = video.as_mut_ptr();
            *(&raw mut (*copy).colorspace).cast() = tags[0];
            *(&raw mut (*copy).color_primaries).cast() = tags[1];
            *(&raw mut (*copy).color_trc).cast() = tags[2];
            video
        };
        Ok(Some(Self::new(video, self.on_gpu.clone())))
    }

    /// The number of the packet that this picture was decoded from.
    pub(crate) fn packet(&self) -> Option<usize> {
        match &self.on_gpu {
            Some(picture) => Some(picture.packet),
            None => self.video.pts()?.try_into().ok(),
        }
    }

    pub(crate) fn size(&self) -> [usize; 2] {
        [self.video.width(), self.video.height()].map(|side| side as usize)
    }

    pub(crate) fn is_predicted(&self) -> bool {
        !matches!(self.video.kind(), picture::Type::I | picture::Type::None)
    }

    /// Whether the decoder confirms that decoding can start here.
    pub(crate) fn is_key(&self) -> bool {
        match &self.on_gpu {
            Some(picture) => picture.is_key,
            None => self.video.is_key() && !self.is_predicted(),
        }
    }

    /// Whether the decoder had to conceal any part of the picture.
    pub(crate) fn is_damaged(&self) -> bool {
        match &self.on_gpu {
            Some(picture) => picture.is_damaged,
            None => self.video.is_corrupt() || self.raw().decode_error_flags != 0,
        }
    }

    /// False for a picture that NVDEC decoded only as a reference.
    pub(crate) fn has_samples(&self) -> bool {
        self.on_gpu.as_ref().is_none_or(|picture| picture.planes.is_some())
    }

    /// The picture's samples, if they are on a GPU.
    pub(crate) fn surface(&self) -> Result<Option<Surface>, Fault> {
        let Some(planes) = self.on_gpu.as_ref().and_then(|picture| picture.planes.as_ref()) else {
            return Ok(None);
        };
        Ok(Some(planes.surface(self.picture_format()?)))
    }

    pub(super) fn picture_format(&self) -> Result<PictureFormat, Fault> {
        let layout = self.layout()?;
        self.format(layout, self.matrix(layout)?)
    }

    pub(crate) fn has_palette(&self) -> bool {
        self.layout().is_ok_and(|layout| layout.has(ffi::AV_PIX_FMT_FLAG_PAL))
    }

    /// The orientation in the picture's own side data.
    pub(crate) fn orientation(&self) -> Option<Orientation> {
        Orientation::from_matrix(self.video.side_data(side_data::Type::DisplayMatrix)?.data())
    }

    pub(super) fn raw(&self) -> &ffi::AVFrame {
        // SAFETY: the frame is alive, and nothing changes it while it is borrowed.
        unsafe { &*self.video.as_ptr() }
    }

    fn layout(&self) -> Result<PixelLayout, Fault> {
        PixelLayout::of(self.video.format())
    }

    /// A checksum of the pixels, without the padding between rows. The frame must be in host
    /// memory.
    pub(crate) fn checksum(&self) -> u64 {
        let (raw, mut hasher) = (self.raw(), Xxh3Default::new());
        let Ok(layout) = self.layout() else { return 0 };
        for plane in 0..layout.planes() {
            let (bytes, rows) = layout.plane_extent(plane, self.size());
            for row in 0..rows as isize {
                // SAFETY: the plane has rows of this size, with this signed stride.
                hasher.update(unsafe {
                    let start = raw.data[plane].offset(row * raw.linesize[plane] as isize);
                    slice::from_raw_parts(start, bytes)
                });
            }
        }
        if self.has_palette() {
            // SAFETY: the second plane of such a frame is its palette.
            hasher.update(unsafe { slice::from_raw_parts(raw.data[1], ffi::AVPALETTE_SIZE as _) });
        }
        hasher.digest()
    }

    fn matrix(&self, layout: PixelLayout) -> Result<Matrix, Fault> {
        if let Some(number) = self.unknown_matrix.filter(|_| !layout.is_rgb() && !layout.is_grey())
        {
            return Err(Fault::content(format!("colour matrix {number} is not supported")));
        }
        Ok(match self.video.color_space() {
            _ if layout.is_rgb() => Matrix::Gbr,
            _ if layout.is_grey() => Matrix::Grey,
            // The tag for RGB is zero, so in a YUV stream it means that the encoder left the tag
            // unset.
            Space::Unspecified | Space::RGB => Matrix::BT601,
            other => chroma_matrix(self.raw().colorspace as u32).ok_or_else(|| {
                Fault::content(format!("colour matrix {other:?} is not supported"))
            })?,
        })
    }

    /// The format of the picture as planes, given the `layout` in which the decoder stores it.
    fn format(&self, layout: PixelLayout, matrix: Matrix) -> Result<PictureFormat, Fault> {
        if self.size().contains(&0) {
            return Err(Fault::content("it has no pixels"));
        }
        Ok(PictureFormat {
            size: self.size(),
            chroma_shift: layout.chroma_shift(),
            depth: layout.depth(),
            matrix,
            full_range: self.is_full_range(layout),
            hdr: self.hdr().map(|hdr| match self.video.color_primaries() {
                Primaries::BT709 => (hdr, Gamut::Bt709),
                Primaries::SMPTE432 => (hdr, Gamut::P3),
                _ => (hdr, Gamut::Bt2020),
            }),
            is_interlaced: self.video.is_interlaced(),
            pixel_aspect: positive_ratio(self.video.aspect_ratio()).unwrap_or(SQUARE),
            margins: [[0; 2]; 2],
        })
    }

    fn is_full_range(&self, layout: PixelLayout) -> bool {
        match self.video.color_range() {
            _ if layout.is_rgb() || layout.is_rescaled() || layout.name().starts_with("yuvj") => {
                true
            }
            Range::Unspecified => layout.is_grey(),
            tagged => tagged == Range::JPEG,
        }
    }

    fn hdr(&self) -> Option<Hdr> {
        match self.video.color_transfer_characteristic() {
            TransferCharacteristic::SMPTE2084 => Some(Hdr::Pq),
            TransferCharacteristic::ARIB_STD_B67 => Some(Hdr::Hlg),
            _ => None,
        }
    }

    /// Calls `read` with the picture as three planes. The frame must be in host memory.
    pub(crate) fn with_picture<T>(
        &self,
        read: impl FnOnce(&Picture<'_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.lend(self.matrix(self.layout()?)?, read)
    }

    /// Like [`with_picture`](Self::with_picture), for a caller that ignores the colour matrix. An
    /// unsupported matrix is not an error.
    pub(crate) fn with_samples<T>(
        &self,
        read: impl FnOnce(&Picture<'_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.lend(self.matrix(self.layout()?).unwrap_or(Matrix::BT601), read)
    }

    fn lend<T>(
        &self,
        matrix: Matrix,
        read: impl FnOnce(&Picture<'_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        assert!(self.on_gpu.is_none(), "only a request for a GPU gets pictures from NVDEC");
        let (raw, layout) = (self.raw(), self.layout()?);
        let format = self.format(layout, matrix)?;
        let last_plane = if layout.is_grey() { 0 } else { 2 };
        let row_bytes = |plane| format.plane_size(plane)[0] * format.sample_bytes();
        let is_usable = |plane: usize| {
            let alignment = format.sample_bytes();
            raw.linesize[plane] > 0
                && (raw.linesize[plane] as usize | raw.data[plane].addr()).is_multiple_of(alignment)
        };
        if layout.is_planar() && (0..=last_plane).all(is_usable) {
            let planes = [0, 1, 2].map(|plane| plane.min(last_plane)).map(|plane| {
                let stride = raw.linesize[plane] as usize;
                // The last row has no padding to rely on, because cropping moves the plane's start.
                let len = (format.plane_size(plane)[1] - 1) * stride + row_bytes(plane);
                // SAFETY: the format has this plane, with rows of this size from the top down.
                Plane { bytes: unsafe { slice::from_raw_parts(raw.data[plane], len) }, stride }
            });
            return read(&Picture { format, planes });
        }
        let samples = unpack::planes(&self.video, layout, &format)?;
        let planes = [0, 1, 2].map(|plane| plane.min(last_plane)).map(|plane| Plane {
            bytes: bytemuck::cast_slice(&samples[plane]),
            stride: row_bytes(plane),
        });
        read(&Picture { format, planes })
    }

    pub(crate) fn metadata(&self) -> Result<PictureMetadata, Fault> {
        let (raw, layout) = (self.raw(), self.layout()?);
        let [matrix, primaries, transfer] =
            tag_names([raw.colorspace as u32, raw.color_primaries as u32, raw.color_trc as u32]);
        Ok(PictureMetadata {
            pixel_format: layout.name().into(),
            bit_depth: layout.stored_depth(),
            matrix: matrix.or(self.unknown_matrix.map(|number| number.to_string())),
            primaries,
            transfer,
            is_full_range: self.is_full_range(layout),
            hdr: self.hdr(),
            is_interlaced: self.video.is_interlaced(),
            pixel_aspect_ratio: positive(self.video.aspect_ratio()),
            pixel_aspect: positive_ratio(self.video.aspect_ratio()),
        })
    }
}
