//! Unpacking any of FFmpeg's pixel formats into planes of 8 to 16 bits, without loss.

use std::ffi::c_int;

use ffmpeg_next::format::Pixel;
use ffmpeg_next::software::scaling;
use ffmpeg_next::{ffi, frame};
use media_picture::internal::PictureFormat;

use crate::error::Fault;

/// How a pixel format stores its samples.
#[derive(Clone, Copy)]
pub(super) struct PixelLayout {
    format: Pixel,
    name: &'static str,
    raw: &'static ffi::AVPixFmtDescriptor,
}

impl PixelLayout {
    pub(super) fn of(format: Pixel) -> Result<Self, Fault> {
        let descriptor = format.descriptor();
        let descriptor = descriptor.ok_or_else(|| Fault::content("it has no pixel format"))?;
        // SAFETY: descriptors are static.
        Ok(Self { format, name: descriptor.name(), raw: unsafe { &*descriptor.as_ptr() } })
    }

    pub(super) fn name(self) -> &'static str {
        self.name
    }

    pub(super) fn has(self, flags: c_int) -> bool {
        self.raw.flags & flags as u64 != 0
    }

    /// Whether RGB has to be computed, from a Bayer mosaic or from CIE XYZ.
    fn needs_rgb_conversion(self) -> bool {
        self.has(ffi::AV_PIX_FMT_FLAG_BAYER) || self.name.starts_with("xyz")
    }

    pub(super) fn is_rgb(self) -> bool {
        self.has(ffi::AV_PIX_FMT_FLAG_RGB | ffi::AV_PIX_FMT_FLAG_PAL) || self.needs_rgb_conversion()
    }

    pub(super) fn is_grey(self) -> bool {
        !self.is_rgb() && self.raw.nb_components <= 2
    }

    /// The components that are not alpha.
    pub(super) fn components(self) -> &'static [ffi::AVComponentDescriptor] {
        &self.raw.comp[..if self.raw.nb_components <= 2 { 1 } else { 3 }]
    }

    pub(super) fn chroma_shift(self) -> [u32; 2] {
        [self.raw.log2_chroma_w, self.raw.log2_chroma_h].map(u32::from)
    }

    pub(super) fn stored_depth(self) -> u32 {
        self.components().iter().map(|component| component.depth as u32).max().unwrap_or(0)
    }

    /// Whether samples are rescaled to 16 bits, because they are not integers of 8 to 16 bits.
    pub(super) fn is_rescaled(self) -> bool {
        !(8..=16).contains(&self.stored_depth())
            || self.has(ffi::AV_PIX_FMT_FLAG_FLOAT)
            || self.needs_rgb_conversion()
    }

    /// The bit depth of the unpacked planes.
    pub(super) fn depth(self) -> u32 {
        if self.is_rescaled() { 16 } else { self.stored_depth() }
    }

    /// Which component each plane holds. The planes of RGB are green, blue and red.
    pub(super) fn component_order(self) -> [usize; 3] {
        if self.is_rgb() { [1, 2, 0] } else { [0, 1, 2] }
    }

    /// Whether the frame's own planes can be used without unpacking.
    pub(super) fn is_planar(self) -> bool {
        let is_native =
            self.depth() == 8 || self.has(ffi::AV_PIX_FMT_FLAG_BE) == cfg!(target_endian = "big");
        let is_plane = |(plane, component): (c_int, usize)| {
            let part = &self.raw.comp[component];
            (part.plane, part.offset, part.shift) == (plane, 0, 0)
                && part.step as u32 == self.depth().div_ceil(8)
        };
        is_native
            && !self.is_rescaled()
            && !self.has(ffi::AV_PIX_FMT_FLAG_PAL)
            && (0..).zip(self.component_order()).take(self.components().len()).all(is_plane)
    }

    /// How many planes hold something other than alpha or a palette.
    pub(super) fn planes(self) -> usize {
        self.components().iter().map(|component| component.plane as usize + 1).max().unwrap_or(0)
    }

    /// The number of bytes per row and the number of rows, for one of the frame's own planes.
    pub(super) fn plane_extent(self, plane: usize, [width, height]: [usize; 2]) -> (usize, usize) {
        // SAFETY: it only computes.
        let bytes =
            unsafe { ffi::av_image_get_linesize(self.format.into(), width as _, plane as _) };
        let shift = if plane == 0 { 0 } else { self.raw.log2_chroma_h };
        (bytes.max(0) as usize, height.div_ceil(1 << shift))
    }
}

