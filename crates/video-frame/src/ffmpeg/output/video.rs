//! Encoding pictures.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::{mem, ptr};

use ffmpeg_next::format::Pixel;
use ffmpeg_next::{Packet, Rational, ffi, frame};
use media_picture::internal::{Matrix, PictureFormat};

use super::StreamSetup;
use super::encoder::{Codec, Encoder, Options};
use super::has_option;
use crate::error::Fault;
use crate::ffmpeg::colour::{UNSPECIFIED, chroma_matrix};
use crate::ffmpeg::unpack::PixelLayout;
use crate::ffmpeg::{CodecId, check};

/// A pixel format that an encoder accepts, and that this module can write.
#[derive(Clone, Copy)]
pub(crate) struct PixelFormat {
    pixel: Pixel,
    layout: PixelLayout,
}

// SAFETY: its descriptor is static, and never changes.
unsafe impl Send for PixelFormat {}

impl PixelFormat {
    /// The usable formats of `codec`, in its order of preference. A codec that lists none gets
    /// `yuv420p`.
    pub(crate) fn all_of(codec: Codec) -> Vec<Self> {
        let listed = codec.video().ok().and_then(|video| video.formats());
        let listed = listed.map_or(vec![Pixel::YUV420P], Vec::from_iter);
        let format = |pixel| Some(Self { pixel, layout: PixelLayout::of(pixel).ok()? });
        listed.into_iter().filter_map(format).filter(|format| format.can_be_filled()).collect()
    }

    /// Whether each sample occupies its own byte or native-endian word, and there is no alpha.
    fn can_be_filled(self) -> bool {
        let (layout, bytes) = (self.layout, self.layout.depth().div_ceil(8) as c_int);
        let is_whole = |part: &ffi::AVComponentDescriptor| {
            part.depth as u32 == layout.depth()
                && part.depth + part.shift <= 8 * bytes
                && part.offset % bytes == 0
        };
        let foreign = if cfg!(target_endian = "big") { "le" } else { "be" };
        !layout.has(
            ffi::AV_PIX_FMT_FLAG_HWACCEL | ffi::AV_PIX_FMT_FLAG_PAL | ffi::AV_PIX_FMT_FLAG_ALPHA,
        ) && !layout.is_rescaled()
            && !layout.name().ends_with(foreign)
            && layout.components().iter().all(is_whole)
            && layout.chroma_shift().iter().all(|&shift| shift <= 1)
    }

    pub(crate) fn name(self) -> &'static str {
        self.layout.name()
    }

    pub(crate) fn depth(self) -> u32 {
        self.layout.depth()
    }

    pub(crate) fn is_rgb(self) -> bool {
        self.layout.is_rgb()
    }

    pub(crate) fn is_grey(self) -> bool {
        self.layout.is_grey()
    }

    pub(crate) fn chroma_shift(self) -> [u32; 2] {
        self.layout.chroma_shift()
    }
}

pub(crate) struct VideoSetup {
    pub(crate) codec: Codec,
    pub(crate) options: Options,
    pub(crate) pixel_format: PixelFormat,
    pub(crate) size: [usize; 2],
    pub(crate) pixel_aspect: [u32; 2],
    pub(crate) time_base: Rational,
    pub(crate) frame_rate: Rational,
    pub(crate) has_global_header: bool,
}

pub(crate) struct VideoEncoder {
    encoder: Encoder,
    pixel_format: PixelFormat,
    format: PictureFormat,
    frame_rate: Rational,
    /// The durations of the pictures that are still in the encoder, by timestamp.
    durations: BTreeMap<i64, i64>,
}

impl VideoEncoder {
    /// Rejects options that `codec` does not know.
    pub(crate) fn check(codec: Codec, options: &Options) -> Result<(), Fault> {
        Encoder::configure(codec, options).map(drop)
    }

    pub(crate) fn has_option(codec: Codec, name: &str) -> bool {
        let encoder = Encoder::configure(codec, &Options::new());
        // SAFETY: an encoder's context has options.
        encoder
            .is_ok_and(|encoder| unsafe { has_option(ptr::from_ref(encoder.raw()).cast(), name) })
    }

