//! Getting the metadata that FFmpeg would give a picture, without decoding it.
//!
//! A picture's size, colour tags and pixel aspect ratio come from the stream's headers and from the
//! container, by rules that differ between codecs and between versions of FFmpeg. So FFmpeg's
//! decoder is given the packet, and is aborted when it asks for the picture's buffer. By then it
//! has applied those rules.

use std::ffi::c_int;
use std::ptr;
use std::sync::Mutex;

use core_types::internal::lock;
use ffmpeg_next::codec::Context;
use ffmpeg_next::decoder::Opened;
use ffmpeg_next::{Packet, ffi, frame};

use super::frame::copy_properties;
use super::unpack::PixelLayout;
use super::{CodecId, Demuxer, Frame, HeaderParser};
use crate::error::Fault;
use crate::limits::check_picture;
use crate::nvdec;

/// A picture's metadata, without its samples.
pub(crate) struct Description(frame::Video);

impl Description {
    pub(crate) fn size(&self) -> [usize; 2] {
        [self.0.width(), self.0.height()].map(|side| side as usize)
    }

    /// The chroma subsampling and the bit depth, if the picture has three plain planes.
    pub(crate) fn sampling(&self) -> Option<([u32; 2], u32)> {
        let layout = PixelLayout::of(self.0.format()).ok()?;
        (layout.is_planar() && !layout.is_grey()).then(|| (layout.chroma_shift(), layout.depth()))
    }

    pub(crate) fn pixel_format(&self) -> &'static str {
        PixelLayout::of(self.0.format()).map_or("an unknown pixel format", PixelLayout::name)
    }

    /// Converts to a frame that has metadata but no samples.
    pub(crate) fn into_frame(self) -> Frame {
        Frame::new(self.0, None)
    }

    /// Combines this metadata with the samples that NVDEC decoded.
    pub(crate) fn frame(&self, picture: nvdec::Picture) -> Result<Frame, Fault> {
        // SAFETY: the description is a live frame.
        Ok(Frame::new(unsafe { copy_properties(self.0.as_ptr())? }, Some(picture)))
    }
}

type Captured = Mutex<Option<frame::Video>>;

pub(crate) enum Describer {
    Decoder {
        // Declared before `captured` so that it is dropped first, because it points to `captured`.
        opened: Opened,
        captured: Box<Captured>,
    },
    /// FFmpeg's AV1 decoder is an external library that allocates its own buffers, so the parser is
    /// used instead.
    Parser(HeaderParser),
}

impl Describer {
    pub(crate) fn new(demuxer: &Demuxer) -> Result<Self, Fault> {
        let id = demuxer.info().codec;
        if id == CodecId::AV1 {
            return HeaderParser::new(demuxer).map(Self::Parser);
        }
        let codec = super::decoder::find(id)?;
        let (captured, mut context) = (Box::<Captured>::default(), Context::new_with_codec(codec));
        context.set_parameters(demuxer.parameters())?;
        // SAFETY: the context is ours and not open yet, and the box outlives it.
        unsafe {
            let context = &mut *context.as_mut_ptr();
            context.thread_count = 1;
            context.opaque = ptr::from_ref::<Captured>(&captured).cast_mut().cast();
            context.get_buffer2 = Some(capture_and_abort);
            super::decoder::limit_pixels(context);
        }
        Ok(Self::Decoder { opened: context.decoder().open_as(codec)?, captured })
    }

    /// Describes the picture in `packet`. Returns `None` if it has none, or if that would need
    /// earlier pictures.
    pub(crate) fn describe(&mut self, packet: &Packet) -> Result<Option<Description>, Fault> {
        let video = match self {
            Self::Decoder { opened, captured } => {
                // These calls are expected to fail, because the callback refuses to allocate a
                // buffer.
                let _ = opened.send_packet(packet);
                let _ = opened.receive_frame(&mut frame::Video::empty());
                opened.flush();
                lock(captured).take()
            }
            Self::Parser(parser) => parser.parse(packet).is_key.then(|| parser.last_picture()),
        };
        let description = video.map(Description);
        description.iter().try_for_each(|description| check_picture(description.size()))?;
        Ok(description)
    }
}

unsafe extern "C" fn capture_and_abort(
    context: *mut ffi::AVCodecContext,
    picture: *mut ffi::AVFrame,
    _flags: c_int,
) -> c_int {
    // SAFETY: FFmpeg passes a live frame, and a context with our `opaque`.
    unsafe {
        if let Ok(mut video) = copy_properties(picture) {
            // The frame still has its coded size, whereas the context has the display size.
            let raw = &mut *video.as_mut_ptr();
            (raw.width, raw.height) = ((*context).width, (*context).height);
            *lock(&*(*context).opaque.cast::<Captured>()) = Some(video);
        }
    }
    ffi::AVERROR_EXIT
}

#[cfg(test)]
mod tests {
    use test_support::Clips;

    use super::*;
    use crate::ffmpeg::{Decoder, Threading};
    use crate::source::Media;

    #[test]
    fn a_description_is_that_of_the_decoded_picture() {
        let clips = Clips::default();
        let x265 = "-c:v libx265 -x265-params log-level=none";
        let hdr = "-pix_fmt yuv420p10le -colorspace bt2020nc -color_primaries bt2020 -color_trc";
        let encodings = [
            "-c:v libx264 -s 70x36 -color_range pc".to_string(),
            "-c:v libx264 -vf setsar=4/3 -x264-params alternative-transfer=arib-std-b67".into(),
            format!("{x265} -vf scale=70:36,setsar=7/5"),
            format!("{x265}:atc-sei=18 {hdr} bt2020-10"),
            format!("-c:v libvpx-vp9 -cpu-used 8 {hdr} smpte2084"),
            "-c:v libvpx-vp9 -cpu-used 8 -pix_fmt gbrp".into(),
            "-c:v libvpx".into(),
            "-c:v libaom-av1 -cpu-used 8 -s 71x37".into(),
            format!("-c:v libaom-av1 -cpu-used 8 -color_range pc {hdr} smpte2084"),
        ];
        for options in encodings {
            clips.encode("plain.mkv", 1, &options);
            // Here only the container has these tags, and it may contradict the stream.
            let tags = "-colorspace bt709 -color_trc smpte2084 -color_range pc -aspect 2";
            clips.ffmpeg(&format!("-i plain.mkv -c copy {tags} tagged.mkv"));
            for name in ["plain.mkv", "tagged.mkv"] {
                let media = Media::open(&clips.path(name).into()).unwrap();
                let mut demuxer = Demuxer::open(&media, None).unwrap();
                let packet = demuxer.read().unwrap().unwrap();
                let described = Describer::new(&demuxer).unwrap().describe(&packet).unwrap();
                let picture =
                    nvdec::Picture { packet: 0, is_key: true, is_damaged: false, planes: None };
                let described = described.unwrap().frame(picture).unwrap();

                let mut decoder = Decoder::for_runs(&demuxer, Threading::NONE).unwrap();
                decoder.send(packet, 0).and_then(|()| decoder.finish()).unwrap();
                let decoded = decoder.receive().unwrap().unwrap();
                let presentation = demuxer.presentation(decoded.size());
                let [described, decoded] = [described, decoded].map(|frame| {
                    let tagged = frame.with_default_tags(presentation.default_tags).unwrap();
                    presentation.format(tagged.unwrap_or(frame).picture_format().unwrap()).unwrap()
                });
                assert_eq!(described, decoded, "{options} in {name}");
            }
        }
    }
}