/// Unpacks a frame into the planes of `format`, without row padding. A grey frame has only one
/// plane. The vectors hold `u16` so that they are aligned for either sample size.
pub(super) fn planes(
    video: &frame::Video,
    layout: PixelLayout,
    format: &PictureFormat,
) -> Result<Vec<Vec<u16>>, Fault> {
    // FFmpeg's descriptor of UYYVYY411 is inaccurate.
    if layout.format == Pixel::UYYVYY411 || layout.has(ffi::AV_PIX_FMT_FLAG_HWACCEL) {
        return Err(Fault::content(format!("pixel format {} is not supported", layout.name)));
    }
    if layout.needs_rgb_conversion() {
        let rgb = convert_to_rgb(video)?;
        return planes(&rgb, PixelLayout::of(rgb.format())?, format);
    }
    let order = layout.component_order();
    let count = if layout.is_grey() { 1 } else { 3 };
    Ok((0..count).map(|plane| unpack(video, layout, order[plane], format, plane)).collect())
}

fn convert_to_rgb(video: &frame::Video) -> Result<frame::Video, Fault> {
    let (width, height, mut rgb) = (video.width(), video.height(), frame::Video::empty());
    let flags =
        scaling::Flags::POINT | scaling::Flags::ACCURATE_RND | scaling::Flags::FULL_CHR_H_INT;
    scaling::Context::get(video.format(), width, height, Pixel::RGB48, width, height, flags)?
        .run(video, &mut rgb)?;
    Ok(rgb)
}

fn unpack(
    video: &frame::Video,
    layout: PixelLayout,
    component: usize,
    format: &PictureFormat,
    plane: usize,
) -> Vec<u16> {
    // SAFETY: the frame is alive.
    let raw = unsafe { &*video.as_ptr() };
    let has_palette = layout.has(ffi::AV_PIX_FMT_FLAG_PAL);
    let stored = if has_palette { 0 } else { component };
    let palette: [u32; 256] = match has_palette {
        // SAFETY: the second plane of such a frame is 256 words of ARGB.
        true => unsafe { raw.data[1].cast::<[u32; 256]>().read_unaligned() },
        false => [0; 256],
    };
    let [width, height] = format.plane_size(plane);
    let mut samples = vec![0_u16; (width * height * format.sample_bytes()).div_ceil(2)];
    let (mut row, mut data) = (vec![0_u32; width], raw.data.map(<*mut u8>::cast_const));
    for y in 0..height {
        // SAFETY: the component has `width` samples in this row, and `row` has room for them.
        unsafe {
            let (to, from, strides) = (row.as_mut_ptr().cast(), data.as_mut_ptr(), &raw.linesize);
            let [y, stored, width] = [y, stored, width].map(|number| number as c_int);
            let (from, strides) = (from.cast(), strides.as_ptr().cast());
            ffi::av_read_image_line2(to, from, strides, layout.raw, 0, y, stored, width, 0, 4);
        }
        if has_palette {
            let shift = 16 - 8 * component;
            row.iter_mut().for_each(|value| *value = palette[*value as usize] >> shift & 0xff);
        } else if layout.is_rescaled() {
            row.iter_mut().for_each(|value| *value = rescale(layout, component, *value));
        }
        if format.sample_bytes() == 1 {
            let bytes = &mut bytemuck::cast_slice_mut::<_, u8>(&mut samples)[y * width..];
            bytes.iter_mut().zip(&row).for_each(|(to, &value)| *to = value as u8);
        } else {
            samples[y * width..].iter_mut().zip(&row).for_each(|(to, &value)| *to = value as u16);
        }
    }
    samples
}

/// Rescales a sample so that black is 0 and white is `u16::MAX`.
fn rescale(layout: PixelLayout, component: usize, sample: u32) -> u32 {
    let depth = layout.raw.comp[component].depth;
    let level = match layout.has(ffi::AV_PIX_FMT_FLAG_FLOAT) {
        true if depth == 16 => half::f16::from_bits(sample as u16).into(),
        true => f32::from_bits(sample).into(),
        false if layout.format == Pixel::MonoWhite => 1.0 - f64::from(sample),
        false => f64::from(sample) / ((1_u64 << depth) - 1) as f64,
    };
    (level.clamp(0.0, 1.0) * f64::from(u16::MAX) + 0.5) as u32
}
