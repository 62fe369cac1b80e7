//! Reading a picture's headers without decoding it.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use ffmpeg_next::codec::Context;
use ffmpeg_next::{Packet, ffi, frame};

use super::Demuxer;
use crate::error::Fault;

pub(crate) struct HeaderParser {
    parser: NonNull<ffi::AVCodecParserContext>,
    context: Context,
}

// SAFETY: a parser is tied to no thread, and nothing else points to this one.
unsafe impl Send for HeaderParser {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PictureType {
    Intra,
    Predicted,
    Bidirectional,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Headers {
    /// Zero if the codec's parser does not report a size.
    pub(crate) size: [usize; 2],
    /// Whether the packet starts with a field, and so may be half a frame.
    pub(crate) is_field: bool,
    /// Whether the headers say which field is displayed first.
    pub(crate) has_field_order: bool,
    pub(crate) is_key: bool,
    pub(crate) kind: Option<PictureType>,
    /// The picture order count of H.264 and HEVC, which increases in display order until the next
    /// key frame. `None` if the headers cannot be read.
    pub(crate) picture_order: Option<c_int>,
}

impl HeaderParser {
    pub(crate) fn new(demuxer: &Demuxer) -> Result<Self, Fault> {
        let context = Context::from_parameters(demuxer.parameters())?;
        let codec = demuxer.info().codec;
        // SAFETY: any codec's number is a valid argument.
        let mut parser =
            NonNull::new(unsafe { ffi::av_parser_init(ffi::AVCodecID::from(codec) as _) })
                .ok_or_else(|| {
                    Fault::content(format!("this FFmpeg has no parser for {}", codec.name()))
                })?;
        // SAFETY: the parser is ours.
        unsafe { parser.as_mut().flags |= ffi::PARSER_FLAG_COMPLETE_FRAMES };
        Ok(Self { parser, context })
    }

    pub(crate) fn parse(&mut self, packet: &Packet) -> Headers {
        use ffi::AVPictureStructure::{
            AV_PICTURE_STRUCTURE_BOTTOM_FIELD, AV_PICTURE_STRUCTURE_TOP_FIELD,
        };
        use ffi::AVPictureType::{AV_PICTURE_TYPE_B, AV_PICTURE_TYPE_I};
        // SAFETY: a packet's data has the padding that parsers need, and the output is not used.
        let parser = unsafe {
            // A parser that fails leaves these fields unchanged, so they are reset first.
            self.parser.as_mut().output_picture_number = c_int::MIN;
            self.parser.as_mut().pict_type = 0;
            if let Some(data) = packet.data() {
                let (mut output, mut output_size, no_time) =
                    (ptr::null_mut(), 0, ffi::AV_NOPTS_VALUE);
                let (parser, context) = (self.parser.as_ptr(), self.context.as_mut_ptr());
                let (data, size) = (data.as_ptr(), data.len() as c_int);
                ffi::av_parser_parse2(
                    parser,
                    context,
                    &mut output,
                    &mut output_size,
                    data,
                    size,
                    no_time,
                    no_time,
                    -1,
                );
            }
            self.parser.as_ref()
        };
        Headers {
            size: [parser.width, parser.height].map(|size| size.max(0) as usize),
            is_field: matches!(
                parser.picture_structure,
                AV_PICTURE_STRUCTURE_TOP_FIELD | AV_PICTURE_STRUCTURE_BOTTOM_FIELD
            ),
            has_field_order: !matches!(
                parser.field_order,
                ffi::AVFieldOrder::AV_FIELD_UNKNOWN | ffi::AVFieldOrder::AV_FIELD_PROGRESSIVE
            ),
            is_key: parser.key_frame == 1,
            kind: match parser.pict_type {
                0 => None,
                kind if kind == AV_PICTURE_TYPE_I as c_int => Some(PictureType::Intra),
                kind if kind == AV_PICTURE_TYPE_B as c_int => Some(PictureType::Bidirectional),
                _ => Some(PictureType::Predicted),
            },
            picture_order: Some(parser.output_picture_number).filter(|&order| order != c_int::MIN),
        }
    }

    /// A frame without samples, with the size, pixel format and colour tags of the last AV1 packet.
    pub(super) fn last_picture(&self) -> frame::Video {
        let mut video = frame::Video::empty();
        // SAFETY: all three are live. The tags are C enums that may hold any number, so they are
        // copied as numbers.
        unsafe {
            let (parser, from, to) =
                (self.parser.as_ref(), self.context.as_ptr(), video.as_mut_ptr());
            ((*to).width, (*to).height, (*to).format) =
                (parser.width, parser.height, parser.format);
            (*to).color_range = (*from).color_range;
            let tags: [(*const u32, *mut u32); 3] = [
                ((&raw const (*from).colorspace).cast(), (&raw mut (*to).colorspace).cast()),
                (
                    (&raw const (*from).color_primaries).cast(),
                    (&raw mut (*to).color_primaries).cast(),
                ),
                ((&raw const (*from).color_trc).cast(), (&raw mut (*to).color_trc).cast()),
            ];
            tags.into_iter().for_each(|(from, to)| *to = *from);
        }
        video
    }
}

impl Drop for HeaderParser {
    fn drop(&mut self) {
        // SAFETY: the parser is ours, and is not used again.
        unsafe { ffi::av_parser_close(self.parser.as_ptr()) }
    }
}
