//! Reading a stream's display properties from its headers.

use ffmpeg_next::{Stream, ffi};
use media_picture::internal::{Margins, SQUARE};

use super::colour::{UNSPECIFIED, is_unknown_matrix};
use super::stream::{colour_tags, positive_ratio};
use super::{CodecId, Demuxer, extradata, text};
use crate::bitstream::Vui;
use crate::presentation::Presentation;

impl Demuxer {
    /// `first_size` is the stored size of the first picture.
    pub(crate) fn presentation(&self, first_size: [usize; 2]) -> Presentation {
        let (stream, codec) = (self.stream(), self.info().codec);
        let parameters = stream.parameters();
        // SAFETY: the stream and its parameters are alive, and do not change during this call.
        let (container_aspect, probed_aspect, record) = unsafe {
            let raw = parameters.as_ptr();
            ((*stream.as_ptr()).sample_aspect_ratio, (*raw).sample_aspect_ratio, extradata::of(raw))
        };
        let vui = match codec {
            CodecId::H264 => Vui::of_h264(record),
            CodecId::HEVC => Vui::of_hevc(record),
            _ => None,
        };
        let stream_aspect = match codec {
            // These codecs cannot store a pixel aspect ratio.
            CodecId::VP8 | CodecId::VP9 => Some(SQUARE),
            // If the sizes differ, the headers describe a later part of the stream.
            _ if self.info().size != first_size => None,
            _ => vui.map(|vui| vui.pixel_aspect).or(positive_ratio(probed_aspect.into())),
        };
        // Other containers store no colour tags, and FFmpeg reports the tags of some picture
        // instead.
        let has_tags =
            ["mov,", "matroska,"].iter().any(|name| self.info().format.starts_with(name));
        let [matrix, primaries, transfer] =
            if has_tags { colour_tags(&stream) } else { [UNSPECIFIED; 3] };
        // The H.264 and HEVC decoders report a matrix that they do not know as "unspecified", so it
        // is read from the VUI.
        let unknown_matrix = vui.and_then(|vui| vui.matrix).filter(|&tag| is_unknown_matrix(tag));
        Presentation {
            container_aspect: positive_ratio(container_aspect.into()),
            stream_aspect,
            margins: margins(&stream).unwrap_or_default(),
            default_tags: [unknown_matrix.unwrap_or(matrix), primaries, transfer],
            weaves_fields: codec != CodecId::HEVC,
        }
    }
}

/// The container's crop, which FFmpeg reports from version 7.1 on. Earlier versions lack the
/// constant `AV_PKT_DATA_FRAME_CROPPING`, so the side data is recognised by its name.
fn margins(stream: &Stream<'_>) -> Option<Margins> {
    let crop = stream.side_data().find(|data| {
        // SAFETY: this gives a static name, or null.
        let name = unsafe { text(ffi::av_packet_side_data_name(data.kind().into())) };
        name.as_deref() == Some("Frame Cropping")
    })?;
    let &[top, bottom, left, right, ..] = crop.data().as_chunks().0 else { return None };
    Some([[left, right], [top, bottom]].map(|pair| pair.map(|at| u32::from_le_bytes(at) as usize)))
}
