//! Reading each packet's headers on the CPU, before NVDEC gets it.
//!
//! The frames must not depend on whether NVDEC or the CPU decodes them. So FFmpeg determines a
//! picture's size, colour tags and pixel aspect ratio, and a stream is left to the CPU if FFmpeg
//! would do more than plain decoding.

use std::sync::Arc;

use crate::bitstream::{Role, Syntax, is_plain_av1_key};
use crate::error::Fault;
use crate::ffmpeg::{
    CodecId, Demuxer, Describer, Description, HeaderParser, Packet, PictureType, entry_of,
};

/// The OBU that starts an AV1 temporal unit. MP4 and Matroska omit it.
const TEMPORAL_DELIMITER: [u8; 2] = [0x12, 0];

pub(super) struct Screening {
    codec: CodecId,
    /// For H.264 and HEVC.
    syntax: Option<Syntax>,
    headers: HeaderParser,
    describer: Describer,
    description: Arc<Description>,
    /// Whether no packet has been screened yet. `payload` then holds the container's parameter
    /// sets.
    is_at_start: bool,
    payload: Vec<u8>,
}

/// A packet that NVDEC may decode.
pub(super) struct Screened<'a> {
    /// Its data, in the form that NVIDIA's parser takes.
    pub(super) payload: &'a [u8],
    /// Whether FFmpeg's decoder would confirm that decoding can start here.
    pub(super) is_key: bool,
    pub(super) description: &'a Arc<Description>,
}

impl Screening {
    pub(super) fn new(demuxer: &Demuxer, first: &Packet) -> Result<Self, Fault> {
        let (syntax, mut payload) = (demuxer.syntax(), Vec::new());
        if let Some(syntax) = syntax {
            syntax.record_to_annex_b(demuxer.configuration(), &mut payload).map_err(refusal)?;
            // This check comes early, so that a rejected stream does not first pay for a hardware
            // decoder.
            let data = first.data().unwrap_or_default();
            syntax.packet_to_annex_b(data, &mut Vec::new()).map_err(refusal)?;
        }
        let mut describer = Describer::new(demuxer)?;
        let description = (describer.describe(first)?.map(Arc::new))
            .ok_or_else(|| refusal("headers that FFmpeg cannot read"))?;
        let (codec, headers) = (demuxer.info().codec, HeaderParser::new(demuxer)?);
        Ok(Self { codec, syntax, headers, describer, description, is_at_start: true, payload })
    }

    /// The description of the latest packet, or of the run's first packet if none has been
    /// screened.
    pub(super) fn description(&self) -> &Description {
        &self.description
    }

    pub(super) fn screen<'a>(&'a mut self, packet: &'a Packet) -> Result<Screened<'a>, Fault> {
        if entry_of(packet).changes_configuration {
            return Err(refusal("a stream whose container changes its configuration"));
        }
        let (data, headers) = (packet.data().unwrap_or_default(), self.headers.parse(packet));
        if headers.kind.is_none() {
            return Err(refusal("headers that FFmpeg cannot read"));
        }
        if headers.is_field || headers.has_field_order && self.codec == CodecId::H264 {
            return Err(refusal("interlaced video"));
        }
        let is_key = headers.is_key
            && headers.kind == Some(PictureType::Intra)
            && self.syntax.is_none_or(|syntax| syntax.is_random_access_point(data));
        if self.codec == CodecId::AV1 && is_key && !is_plain_av1_key(data) {
            return Err(refusal("AV1 with layers, a render size or other unusual headers"));
        }
        // Decoders differ in how they synthesise the references that such a start lacks.
        if self.is_at_start && !is_key {
            return Err(refusal("a stream whose key frames depend on earlier pictures"));
        }
        if !std::mem::take(&mut self.is_at_start) {
            self.payload.clear();
            let has_parameters = |syntax: Syntax| syntax.contents(data).role == Role::Parameters;
            if (is_key || self.syntax.is_some_and(has_parameters))
                && let Some(description) = self.describer.describe(packet)?
            {
                if description.sampling() != self.description.sampling() {
                    return Err(refusal("a change of pixel format"));
                }
                self.description = Arc::new(description);
            }
        }
        let payload = match self.syntax {
            Some(syntax) => {
                syntax.packet_to_annex_b(data, &mut self.payload).map_err(refusal)?;
                &self.payload
            }
            None if self.codec == CodecId::AV1 && !data.starts_with(&TEMPORAL_DELIMITER) => {
                self.payload.extend_from_slice(&TEMPORAL_DELIMITER);
                self.payload.extend_from_slice(data);
                &self.payload
            }
            None => data,
        };
        Ok(Screened { payload, is_key, description: &self.description })
    }
}

fn refusal(what: &str) -> Fault {
    Fault::content(format!("NVDEC is not used for {what}"))
}
