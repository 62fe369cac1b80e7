//! A picture as a decoder returns it.

use std::slice;

use ffmpeg_next::color::{Range, Space};
use ffmpeg_next::{ffi, frame, picture};

use crate::picture::{Matrix, Picture, PictureFormat, Plane};

pub(crate) struct Frame(pub(super) frame::Video);

impl Frame {
    /// The number that its packet was sent under.
    pub(crate) fn packet(&self) -> Option<usize> {
        self.0.pts()?.try_into().ok()
    }

    pub(crate) fn size(&self) -> [usize; 2] {
        [self.0.width() as usize, self.0.height() as usize]
    }

    /// Whether the decoder confirms that decoding can start here.
    pub(crate) fn is_key(&self) -> bool {
        self.0.is_key() && self.0.kind() == picture::Type::I
    }

    /// Whether the decoder had to make up any of it.
    pub(crate) fn is_damaged(&self) -> bool {
        self.0.is_corrupt() || self.raw().decode_error_flags != 0
    }

    fn raw(&self) -> &ffi::AVFrame {
        // SAFETY: the frame is alive, and nothing changes it while it is borrowed.
        unsafe { &*self.0.as_ptr() }
    }

    /// The planes, or why they cannot be converted.
    pub(crate) fn picture(&self) -> Result<Picture<'_>, String> {
        let descriptor = self.0.format().descriptor().ok_or("it has no pixel format")?;
        // SAFETY: descriptors are static.
        let layout = unsafe { &*descriptor.as_ptr() };
        let has = |flag: i32| layout.flags & flag as u64 != 0;
        let is_rgb = has(ffi::AV_PIX_FMT_FLAG_RGB);
        let is_grey = layout.nb_components == 1;
        let depth = layout.comp[0].depth as u32;

        let plane_count = if is_grey { 1 } else { 3 };
        let planes_in_order = if is_rgb { [2, 0, 1] } else { [0, 1, 2] };
        let is_planar =
            layout.comp[..plane_count].iter().zip(planes_in_order).all(|(part, plane)| {
                (part.plane, part.offset, part.shift) == (plane, 0, 0)
                    && part.step as u32 == depth.div_ceil(8)
            });
        let is_native_order =
            depth == 8 || has(ffi::AV_PIX_FMT_FLAG_BE) == cfg!(target_endian = "big");
        let is_plain = !has(ffi::AV_PIX_FMT_FLAG_PAL
            | ffi::AV_PIX_FMT_FLAG_FLOAT
            | ffi::AV_PIX_FMT_FLAG_HWACCEL);
        let is_top_down = self.raw().linesize[..plane_count].iter().all(|&stride| stride > 0);
        if !((8..=16).contains(&depth) && is_planar && is_native_order && is_plain && is_top_down) {
            return Err(format!("pixel format {} is not supported", descriptor.name()));
        }

        let matrix = match self.0.color_space() {
            _ if is_grey => Matrix::Grey,
            _ if is_rgb => Matrix::Gbr,
            Space::BT709 => Matrix::BT709,
            Space::BT2020NCL => Matrix::BT2020,
            Space::SMPTE240M => Matrix::YCbCr { red: 0.212, blue: 0.087 },
            Space::FCC => Matrix::YCbCr { red: 0.30, blue: 0.11 },
            // RGB is zero, which is what a careless writer leaves in the tag of a YUV stream.
            Space::BT470BG
            | Space::SMPTE170M
            | Space::Unspecified
            | Space::Reserved
            | Space::RGB => Matrix::BT601,
            other => return Err(format!("colour matrix {other:?} is not supported")),
        };
        let full_range = match self.0.color_range() {
            _ if is_rgb || descriptor.name().starts_with("yuvj") => true,
            Range::Unspecified => is_grey,
            tagged => tagged == Range::JPEG,
        };
        let chroma_shift = [layout.log2_chroma_w, layout.log2_chroma_h].map(u32::from);
        let format = PictureFormat { size: self.size(), chroma_shift, depth, matrix, full_range };
        if format.size.contains(&0) {
            return Err("it has no pixels".into());
        }
        let planes = [0, 1, 2].map(|plane| self.plane(&format, plane.min(plane_count - 1)));
        Ok(Picture { format, planes })
    }

    fn plane(&self, format: &PictureFormat, plane: usize) -> Plane<'_> {
        let [width, height] = format.plane_size(plane);
        let stride = self.raw().linesize[plane] as usize;
        // The last row has no padding to rely on, because cropping moves the start of the plane.
        let len = (height - 1) * stride + width * format.sample_bytes();
        // SAFETY: the format has this plane, with rows of this size from the top down.
        Plane { bytes: unsafe { slice::from_raw_parts(self.raw().data[plane], len) }, stride }
    }
}