    pub(crate) fn open(setup: &VideoSetup) -> Result<Self, Fault> {
        use ffi::AVColorSpace::{AVCOL_SPC_BT470BG, AVCOL_SPC_BT709, AVCOL_SPC_RGB};
        let &VideoSetup { codec, pixel_format, size: [width, height], .. } = setup;
        // If a codec cannot store colour tags, players assume BT.601.
        let has_tags = [CodecId::H264, CodecId::HEVC, CodecId::VP9, CodecId::AV1, CodecId::PRORES]
            .contains(&codec.id());
        let (asked_matrix, asked_range) = Encoder::configure(codec, &setup.options)?.colour();
        let (matrix, space) = match (pixel_format.is_rgb(), pixel_format.is_grey(), has_tags) {
            (true, ..) => (Matrix::Gbr, AVCOL_SPC_RGB),
            (_, true, _) => (Matrix::Grey, AVCOL_SPC_BT470BG),
            _ if asked_matrix != UNSPECIFIED => {
                let matrix = chroma_matrix(asked_matrix).ok_or_else(|| {
                    Fault::Request(format!("colour matrix {asked_matrix} cannot be written"))
                })?;
                // SAFETY: the enum has a value for each matrix that we convert.
                (matrix, unsafe { mem::transmute::<u32, ffi::AVColorSpace>(asked_matrix) })
            }
            (.., true) => (Matrix::BT709, AVCOL_SPC_BT709),
            (.., false) => (Matrix::BT601, AVCOL_SPC_BT470BG),
        };
        let format = PictureFormat {
            chroma_shift: pixel_format.chroma_shift(),
            depth: pixel_format.depth(),
            matrix,
            full_range: matches!(matrix, Matrix::Gbr | Matrix::Grey)
                || pixel_format.name().starts_with("yuvj")
                || codec.id() == CodecId::MJPEG
                || asked_range == ffi::AVColorRange::AVCOL_RANGE_JPEG as u32,
            ..PictureFormat::yuv420p(setup.size)
        };
        let side = |side: usize| c_int::try_from(side).unwrap_or(c_int::MAX);
        let describe = |context: &mut ffi::AVCodecContext| {
            (context.width, context.height) = (side(width), side(height));
            (context.coded_width, context.coded_height) = (0, 0);
            context.pix_fmt = pixel_format.pixel.into();
            (context.time_base, context.framerate) =
                (setup.time_base.into(), setup.frame_rate.into());
            let [num, den] = setup.pixel_aspect.map(|part| part as c_int);
            context.sample_aspect_ratio = ffi::AVRational { num, den };
            context.colorspace = space;
            context.color_range = match format.full_range {
                true => ffi::AVColorRange::AVCOL_RANGE_JPEG,
                false => ffi::AVColorRange::AVCOL_RANGE_MPEG,
            };
            if format.chroma_shift == [1, 1] && codec.id() != CodecId::AV1 {
                context.chroma_sample_location = ffi::AVChromaLocation::AVCHROMA_LOC_CENTER;
            }
        };
        let encoder = Encoder::open(codec, &setup.options, setup.has_global_header, describe);
        let encoder = encoder.map_err(|fault| match fault {
            Fault::Content(reason) => Fault::Request(format!(
                "the encoder {} cannot start for {width}x{height} in {} with these options: {reason}",
                codec.name(),
                pixel_format.name()
            )),
            other => other,
        })?;
        Ok(Self {
            encoder,
            pixel_format,
            format,
            frame_rate: setup.frame_rate,
            durations: BTreeMap::new(),
        })
    }

    /// The format that the input planes must have.
    pub(crate) fn format(&self) -> &PictureFormat {
        &self.format
    }

    pub(crate) fn stream(&self) -> Result<StreamSetup, Fault> {
        self.encoder.stream(Some(self.frame_rate))
    }

    /// `planes` holds the three planes of [`Self::format`], one after another. Times are in ticks.
    pub(crate) fn encode(
        &mut self,
        planes: &[u8],
        start: i64,
        duration: i64,
    ) -> Result<Vec<Packet>, Fault> {
        let (mut frame, context) = (frame::Video::empty(), self.encoder.raw());
        // SAFETY: the frame is ours.
        check(unsafe {
            let raw = &mut *frame.as_mut_ptr();
            (raw.width, raw.height, raw.format) =
                (context.width, context.height, context.pix_fmt as c_int);
            (raw.colorspace, raw.color_range) = (context.colorspace, context.color_range);
            (raw.color_primaries, raw.color_trc) = (context.color_primaries, context.color_trc);
            (raw.sample_aspect_ratio, raw.quality) =
                (context.sample_aspect_ratio, context.global_quality);
            raw.pts = start;
            ffi::av_frame_get_buffer(raw, 0)
        })?;
        self.fill(&mut frame, planes);
        self.durations.insert(start, duration);
        let packets = self.encoder.encode(Some(&frame))?;
        Ok(self.with_durations(packets))
    }

    pub(crate) fn finish(&mut self) -> Result<Vec<Packet>, Fault> {
        let packets = self.encoder.encode(None)?;
        Ok(self.with_durations(packets))
    }

    fn with_durations(&mut self, mut packets: Vec<Packet>) -> Vec<Packet> {
        for packet in &mut packets {
            let duration = packet.pts().and_then(|start| self.durations.remove(&start));
            packet.set_duration(duration.unwrap_or(0));
        }
        packets
    }

    fn fill(&self, frame: &mut frame::Video, mut planes: &[u8]) {
        let (layout, bytes) = (self.pixel_format.layout, self.format.sample_bytes());
        let parts = layout.components();
        if !layout.is_planar() {
            // A packed pixel can have a byte that no sample covers.
            frame.data_mut(0).fill(u8::MAX);
        }
        for (plane, component) in layout.component_order().into_iter().enumerate().take(parts.len())
        {
            let (part, [width, height]) = (parts[component], self.format.plane_size(plane));
            let [stored, step, offset] =
                [part.plane, part.step, part.offset].map(|field| field as usize);
            let rows = planes.split_off(..width * height * bytes).expect("there are three planes");
            let stride = frame.stride(stored);
            for (from, to) in
                rows.chunks(width * bytes).zip(frame.data_mut(stored).chunks_mut(stride))
            {
                if step == bytes && part.shift == 0 {
                    to[..from.len()].copy_from_slice(from);
                } else if bytes == 1 {
                    to[offset..]
                        .iter_mut()
                        .step_by(step)
                        .zip(from)
                        .for_each(|(to, from)| *to = *from);
                } else {
                    for (to, &from) in to[offset..].chunks_mut(step).zip(from.as_chunks().0) {
                        to[..2].copy_from_slice(
                            &(u16::from_ne_bytes(from) << part.shift).to_ne_bytes(),
                        );
                    }
                }
            }
        }
    }
}
